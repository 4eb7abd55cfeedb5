//! The noise of data with too few channels to measure a level for each.

use nalgebra::{DMatrix, DVector};

use super::projector::RESOLUTION;
use crate::numeric::eigen;

/// Eigenvalues within this factor of the last one may all be noise.
const SPREAD: f64 = 4.0;

/// Each channel's noise variance, from the second `moments` of the channels.
///
/// Noise is taken to be either equal in all channels or to grow with their signal, as photon noise does.
/// The kind that leaves more, and more even, eigenvalues beyond `rank` at its floor wins.
pub fn variance(moments: &DMatrix<f64>, rank: usize) -> DVector<f64> {
    let floor = |shape: DVector<f64>| {
        let (eigenvalues, _) = eigen(moments.map_with_location(|i, j, value| value / (shape[i] * shape[j]).sqrt()));
        let least = eigenvalues[shape.len() - 1].max(RESOLUTION * eigenvalues.iter().sum::<f64>() / shape.len() as f64);
        let signal = eigenvalues.partition_point(|&value| value > SPREAD * least).max(rank);
        let level =
            eigenvalues[signal..].iter().map(|value| value.max(least)).sum::<f64>() / (shape.len() - signal) as f64;
        ((signal, level / least), shape * level)
    };
    let (even, photons) = (floor(DVector::repeat(moments.nrows(), 1.0)), floor(moments.diagonal().map(f64::sqrt)));
    if photons.0 < even.0 { photons.1 } else { even.1 }
}
