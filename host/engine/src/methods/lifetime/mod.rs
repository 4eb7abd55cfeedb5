//! Each band's intensity and average lifetime, by Laguerre deconvolution (Pande et al. 2012).
//!
//! [`fit`] settles all that pixels share: where the pulse lies, the noise, and the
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

pub use calibration::MeanDecay;
pub use estimator::{BandBlock, Estimator};
pub use response::Response;
pub use totals::Totals;

use rayon::prelude::*;
use serde::Serialize;

use crate::analysis::{BandSummary, Warning};
use crate::model::deconvolution::{
    Calibration, Deconvolution, MAX_ORDER, MAX_PERIOD_WINDOWS, MIN_SAMPLES, time_step_ns,
};
use crate::{Array, Axis, AxisKind, Channels, Error, Pixels, Progress, Refusal, Result, Silent, refuse_if};

/// What the user may fix instead of leaving it to the data.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Settings {
    /// The time between laser pulses. Without one it is fitted, where decays last into the next pulse.
    pub period_ns: Option<f64>,
    /// The number of Laguerre functions. Without one, that with the least expected error.
    pub order: Option<usize>,
}

/// Chooses the parameters for images that have the same channels, and gives each band's mean decay beside its fit.
pub fn fit(
    images: &[Pixels],
    response: &Response,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<(Deconvolution, Vec<Option<MeanDecay>>)> {
    let channels = &images.first().ok_or_else(|| Error::input("there is no image"))?.channels;
    let (step_ns, (bands, samples)) = (time_step_ns(channels)?, channels.bands_and_samples());
    images.iter().try_for_each(|image| channels.check_pooling(&image.channels))?;
    if let Some(order) = settings.order {
        Error::unless((2..=MAX_ORDER).contains(&order), "order", order as f64, &format!("from 2 to {MAX_ORDER}"))?;
    }
    let responses =
        response.on_grid(bands, samples, step_ns).map_err(|error| error.in_any(response.file.as_deref()))?;
    let period = settings.period_ns.map(|period_ns| period_samples(period_ns, step_ns, samples)).transpose()?;
    let surveys = survey::survey(images, progress)?;
    progress.stage("Choosing the expansion", Some(bands as u64));
    let calibrate = |(survey, response)| {
        let fitted = Calibration::fit(survey, response, period.flatten(), settings.order);
        progress.step(1).map(|()| fitted.unzip())
    };
    let (bands, decays) = surveys.par_iter().zip(responses).map(calibrate).collect::<Result<_>>()?;
    Ok((Deconvolution { step_ns, bands }, decays))
}

/// What the user should know before trusting the lifetimes, given the mean decays of data with these channels.
pub fn warnings(deconvolution: &Deconvolution, decays: &[Option<MeanDecay>], channels: &Channels) -> Vec<Warning> {
    const POOR_FIT: f64 = 0.05;
    let warning = |((fitted, decay), band): ((&Option<Calibration>, &Option<MeanDecay>), String)| match (fitted, decay)
    {
        (Some(_), Some(decay)) if decay.misfit > POOR_FIT => {
            Some(Warning::DecayMissed { band, percent: 100.0 * decay.misfit })
        }
        (Some(fitted), Some(_)) => (fitted.typical_lifetime > fitted.setup.fitted_samples() as f64 / 2.0)
            .then_some(Warning::Extrapolated { band }),
        _ => Some(Warning::NoDecay { band }),
    };
    deconvolution.bands.iter().zip(decays).zip(channels.band_names()).filter_map(warning).collect()
}

/// The period in whole samples; `None` if it is so long that it makes no difference.
fn period_samples(period_ns: f64, step_ns: f64, samples: usize) -> Result<Option<usize>> {
    let period = (period_ns / step_ns).round();
    refuse_if!(period.is_nan() || period < MIN_SAMPLES as f64, Refusal::PeriodTooShort { period_ns, step_ns });
    Ok((period <= (MAX_PERIOD_WINDOWS * samples) as f64).then_some(period as usize))
}

/// The band shares and lifetimes of a signature, which has a value for each channel.
pub fn describe(signature: &[f64], channels: &Channels, response: &Response) -> Result<Vec<BandSummary>> {
    let mut cells = vec![f64::NAN; channels.cells()];
    channels.observed.iter().zip(signature).for_each(|(&cell, &value)| cells[cell] = value);
    let axes = [Axis::new(AxisKind::X, 1)].into_iter().chain(channels.modes.iter().cloned()).collect();
    let pixel = [Pixels::new(&Array::row_major(cells, axes))?];
    let (deconvolution, _) = fit(&pixel, response, &Settings::default(), &Silent)?;
    let mut totals = Totals::new(channels);
    Estimator::new(&deconvolution).run(&pixel[0], &Silent, |block| {
        totals.add(&block);
        Ok(())
    })?;
    Ok(totals.summaries())
}
