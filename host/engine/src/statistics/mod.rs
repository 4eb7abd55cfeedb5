//! Tests of whether groups of numbers or curves differ.
//!
//! A group is an index from 0, and every index up to the highest has members.

mod anderson_darling;
mod assignments;
mod fpca;
mod shift;
mod smooth;

pub use anderson_darling::{AndersonDarling, Outcome, Variant};
pub use assignments::MAX_EXACT;
pub use fpca::{Fpca, Mode};
pub use shift::Shift;

/// The mean at each position of curves of one length, leaving out NaN.
pub fn mean_curve<'a>(curves: impl IntoIterator<Item = &'a Vec<f64>>) -> Vec<f64> {
    let mut sums: Vec<(f64, f64)> = Vec::new();
    for curve in curves {
        sums.resize(curve.len(), (0.0, 0.0));
        for ((sum, count), value) in sums.iter_mut().zip(curve).filter(|(_, value)| !value.is_nan()) {
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
    }
    sums.into_iter().map(|(sum, count)| sum / count).collect()
}

/// Where a curve is highest, refined by the parabola through the top point and its neighbours.
pub fn peak(grid: &[f64], values: &[f64]) -> f64 {
    let top = (0..values.len()).fold(0, |top, index| if values[index] > values[top] { index } else { top });
    if top == 0 || top + 1 == values.len() {
        return grid[top];
    }
    // A parabola's slope is linear, and equals each chord's slope at the chord's middle.
    let chord = |from: usize| {
        ((grid[from] + grid[from + 1]) / 2.0, (values[from + 1] - values[from]) / (grid[from + 1] - grid[from]))
    };
    let ((before, rise), (after, fall)) = (chord(top - 1), chord(top));
    before + (after - before) * rise / (rise - fall)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_of_a_parabola_is_exact_on_an_uneven_grid() {
        let grid = [400.0, 436.0, 480.0, 500.0, 560.0];
        assert!((peak(&grid, &grid.map(|x| -(x - 471.5_f64).powi(2))) - 471.5).abs() < 5e-13);
        assert_eq!(peak(&grid, &grid), 560.0);
    }
}
