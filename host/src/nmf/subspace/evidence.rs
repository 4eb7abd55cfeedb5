//! How many eigenvalues rise above the noise.

use serde::Serialize;

use super::projector::MAX_BASIS;

/// The grounds for an automatic rank.
#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    /// The leading eigenvalues of the pixels' second moments, in units of the noise variance.
    pub eigenvalues: Vec<f64>,
    /// The largest eigenvalue that white noise alone would reach.
    pub noise_edge: f64,
    /// What an eigenvalue must exceed to count.
    pub threshold: f64,
    /// The number that do.
    pub significant: usize,
}

impl Evidence {
    pub(super) fn weigh(eigenvalues: Vec<f64>, channels: usize, pixels: f64) -> Self {
        // The edge of the Marchenko-Pastur law. A component must also carry as much power as the
        // noise does, or the noise would blur away the faces of its simplex.
        let noise_edge = (1.0 + (channels as f64 / pixels).sqrt()).powi(2);
        let mut threshold = 1.25 * noise_edge + 0.75;
        // Noise that is correlated between channels levels off higher.
        if let Some(&last) = eigenvalues.get(MAX_BASIS - 1).filter(|&&last| last > noise_edge) {
            threshold = threshold.max(2.0 * last);
        }
        let significant = eigenvalues.partition_point(|&value| value > threshold);
        Self { eigenvalues, noise_edge, threshold, significant }
    }

    /// The factor by which an eigenvalue exceeds the next, if there is a next one.
    pub fn gap(&self, rank: usize) -> Option<f64> {
        Some(self.eigenvalues.get(rank.checked_sub(1)?)? / self.eigenvalues.get(rank)?)
    }
}
