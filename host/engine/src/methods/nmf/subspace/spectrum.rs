//! The leading noise-whitened eigenvectors of a sample, and its noise, found together.
//!
//! Each round of subspace iteration also measures every channel's noise, as what the other channels
//! cannot predict of it. No Gram matrix is formed, so the cost is linear in the number of channels.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::evidence::Evidence;
use super::few;
use super::projector::{MAX_BASIS, Moments, Projection, Projector, RESOLUTION, dot};
use crate::methods::nmf::pool::Sample;
use crate::numeric::{eigen, scale_rows};
use crate::{Progress, Result};

const ROUNDS: std::ops::Range<usize> = 5..40;
/// The round from which the basis is good enough to judge pixels by.
const SETTLED: usize = 3;
/// Enough pixels to measure one channel's noise within 5%.
pub const MANY_PIXELS: usize = 200;
const BLOCK_PIXELS: usize = 256;

/// What the iteration settles on.
pub struct Spectrum {
    /// The eigenvectors, by falling eigenvalue.
    pub projector: Projector,
    pub evidence: Evidence,
    /// Each channel's noise variance.
    pub variance: DVector<f64>,
}

/// Means over the sample, in the whitened units of one round.
struct Round {
    moments: Moments,
    squares: DVector<f64>,
    projections: Vec<Projection>,
}

impl Round {
    fn run(sample: &Sample, projector: &Projector) -> Self {
        let channels = sample.channels;
        let block = |rows: &mut Vec<f32>, stored: &[f32]| {
            stored.clone_into(rows);
            let projections: Vec<_> = rows.chunks_exact_mut(channels).map(|row| projector.project(row)).collect();
            let (mut squares, mut gaps) = (vec![0.0_f32; channels], vec![0.0_f32; channels]);
            for ((row, stored), projection) in
                rows.chunks_exact(channels).zip(stored.chunks(channels)).zip(&projections)
            {
                squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
                if projection.missing > 0 {
                    gaps.iter_mut().zip(stored).for_each(|(sum, value)| *sum += f32::from(!value.is_finite()));
                }
            }
            let pixels = rows.chunks_exact(channels).zip(&projections).map(|(row, projection)| (row, projection, 1.0));
            (Moments::of(projector, pixels), squares, gaps, projections)
        };
        let blocks = sample.values.par_chunks(BLOCK_PIXELS * channels).with_min_len(4);
        let mut round =
            Self { moments: Moments::zero(projector), squares: DVector::zeros(channels), projections: Vec::new() };
        let mut gaps = DVector::zeros(channels);
        for (moments, squares, block_gaps, projections) in blocks.map_init(Vec::new, block).collect::<Vec<_>>() {
            round.moments.add(&moments);
            round.squares += DVector::from_vec(squares).cast::<f64>();
            gaps += DVector::from_vec(block_gaps).cast::<f64>();
            round.projections.extend(projections);
        }
        // A filled-in value lacks the noise that a measured one has.
        let lacking = scale_rows(&projector.basis, &gaps);
        let count = sample.len() as f64;
        round.moments.gram = (round.moments.gram + projector.basis.tr_mul(&lacking)) / count;
        round.moments.cross = (round.moments.cross + lacking) / count;
        round.squares = (round.squares + gaps) / count;
        round
    }

    /// For each channel, the mean square left by regression on the coordinates of all the others.
    fn unpredicted(&self, basis: &DMatrix<f64>) -> DVector<f64> {
        self.squares.map_with_location(|channel, _, square| {
            let (own, cross) = (basis.row(channel).transpose(), self.moments.cross.row(channel).transpose());
            let shared = &cross - &own * square;
            let mut gram = self.moments.gram.clone();
            gram.ger(-1.0, &shared, &own, 1.0);
            gram.ger(-1.0, &own, &cross, 1.0);
            gram.set_diagonal(&gram.diagonal().add_scalar(1e-3 + RESOLUTION * square * own.norm_squared()));
            gram.cholesky().map_or(0.0, |factor| square - shared.dot(&factor.solve(&shared)))
        })
    }

    /// The number of equally noisy pixels that would pin down the eigenvalues as well as these.
    fn effective_count(&self) -> f64 {
        let noise = self.projections.iter().map(|projection| f64::from(projection.residual) + 1.0);
        noise.clone().sum::<f64>().powi(2) / noise.map(|energy| energy * energy).sum::<f64>()
    }

    /// Marks the pixels that hold some of the first `rank` components, if enough do and many do not.
    /// A dark background would otherwise dilute every eigenvalue.
    fn lit(&self, rank: usize) -> Option<Vec<bool>> {
        let power = |projection: &Projection| dot(&projection.coordinates[..rank], &projection.coordinates[..rank]);
        let lit: Vec<bool> = self.projections.iter().map(|pixel| power(pixel) > 16.0 + 2.0 * rank as f32).collect();
        (MANY_PIXELS..lit.len() * 4 / 5).contains(&lit.iter().filter(|&&lit| lit).count()).then_some(lit)
    }

    /// Marks the pixels to keep, if there are some to drop: a hot pixel must not become a component.
    fn inliers(&self) -> Option<Vec<bool>> {
        let count = self.projections.len() as f64;
        let limits = self.moments.gram.diagonal().map(|mean| 0.1 * count * mean.max(1.0));
        let ordinary = |projection: &Projection| {
            limits.iter().zip(projection.coordinates).all(|(&limit, value)| f64::from(value).powi(2) < limit)
        };
        (count >= 2.0 * MANY_PIXELS as f64 && !self.projections.iter().all(ordinary))
            .then(|| self.projections.iter().map(ordinary).collect())
    }
}

/// Iterates until the eigenvalues rest, and drops dark pixels and outliers from the sample on the way. At least
/// `least_rank` eigenvectors are taken for signal.
pub fn measure(sample: &mut Sample, least_rank: usize, seed: u64, progress: &dyn Progress) -> Result<Spectrum> {
    progress.stage("Measuring the noise", None);
    let channels = sample.channels;
    let vectors = (sample.len() / 4).max(least_rank + 1).min(MAX_BASIS).min(channels).min(sample.len());
    let mut projector = first_guess(sample, vectors, seed);
    let (mut before, mut rounds) = (vec![0.0; vectors], 0);
    loop {
        progress.step(1)?;
        let round = Round::run(sample, &projector);
        let (eigenvalues, rotation) = eigen(round.moments.gram.clone());
        let evidence = Evidence::weigh(eigenvalues, channels, round.effective_count());
        let rank = evidence.significant.max(least_rank).min(vectors).min(channels - 1);
        let signal = &projector.basis * rotation.columns(0, rank);
        let variance = noise_variance(&round, &projector, &signal, &evidence.eigenvalues);
        let noise = whitening(&variance, &round.squares.component_mul(&projector.noise.map(|noise| noise * noise)));

        rounds += 1;
        let keep = match rounds {
            ..SETTLED => None,
            SETTLED => round.lit(rank),
            _ => round.inliers(),
        };
        let tolerance = |k: usize| if k < rank { 0.005 } else { 0.05 } * evidence.eigenvalues[k].max(1.0);
        let resting = (0..vectors).all(|k| (evidence.eigenvalues[k] - before[k]).abs() <= tolerance(k));
        if (resting && keep.is_none() && rounds >= ROUNDS.start) || rounds == ROUNDS.end {
            let projector = Projector::new(&projector.basis * rotation, projector.noise, &evidence.eigenvalues);
            return Ok(Spectrum { projector, evidence, variance });
        }
        if let Some(keep) = keep {
            sample.retain(&keep);
        }
        let (basis, triangle) =
            scale_rows(&(round.moments.cross * rotation), &projector.noise.component_div(&noise)).qr().unpack();
        let expected: Vec<_> =
            (0..vectors).map(|k| triangle[(k, k)].powi(2) / evidence.eigenvalues[k].max(1e-9)).collect();
        (projector, before) = (Projector::new(basis, noise, &expected), evidence.eigenvalues);
    }
}

/// The mean pixel and random vectors, with every channel taken for noise.
fn first_guess(sample: &Sample, vectors: usize, seed: u64) -> Projector {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut basis =
        DMatrix::from_fn(sample.channels, vectors, |_, k| if k == 0 { 0.0 } else { random.random_range(-1.0..1.0) });
    let (mut square, mut counts) = (0.0, DVector::<f64>::zeros(sample.channels));
    for row in sample.rows().step_by(sample.len().div_ceil(512)) {
        for (channel, &value) in row.iter().enumerate().filter(|(_, value)| value.is_finite()) {
            counts[channel] += 1.0;
            basis[channel] += (f64::from(value) - basis[channel]) / counts[channel];
            square += f64::from(value).powi(2);
        }
    }
    let eigenvalues: Vec<_> = (0..vectors).map(|k| if k == 0 { 1e6 } else { 1.0 }).collect();
    Projector::new(basis.qr().q(), DVector::repeat(sample.channels, (square / counts.sum()).sqrt()), &eigenvalues)
}

/// Each channel's noise variance, in the data's units.
fn noise_variance(round: &Round, projector: &Projector, signal: &DMatrix<f64>, eigenvalues: &[f64]) -> DVector<f64> {
    let ((channels, rank), count) = (signal.shape(), round.projections.len());
    // Ledermann's bound: with a level for each channel, the noise could hide a further component.
    let too_few = (channels - rank).pow(2) <= channels + rank;
    if too_few && count >= MANY_PIXELS && projector.len() == channels {
        let patterns = scale_rows(&projector.basis, &projector.noise);
        let moments = &patterns * &round.moments.gram * patterns.transpose();
        // A channel that is always empty has no noise to show.
        if moments.diagonal().min() > RESOLUTION * moments.diagonal().mean() {
            return few::variance(&moments, rank);
        }
    }
    let fitted = count as f64 / (count - projector.len()).max(1) as f64;
    let mut variance = round.unpredicted(&projector.basis).map_with_location(|channel, _, unpredicted| {
        // The other channels' own noise spoils their prediction, the more so the more this one matters.
        let leverage: f64 =
            (0..rank).map(|k| signal[(channel, k)].powi(2) * (1.0 - eigenvalues[k].max(1.0).recip())).sum();
        let variance = unpredicted * fitted * (1.0 - leverage).max(0.1);
        variance.max(RESOLUTION * round.squares[channel]) * projector.noise[channel].powi(2)
    });
    // Too few channels or pixels determine one level, but not one a channel.
    if too_few || count < MANY_PIXELS {
        variance.fill(variance.mean());
    }
    variance
}

/// What to divide each channel by. A channel that is nearly always empty is not magnified.
fn whitening(variance: &DVector<f64>, squares: &DVector<f64>) -> DVector<f64> {
    let signal = squares.zip_map(variance, |square, variance| (square - variance).max(RESOLUTION * square));
    let least = (0.05 * variance.dot(&signal) / signal.sum()).max(RESOLUTION * squares.mean());
    variance.map(|variance| variance.max(least).sqrt())
}
