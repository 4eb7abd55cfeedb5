//! The lit pixels of all inputs, as points in the subspace with unit sum.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::pool::{Pool, flat};
use super::subspace::Subspace;
use super::subspace::projector::{Moments, Projection, dot};
use crate::numeric::{finite_squares, median, scale_rows};
use crate::pixels::sample::Reservoir;
use crate::{Error, Progress, Refusal, Result, Task, refuse_if};

/// More points than this hardly move the simplex.
const MAX_POINTS: usize = 40_000;
/// A pixel is lit if its sum is this many times the noise of its sum.
const LIT: f64 = 5.0;
/// With fewer lit pixels than this for each component, the components are those pixels' own noise.
const LIT_PER_COMPONENT: u64 = 10;
/// A pixel is impaired if missing values raise the variance of its coordinates by this factor.
const IMPAIRED: f32 = 1.1;

/// Pixels scaled to unit sum, in random order.
#[derive(Clone)]
pub struct Points {
    /// Points by coordinates.
    pub coordinates: DMatrix<f64>,
    /// The standard deviation of each point, which is the same in every direction.
    pub noise: DVector<f64>,
}

impl Points {
    pub fn len(&self) -> usize {
        self.noise.len()
    }

    /// The first `count` points, or all there are.
    pub fn head(&self, count: usize) -> Self {
        let count = count.min(self.len());
        Self { coordinates: self.coordinates.rows(0, count).into(), noise: self.noise.rows(0, count).into() }
    }

    /// The median noise.
    pub fn typical_noise(&self) -> f64 {
        median(self.noise.iter().copied()).unwrap_or(f64::NAN)
    }
}

/// What one pass over all pixels leaves of them.
pub struct Cloud {
    pub points: Points,
    /// Turns coordinates into a signature: channels by coordinates.
    pub patterns: DMatrix<f64>,
    /// The number of lit pixels, of which `points` may be a sample.
    pub lit: u64,
    /// The share of the points that have lost much of their signal to missing values.
    pub impaired: f64,
    /// The number of pixels with any value.
    pub counted: u64,
    /// The number of missing values in each input.
    pub missing: Vec<u64>,
    /// The sum of the squares of all values.
    pub squares: f64,
}

/// A lit pixel.
struct Lit {
    projection: Projection,
    sum: f64,
    variance: f64,
}

/// What a tile adds to the cloud.
struct Part {
    lit: Vec<Lit>,
    moments: Moments,
    counted: u64,
    missing: u64,
    squares: f64,
}

impl Part {
    fn of(rows: &mut [f32], subspace: &Subspace) -> Self {
        let (projector, sum_variance) = (&subspace.projector, subspace.summing.norm_squared());
        let channels = projector.noise.len();
        let (mut lit, mut lit_rows, mut counted, mut missing, mut squares) = (Vec::new(), Vec::new(), 0, 0, 0.0);
        for row in rows.chunks_exact_mut(channels) {
            let square = dot(row, row);
            squares += if square.is_normal() { square.into() } else { finite_squares(row).1 };
            let projection = projector.project(row);
            counted += u64::from(projection.missing < channels);
            missing += projection.missing as u64;
            let sum = projection.sum(&subspace.summing);
            let variance = subspace.level.variance(sum, projection.residual.into()) * f64::from(projection.inflation);
            if sum > LIT * (variance * sum_variance).sqrt() {
                lit.push(Lit { projection, sum, variance });
                lit_rows.push(row);
            }
        }
        let weighted =
            lit_rows.iter().zip(&lit).map(|(row, lit)| (&**row, &lit.projection, lit.variance.recip() as f32));
        Self { moments: Moments::of(projector, weighted), lit, counted, missing, squares }
    }
}

impl Cloud {
    /// Projects every pixel. Regressing the lit ones on their coordinates gives the patterns, which
    /// so gain from all pixels, and not only from the sample that gave the subspace.
    pub fn gather(pool: &Pool, subspace: &Subspace, seed: u64, progress: &dyn Progress) -> Result<Self> {
        let rank = subspace.projector.len();
        let (mut kept, mut moments) = (Reservoir::new(MAX_POINTS), Moments::zero(&subspace.projector));
        let (mut lit, mut counted, mut missing, mut squares) = (0, 0, vec![0; pool.inputs.len()], 0.0);
        let mut random = Pcg64Mcg::seed_from_u64(!seed);
        let project = |task: &Task| {
            let mut parts = Vec::new();
            task.rows(|rows, _| parts.push(Part::of(rows, subspace))).map(|()| parts)
        };
        pool.scan("Projecting", progress).run(project, |task, parts| {
            for part in parts {
                (counted, squares) = (counted + part.counted, squares + part.squares);
                missing[task.input] += part.missing;
                moments.add(&part.moments);
                for pixel in part.lit {
                    kept.offer(lit as usize, -random.random::<f32>(), pixel);
                    lit += 1;
                }
            }
            Ok(())
        })?;
        let kept: Vec<Lit> = kept.finish().into_iter().map(|draw| draw.item).collect();
        refuse_if!(kept.len() < rank, Refusal::TooFewLit { lit, rank });

        // Along a known signature that the data lack, the pattern falls back on the basis.
        let prior = DMatrix::identity(rank, rank) * 1e-3;
        let inverse_gram = (moments.gram + &prior).cholesky().ok_or_else(|| flat(rank))?.inverse();
        let patterns = (moments.cross + &subspace.projector.basis * prior) * inverse_gram;
        let coordinate = |n: usize, k: usize| f64::from(kept[n].projection.coordinates[k]) / kept[n].sum;
        let noise = DVector::from_fn(kept.len(), |n, _| (kept[n].variance * subspace.misfit).sqrt() / kept[n].sum);
        let points = Points { coordinates: DMatrix::from_fn(kept.len(), rank, coordinate), noise };
        let patterns = scale_rows(&patterns, &subspace.projector.noise);
        let impaired =
            kept.iter().filter(|pixel| pixel.projection.inflation > IMPAIRED).count() as f64 / kept.len() as f64;
        Ok(Self { points, patterns, impaired, lit, counted, missing, squares })
    }

    /// Refuses a rank that was chosen from the data if too few pixels bear it out.
    pub fn check_support(&self) -> Result<()> {
        if self.lit >= LIT_PER_COMPONENT * self.patterns.ncols() as u64 {
            return Ok(());
        }
        Err(Error::input(Refusal::TooDimToChoose { lit: self.lit, pixels: self.counted }))
    }
}
