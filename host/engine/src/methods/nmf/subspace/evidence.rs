//! How many eigenvalues rise above the noise.

use serde::Serialize;

use super::projector::MAX_BASIS;

/// The share of all power that a component needs where the noise gives no clear threshold.
const LEAST_POWER: f64 = 1e-3;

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
    /// Whether a step parts the signal's eigenvalues from the noise's.
    pub clear: bool,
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
        let above = |threshold: f64| eigenvalues.partition_point(|&value| value > threshold);
        // Where signatures vary from place to place, the eigenvalues slide down to the noise without
        // a step, and most of those above it are not components.
        let last_and_next = above(threshold).checked_sub(1).and_then(|last| eigenvalues.get(last..last + 2));
        let clear = last_and_next.is_none_or(|pair| pair[0] > 3.0 * pair[1] || pair[1] < 1.2 * noise_edge);
        if !clear {
            threshold = threshold.max(LEAST_POWER * eigenvalues.iter().sum::<f64>());
        }
        Self { significant: above(threshold), eigenvalues, noise_edge, threshold, clear }
    }
}
