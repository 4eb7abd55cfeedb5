//! What is known of the noise in each channel.

use serde::Serialize;

use crate::{Channels, Corrections, Error, Model, Refusal, Result};

/// What the user knows of the noise.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Settings {
    /// Whether the stored values are photon counts.
    pub poisson: bool,
    /// The standard deviation of a corrected value. Without one, the model's holds.
    pub noise: Option<f64>,
}

impl Settings {
    /// The noise of data under these corrections, on the channels of a model that is aligned with them.
    pub fn noise(&self, model: &Model, corrections: &Corrections) -> Result<Option<Noise>> {
        let rebinned = model.corrections.bin as f64 / corrections.bin as f64;
        let levels = match (self.poisson, self.noise) {
            (true, Some(_)) => return Err(Error::input(Refusal::Conflict { given: "poisson", with: "noise" })),
            (true, None) => return Ok(Some(Noise::poisson(corrections, &model.channels))),
            (false, Some(level)) => {
                Error::unless(level > 0.0 && level.is_finite(), "noise", level, "above 0")?;
                Some(vec![level; model.channels.count()])
            }
            (false, None) => model.noise.as_ref().map(|levels| levels.iter().map(|level| level * rebinned).collect()),
        };
        Ok(levels.map(Noise::Constant))
    }
}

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
