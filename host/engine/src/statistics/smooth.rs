//! Smooths curves on an uneven grid and fills their gaps, by penalised least squares.
//!
//! The fit `f` to the observed values `y` minimises `|y - f|² + penalty ∫ f''²`, with the integral
//! taken over second divided differences. Its normal equations have five diagonals, so that the time
//! is linear in the curve's length.

use rayon::prelude::*;

use super::mean_curve;
use crate::numeric::bending;

/// Shorter curves are left as they are, and the mean fills their gaps.
const LEAST_POINTS: usize = 5;
/// Rounds in which filled gaps refine the mean.
const ROUNDS: usize = 5;

/// The lower half of a symmetric matrix: `[i][d]` is the entry in column `i`, `d` below the diagonal.
type Bands = Vec<[f64; 3]>;

/// Gives the mean curve, and each curve's smoothed departure from it. NaN marks a gap.
///
/// The mean is not smoothed, so sharp features that all curves share do no harm. One penalty serves
/// all curves, chosen by generalised cross-validation. Each curve has at least half of its values.
pub(super) fn departures(grid: &[f64], curves: &[Vec<f64>]) -> (Vec<f64>, Vec<Vec<f64>>) {
    let mut mean = mean_curve(curves);
    let centred = |mean: &[f64]| -> Vec<Vec<f64>> {
        curves.iter().map(|curve| curve.iter().zip(mean).map(|(value, mean)| value - mean).collect()).collect()
    };
    let mut raw = centred(&mean);
    if grid.len() < LEAST_POINTS {
        raw.iter_mut().flatten().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
        return (mean, raw);
    }
    let roughness = roughness(grid);
    let penalty = best_penalty(&roughness, &raw);
    let smooth = |raw: &[Vec<f64>]| raw.par_iter().map(|curve| fit(&roughness, penalty, curve).0).collect::<Vec<_>>();
    let rounds = if raw.iter().flatten().any(|value| value.is_nan()) { ROUNDS } else { 0 };
    for _ in 0..rounds {
        let mut filled = smooth(&raw);
        for (filled, &value) in filled.iter_mut().flatten().zip(raw.iter().flatten()) {
            *filled = if value.is_nan() { *filled } else { value };
        }
        mean.iter_mut().zip(mean_curve(&filled)).for_each(|(mean, change)| *mean += change);
        raw = centred(&mean);
    }
    (mean, smooth(&raw))
}

/// The matrix of the integral, on the grid scaled to a mean spacing of one.
fn roughness(grid: &[f64]) -> Bands {
    let spacing = (grid[grid.len() - 1] - grid[0]) / (grid.len() - 1) as f64;
    // Points that nearly coincide would swamp the data's part of the equations.
    bending(&grid.windows(2).map(|pair| ((pair[1] - pair[0]) / spacing).max(0.01)).collect::<Vec<_>>(), 1.0)
}

fn best_penalty(roughness: &Bands, curves: &[Vec<f64>]) -> f64 {
    let score = |penalty: f64| {
        let (mut misfit, mut freedom) = (0.0, 0.0);
        for curve in curves {
            let (fitted, leverage) = fit(roughness, penalty, curve);
            for index in (0..curve.len()).filter(|&index| !curve[index].is_nan()) {
                misfit += (curve[index] - fitted[index]).powi(2);
                freedom += 1.0 - leverage[index];
            }
        }
        (misfit / (freedom * freedom), penalty)
    };
    // From next to no smoothing, up to a kernel a hundred points wide.
    let scores: Vec<_> = (-6..=16).into_par_iter().map(|half| score(10_f64.powf(f64::from(half) / 2.0))).collect();
    scores.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are candidates").1
}

/// The smoothed curve, and the weight that each observed value has in its own fit.
fn fit(roughness: &Bands, penalty: f64, curve: &[f64]) -> (Vec<f64>, Vec<f64>) {
    // Two spare rows spare the loops their edge cases.
    let len = curve.len();
    let mut factor: Bands = roughness.iter().map(|column| column.map(|entry| penalty * entry)).collect();
    factor.extend([[0.0; 3]; 2]);
    let mut fitted = vec![0.0; len + 2];
    // L D L', and forward substitution.
    for i in 0..len {
        if !curve[i].is_nan() {
            factor[i][0] += 1.0;
            fitted[i] += curve[i];
        }
        let [pivot, near, far] = factor[i];
        factor[i] = [pivot, near / pivot, far / pivot];
        factor[i + 1][0] -= near * near / pivot;
        factor[i + 1][1] -= near * far / pivot;
        factor[i + 2][0] -= far * far / pivot;
        fitted[i + 1] -= near / pivot * fitted[i];
        fitted[i + 2] -= far / pivot * fitted[i];
    }
    // Back substitution, and the inverse's diagonal by Takahashi's recurrence.
    let (mut leverage, mut beside) = (vec![0.0; len + 2], 0.0);
    for i in (0..len).rev() {
        let [pivot, near, far] = factor[i];
        fitted[i] = fitted[i] / pivot - near * fitted[i + 1] - far * fitted[i + 2];
        let two_away = -near * beside - far * leverage[i + 2];
        beside = -near * leverage[i + 1] - far * beside;
        leverage[i] = 1.0 / pivot - near * beside - far * two_away;
    }
    fitted.truncate(len);
    (fitted, leverage)
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn the_banded_solution_equals_the_dense_one() {
        let roughness = roughness(&[0.0, 1.0, 1.5, 4.0, 5.0, 7.5, 8.0]);
        let curve = [f64::NAN, 2.0, -1.0, f64::NAN, 0.5, 3.0, 1.0];
        let dense = DMatrix::from_fn(7, 7, |row, column| {
            let penalty = roughness[row.min(column)].get(row.abs_diff(column)).map_or(0.0, |entry| 0.3 * entry);
            penalty + f64::from(row == column && !curve[row].is_nan())
        });
        let inverse = dense.try_inverse().unwrap();
        let expected =
            &inverse * DVector::from_iterator(7, curve.map(|value| if value.is_nan() { 0.0 } else { value }));
        let (fitted, leverage) = fit(&roughness, 0.3, &curve);
        assert!((0..7).all(|i| (fitted[i] - expected[i]).abs() + (leverage[i] - inverse[(i, i)]).abs() < 5e-14));
    }

    #[test]
    fn smoothing_removes_most_noise_and_fills_gaps() {
        let mut random = Pcg64Mcg::seed_from_u64(1);
        let grid: Vec<f64> = (0..80).map(|index| (f64::from(index) / 79.0).powf(1.5)).collect();
        let truth: Vec<Vec<f64>> =
            (-10..=10).map(|a| grid.iter().map(|x| f64::from(a) * (5.0 * x).sin()).collect()).collect();
        let mut spoil =
            |value: &f64| if random.random_bool(0.05) { f64::NAN } else { value + random.random_range(-1.0..1.0) };
        let noisy: Vec<Vec<f64>> = truth.iter().map(|curve| curve.iter().map(&mut spoil).collect()).collect();
        let (_, smooth) = departures(&grid, &noisy);
        let error: f64 = smooth.iter().flatten().zip(truth.iter().flatten()).map(|(a, b)| (a - b).powi(2)).sum();
        let noise = 21.0 * 80.0 / 3.0;
        assert!(error < 0.14 * noise, "{}", error / noise);
    }
}
