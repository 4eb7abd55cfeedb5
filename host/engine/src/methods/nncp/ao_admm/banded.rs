//! Cholesky factors of a symmetric band matrix, in time linear in its size.

pub struct Banded {
    /// Each row's entries from `width` left of the diagonal up to it.
    entries: Vec<f64>,
    width: usize,
}

impl Banded {
    pub fn from_fn(size: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self { entries: vec![0.0; size * (width + 1)], width };
        for row in 0..size {
            for column in row.saturating_sub(width)..=row {
                matrix.entries[(row + 1) * width + column] = entry(row, column);
            }
        }
        matrix
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.entries[(row + 1) * self.width + column]
    }

    pub fn diagonal(&self, row: usize) -> f64 {
        self.at(row, row)
    }

    /// Replaces the matrix by the factor of itself plus `shift` on the diagonal, a positive definite sum.
    pub fn factor_shifted(&mut self, shift: &[f64]) {
        for (row, shift) in shift.iter().enumerate() {
            let first = row.saturating_sub(self.width);
            for column in first..=row {
                let rest =
                    (first..column).fold(self.at(row, column), |rest, k| rest - self.at(row, k) * self.at(column, k));
                self.entries[(row + 1) * self.width + column] =
                    if column == row { (rest + shift).sqrt() } else { rest / self.diagonal(column) };
            }
        }
    }

    /// Solves with the factored matrix, in place.
    pub fn solve(&self, right: &mut [f64]) {
        for row in 0..right.len() {
            let known = row.saturating_sub(self.width)..row;
            right[row] = known.fold(right[row], |rest, k| rest - self.at(row, k) * right[k]) / self.diagonal(row);
        }
        for row in (0..right.len()).rev() {
            right[row] /= self.diagonal(row);
            for k in row.saturating_sub(self.width)..row {
                right[k] -= self.at(row, k) * right[row];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::*;

    #[test]
    fn solves_as_the_dense_matrix_does() {
        for (size, width) in [(1, 0), (5, 0), (9, 2), (12, 5), (3, 7)] {
            let entry = |row: usize, column: usize| {
                if row.abs_diff(column) <= width { ((row * column + row + column) as f64).sin() } else { 0.0 }
            };
            let mut banded = Banded::from_fn(size, width, entry);
            banded.factor_shifted(&vec![12.0; size]);
            let right = DVector::from_fn(size, |row, _| row as f64 - 2.5);
            let mut solution = right.clone();
            banded.solve(solution.as_mut_slice());
            let dense = DMatrix::from_fn(size, size, entry) + DMatrix::identity(size, size) * 12.0;
            assert!((dense * solution - right).amax() < 2e-14);
        }
    }
}
