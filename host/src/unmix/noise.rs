//! What is known of the noise in each channel.

use crate::corrections::Corrections;
use crate::pixels::Channels;

/// The noise of corrected values.
#[derive(Clone, Debug)]
pub enum Noise {
    /// A standard deviation for each channel, whatever the signal. It sets the standard errors alone.
    Constant(Vec<f64>),
    /// That of counted photons in each channel. It also weights the fit.
    Poisson(Vec<Photons>),
}

/// A variance of `per_signal * signal + background`.
#[derive(Clone, Copy, Debug)]
pub struct Photons {
    /// The corrected value of one photon.
    pub per_signal: f64,
    /// The variance of the counts that the corrections have subtracted.
    pub background: f64,
}

impl Noise {
    /// The noise of stored photon counts after these corrections.
    pub fn poisson(corrections: &Corrections, channels: &Channels) -> Self {
        let (scales, averaged) = (corrections.scales(channels), (corrections.bin as f64).powi(2));
        let photons = channels.observed.iter().map(|&cell| {
            let (gain, offset) = (f64::from(scales[cell].gain), f64::from(scales[cell].offset).max(0.0));
            Photons { per_signal: gain / averaged, background: gain * gain * offset / averaged }
        });
        Self::Poisson(photons.collect())
    }

    pub(super) fn levels(&self) -> Option<&[f64]> {
        match self {
            Self::Constant(levels) => Some(levels),
            Self::Poisson(_) => None,
        }
    }
}
