//! Whether one more component explains more than fitting noise would.

use super::factors::Factors;
use super::state::{Search, State};
use crate::Rule;

/// The gain that a component needs. One that fits noise gains about one, and a
/// detector's offset can gain nearly two.
pub const LEAST_GAIN: f64 = 2.5;
/// A relative error that is no more than the rounding of `f32` passes and the trials' tolerance.
const EXACT: f64 = 1e-4;

/// The fall in squared error from the factors `below` to `state`, over the most that a component
/// could take from the noise that `state` leaves: the noise's largest eigenvalue.
///
/// Photon noise and gains make some channels far noisier than others, and a spare component goes
/// for those. So the noisiest channel sets the level, and not the mean.
pub fn gain(search: &Search, below: &Factors, state: &State) -> f64 {
    let (grid, sample) = (search.problem.grid(), search.sample);
    let fall =
        sample.pass(&below.signatures(&grid), Rule::Nnls, &mut |_, _| ()).squared_error - state.sums.squared_error;
    let errors = sample.channel_errors(&state.factors.signatures(&grid));
    let (pixels, channels, positions) =
        (sample.count() as f64, errors.len() as f64, (grid.outer + grid.inner()) as f64);
    let eigenvalue = (errors.max().sqrt() + (errors.mean() * positions / pixels).sqrt()).powi(2);
    // Each pixel's abundances have already taken their share of its noise.
    let freedom = 1.0 - state.factors.rank() as f64 / channels;
    fall / (eigenvalue / freedom + EXACT.powi(2) * sample.energy())
}
