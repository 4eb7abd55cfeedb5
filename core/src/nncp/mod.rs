//! Steps of non-negative CP decomposition, from the sums of a [pass](crate::pass).
//!
//! Channels lie on a [`Grid`] of two modes, such as excitation and emission. The *factors* have a
//! row for each position of the outer mode, then one for each position of the inner mode, and a
//! column a component. A channel's signature is the product of its two rows.
//!
//! [`alternate`] is cheap and safe far from a solution. [`GaussNewton`] converges in far fewer
//! passes. Both work in the caller's [`Row`]s.

mod alternating;
mod curvature;
mod gauss_newton;
#[cfg(test)]
mod tests;

use core::array::from_fn;

pub use alternating::alternate;
pub use curvature::{Curvature, add_supports};
pub use gauss_newton::{GaussNewton, Row};

/// Which pairs of an outer and an inner position are observed.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'a> {
    /// The number of positions along the outer mode.
    pub outer: usize,
    /// For each cell, inner mode fastest, the share of the signal in pixels that observe it.
    /// The cells above zero are the channels.
    pub coverage: &'a [f64],
}

/// One cell of the grid.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    /// Its row of the factors in the outer mode and in the inner one.
    pub rows: [usize; 2],
    /// See [`Grid::coverage`].
    pub coverage: f64,
}

impl Grid<'_> {
    /// The number of positions along the inner mode.
    pub fn inner(&self) -> usize {
        self.coverage.len() / self.outer
    }

    /// The rows of the factors that belong to the outer mode and to the inner one.
    pub fn modes(&self) -> [core::ops::Range<usize>; 2] {
        [0..self.outer, self.outer..self.outer + self.inner()]
    }

    /// All cells, observed or not.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        let first_inner = self.outer;
        self.coverage.chunks_exact(self.inner()).enumerate().flat_map(move |(outer, line)| {
            line.iter().enumerate().map(move |(inner, &coverage)| Cell { rows: [outer, first_inner + inner], coverage })
        })
    }

    /// The observed cells, in the order of the channels.
    pub fn channels(&self) -> impl Iterator<Item = Cell> {
        self.cells().filter(|cell| cell.coverage > 0.0)
    }

    /// Writes the signatures, column-major, that [`Mixing`](crate::pass::Mixing) takes.
    pub fn signatures<const R: usize>(&self, factors: &[[f64; R]], signatures: &mut [f64]) {
        let channels = signatures.len() / R;
        for (channel, Cell { rows: [outer, inner], .. }) in self.channels().enumerate() {
            for r in 0..R {
                signatures[r * channels + channel] = factors[outer][r] * factors[inner][r];
            }
        }
    }

    /// Gives each column unit norm in both modes. False if one is empty, and so left as it is.
    pub fn normalise<const R: usize>(&self, factors: &mut [[f64; R]]) -> bool {
        let mut all_alive = true;
        for mode in self.modes() {
            for r in 0..R {
                let norm = libm::sqrt(factors[mode.clone()].iter().map(|row| row[r] * row[r]).sum());
                if norm > 0.0 && norm.is_finite() {
                    factors[mode.clone()].iter_mut().for_each(|row| row[r] /= norm);
                } else {
                    all_alive = false;
                }
            }
        }
        all_alive
    }
}

type Square<const R: usize> = [[f64; R]; R];

fn product<const R: usize>(a: &[f64; R], b: &[f64; R]) -> [f64; R] {
    from_fn(|r| a[r] * b[r])
}

fn dot<const R: usize>(a: &[f64; R], b: &[f64; R]) -> f64 {
    (0..R).map(|r| a[r] * b[r]).sum()
}

fn times<const R: usize>(matrix: &Square<R>, vector: &[f64; R]) -> [f64; R] {
    from_fn(|r| dot(&matrix[r], vector))
}

fn add_scaled<const R: usize>(total: &mut [f64; R], scale: f64, vector: &[f64; R]) {
    *total = from_fn(|r| total[r] + scale * vector[r]);
}

fn add_outer<const R: usize>(total: &mut Square<R>, scale: f64, left: &[f64; R], right: &[f64; R]) {
    for r in 0..R {
        add_scaled(&mut total[r], scale * left[r], right);
    }
}

/// One channel's row of a column-major matrix with `R` columns.
fn channel_row<const R: usize>(matrix: &[f64], channel: usize) -> [f64; R] {
    from_fn(|r| matrix[r * (matrix.len() / R) + channel])
}
