//! Several inputs read as one, and seeded samples of their pixels.

use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::pixels::{Channels, Pixels, ranges};
use crate::progress::Progress;
use crate::{Error, Result};

/// Values in a block, which should stay in a core's cache.
const BLOCK_VALUES: usize = 1 << 17;
/// Blocks whose results are held at a time.
const WAVE: usize = 64;

/// Inputs that have been cut down to the channels that all of them observe.
pub struct Pool {
    pub inputs: Vec<Pixels>,
}

/// Consecutive pixels of one input.
#[derive(Clone)]
pub struct Block {
    pub input: usize,
    pub pixels: Range<usize>,
}

/// Pixels held in memory, one row each.
pub struct Sample {
    pub channels: usize,
    pub values: Vec<f32>,
}

/// Keeps the items with the lowest keys.
pub struct Reservoir<T> {
    capacity: usize,
    items: Vec<(f32, T)>,
    bar: f32,
}

impl<T> Reservoir<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, items: Vec::new(), bar: f32::INFINITY }
    }

    /// An item whose key is infinite or NaN is never kept.
    pub fn offer(&mut self, key: f32, item: T) {
        if key < self.bar {
            self.items.push((key, item));
        }
        if self.items.len() == 2 * self.capacity {
            self.bar = self.items.select_nth_unstable_by(self.capacity, |a, b| a.0.total_cmp(&b.0)).1.0;
            self.items.truncate(self.capacity);
        }
    }

    /// The items, by rising key.
    pub fn finish(mut self) -> Vec<T> {
        self.items.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.items.into_iter().take(self.capacity).map(|(_, item)| item).collect()
    }
}

/// Refuses an input that cannot share a model with the first.
pub fn check_pooling(first: &Channels, other: &Channels) -> Result<()> {
    if first.same_grid(other) {
        return Ok(());
    }
    Err(Error::input(format!(
        "pooled inputs need the same channels\n  the first: {first}\n  this one:  {other}\nfit them separately"
    )))
}

impl Pool {
    pub fn new(inputs: &[Pixels]) -> Result<Self> {
        let first = &inputs.first().ok_or_else(|| Error::input("there is no input"))?.channels;
        let mut observed = first.observed.clone();
        for pixels in inputs {
            check_pooling(first, &pixels.channels)?;
            observed.retain(|cell| pixels.channels.observed.binary_search(cell).is_ok());
        }
        if observed.len() < 2 {
            return Err(Error::input(format!(
                "unmixing needs several channels that every input observes, and there are {}; check --axes",
                observed.len()
            )));
        }
        let channels = Channels { modes: first.modes.clone(), observed };
        Ok(Self {
            inputs: inputs.iter().map(|pixels| Pixels { channels: channels.clone(), ..pixels.clone() }).collect(),
        })
    }

    pub fn channels(&self) -> &Channels {
        &self.inputs[0].channels
    }

    /// Runs `work` on the rows of every block in parallel, and hands the results to `merge` in order.
    pub fn scan<T: Send>(
        &self,
        stage: &str,
        progress: &dyn Progress,
        work: impl Fn(&mut [f32]) -> T + Sync,
        mut merge: impl FnMut(&Block, T),
    ) -> Result<()> {
        let size = BLOCK_VALUES.div_ceil(self.channels().count());
        let cut = |(input, pixels): (usize, &Pixels)| {
            ranges(0..pixels.count(), size).map(move |pixels| Block { input, pixels })
        };
        let blocks: Vec<Block> = self.inputs.iter().enumerate().flat_map(cut).collect();
        progress.stage(stage, Some(blocks.len() as u64));
        for wave in blocks.chunks(WAVE) {
            let read = |rows: &mut Vec<f32>, block: &Block| {
                self.inputs[block.input].read_rows(block.pixels.clone(), rows);
                work(rows)
            };
            let results: Vec<T> = wave.par_iter().with_min_len(4).map_init(Vec::new, read).collect();
            wave.iter().zip(results).for_each(|(block, result)| merge(block, result));
            progress.step(wave.len() as u64)?;
        }
        Ok(())
    }

    /// Draws pixels with a chance in proportion to their brightness, so that a small specimen on a
    /// large dark background is still seen.
    pub fn sample(&self, seed: u64, progress: &dyn Progress) -> Result<Sample> {
        let channels = self.channels().count();
        let mut chosen = Reservoir::new(((1 << 23) / channels).clamp(8192, 32768).min((1 << 26) / channels).max(64));
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let brightness = |rows: &mut [f32]| rows.chunks_exact(channels).map(finite_sum).collect::<Vec<_>>();
        self.scan("Sampling", progress, brightness, |block, sums| {
            for (pixel, sum) in block.pixels.clone().zip(sums) {
                chosen.offer(random.random::<f32>() / sum.abs(), (block.input, pixel));
            }
        })?;
        let mut chosen = chosen.finish();
        if chosen.is_empty() {
            return Err(Error::input("every pixel is zero, missing or masked"));
        }
        chosen.sort_unstable();
        let mut values = vec![0.0; chosen.len() * channels];
        values.par_chunks_mut(channels).zip(chosen).for_each(|(row, (input, pixel))| {
            self.inputs[input].source.read_rows(&self.channels().observed, pixel..pixel + 1, row);
        });
        Ok(Sample { channels, values })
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
        let mut end = 0;
        for start in (0..keep.len()).filter(|&pixel| keep[pixel]).map(|pixel| pixel * self.channels) {
            if start > end {
                self.values.copy_within(start..start + self.channels, end);
            }
            end += self.channels;
        }
        self.values.truncate(end);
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
