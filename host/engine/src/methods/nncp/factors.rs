//! The spectra of all components in both modes.

use std::ops::Range;

use fluomix_core::nncp::Grid;
use nalgebra::{DMatrix, DVector};

/// The factors as `fluomix-core` takes them: one small row for each position of either mode.
#[derive(Clone, Debug)]
pub struct Factors {
    /// Components by positions, so that each position's entries lie side by side.
    pub entries: DMatrix<f64>,
    modes: [Range<usize>; 2],
}

impl Factors {
    pub fn zero(grid: &Grid, rank: usize) -> Self {
        Self { entries: DMatrix::zeros(rank, grid.outer + grid.inner()), modes: grid.modes() }
    }

    pub fn rank(&self) -> usize {
        self.entries.nrows()
    }

    /// One mode's factor, positions by components.
    pub fn mode(&self, mode: usize) -> DMatrix<f64> {
        self.entries.columns_range(self.modes[mode].clone()).transpose()
    }

    pub fn set_mode(&mut self, mode: usize, factor: &DMatrix<f64>) {
        self.entries.columns_range_mut(self.modes[mode].clone()).tr_copy_from(factor);
    }

    /// The norm of each component's spectrum in one mode.
    pub fn norms(&self, mode: usize) -> DVector<f64> {
        DVector::from_fn(self.rank(), |r, _| self.entries.view_range(r, self.modes[mode].clone()).norm())
    }

    /// Multiplies each component's spectrum in one mode by its entry of `scales`.
    pub fn scale(&mut self, mode: usize, scales: &DVector<f64>) {
        for mut position in self.entries.columns_range_mut(self.modes[mode].clone()).column_iter_mut() {
            position.component_mul_assign(scales);
        }
    }

    /// Gives every spectrum unit norm, or gives `None` if one is empty.
    pub fn normalised(mut self) -> Option<Self> {
        for mode in 0..2 {
            let scales = self.norms(mode).map(f64::recip);
            scales.iter().all(|scale| scale.is_normal()).then(|| self.scale(mode, &scales))?;
        }
        Some(self)
    }

    /// Channels by components.
    pub fn signatures(&self, grid: &Grid) -> DMatrix<f64> {
        let (rank, entries) = (self.rank(), self.entries.as_slice());
        let channels = grid.coverage.iter().filter(|&&coverage| coverage > 0.0).count();
        let mut signatures = vec![0.0; channels * rank];
        for (r, signature) in signatures.chunks_exact_mut(channels).enumerate() {
            let products =
                grid.channels().map(|cell| entries[cell.rows[0] * rank + r] * entries[cell.rows[1] * rank + r]);
            products.enumerate().for_each(|(channel, product)| signature[channel] = product);
        }
        DMatrix::from_vec(channels, rank, signatures)
    }

    /// The largest change of an entry.
    pub fn distance(&self, other: &Self) -> f64 {
        (&self.entries - &other.entries).amax()
    }

    /// Pairs the components of two fits, most alike first, and gives the congruence of the least
    /// alike pair: the product over modes of the cosines between their spectra.
    pub fn agreement(&self, other: &Self) -> f64 {
        let cosines = |mode| {
            self.mode(mode).tr_mul(&other.mode(mode)).component_div(&(self.norms(mode) * other.norms(mode).transpose()))
        };
        let mut congruence = cosines(0).component_mul(&cosines(1));
        let mut least = 1.0;
        for _ in 0..self.rank() {
            let (own, others) = congruence.iamax_full();
            least = congruence[(own, others)];
            congruence.row_mut(own).fill(0.0);
            congruence.column_mut(others).fill(0.0);
        }
        least
    }
}
