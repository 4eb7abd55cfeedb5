//! Several inputs read as one, and seeded samples of their pixels.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::pixels::sample::{Reservoir, gather, retain_rows};
use crate::pixels::{Task, tile_pixels};
use crate::{Channels, Error, Pixels, Progress, Refusal, Result, Scan, refuse_if};

/// Few, so that even one small image keeps many threads busy.
const TILES_A_TASK: usize = 4;

/// Inputs that have been cut down to the channels that all of them observe.
pub struct Pool {
    pub inputs: Vec<Pixels>,
}

/// Pixels held in memory, one row each.
pub struct Sample {
    pub channels: usize,
    pub values: Vec<f32>,
}

impl Pool {
    pub fn new(inputs: &[Pixels]) -> Result<Self> {
        let first = &inputs.first().ok_or_else(|| Error::input("there is no input"))?.channels;
        let mut observed = first.observed.clone();
        for pixels in inputs {
            first.check_pooling(&pixels.channels)?;
            observed.retain(|cell| pixels.channels.observed.binary_search(cell).is_ok());
        }
        refuse_if!(observed.len() < 2, Refusal::TooFewChannels { channels: observed.len() });
        let channels = Channels { modes: first.modes.clone(), observed };
        Ok(Self {
            inputs: inputs.iter().map(|pixels| Pixels { channels: channels.clone(), ..pixels.clone() }).collect(),
        })
    }

    pub fn channels(&self) -> &Channels {
        &self.inputs[0].channels
    }

    /// A scan of all inputs.
    pub fn scan<'a>(&'a self, stage: &'a str, progress: &'a dyn Progress) -> Scan<'a> {
        let task_pixels = TILES_A_TASK * tile_pixels(self.channels().count());
        Scan::pooled(&self.inputs).tasks_of(task_pixels).watched(stage, progress)
    }

    /// Draws pixels with a chance in proportion to their brightness, so that a small specimen on a
    /// large dark background is still seen.
    pub fn sample(&self, seed: u64, progress: &dyn Progress) -> Result<Sample> {
        let channels = self.channels().count();
        let mut chosen = Reservoir::new(((1 << 23) / channels).clamp(8192, 32768).min((1 << 26) / channels).max(64));
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let brightness = |task: &Task| {
            let mut sums = Vec::new();
            task.rows(|rows, _| sums.extend(rows.chunks_exact(channels).map(finite_sum))).map(|()| sums)
        };
        self.scan("Sampling", progress).run(brightness, |task, sums| {
            (task.first..)
                .zip(sums)
                .for_each(|(pixel, sum)| chosen.offer(pixel, -random.random::<f32>() / sum.abs(), ()));
            Ok(())
        })?;
        chosen.thin();
        let mut chosen: Vec<_> = chosen.draws.iter().map(|draw| draw.pixel).collect();
        refuse_if!(chosen.is_empty(), "every pixel is zero, missing or masked");
        chosen.sort_unstable();
        Ok(Sample { channels, values: gather(&self.inputs, &chosen)? })
    }
}

impl Sample {
    /// The number of pixels.
    pub fn len(&self) -> usize {
        self.values.len() / self.channels
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.channels)
    }

    /// Keeps the pixels that `keep` marks.
    pub fn retain(&mut self, keep: &[bool]) {
        retain_rows(&mut self.values, self.channels, keep);
    }
}

/// The sum of the values that are not missing.
fn finite_sum(row: &[f32]) -> f32 {
    let (chunks, rest) = row.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    let finite = |value: &f32| if value.is_finite() { *value } else { 0.0 };
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| lanes[lane] + finite(&chunk[lane]));
    }
    lanes.iter().sum::<f32>() + rest.iter().map(finite).sum::<f32>()
}

/// The refusal of data that lie in fewer dimensions than the rank.
pub fn flat(rank: usize) -> Error {
    Error::input(Refusal::Flat { rank })
}
