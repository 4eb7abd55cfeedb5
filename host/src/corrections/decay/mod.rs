//! Corrections along the time axis: the baseline, and the time of the pulse.

pub mod alignment;
pub mod baseline;
mod matching;
mod pulse;
mod tail;

pub use alignment::{Align, Jitter};
pub use baseline::Baseline;

use super::scan::finite_mean;
use crate::array::AxisKind;
use crate::pixels::{Channels, Pixels};

/// The most decays that stand for an image, and the most values in them.
const SAMPLE_DECAYS: usize = 1024;
const SAMPLE_VALUES: usize = 1 << 22;
/// The most pixels that are tried for each one wanted, where many are excluded.
const TRIES: usize = 256;

/// The number of samples in a band's decay, if the data have decays. Time is the fastest mode.
pub fn samples(channels: &Channels) -> Option<usize> {
    channels.mode(AxisKind::Time).map(|axis| axis.len).filter(|&len| len > 1)
}

/// Reads every cell, observed or not, of runs of consecutive pixels, averaged over each run.
struct Runs<'a> {
    pixels: &'a Pixels,
    cells: Vec<usize>,
    len: usize,
}

impl<'a> Runs<'a> {
    fn new(pixels: &'a Pixels, len: usize) -> Self {
        Self { pixels, cells: (0..pixels.channels.cells()).collect(), len }
    }

    fn count(&self) -> usize {
        self.pixels.count() / self.len
    }

    fn read(&self, run: usize, decay: &mut Vec<f32>) {
        decay.resize(self.len * self.cells.len(), 0.0);
        self.pixels.source.read_rows(&self.cells, run * self.len..(run + 1) * self.len, decay);
        if self.len > 1 {
            *decay = mean(decay, self.cells.len());
        }
    }

    /// Runs from all over the image that are not excluded, one after another.
    fn sample(&self) -> Vec<f32> {
        let (count, cells) = (self.count(), self.cells.len());
        let (wanted, runs) = decay_sample(count, cells);
        let (mut sample, mut decay) = (Vec::with_capacity(wanted.min(count) * cells), Vec::new());
        for run in runs {
            self.read(run, &mut decay);
            if decay.iter().any(|value| value.is_finite()) {
                sample.extend_from_slice(&decay);
            }
            if sample.len() == wanted * cells {
                break;
            }
        }
        sample
    }
}

/// How many decays of `cells` values stand for `count` of them, and which to try until so many are found.
pub fn decay_sample(count: usize, cells: usize) -> (usize, impl Iterator<Item = usize>) {
    let wanted = (SAMPLE_VALUES / cells).clamp(16, SAMPLE_DECAYS);
    // Steps of the golden section spread evenly however soon they stop, and visit none twice.
    let coprime = |&step: &usize| greatest_common_divisor(step, count) == 1;
    let step = ((count as f64 * 0.618) as usize..count).find(coprime).unwrap_or(1);
    (wanted, (0..count.min(wanted * TRIES)).map(move |index| index * step % count))
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// The mean of each cell's finite values over decays of `cells` values.
fn mean(decays: &[f32], cells: usize) -> Vec<f32> {
    let (mut sums, mut counts) = (vec![0.0_f64; cells], vec![0.0_f64; cells]);
    for decay in decays.chunks_exact(cells) {
        for ((sum, count), &value) in sums.iter_mut().zip(&mut counts).zip(decay) {
            *sum += f64::from(if value.is_finite() { value } else { 0.0 });
            *count += if value.is_finite() { 1.0 } else { 0.0 };
        }
    }
    sums.iter().zip(counts).map(|(sum, count)| (sum / count) as f32).collect()
}

/// The mean of every `step`th finite value.
fn level(values: &[f32], step: usize) -> f64 {
    finite_mean(values.iter().step_by(step).copied())
}
