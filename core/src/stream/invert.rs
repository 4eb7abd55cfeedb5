//! The kernel: one pixel's samples to its abundances.
//!
//! All sums over samples are exact integers. Corrections are applied to those sums, never to the
//! samples, so nothing is rounded or clipped on the way.

use core::array::from_fn;

use super::{MAX_DECAYS, MAX_RANK, Model, sums};
use crate::nnls;

/// Covers the rounding in the bound on a pixel's largest sample, in counts.
const PEAK_MARGIN: f32 = 64.0;

/// What inversion says of a pixel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pixel {
    /// The amount of each component; zero beyond the rank.
    pub abundance: [f32; MAX_RANK],
    /// The norm of what the model leaves unexplained.
    pub residual: f32,
    /// Whether a sample was clipped, which biases the other fields.
    pub saturated: bool,
}

/// The measured baseline of each decay, or none.
type Levels = heapless::Vec<f64, MAX_DECAYS>;

impl Model {
    /// The non-negative least-squares fit to one pixel.
    ///
    /// # Panics
    /// If the model is not [valid](Self::is_valid), or the pixel is shorter than its samples.
    pub fn invert(&self, samples: &[i16]) -> Pixel {
        let samples = &samples[..self.samples()];
        match self.rank() {
            1 => self.invert_at::<1>(samples),
            2 => self.invert_at::<2>(samples),
            3 => self.invert_at::<3>(samples),
            _ => self.invert_at::<4>(samples),
        }
    }

    /// Adds each corrected sample to its bin. `bin_of` gives a sample's bin and where that ends.
    pub(super) fn add_binned(&self, samples: &[i16], bin_of: impl Fn(usize) -> (usize, usize), bins: &mut [f32]) {
        let levels = self.levels(samples);
        for (mut span, segment) in self.spans() {
            let zero = segment.offset + self.level_at(&levels, span.start) as f32;
            while !span.is_empty() {
                let (index, end) = bin_of(span.start);
                let part = &samples[span.start..span.end.min(end)];
                bins[index] += segment.gain * (sums::sum(part) as f32 - zero * part.len() as f32);
                span.start += part.len();
            }
        }
    }

    #[inline(never)]
    fn invert_at<const R: usize>(&self, samples: &[i16]) -> Pixel {
        let header = &self.header;
        let levels = self.levels(samples);
        let mut products = [0.0; R];
        for r in 0..R {
            products[r] = widen(sums::dot(samples, &self.weights[r].0[..samples.len()])) - header.offset_products[r];
        }
        if let Some(baseline) = &header.baseline {
            for (level, weight_sums) in levels.iter().zip(&baseline.weight_sums) {
                (0..R).for_each(|r| products[r] -= level * f64::from(weight_sums[r]));
            }
        }
        let projection: [f64; R] = from_fn(|r| (0..R).map(|q| header.mixing[r][q] * products[q]).sum());
        let abundance = nnls::solve(&from_fn(|r| from_fn(|q| header.gram[r][q])), &projection);

        // At the optimum the fit is orthogonal to the residual, so b'S'Sb = b'S'x.
        let explained: f64 = (0..R).map(|r| abundance[r] * projection[r]).sum();
        let residual = sqrt((self.energy(samples, &levels) - explained).max(0.0) as f32);
        let abundance = from_fn(|r| if r < R { abundance[r] as f32 } else { 0.0 });
        let saturated = header.saturation.is_some_and(|limit| {
            // The fit bounds every sample, which spares all but the brightest pixels a search.
            let fitted: f32 = (0..R).map(|r| abundance[r] * header.peak_per_abundance[r]).sum();
            let level = levels.iter().copied().reduce(f64::max).unwrap_or(0.0) as f32;
            let peak = fitted + residual * header.peak_per_residual + header.peak_offset + level;
            peak + PEAK_MARGIN >= f32::from(limit) && self.reaches(samples, limit)
        });
        Pixel { abundance, residual, saturated }
    }

    #[inline]
    fn levels(&self, samples: &[i16]) -> Levels {
        let mut levels = Levels::new();
        if let Some(baseline) = &self.header.baseline {
            levels.extend(samples.chunks_exact(baseline.decay_len.into()).map(|decay| {
                f64::from(sums::sum(&decay[baseline.start.into()..][..baseline.len.into()])) / f64::from(baseline.len)
            }));
        }
        levels
    }

    #[inline]
    fn level_at(&self, levels: &Levels, sample: usize) -> f64 {
        levels.get(sample / self.decay_len()).copied().unwrap_or(0.0)
    }

    /// The squared norm of the corrected pixel.
    #[inline]
    fn energy(&self, samples: &[i16], levels: &Levels) -> f64 {
        let mut energy = 0.0;
        for (span, segment) in self.spans().filter(|(_, segment)| segment.gain != 0.0) {
            let zero = f64::from(segment.offset) + self.level_at(levels, span.start);
            let part = &samples[span];
            let mut squares = widen(sums::squares(part));
            if zero != 0.0 {
                squares += zero * (zero * f64::from(segment.len) - 2.0 * f64::from(sums::sum(part)));
            }
            energy += f64::from(segment.gain) * f64::from(segment.gain) * squares;
        }
        energy
    }

    fn reaches(&self, samples: &[i16], limit: i16) -> bool {
        self.spans().any(|(span, segment)| segment.gain != 0.0 && sums::largest(&samples[span]) >= limit)
    }
}

/// The same as `sum as f64` below 2^53. The Cortex-M7 converts only 32-bit integers in hardware.
#[inline]
fn widen(sum: i64) -> f64 {
    f64::from((sum >> 32) as i32) * 4_294_967_296.0 + f64::from(sum as u32)
}

#[cfg(not(all(target_arch = "arm", target_os = "none", target_abi = "eabihf")))]
use libm::sqrtf as sqrt;

/// `libm` takes a hundred instructions for what the FPU does in one.
#[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
#[inline]
fn sqrt(mut value: f32) -> f32 {
    // SAFETY: the instruction touches one register, and the hard-float ABI implies an FPU.
    unsafe { core::arch::asm!("vsqrt.f32 {0}, {0}", inout(sreg) value, options(pure, nomem, nostack)) };
    value
}
