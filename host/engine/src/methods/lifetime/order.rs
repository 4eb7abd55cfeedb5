//! The choice of how many Laguerre functions to use, and how slow they are.

use super::laguerre::{Expansion, locate};
use super::mixture::Mixture;
use super::pulse::{RUNGS, lifetime_of_mean_index, pole, rung_lifetime};
use crate::model::deconvolution::{MAX_ORDER, Noise, Setup};
use crate::numeric::dot;

/// The scales that are tried, beside the lifetime of a decay's best single exponential.
const STRETCHES: [f64; 6] = [1.0, 0.7, 1.4, 0.5, 2.0, 0.35];
/// The number of lifetimes at which the choice is judged.
const GROUPS: usize = 6;
/// Noise averages out over pixels and bias does not, so the choice suits means of this many.
const AVERAGED_PIXELS: f64 = 4.0;
/// The most bias on a single exponential. However dim the pixels, no more is traded for less noise.
const MAX_BIAS: f64 = 0.02;

/// The order and stretch with the least expected error in the lifetimes of these decays.
///
/// Decays of like lifetime are averaged. A mixture of exponentials fitted to each average is the
/// reference for the bias, and the noise model gives the variance.
pub fn choose(setup: &Setup, noise: Noise, decays: &[Vec<f64>], fixed: Option<usize>) -> (usize, f64) {
    let samples = setup.weights.len();
    let (pulse, mixture) = (setup.pulse.trace(samples), Mixture::new(setup));
    let expansion = |lifetime| Expansion::new(&pulse, lifetime, &setup.weights, setup.background);
    let trends: Vec<_> =
        (0..RUNGS).map(|rung| expansion(rung_lifetime(rung as f64, samples)).grow_to(2).last_coefficient()).collect();
    let place = |decay: &[f64]| {
        let (rung, share) = locate(RUNGS, |rung| dot(&trends[rung], decay) as f32);
        rung as f64 + f64::from(share)
    };

    let orders = fixed.map_or(2..=MAX_ORDER.min(setup.fitted_samples() / 3).max(2), |order| order..=order);
    let mut errors = vec![[0.0; STRETCHES.len()]; MAX_ORDER + 1];
    for (decay, members) in group_means(decays, place) {
        // The noise of a small group is in its reference too, and would pass for bias.
        let noise_weight = AVERAGED_PIXELS.recip() + (members as f64).recip();
        let (reference, scale) = (mixture.fit_sparingly(&decay), rung_lifetime(place(&decay), samples));
        if reference.lifetime.is_nan() {
            continue;
        }
        let single: Vec<f64> = pulse.decayed(pole(scale)).window().collect();
        for (index, stretch) in STRETCHES.iter().enumerate() {
            let mut expansion = expansion(stretch * scale);
            for order in orders.clone() {
                let [area, moment] = &expansion.grow_to(order).moments;
                let (total, first) = (dot(area, &decay), dot(moment, &decay));
                let slope = |at: usize| (moment[at] - first / total * area[at]) / total;
                let variance: f64 =
                    (0..samples).map(|at| slope(at).powi(2) * noise.variance(reference.values[at])).sum();
                let bias = lifetime_of_mean_index(first / total) - reference.lifetime;
                let error = (bias * bias + variance * noise_weight) / reference.lifetime.powi(2);
                let single_bias = lifetime_of_mean_index(dot(moment, &single) / dot(area, &single)) / scale - 1.0;
                let is_sound = total > 0.0 && first > 0.0 && single_bias.abs() <= MAX_BIAS;
                errors[order][index] += if is_sound { error } else { f64::INFINITY };
            }
        }
    }
    let candidates = orders.flat_map(|order| (0..STRETCHES.len()).map(move |index| (order, index)));
    let (order, index) = candidates.min_by(|a, b| errors[a.0][a.1].total_cmp(&errors[b.0][b.1])).unwrap_or((2, 0));
    (order, STRETCHES[index])
}

/// The mean and number of the decays within a rung of each of some evenly spaced quantiles of `place`.
fn group_means(decays: &[Vec<f64>], place: impl Fn(&[f64]) -> f64) -> Vec<(Vec<f64>, usize)> {
    let mut placed: Vec<_> = decays.iter().map(|decay| (place(decay), decay)).collect();
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let groups = GROUPS.min(placed.len());
    let mean = |group: usize| {
        let centre = placed[(2 * group + 1) * placed.len() / (2 * groups)].0;
        let members: Vec<_> = placed.iter().filter(|(place, _)| (place - centre).abs() <= 1.0).collect();
        let sample = |at: usize| members.iter().map(|(_, decay)| decay[at]).sum::<f64>() / members.len() as f64;
        ((0..decays[0].len()).map(sample).collect(), members.len())
    };
    (0..groups).map(mean).collect()
}
