//! How a sample's variance grows with its signal.

use fluomix_core::nnls;

use super::mixture::Mixture;
use crate::model::deconvolution::{Noise, Setup};
use crate::numeric::normal_equations;

/// The pixels whose residuals measure the noise.
const PIXELS: usize = 24;

impl Noise {
    /// Regresses the squared residuals of some of these decays on their fits.
    pub(super) fn measure(setup: &Setup, decays: &[Vec<f64>]) -> Self {
        const REWEIGHTINGS: usize = 3;
        let mixture = Mixture::new(setup);
        let mut points = Vec::new();
        for decay in decays.iter().step_by(decays.len().div_ceil(PIXELS).max(1)) {
            let fit = mixture.fit(decay).values;
            let fitted = (0..decay.len()).filter(|&at| setup.weights[at] > 0.0);
            points.extend(fitted.map(|at| (fit[at].max(0.0), (decay[at] - fit[at]).powi(2))));
        }
        let typical = points.iter().map(|point| point.1).sum::<f64>() / points.len() as f64;
        let mut noise = Self { constant: 0.0, slope: 0.0 };
        for _ in 0..if typical > 0.0 { REWEIGHTINGS } else { 0 } {
            let weight = |signal| (noise.variance(signal) + 0.2 * typical).powi(-2);
            let rows = points.iter().map(|&(signal, square)| ([1.0, signal], weight(signal), square));
            let (gram, projection) = normal_equations(rows);
            [noise.constant, noise.slope] = nnls::solve(&gram, &projection);
        }
        noise
    }

    pub(super) fn variance(&self, signal: f64) -> f64 {
        self.constant + self.slope * signal.max(0.0)
    }

    /// Inverse variances for a decay like `typical`, at most one, and zero where `old` is.
    ///
    /// They are the same for every pixel. Weights from a pixel's own counts would bias it.
    pub(super) fn weights(&self, typical: &[f64], old: &[f64]) -> Vec<f64> {
        /// The least variance beside the peak's, as some pixels are brighter in the tail than `typical`.
        const FLOOR: f64 = 0.02;
        let floor = FLOOR * self.variance(typical.iter().copied().fold(0.0, f64::max));
        let weight = |signal: f64| if floor > 0.0 { floor / (self.variance(signal) + floor) } else { 1.0 };
        typical.iter().zip(old).map(|(&signal, &old)| if old > 0.0 { weight(signal) } else { 0.0 }).collect()
    }
}
