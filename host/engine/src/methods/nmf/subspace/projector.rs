//! The work on one pixel: projecting it on a noise-whitened basis, and adding it to sums.

use fearless_simd::{Level, dispatch};
use nalgebra::{DMatrix, DVector};

use crate::numeric::lane_dot;

/// The most vectors in a basis: the largest rank, and a few more that show the noise beyond it.
pub const MAX_BASIS: usize = crate::model::MAX_RANK + 4;
/// Noise below this share of the mean square is lost in the rounding of `f32`.
pub const RESOLUTION: f64 = 1e-6;

/// A pixel seen through a basis.
#[derive(Clone, Copy)]
pub struct Projection {
    /// Its coordinates, in which the noise of an average pixel has variance 1.
    pub coordinates: [f32; MAX_BASIS],
    /// The squared norm of what the basis leaves, in the same units.
    pub residual: f32,
    /// The values that were missing.
    pub missing: usize,
    /// The factor by which their absence raises the variance of the coordinates.
    pub inflation: f32,
}

/// An orthonormal basis of the data after division by each channel's noise.
pub struct Projector {
    /// Channels by vectors.
    pub basis: DMatrix<f64>,
    /// The standard deviation that each channel is divided by.
    pub noise: DVector<f64>,
    /// The mean square of the signal along each vector.
    signal: Vec<f64>,
    vectors: Vec<f32>,
    gains: Vec<f32>,
}

impl Projector {
    /// `eigenvalues` are the mean squares along the vectors, noise included.
    pub fn new(basis: DMatrix<f64>, noise: DVector<f64>, eigenvalues: &[f64]) -> Self {
        Self {
            signal: eigenvalues.iter().map(|value| (value - 1.0).max(1e-2)).collect(),
            vectors: basis.iter().map(|&value| value as f32).collect(),
            gains: noise.iter().map(|value| value.recip() as f32).collect(),
            basis,
            noise,
        }
    }

    /// The number of vectors.
    pub fn len(&self) -> usize {
        self.basis.ncols()
    }

    /// Whitens `row` in place, fills in its missing values, and projects it.
    pub fn project(&self, row: &mut [f32]) -> Projection {
        dispatch!(Level::new(), _simd => self.project_inline(row))
    }

    #[inline(always)]
    fn project_inline(&self, row: &mut [f32]) -> Projection {
        row.iter_mut().zip(&self.gains).for_each(|(value, gain)| *value *= gain);
        let (mut square, mut missing, mut inflation) = (dot(row, row), 0, 1.0);
        if !square.is_finite() {
            (missing, inflation) = self.complete(row);
            square = dot(row, row);
        }
        let mut coordinates = [0.0; MAX_BASIS];
        for (coordinate, vector) in coordinates.iter_mut().zip(self.vectors.chunks_exact(row.len())) {
            *coordinate = dot(vector, row);
        }
        Projection { coordinates, residual: (square - dot(&coordinates, &coordinates)).max(0.0), missing, inflation }
    }

    /// Replaces missing values by their expectation, given the others. Gives their number, and a
    /// bound on the variance that is left in any direction.
    #[inline(never)]
    fn complete(&self, row: &mut [f32]) -> (usize, f32) {
        let gaps: Vec<usize> = (0..row.len()).filter(|&channel| !row[channel].is_finite()).collect();
        gaps.iter().for_each(|&channel| row[channel] = 0.0);
        if gaps.len() == row.len() {
            return (gaps.len(), f32::INFINITY);
        }
        let lost = self.basis.select_rows(&gaps);
        let mut precision = -lost.tr_mul(&lost);
        self.signal.iter().enumerate().for_each(|(k, signal)| precision[(k, k)] += 1.0 + signal.recip());
        let Some(covariance) = precision.cholesky().map(|factor| factor.inverse()) else {
            return (gaps.len(), f32::INFINITY);
        };
        let seen = self.vectors.chunks_exact(row.len()).map(|vector| f64::from(dot(vector, row)));
        let expected = lost * (&covariance * DVector::from_iterator(self.len(), seen));
        gaps.iter().zip(&expected).for_each(|(&channel, &value)| row[channel] = value as f32);
        (gaps.len(), 1.0 + covariance.diagonal().iter().map(|variance| (variance - 1.0).max(0.0)).sum::<f64>() as f32)
    }
}

/// Weighted sums over whitened pixels `x` with coordinates `y`.
pub struct Moments {
    /// The sum of `x y'`.
    pub cross: DMatrix<f64>,
    /// The sum of `y y'`.
    pub gram: DMatrix<f64>,
}

impl Moments {
    pub fn zero(projector: &Projector) -> Self {
        let (channels, vectors) = projector.basis.shape();
        Self { cross: DMatrix::zeros(channels, vectors), gram: DMatrix::zeros(vectors, vectors) }
    }

    /// The sums over one block of `(row, projection, weight)`.
    pub fn of<'a>(projector: &Projector, pixels: impl Iterator<Item = (&'a [f32], &'a Projection, f32)>) -> Self {
        let (channels, vectors) = projector.basis.shape();
        let (mut cross, mut gram) = (vec![0.0_f32; channels * vectors], vec![0.0; vectors * vectors]);
        for (row, projection, weight) in pixels {
            let coordinates = &projection.coordinates[..vectors];
            dispatch!(Level::new(), _simd => add_outer(&mut cross, row, coordinates, weight));
            for (sums, &outer) in gram.chunks_exact_mut(vectors).zip(coordinates) {
                let outer = f64::from(weight * outer);
                sums.iter_mut().zip(coordinates).for_each(|(sum, &inner)| *sum += outer * f64::from(inner));
            }
        }
        let cross = DMatrix::from_iterator(channels, vectors, cross.into_iter().map(f64::from));
        Self { cross, gram: DMatrix::from_vec(vectors, vectors, gram) }
    }

    pub fn add(&mut self, other: &Self) {
        self.cross += &other.cross;
        self.gram += &other.gram;
    }
}

#[inline(always)]
fn add_outer(sums: &mut [f32], row: &[f32], coordinates: &[f32], weight: f32) {
    for (sums, coordinate) in sums.chunks_exact_mut(row.len()).zip(coordinates) {
        let factor = weight * coordinate;
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
    }
}

/// The sum of products, in lanes that a short spectrum fills.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    lane_dot::<f32, 16>(a, b)
}
