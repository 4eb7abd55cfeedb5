//! When the pulse comes and how often, from a band's mean decay.

use super::mixture::{COMPATIBLE, Fit, Mixture};
use super::response::half_maximum;
use crate::model::deconvolution::Setup;

/// A period or a background is kept only if it lowers the error by this many variances.
const SIGNIFICANT: f64 = 16.0;
/// Delays are found to this share of a sample.
const DELAY_TOLERANCE: f64 = 0.02;
/// The longest period that is looked for, in recorded windows.
const MAX_WINDOWS: f64 = 4.0;

/// The fit of `decay` after a change to the setup.
fn fit_with(setup: &Setup, decay: &[f64], change: impl FnOnce(&mut Setup)) -> Fit {
    let mut setup = setup.clone();
    change(&mut setup);
    Mixture::new(&setup).fit(decay)
}

/// Where `cost` is least: the best of `steps + 1` even points, refined by halving the step.
fn minimise([low, high]: [f64; 2], steps: usize, tolerance: f64, cost: impl Fn(f64) -> f64) -> f64 {
    let better = |best: (f64, f64), at: f64| Some((at, cost(at))).filter(|(_, cost)| *cost < best.1).unwrap_or(best);
    let mut step = (high - low) / steps as f64;
    let mut best = (0..=steps).map(|index| low + index as f64 * step).fold((low, f64::INFINITY), better);
    while step > tolerance {
        step /= 2.0;
        best = [best.0 - step, best.0 + step].into_iter().filter(|at| (low..=high).contains(at)).fold(best, better);
    }
    best.0
}

/// The delay that puts the response's peak on the decay's steepest rise, and how far off that can be.
pub fn rough_delay(setup: &Setup, decay: &[f64]) -> (f64, f64) {
    let core = half_maximum(&setup.pulse.response);
    let fitted: Vec<usize> = (0..decay.len()).filter(|&at| setup.weights[at] > 0.0).collect();
    let width = core.len().max(decay.len() / 128).min(fitted.len() / 2);
    // A record may begin with the rise, so darkness is taken to come before it.
    let darkest = fitted.iter().map(|&at| decay[at]).fold(f64::INFINITY, f64::min);
    let mut sums = vec![0.0; width + 1];
    for &at in &fitted {
        sums.push(sums[sums.len() - 1] + decay[at] - darkest);
    }
    let rise = |index: usize| sums[index + 2 * width] - 2.0 * sums[index + width] + sums[index];
    let steepest = (0..=fitted.len() - width).max_by(|&a, &b| rise(a).total_cmp(&rise(b))).unwrap_or(0);
    (fitted[steepest] as f64 - (core.start + core.end) as f64 / 2.0, width as f64 + 2.0)
}

/// The delay within `reach` of the present one that fits best.
pub fn best_delay(setup: &Setup, decay: &[f64], reach: f64) -> f64 {
    let around = [setup.pulse.delay - reach, setup.pulse.delay + reach];
    minimise(around, 6, DELAY_TOLERANCE.max(reach / 64.0), |delay| {
        fit_with(setup, decay, |setup| setup.pulse.delay = delay).error
    })
}

/// The earliest delay that fits nearly as well as the present, best one.
///
/// A pulse placed too late hides behind a little very fast light, which shortens the lifetime. One
/// placed too early has nothing to hide behind. So the early end of the valley is the sharp one.
pub fn earliest_delay(setup: &Setup, decay: &[f64]) -> f64 {
    let best = Mixture::new(setup).fit(decay);
    let limit = best.error + COMPATIBLE / 2.0 * best.variance;
    let fits = |delay| fit_with(setup, decay, |setup| setup.pulse.delay = delay).error <= limit;
    let reach = half_maximum(&setup.pulse.response).len().max(8) as f64 / 4.0;
    let (mut early, mut late) = (setup.pulse.delay - reach, setup.pulse.delay);
    if fits(early) {
        // The data do not show the rise, so the response is taken as it was measured.
        return if fits(0.0) { 0.0 } else { late };
    }
    while late - early > DELAY_TOLERANCE {
        let middle = (early + late) / 2.0;
        *(if fits(middle) { &mut late } else { &mut early }) = middle;
    }
    late
}

/// The period, if the decay shows the light that earlier pulses left. `recorded` samples fit into one.
pub fn best_period(setup: &Setup, decay: &[f64], recorded: usize) -> Option<usize> {
    let error = |period| fit_with(setup, decay, |setup| setup.pulse.period = period);
    // The left-over light changes fastest with the shortest gaps.
    let period = |root: f64| Some((recorded as f64 * (1.0 + (MAX_WINDOWS - 1.0) * root * root)).round() as usize);
    let best = period(minimise([0.0, 1.0], 4, 0.02, |root| error(period(root)).error));
    let repeated = error(best);
    best.filter(|_| error(None).error > repeated.error + SIGNIFICANT * repeated.variance)
}

/// Whether the decay lies on a constant level.
///
/// Very slow light could stand in for one, above all if it wraps around. So both fits get only a
/// little more of it than the one with a level needs.
pub fn has_background(setup: &Setup, decay: &[f64]) -> bool {
    const SPARE_RUNGS: usize = 2;
    let [with, without] = [true, false].map(|background| Setup { background, ..setup.clone() });
    let [with, without] = [&with, &without].map(Mixture::new);
    let rungs = with.needed_rungs(decay) + SPARE_RUNGS;
    let [with, without] = [with, without].map(|mixture| mixture.fit_below(rungs, decay));
    without.error > with.error + SIGNIFICANT * with.variance
}
