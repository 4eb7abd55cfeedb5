//! A measured instrument response, and its preparation for the data's time base.

use std::ops::Range;
use std::path::PathBuf;

use crate::model::deconvolution::MAX_RESPONSE;
use crate::numeric::median;
use crate::{Curve, Error, Result, refuse_if};

/// A response with steps this many times the data's has its times in another unit, or is useless.
const TOO_COARSE: f64 = 8.0;

/// What the instrument records of an instantaneous emitter.
#[derive(Clone, Debug)]
pub struct Response {
    /// One curve for all bands, one for each, or one that holds each band's in turn. Coordinates
    /// are in ns; a curve without them has the data's time step.
    pub curves: Vec<Curve>,
    /// The file that refusals name, if there is one.
    pub file: Option<PathBuf>,
}

impl Response {
    /// A response from evenly spaced values. Without a step, it has the data's.
    pub fn sampled(curves: impl IntoIterator<Item = Vec<f64>>, step_ns: Option<f64>) -> Self {
        let curve = |values: Vec<f64>| Curve {
            name: String::new(),
            coordinates: (0..values.len()).map(|index| index as f64 * step_ns.unwrap_or(1.0)).collect(),
            values,
            has_coordinates: step_ns.is_some(),
        };
        Self { curves: curves.into_iter().map(curve).collect(), file: None }
    }

    /// Each band's response at the data's time step, without background and with a sum of one.
    pub(super) fn on_grid(&self, bands: usize, samples: usize, step_ns: f64) -> Result<Vec<Vec<f64>>> {
        let mut curves = self.curves.iter().map(|curve| resample(curve, step_ns)).collect::<Result<Vec<_>>>()?;
        if let [whole] = &curves[..] {
            let peak = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
            let in_turn =
                whole.len() == bands * samples && whole.chunks(samples).all(|part| peak(part) > 0.05 * peak(whole));
            curves = if in_turn { whole.chunks(samples).map(Vec::from).collect() } else { vec![whole.clone(); bands] };
        }
        refuse_if!(
            curves.len() != bands,
            "the instrument response has {} curves, but the data have {bands} bands; give one curve, or one a band",
            curves.len()
        );
        curves.into_iter().map(clean).collect()
    }
}

fn resample(curve: &Curve, step_ns: f64) -> Result<Vec<f64>> {
    let (times, len) = (&curve.coordinates, curve.values.len());
    refuse_if!(
        len < 2 || curve.values.iter().any(|value| !value.is_finite()),
        "the instrument response needs at least two values, all of them finite"
    );
    let span = times[len - 1] - times[0];
    let own_step = span / (len - 1) as f64;
    // Whole numbers in a row count samples. Times are often written with few digits.
    let counts_samples = own_step == 1.0 && times.iter().all(|time| time.fract() == 0.0);
    if !curve.has_coordinates || counts_samples || (own_step / step_ns - 1.0).abs() < 2e-3 {
        return Ok(curve.values[..len.min(MAX_RESPONSE)].to_vec());
    }
    refuse_if!(
        own_step > TOO_COARSE * step_ns || !(2.0..MAX_RESPONSE as f64).contains(&(span / step_ns)),
        "the instrument response has {len} values {} ns apart, and the data's step is {} ns; give its times in \
             ns, or name their unit in the header, as in time_ps",
        own_step as f32,
        step_ns as f32
    );
    // A finer response is averaged over each sample, as the detector does.
    let parts = (step_ns / own_step).ceil();
    let sample = |index: usize| {
        let at = |part: usize| times[0] + step_ns * (index as f64 + (part as f64 + 0.5) / parts - 0.5);
        (0..parts as usize).map(|part| curve.at(at(part)).unwrap_or(0.0)).sum()
    };
    Ok((0..=(span / step_ns) as usize).map(sample).collect())
}

/// The samples around the peak that exceed half of it.
pub fn half_maximum(values: &[f64]) -> Range<usize> {
    let peak = (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0);
    let is_low = |value: &f64| *value < values[peak] / 2.0;
    let start = values[..peak].iter().rposition(is_low).map_or(0, |low| low + 1);
    start..values[peak..].iter().position(is_low).map_or(values.len(), |low| peak + low.max(1))
}

/// Takes away the level before the pulse, and the stretches that hold only noise. Both would pass
/// for slow light, and shorten every lifetime.
fn clean(mut values: Vec<f64>) -> Result<Vec<f64>> {
    const STANDARD_ERRORS: f64 = 4.0;
    let no_pulse = || Error::input("the instrument response shows no pulse that rises above its background");
    let first = values.iter().position(|&value| value != 0.0).ok_or_else(no_pulse)?;
    let live = first..values.iter().rposition(|&value| value != 0.0).map_or(first, |last| last + 1);
    let core = half_maximum(&values);
    // A level, or a column of times, never falls again.
    if core.end == values.len() && core.len() > 2 {
        return Err(no_pulse());
    }
    let before = first..core.start.saturating_sub(core.len() + 1);
    let foot = values.get(before).filter(|foot| foot.len() >= 3).unwrap_or_default().to_vec();
    if !foot.is_empty() {
        // The median ignores the start of the pulse.
        let level = median(foot.iter().copied()).ok_or_else(no_pulse)?;
        let noise = 1.4826 * median(foot.iter().map(|value| (value - level).abs())).ok_or_else(no_pulse)?;
        values[live].iter_mut().for_each(|value| *value -= level);
        let width = core.len().max(4).min(values.len());
        let error = noise * (width as f64 + (width * width) as f64 / foot.len() as f64).sqrt();
        let stands_out = |window: &[f64]| window.iter().sum::<f64>() > STANDARD_ERRORS * error;
        let start = values.windows(width).position(stands_out).ok_or_else(no_pulse)?;
        let last = values.windows(width).rposition(stands_out).unwrap_or(start);
        values.truncate(last + width);
        values[..start].fill(0.0);
    }
    let area: f64 = values.iter().sum();
    let deepest = values.iter().copied().fold(0.0, f64::min);
    if area <= -deepest || !area.is_finite() {
        return Err(no_pulse());
    }
    Ok(values.iter().map(|value| value / area).collect())
}
