//! The parameters that all decays of one band share.

use super::mixture::Mixture;
use super::survey::Survey;
use super::{order, timing};
use crate::model::deconvolution::{Calibration, MIN_SAMPLES, Noise, Pulse, Setup};
use crate::numeric::dot;

/// A band's mean decay and its fit, which show whether the instrument response suits the data.
#[derive(Clone, Debug)]
pub struct MeanDecay {
    /// The mean of each sample; NaN where it takes no part in fits.
    pub measured: Vec<f64>,
    /// A mixture of exponentials, convolved with the response.
    pub fitted: Vec<f64>,
    /// The response, where the fit places it.
    pub response: Vec<f64>,
    /// The norm of the misfit that is more than noise, beside that of the decay.
    pub misfit: f64,
}

impl Calibration {
    /// `None` if the band shows no decay.
    pub(super) fn fit(
        survey: &Survey,
        response: Vec<f64>,
        period: Option<usize>,
        order: Option<usize>,
    ) -> Option<(Self, MeanDecay)> {
        let dead = dead_samples(&survey.mean);
        let weights = unit_weights(survey.mean.len(), &dead);
        let mean: Vec<f64> = survey.mean.iter().map(|&value| if value.is_finite() { value } else { 0.0 }).collect();
        let mut setup = Setup { pulse: Pulse { response, delay: 0.0, period }, weights, background: true };
        if setup.fitted_samples() < MIN_SAMPLES || survey.examples.is_empty() {
            return None;
        }
        let is_fitted = |weight: &f64| *weight > 0.0;
        let recorded = setup.weights.iter().rposition(is_fitted)? + 1 - setup.weights.iter().position(is_fitted)?;
        let overlap: f64 = survey.examples.iter().map(|decay| dot(decay, &mean)).sum();
        let brightness = overlap / survey.examples.len() as f64 / dot(&mean, &mean);

        // The timing sets the residuals that measure the noise, and the noise the weights of the timing.
        let reach;
        (setup.pulse.delay, reach) = timing::rough_delay(&setup, &mean);
        let mut refine = |reach: f64| {
            setup.pulse.delay = timing::best_delay(&setup, &mean, reach);
            setup.pulse.period = period.or_else(|| timing::best_period(&setup, &mean, recorded));
            let noise = Noise::measure(&setup, &survey.examples);
            let typical: Vec<f64> = Mixture::new(&setup).fit(&mean).values.iter().map(|v| v * brightness).collect();
            setup.weights = noise.weights(&typical, &setup.weights);
            noise
        };
        refine(reach);
        let noise = refine(reach / 4.0);
        setup.background = timing::has_background(&setup, &mean);
        setup.pulse.delay = timing::best_delay(&setup, &mean, reach / 16.0);
        setup.pulse.delay = timing::earliest_delay(&setup, &mean);

        let fit = Mixture::new(&setup).fit_sparingly(&mean);
        if fit.lifetime.is_nan() {
            return None;
        }
        let (order, stretch) = order::choose(&setup, noise, &survey.examples, order);
        let decay = MeanDecay::new(&setup, &mean, fit.values);
        Some((Self { setup, dead, noise, order, stretch, typical_lifetime: fit.lifetime }, decay))
    }
}

/// The samples that no pixel has, and the flat stretches at the ends, which a photon counter's
/// converter does not reach.
fn dead_samples(mean: &[f64]) -> Vec<usize> {
    let flat = |values: &mut dyn Iterator<Item = &f64>| {
        let first = values.next().copied();
        Some(values.take_while(|&&value| Some(value) == first).count()).filter(|&run| run > 0).map_or(0, |run| run + 1)
    };
    let live = flat(&mut mean.iter())..mean.len() - flat(&mut mean.iter().rev());
    (0..mean.len()).filter(|sample| !live.contains(sample) || !mean[*sample].is_finite()).collect()
}

/// One for each live sample but the outermost of a long record, which are often only partly filled.
fn unit_weights(samples: usize, dead: &[usize]) -> Vec<f64> {
    const LONG: usize = 64;
    let live: Vec<usize> = (0..samples).filter(|sample| dead.binary_search(sample).is_err()).collect();
    let mut weights = vec![0.0; samples];
    for &sample in if live.len() >= LONG { &live[1..live.len() - 2] } else { &live } {
        weights[sample] = 1.0;
    }
    weights
}

impl MeanDecay {
    fn new(setup: &Setup, mean: &[f64], fitted: Vec<f64>) -> Self {
        let used = || (0..mean.len()).filter(|&at| setup.weights[at] > 0.0);
        let residuals: Vec<f64> = used().map(|at| mean[at] - fitted[at]).collect();
        // Noise is independent between neighbours, and drops out of their products.
        let shared = dot(&residuals, &residuals[1..]);
        Self {
            measured: (0..mean.len()).map(|at| if setup.weights[at] > 0.0 { mean[at] } else { f64::NAN }).collect(),
            fitted,
            response: setup.pulse.trace(mean.len()).window().collect(),
            misfit: (shared.max(0.0) / used().map(|at| mean[at] * mean[at]).sum::<f64>()).sqrt(),
        }
    }
}
