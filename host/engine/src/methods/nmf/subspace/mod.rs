//! The few directions in which pixels differ by more than noise.

mod evidence;
mod few;
mod level;
pub mod projector;
mod spectrum;

pub use evidence::Evidence;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::pool::{Sample, flat};
use crate::numeric::{eigen, order_by, scale_rows};
use crate::{Error, MAX_RANK, Progress, Rank, Refusal, Result, refuse_if};
use level::Level;
use projector::{Projection, Projector, dot};
use spectrum::{MANY_PIXELS, Spectrum};

/// Fewer pixels do not tell noise from signal.
const LEAST_PIXELS_FOR_AUTO: usize = 32;
/// A known signature lies outside the signal's subspace if the sine of its angle to it exceeds this.
/// A tabulated spectrum that is a little off stays inside.
const OUTSIDE: f64 = 0.25;

/// The signal's subspace, and the noise within it.
pub struct Subspace {
    pub projector: Projector,
    /// Gives a pixel's signed sum from its coordinates.
    pub summing: DVector<f64>,
    pub level: Level,
    /// The factor by which structure that the rank leaves out exceeds the noise. As much of it is
    /// taken to lie within the subspace, where it blurs the simplex like noise.
    pub misfit: f64,
    /// Each channel's standard deviation, if the data have room to show it.
    pub channel_noise: Option<Vec<f64>>,
    /// The known signatures that the data do not show.
    pub absent: Vec<usize>,
}

impl Subspace {
    /// The subspace that holds the `known` signatures and most of the rest of the signal.
    pub fn find(
        mut sample: Sample,
        rank: Rank,
        known: &DMatrix<f64>,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<(Self, Evidence)> {
        let (least_rank, least_pixels) = match rank {
            Rank::Fixed(rank) => (rank, rank),
            Rank::Auto => (known.ncols(), LEAST_PIXELS_FOR_AUTO),
        };
        if sample.len() < least_pixels {
            let pixels = sample.len();
            return Err(Error::input(match rank {
                Rank::Auto => Refusal::TooFewToChoose { pixels },
                Rank::Fixed(rank) => Refusal::TooFewPixels { pixels, rank },
            }));
        }
        screen(&mut sample, least_pixels);
        let Spectrum { projector, evidence, variance } = spectrum::measure(&mut sample, least_rank, seed, progress)?;
        let absent = absent(&projector, evidence.significant, known);
        let needed = (evidence.significant + absent.len()).min(MAX_RANK).min(projector.len());
        let rank = if rank == Rank::Auto { needed.max(least_rank) } else { least_rank };
        refuse_if!(rank == 0, Refusal::OnlyNoise);
        let learned = rank - known.ncols();
        if rank > projector.len() || evidence.eigenvalues[..learned].iter().any(|&value| value < 0.02) {
            return Err(flat(rank));
        }
        let projector = narrow(&projector, &evidence.eigenvalues, known, learned)?;
        let summing = projector.basis.tr_mul(&projector.noise);

        let project = |row: &mut [f32]| projector.project(row);
        let projections: Vec<_> = sample.values.par_chunks_mut(sample.channels).map(project).collect();
        let freedom = sample.channels - rank;
        let pixels: Vec<_> = projections.iter().map(|pixel| (pixel.sum(&summing), f64::from(pixel.residual))).collect();
        let (level, misfit) = if freedom == 0 {
            // No residual shows the noise. This lights the pixels above half the mean brightness,
            // and blurs them by about 1%.
            let brightness = pixels.iter().map(|(sum, _)| sum.abs()).sum::<f64>() / pixels.len() as f64;
            (Level::constant((0.1 * brightness / summing.norm()).powi(2)), 0.01)
        } else {
            let level = Level::fit(&pixels, freedom);
            let ordinary = pixels.iter().map(|&(sum, _)| level.expected(sum)).sum::<f64>() / pixels.len() as f64;
            let next = evidence.eigenvalues.get(rank - absent.len());
            (level, next.map_or(1.0, |next| next / (ordinary * evidence.noise_edge)).max(1.0))
        };
        let channel_noise = (freedom > 0 && pixels.len() >= LEAST_PIXELS_FOR_AUTO)
            .then(|| variance.iter().map(|value| value.max(1e-6 * variance.mean()).sqrt()).collect());
        Ok((Self { projector, summing, level, misfit, channel_noise, absent }, evidence))
    }

    /// The coordinates of signatures, a column each.
    pub fn coordinates(&self, signatures: &DMatrix<f64>) -> DMatrix<f64> {
        self.projector.basis.tr_mul(&scale_rows(signatures, &self.projector.noise.map(f64::recip)))
    }
}

impl Projection {
    /// The pixel's signed sum, without the noise that lies outside the subspace.
    pub fn sum(&self, summing: &DVector<f64>) -> f64 {
        summing.iter().zip(self.coordinates).map(|(weight, value)| weight * f64::from(value)).sum()
    }
}

/// Drops the pixels that would mislead the search for the subspace.
fn screen(sample: &mut Sample, least_pixels: usize) {
    // Filling in gaps needs the subspace, so whole pixels find it alone where there are enough.
    let whole: Vec<bool> = sample.rows().map(|row| dot(row, row).is_finite()).collect();
    let enough = (sample.len() / 2).clamp(least_pixels, 2 * MANY_PIXELS);
    if (enough..sample.len()).contains(&whole.iter().filter(|&&whole| whole).count()) {
        sample.retain(&whole);
    }
    if sample.len() < 2 * MANY_PIXELS {
        return;
    }
    // A spike that outweighs its whole channel would pass for that channel's noise.
    let square = |value: &f32| if value.is_finite() { value * value } else { 0.0 };
    let mut totals = vec![0.0_f32; sample.channels];
    for row in sample.rows() {
        totals.iter_mut().zip(row).for_each(|(total, value)| *total += square(value));
    }
    let mean = totals.iter().sum::<f32>() / sample.channels as f32;
    let limits: Vec<f32> = totals.iter().map(|total| 0.1 * total.max(0.1 * mean)).collect();
    let ordinary =
        |row: &[f32]| row.iter().zip(&limits).fold(true, |all, (value, &limit)| all & (square(value) <= limit));
    sample.retain(&sample.rows().map(ordinary).collect::<Vec<_>>());
}

/// The known signatures that need a dimension beside the `significant` ones of the signal.
fn absent(wide: &Projector, significant: usize, known: &DMatrix<f64>) -> Vec<usize> {
    if known.is_empty() {
        return Vec::new();
    }
    let (signal, known) = (wide.basis.columns(0, significant), scale_rows(known, &wide.noise.map(f64::recip)));
    let beyond = |vectors: &DMatrix<f64>| vectors - signal * signal.tr_mul(vectors);
    // Principal angles count dimensions, so two similar spectra cannot both claim one component.
    let count = beyond(&known.clone().qr().q()).singular_values().iter().filter(|&&sine| sine > OUTSIDE).count();
    let rest = beyond(&known);
    let sine = |k: usize| rest.column(k).norm() / known.column(k).norm();
    order_by(known.ncols(), |k| -sine(k))[..count].to_vec()
}

/// A basis of the known signatures, and of the `learned` strongest directions beside them.
fn narrow(wide: &Projector, eigenvalues: &[f64], known: &DMatrix<f64>, learned: usize) -> Result<Projector> {
    let mut basis = DMatrix::zeros(wide.basis.nrows(), known.ncols() + learned);
    let loadings = wide.basis.map_with_location(|_, k, value| value * eigenvalues[k].sqrt());
    let mut rest = loadings.clone();
    for (k, signature) in scale_rows(known, &wide.noise.map(f64::recip)).column_iter().enumerate() {
        let own = signature - &basis * basis.tr_mul(&signature);
        refuse_if!(
            own.norm() < 1e-4 * signature.norm(),
            "in the data's channels, one known spectrum is a mixture of the others; leave it out"
        );
        let own = own.normalize();
        rest -= &own * own.tr_mul(&rest);
        basis.set_column(k, &own);
    }
    let (strengths, directions) = eigen(rest.tr_mul(&rest));
    for k in 0..learned {
        if !strengths[k].is_normal() {
            return Err(flat(basis.ncols()));
        }
        basis.set_column(known.ncols() + k, &(&rest * directions.column(k)).normalize());
    }
    let powers: Vec<_> = loadings.tr_mul(&basis).column_iter().map(|column| column.norm_squared()).collect();
    Ok(Projector::new(basis, wide.noise.clone(), &powers))
}
