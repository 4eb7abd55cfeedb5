//! One mode's spectra by ADMM, with the other mode and the abundances held.

use nalgebra::{DMatrix, DVector};

use super::banded::Banded;
use super::roughness::Roughness;

const ITERATIONS: usize = 200;
/// ADMM stops when its residuals are this share of the way that it has come.
const TOLERANCE: f64 = 1e-4;

/// Minimise `tr(F G F') - 2 tr(F' R)` plus the roughness penalty, over `F >= 0`.
pub struct Subproblem<'a> {
    pub gram: DMatrix<f64>,
    pub right: DMatrix<f64>,
    pub roughness: &'a Roughness,
    /// The components whose spectrum stays as it is.
    pub locked: Vec<bool>,
}

impl Subproblem<'_> {
    /// Improves `spectra`, positions by components. `None` if one is empty.
    pub fn solve(mut self, spectra: DMatrix<f64>) -> Option<DMatrix<f64>> {
        let (positions, rank) = spectra.shape();
        let mut descent = &self.right - &spectra * &self.gram;
        let mut stiffness = DVector::zeros(rank);
        for r in 0..rank {
            let spectrum = spectra.column(r).into_owned();
            if spectrum.max() <= 0.0 {
                return None;
            }
            self.locked[r] |= self.gram[(r, r)] <= 0.0;
            stiffness[r] = spectrum.norm_squared().recip();
            descent.column_mut(r).axpy(-1.0, &self.roughness.half_gradient(&spectrum), 1.0);
        }

        // The unknowns are the changes of the entries, position by position. A step size for each,
        // in proportion to its curvature, serves dim components as well as bright ones.
        let free = |r: usize| !self.locked[r];
        let mut system = Banded::from_fn(positions * rank, self.roughness.reach() * rank + rank - 1, |row, column| {
            let ((i, r), (j, q)) = ((row / rank, row % rank), (column / rank, column % rank));
            let bend = if r == q { stiffness[r] * self.roughness.entry(i, j) } else { 0.0 };
            if free(r) && free(q) { f64::from(i == j) * self.gram[(r, q)] + bend } else { f64::from(row == column) }
        });
        let rho: Vec<f64> = (0..positions * rank)
            .map(|row| 0.3 * (self.gram[(row % rank, row % rank)] * system.diagonal(row)).sqrt())
            .collect();
        system.factor_shifted(&rho);

        let (start, descent) = (spectra.transpose(), descent.transpose());
        let (start, descent) = (start.as_slice(), descent.as_slice());
        let pull = |row: usize| if free(row % rank) { descent[row] } else { 0.0 };
        let mut change = vec![0.0; start.len()];
        // At a bound the dual starts where it would end if the spectra were already the solution.
        let mut dual: Vec<_> = (0..start.len())
            .map(|row| if start[row] == 0.0 && pull(row) < 0.0 { -pull(row) / rho[row] } else { 0.0 })
            .collect();
        let mut split = change.clone();
        for _ in 0..ITERATIONS {
            for row in 0..start.len() {
                split[row] = pull(row) + rho[row] * (change[row] + dual[row]);
            }
            system.solve(&mut split);
            let (mut residual, mut distance) = (0.0, 0.0);
            for row in 0..start.len() {
                let projected = (split[row] - dual[row]).max(-start[row]);
                residual += rho[row] * ((projected - change[row]).powi(2) + (projected - split[row]).powi(2));
                distance += rho[row] * projected.powi(2);
                dual[row] += projected - split[row];
                change[row] = projected;
            }
            if residual <= TOLERANCE.powi(2) * distance {
                break;
            }
        }
        Some(spectra + DMatrix::from_row_slice(positions, rank, &change))
    }
}
