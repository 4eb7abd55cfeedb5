//! How noise grows with brightness.

use fluomix_core::nnls;

use crate::numeric::{dot, normal_equations};

/// A pixel's noise variance, as a polynomial in its sum: read noise, photon noise and the
/// variability of the signatures.
pub struct Level {
    coefficients: [f64; 3],
    least: f64,
    /// A residual this many times its expectation is no longer chance.
    tolerance: f64,
    /// The number of directions that a residual spans.
    freedom: f64,
}

impl Level {
    /// The same variance in every pixel, whatever its residual.
    pub fn constant(variance: f64) -> Self {
        Self { coefficients: [0.0; 3], least: variance, tolerance: f64::INFINITY, freedom: 1.0 }
    }

    /// Fits pairs of a pixel's sum and its squared residual in `freedom` directions.
    pub fn fit(pixels: &[(f64, f64)], freedom: usize) -> Self {
        let tolerance = (1.0 + 3.0 * (2.0 / freedom as f64).sqrt()).powi(2);
        let mut level = Self { coefficients: [1.0, 0.0, 0.0], least: 0.02, tolerance, freedom: freedom as f64 };
        for round in 0..4 {
            let (gram, projection) = normal_equations(pixels.iter().map(|&(sum, residual)| {
                let expected = level.expected(sum);
                let variance = (residual / level.freedom).min(if round == 0 { f64::MAX } else { tolerance * expected });
                (terms(sum), expected.powi(-2), variance)
            }));
            level.coefficients = nnls::solve(&gram, &projection);
        }
        level
    }

    /// The variance of an ordinary pixel with this sum.
    pub fn expected(&self, sum: f64) -> f64 {
        dot(&terms(sum), &self.coefficients).max(self.least)
    }

    /// The variance of a pixel: the expected one, unless its own residual shows that it is worse.
    /// It is infinite for a pixel that is no mixture of the components at all.
    pub fn variance(&self, sum: f64, residual: f64) -> f64 {
        let (expected, own) = (self.expected(sum), residual / self.freedom);
        match own / (self.tolerance * expected) {
            ..1.0 => expected,
            ..4.0 => own,
            _ => f64::INFINITY,
        }
    }
}

fn terms(sum: f64) -> [f64; 3] {
    [1.0, sum.abs(), sum * sum]
}
