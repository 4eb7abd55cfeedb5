//! Finds when one decay's pulse comes, against a reference decay.
//!
//! A shorter lifetime peaks earlier, so matching the reference as it is would mistake lifetimes for
//! shifts. Near the pulse, a decay of any lifetime is a mix of the reference and its running sums.
//! The shift is the one at which that mix, fitted band by band, leaves the least residual.

use std::ops::Range;

use super::pulse::Pulse;
use crate::corrections::interpolation::Kernel;
use crate::numeric::lane_dot;

/// The lobes of the kernel that shifts decays. A long one keeps white noise nearly white.
pub const LOBES: usize = 8;
/// The largest shift from the image's typical one, in samples.
const REACH: isize = 8;
/// The shifts tried in each sample.
const STEPS: isize = 4;
/// Bands whose pulse is lower than this share of the highest are left out.
const FAINT: f32 = 0.1;
/// A shift less certain than this, in samples, would align noise.
const LARGEST_ERROR: f64 = 0.5;

/// A reference decay, prepared at every shift that is tried.
pub struct Matcher {
    /// The shift that the search is centred on.
    centre: isize,
    bands: Vec<Band>,
}

struct Band {
    /// The cells around the pulse.
    window: Range<usize>,
    /// For each shift, the shifted reference in the window, and the basis that it gives.
    shifted: Vec<(Vec<f32>, Vec<Vec<f32>>)>,
}

impl Matcher {
    /// Prepares to match decays like `typical`, whose bands lie in `spans`. Gives `None` if either
    /// shows no pulse.
    pub fn new(reference: &[f32], typical: &[f32], spans: &[Range<usize>]) -> Option<Self> {
        let pulses: Vec<_> =
            spans.iter().filter_map(|span| Some((span.clone(), Pulse::find(&reference[span.clone()])?))).collect();
        let (span, highest) = pulses.iter().max_by(|a, b| a.1.height.total_cmp(&b.1.height))?;
        let middle = |pulse: &Pulse| (pulse.rise.start + pulse.rise.end) as isize / 2;
        let centre = middle(&Pulse::find(&typical[span.clone()])?) - middle(highest);
        let bright = pulses.iter().filter(|(_, pulse)| pulse.height >= FAINT * highest.height);
        let bands = bright.map(|(span, pulse)| Band::new(&reference[span.clone()], span.start, pulse, centre));
        Some(Self { centre, bands: bands.collect() })
    }

    /// How many samples later than the reference's the pulse of `decay` comes, if that can be told.
    pub fn shift(&self, decay: &[f32]) -> Option<f64> {
        let last = (2 * REACH * STEPS) as usize;
        let residual = |step: usize| self.bands.iter().map(|band| band.residual(decay, step)).sum::<f64>();
        let lowest = |steps: &mut dyn Iterator<Item = usize>| {
            steps.map(|step| (step, residual(step))).min_by(|a, b| a.1.total_cmp(&b.1))
        };
        let (coarse, _) = lowest(&mut (0..=last).step_by(STEPS as usize))?;
        let half = STEPS as usize / 2 + 1;
        let (step, least) = lowest(&mut (coarse.saturating_sub(half)..=last.min(coarse + half)))?;
        if step == 0 || step == last {
            return None;
        }
        let (before, after) = (residual(step - 1), residual(step + 1));
        let curvature = before + after - 2.0 * least;
        let values = self.bands.iter().flat_map(|band| &decay[band.window.clone()]).filter(|value| value.is_finite());
        let variance = least.max(0.0) / values.count() as f64;
        let error = (2.0 * variance / curvature).sqrt() / STEPS as f64;
        let fine = step as f64 + ((before - after) / (2.0 * curvature)).clamp(-1.0, 1.0);
        (curvature > 0.0 && error < LARGEST_ERROR).then(|| (self.centre - REACH) as f64 + fine / STEPS as f64)
    }
}

impl Band {
    fn new(reference: &[f32], first_cell: usize, pulse: &Pulse, centre: isize) -> Self {
        let rise = pulse.rise.len() as isize;
        let bound = |sample: usize, by: isize| sample.saturating_add_signed(centre + by).min(reference.len());
        // Further into the decay, the running sums no longer absorb the lifetime.
        let window = bound(pulse.rise.start, -REACH - 2 * rise)..bound(pulse.rise.end, REACH + rise);
        let floor = reference[..pulse.rise.end].iter().copied().fold(f32::MAX, f32::min);
        let unit = |value: &f32| if value.is_finite() { (value - floor) / pulse.height } else { 0.0 };
        let reference: Vec<_> = reference.iter().map(unit).collect();
        let shifted = (-REACH * STEPS..=REACH * STEPS).map(|step| {
            let mut shifted = vec![0.0; window.len()];
            let kernel = Kernel::new(-(centre as f64 + step as f64 / STEPS as f64), LOBES);
            kernel.apply(&reference, 1, window.start as isize, &mut shifted, &mut Vec::new());
            let basis = basis(&shifted, |_| true);
            (shifted, basis)
        });
        Self { shifted: shifted.collect(), window: first_cell + window.start..first_cell + window.end }
    }

    fn residual(&self, decay: &[f32], step: usize) -> f64 {
        let (values, (shifted, whole)) = (&decay[self.window.clone()], &self.shifted[step]);
        let unexplained = |values: &[f32], basis: &[Vec<f32>]| {
            dot(values, values) - basis.iter().map(|column| dot(column, values).powi(2)).sum::<f64>()
        };
        let residual = unexplained(values, whole);
        if residual.is_finite() {
            return residual;
        }
        let known: Vec<_> = values.iter().map(|&value| if value.is_finite() { value } else { 0.0 }).collect();
        unexplained(&known, &basis(shifted, |sample| values[sample].is_finite()))
    }
}

/// An orthonormal basis for a constant, `decay` and its running sums, over the known samples.
fn basis(decay: &[f32], is_known: impl Fn(usize) -> bool) -> Vec<Vec<f32>> {
    let running_sum = |values: &[f32]| {
        let trapezoid = |sum: &mut f32, value: &f32| {
            *sum += value;
            Some(*sum - value / 2.0)
        };
        values.iter().scan(0.0, trapezoid).collect::<Vec<_>>()
    };
    let once = running_sum(decay);
    let twice = running_sum(&once);
    let mut basis: Vec<Vec<f32>> = Vec::new();
    for mut column in [vec![1.0; decay.len()], decay.to_vec(), once, twice] {
        column.iter_mut().enumerate().filter(|(sample, _)| !is_known(*sample)).for_each(|(_, value)| *value = 0.0);
        let energy = dot(&column, &column);
        // A second sweep removes what rounding left of the earlier columns.
        for earlier in basis.iter().chain(&basis) {
            let shared = dot(earlier, &column) as f32;
            column.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= shared * earlier);
        }
        let left = dot(&column, &column);
        if left > 1e-8 * energy {
            basis.push(column.iter().map(|value| value / left.sqrt() as f32).collect());
        }
    }
    basis
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    lane_dot::<f64, 4>(a, b)
}
