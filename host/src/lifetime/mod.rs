//! Each band's intensity and average lifetime, by Laguerre deconvolution (Pande et al. 2012).
//!
//! [`Deconvolution::fit`] settles all that pixels share: where the pulse lies, the noise, and the
//! order and scale of the expansion. An [`Estimator`] then needs a few dot products a pixel.
//! Within this module, times are counted in samples unless their name has a unit.

mod bands;
mod calibration;
mod estimator;
mod laguerre;
mod mixture;
mod noise;
mod order;
mod pulse;
mod response;
mod survey;
#[cfg(test)]
mod tests;
mod timing;
mod totals;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use bands::{band_names, time_step_ns};
pub use calibration::{Calibration, MeanDecay};
pub use estimator::{BandBlock, Estimator};
pub use response::Response;
pub use totals::{Totals, require_lifetime};

use crate::array::{Array, Axis, AxisKind};
use crate::check::require;
use crate::pixels::{Channels, Pixels};
use crate::progress::{Progress, Silent};
use crate::{Error, Result};

/// The longest laser period that can be given, in time windows. No fitted decay outlasts it.
const MAX_PERIOD_WINDOWS: usize = 64;

/// What the user may fix instead of leaving it to the data.
#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(id = "deconvolution")]
pub struct Settings {
    /// The time between laser pulses [default: fitted, where decays last into the next pulse]
    #[arg(long, value_name = "NS", help_heading = "Deconvolution")]
    pub period_ns: Option<f64>,
    /// The number of Laguerre functions [default: the one with the least expected error]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=order::MAX_ORDER as i64))]
    #[arg(help_heading = "Deconvolution")]
    pub order: Option<u8>,
}

/// All that is needed to turn decays into intensities and lifetimes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deconvolution {
    /// The time between samples.
    pub step_ns: f64,
    /// Each band's parameters; `None` for a band that shows no decay.
    pub bands: Vec<Option<Calibration>>,
}

impl Deconvolution {
    /// Chooses the parameters for images that have the same channels, and gives each band's mean
    /// decay beside its fit.
    pub fn fit(
        images: &[Pixels],
        response: &Response,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<(Self, Vec<Option<MeanDecay>>)> {
        let channels = &images.first().ok_or_else(|| Error::input("there is no image"))?.channels;
        let step_ns = time_step_ns(channels)?;
        if let Some(other) = images.iter().find(|image| !image.channels.same_grid(channels)) {
            return Err(Error::input(format!("the inputs differ: {channels} against {}", other.channels)));
        }
        let (bands, samples) = bands::dimensions(channels);
        let responses = response.on_grid(bands, samples, step_ns)?;
        let period = settings.period_ns.map(|period_ns| period_samples(period_ns, step_ns, samples)).transpose()?;
        let surveys = survey::survey(images, progress)?;

        progress.stage("Choosing the expansion", Some(bands as u64));
        let calibrate = |(survey, response)| {
            let fitted = Calibration::fit(survey, response, period.flatten(), settings.order.map(usize::from));
            progress.step(1).map(|()| fitted.map_or((None, None), |(band, decay)| (Some(band), Some(decay))))
        };
        let (bands, decays) = surveys.par_iter().zip(responses).map(calibrate).collect::<Result<_>>()?;
        Ok((Self { step_ns, bands }, decays))
    }

    /// What the user should know before trusting the lifetimes, given the bands' names and mean decays.
    pub fn warnings(&self, names: &[String], decays: &[Option<MeanDecay>]) -> Vec<String> {
        const POOR_FIT: f64 = 0.05;
        let warning = |((band, decay), name): ((&Option<Calibration>, &Option<MeanDecay>), &String)| {
            let (Some(band), Some(decay)) = (band, decay) else {
                return Some(format!("{name} shows no decay, and has no lifetimes."));
            };
            if decay.misfit > POOR_FIT {
                return Some(format!(
                    "The fit misses the mean decay of {name} by {:.0}%. Check that the instrument response belongs to \
                     these data, and that --bands and --dt-ns are right.",
                    100.0 * decay.misfit
                ));
            }
            (band.typical_lifetime > band.setup.fitted_samples() as f64 / 2.0).then(|| {
                format!("Much of the decay of {name} lies beyond the record, so its lifetimes rest on extrapolation.")
            })
        };
        self.bands.iter().zip(decays).zip(names).filter_map(warning).collect()
    }

    pub(crate) fn validate(&self, channels: &Channels) -> Result<()> {
        require(time_step_ns(channels).is_ok_and(|step| step == self.step_ns), "its time steps disagree")?;
        let (bands, samples) = bands::dimensions(channels);
        require(self.bands.len() == bands, "the deconvolution needs an entry for each band")?;
        self.bands.iter().flatten().try_for_each(|band| band.validate(samples))
    }
}

/// The period in whole samples; `None` if it is so long that it makes no difference.
fn period_samples(period_ns: f64, step_ns: f64, samples: usize) -> Result<Option<usize>> {
    let period = (period_ns / step_ns).round();
    if period.is_nan() || period < bands::MIN_SAMPLES as f64 {
        return Err(Error::input(format!("--period-ns {period_ns} is too short for a time step of {step_ns} ns")));
    }
    Ok((period <= (MAX_PERIOD_WINDOWS * samples) as f64).then_some(period as usize))
}

/// One band of a signature or an image.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BandSummary {
    /// The band's wavelength or number.
    pub name: String,
    /// Its share of the intensity in all bands.
    pub share: f64,
    /// Its average lifetime; `None` if it is too dim to have one.
    pub lifetime_ns: Option<f64>,
}

/// The band shares and lifetimes of a signature, which has a value for each channel.
pub fn describe(signature: &[f64], channels: &Channels, response: &Response) -> Result<Vec<BandSummary>> {
    let mut cells = vec![f64::NAN; channels.cells()];
    channels.observed.iter().zip(signature).for_each(|(&cell, &value)| cells[cell] = value);
    let axes = [Axis::new(AxisKind::X, 1)].into_iter().chain(channels.modes.iter().cloned()).collect();
    let pixel = [Pixels::new(&Array::row_major(cells, axes))?];
    let (deconvolution, _) = Deconvolution::fit(&pixel, response, &Settings::default(), &Silent)?;
    let mut totals = Totals::new(channels);
    totals.add(&Estimator::new(&deconvolution).block(&pixel[0], 0..1));
    Ok(totals.summaries())
}
