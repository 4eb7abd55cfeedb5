//! Smoothed functional principal component analysis.

use nalgebra::{DMatrix, DVector};

use super::smooth;
use crate::numeric::eigen;
use crate::{Result, refuse_if};

/// Departures below this share of the mean's size are rounding.
const ROUNDING: f64 = 1e-12;

/// One way in which the curves vary.
#[derive(Clone, Debug)]
pub struct Mode {
    /// The principal function. Its mean square over the grid is one, and its largest value positive.
    pub function: Vec<f64>,
    /// Its share of the smoothed curves' variance.
    pub share: f64,
    /// Each curve's score, in the curves' unit.
    pub scores: Vec<f64>,
}

/// The main ways in which a set of curves varies.
#[derive(Clone, Debug)]
pub struct Fpca {
    /// The mean curve.
    pub mean: Vec<f64>,
    /// Each curve, smoothed and without gaps.
    pub smoothed: Vec<Vec<f64>>,
    /// The fewest modes that hold the share of variance asked for; none if the curves are all alike.
    pub modes: Vec<Mode>,
}

impl Fpca {
    /// Analyses curves on a rising grid. NaN marks a gap. Each curve has at least half of its
    /// values, and each position has some value.
    pub fn new(grid: &[f64], curves: &[Vec<f64>], variance: f64) -> Result<Self> {
        let (mean, departures) = smooth::departures(grid, curves);
        let weights = quadrature(grid);
        let weighted =
            DMatrix::from_fn(curves.len(), grid.len(), |curve, at| departures[curve][at] * weights[at].sqrt());
        refuse_if!(
            weighted.iter().any(|value| !value.is_finite()),
            "the curves hold values too large to analyse; rescale them"
        );
        let (singular, directions) = principal_directions(weighted);
        let varies = singular[0] > ROUNDING * mean.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let total: f64 = singular.iter().map(|value| (value / singular[0]).powi(2)).sum();

        let (mut modes, mut explained) = (Vec::new(), 0.0);
        while varies && explained < variance - ROUNDING && modes.len() < singular.len() {
            let index = modes.len();
            let mut function: Vec<f64> =
                (0..grid.len()).map(|at| directions[(at, index)] / weights[at].sqrt()).collect();
            let largest = function[DVector::from_column_slice(&function).iamax()];
            function.iter_mut().for_each(|value| *value *= largest.signum());
            // By integration rather than from the left vectors, so that equal curves tie exactly.
            let score = |curve: &Vec<f64>| (0..grid.len()).map(|at| curve[at] * function[at] * weights[at]).sum();
            let (scores, share) =
                (departures.iter().map(score).collect(), (singular[index] / singular[0]).powi(2) / total);
            explained += share;
            modes.push(Mode { function, share, scores });
        }
        let smoothed = departures.iter().map(|curve| curve.iter().zip(&mean).map(|(a, b)| a + b).collect()).collect();
        Ok(Self { mean, smoothed, modes })
    }
}

/// The falling singular values and the right singular vectors, from the products along the shorter side.
fn principal_directions(mut matrix: DMatrix<f64>) -> (Vec<f64>, DMatrix<f64>) {
    let scale = matrix.amax().max(f64::MIN_POSITIVE);
    matrix /= scale;
    let turned = matrix.transpose();
    let is_tall = matrix.nrows() >= matrix.ncols();
    let (squares, vectors) = eigen(if is_tall { &turned * &matrix } else { &matrix * &turned });
    let mut directions = if is_tall { vectors } else { turned * vectors };
    directions.column_iter_mut().for_each(|mut direction| _ = direction.try_normalize_mut(0.0));
    (squares.iter().map(|square| scale * square.sqrt()).collect(), directions)
}

/// The trapezoid rule's weights, scaled to sum to one.
fn quadrature(grid: &[f64]) -> Vec<f64> {
    let last = grid.len() - 1;
    let weight = |at: usize| (grid[(at + 1).min(last)] - grid[at.saturating_sub(1)]) / (2.0 * (grid[last] - grid[0]));
    if last == 0 { vec![1.0] } else { (0..=last).map(weight).collect() }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{SQRT_2, TAU};

    use super::*;

    #[test]
    fn known_functions_and_shares_come_back_on_an_uneven_grid() {
        let grid: Vec<f64> = (0..=150).map(|index| (f64::from(index) / 150.0).powi(2)).collect();
        let curve = |[a, b]: [f64; 2]| {
            grid.iter().map(|x| 7.0 + SQRT_2 * (a * (TAU * x).sin() + b * (TAU * x).cos())).collect()
        };
        let curves = [[3.0, 1.0], [3.0, -1.0], [-3.0, 1.0], [-3.0, -1.0]].map(curve);
        let fpca = Fpca::new(&grid, &curves, 0.95).unwrap();
        assert_eq!(fpca.modes.len(), 2);
        for (mode, size) in fpca.modes.iter().zip([3.0, 1.0]) {
            assert!((mode.share - size * size / 10.0).abs() < 1e-6);
            assert!(mode.scores.iter().all(|score| (score.abs() - size).abs() < 2.7e-4));
        }
        assert_eq!(Fpca::new(&grid, &curves, 0.85).unwrap().modes.len(), 1);
    }

    #[test]
    fn equal_curves_have_no_modes() {
        for value in [0.0, 0.1] {
            assert!(Fpca::new(&[1.0, 2.0, 3.0, 4.0, 5.0], &vec![vec![value; 5]; 7], 0.95).unwrap().modes.is_empty());
        }
    }
}
