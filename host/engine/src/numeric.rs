//! Small pieces of arithmetic that several parts share.

use nalgebra::{DMatrix, DVector};

/// The middle one of the finite values, or the upper of two; `None` if there is none.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().filter(|value| value.is_finite()).collect();
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The value below which the share `q` of the rising values lies, interpolated; NaN if there are none.
pub fn quantile(sorted: &[f64], q: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else { return f64::NAN };
    let position = q * last as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + position.fract() * (above - below)
}

/// The mean of the finite values; NaN if there is none.
pub fn finite_mean(values: impl IntoIterator<Item = f32>) -> f64 {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (sum, count) = finite.fold((0.0, 0_usize), |(sum, count), value| (sum + f64::from(value), count + 1));
    sum / count as f64
}

/// Multiplies each row of a matrix by its own factor.
pub fn scale_rows(matrix: &DMatrix<f64>, factors: &DVector<f64>) -> DMatrix<f64> {
    matrix.map_with_location(|row, _, value| value * factors[row])
}

/// The falling eigenvalues of a positive semi-definite matrix, and its eigenvectors.
pub fn eigen(matrix: DMatrix<f64>) -> (Vec<f64>, DMatrix<f64>) {
    let found = matrix.symmetric_eigen();
    let mut order: Vec<usize> = (0..found.eigenvalues.len()).collect();
    order.sort_by(|&a, &b| found.eigenvalues[b].total_cmp(&found.eigenvalues[a]));
    (order.iter().map(|&k| found.eigenvalues[k].max(0.0)).collect(), found.eigenvectors.select_columns(&order))
}
