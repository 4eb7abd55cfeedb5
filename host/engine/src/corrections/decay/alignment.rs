//! Decays shifted onto one time origin.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::matching::{LOBES, Matcher};
use super::pulse::recorded;
use super::runs::{self, Runs, mean};
use crate::corrections::interpolation::Kernel;
use crate::numeric::{finite_mean, median};
use crate::pixels::{Task, tile_pixels};
use crate::{AxisKind, Error, Layout, Pixels, Progress, Result, Scan, message, set_to, setting};

/// Jitter blurs the mean decay. Each round of aligning a sample and averaging it sharpens it.
const ROUNDS: usize = 4;
/// The most samples whose mean continues a decay beyond an end. Repeating a single one would repeat
/// its noise, which then looks like a component.
const EDGE_SAMPLES: usize = 8;

crate::choice! {
    /// Which decays get a shift of their own.
    #[derive(Default, Deserialize)]
    pub enum Align {
        /// Each pixel, for a trigger that jitters
        Jitter,
        /// Each image row, for slow drift, and for pixels too dim to be timed alone
        Drift,
        /// None
        #[default]
        Off,
    }
}

/// The shifts that were measured in an image, in samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Jitter {
    /// Their mean: how much later than in the reference decay the pulse comes.
    pub mean_samples: f64,
    /// Their standard deviation.
    pub spread_samples: f64,
    /// The pixels that are excluded or too dim to be timed. They are shifted by the mean.
    pub untimed_pixels: u64,
}

/// Shifts every decay onto `reference`. An empty one is first filled with the image's own mean decay.
pub fn align(
    pixels: Pixels,
    align: Align,
    reference: &mut Vec<f32>,
    progress: &dyn Progress,
) -> Result<(Pixels, Jitter)> {
    let samples = runs::samples(&pixels.channels).ok_or_else(|| {
        Error::input(message!["alignment needs a time axis, and the data have none; leave out ", setting("align")])
    })?;
    let no_pulse = || {
        Error::input(message!["the decays show no clear rising edge to be aligned by; leave out ", setting("align")])
    };
    let runs = Runs::new(&pixels, if align == Align::Drift { pixels.shape.len(AxisKind::X) } else { 1 });
    let (sample, cells) = (runs.sample()?, pixels.channels.cells());
    let typical = mean(&sample, cells);
    let spans = recorded(&typical, samples);
    if reference.is_empty() {
        *reference = sharp_mean(&sample, cells, &spans).ok_or_else(no_pulse)?;
    }
    let matcher = Matcher::new(reference, &typical, &spans).ok_or_else(no_pulse)?;
    let time = |task: &Task| {
        let decays = runs.read(task.pixels.start.div_ceil(runs.len)..task.pixels.end.div_ceil(runs.len))?;
        let shift = |decay| matcher.shift(decay).map_or(f32::NAN, |shift| shift as f32);
        Ok(decays.chunks_exact(cells).map(shift).collect::<Vec<_>>())
    };
    let scan = Scan::of(&pixels).tasks_of(tile_pixels(cells).max(runs.len));
    let mut shifts = scan.watched("Timing the decays", progress).collect(time)?.concat();
    let mean_samples = Some(finite_mean(shifts.iter().copied())).filter(|mean| mean.is_finite()).ok_or_else(|| {
        Error::input(message![
            "every decay is too dim to be timed; use ",
            set_to("align", "drift"),
            ", or leave out ",
            setting("align")
        ])
    })?;
    let jitter = Jitter {
        mean_samples,
        spread_samples: finite_mean(shifts.iter().map(|shift| (shift - mean_samples as f32).powi(2))).sqrt(),
        untimed_pixels: (shifts.iter().filter(|shift| shift.is_nan()).count() * runs.len) as u64,
    };
    shifts.iter_mut().filter(|shift| shift.is_nan()).for_each(|shift| *shift = mean_samples as f32);
    Ok((shifted(pixels, runs, spans, shifts), jitter))
}

/// The mean of decays after each is shifted onto their mean time. Cells without a value are zero.
fn sharp_mean(decays: &[f32], cells: usize, spans: &[Range<usize>]) -> Option<Vec<f32>> {
    // Clipped peaks would dent the mean, so it is taken over the more complete half.
    let gaps = |decay: &[f32]| decay.iter().filter(|value| !value.is_finite()).count();
    let most = median(decays.chunks_exact(cells).map(|decay| gaps(decay) as f64))? as usize;
    let decays: Vec<_> = decays.chunks_exact(cells).filter(|decay| gaps(decay) <= most).flatten().copied().collect();
    let (mut reference, mut aligned) = (mean(&decays, cells), decays.clone());
    for _ in 0..ROUNDS {
        let matcher = Matcher::new(&reference, &reference, spans)?;
        let shifts: Vec<_> = decays.par_chunks_exact(cells).map(|decay| matcher.shift(decay)).collect();
        let centre = finite_mean(shifts.iter().flatten().map(|&shift| shift as f32));
        let pairs = decays.par_chunks_exact(cells).zip(aligned.par_chunks_exact_mut(cells));
        pairs.zip(shifts).for_each_init(Vec::new, |padded, ((decay, aligned), by)| {
            shift(decay, spans, by.map_or(0.0, |by| by - centre), aligned, padded);
        });
        reference = mean(&aligned, cells);
    }
    Some(reference.into_iter().map(|value| if value.is_finite() { value } else { 0.0 }).collect())
}

/// Fills `out` with `decay`, each of its `spans` moved earlier by `by` samples.
fn shift(decay: &[f32], spans: &[Range<usize>], by: f64, out: &mut [f32], padded: &mut Vec<f32>) {
    let kernel = Kernel::new(by, LOBES);
    out.copy_from_slice(decay);
    for span in spans {
        let edge = (span.len() / 16).clamp(1, EDGE_SAMPLES);
        kernel.apply(&decay[span.clone()], edge, 0, &mut out[span.clone()], padded);
    }
}

/// The pixels, with the `spans` of each run's decays moved by its entry of `shifts`.
fn shifted(pixels: Pixels, runs: Runs, spans: Vec<Range<usize>>, shifts: Vec<f32>) -> Pixels {
    pixels.layer(Some(Layout::Rows), move |layout, cells, pixels, out| {
        let (mut decays, mut moved, mut padded) = (Vec::new(), vec![0.0; runs.pixels.channels.count()], Vec::new());
        runs.pixels.read(layout, pixels.clone(), &mut decays)?;
        for ((pixel, decay), row) in pixels.zip(decays.chunks_exact(moved.len())).zip(out.chunks_exact_mut(cells.len()))
        {
            shift(decay, &spans, shifts[pixel / runs.len].into(), &mut moved, &mut padded);
            row.iter_mut().zip(cells).for_each(|(value, &cell)| *value = moved[cell]);
        }
        Ok(())
    })
}
