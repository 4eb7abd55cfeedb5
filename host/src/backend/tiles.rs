//! Cuts pixels into tiles that fit the cache, and spreads them over threads in a fixed order.

use std::ops::Range;

use fluomix_core::pass::{LANES, Tile};
use rayon::prelude::*;

use crate::Result;
use crate::pixels::{Pixels, ranges};

/// A tile is read twice, the second time from the cache, while the next one arrives.
const TILE_VALUES: usize = 80 * 1024;
const TILES_A_TASK: usize = 16;
/// Tasks in flight between two calls of the consumer, for each thread.
const TASKS_A_THREAD: usize = 8;

/// The number of pixels in a tile. It depends on the data alone, and so do all sums.
pub fn tile_pixels(channels: usize) -> usize {
    (TILE_VALUES / channels).clamp(LANES, 1024).next_multiple_of(LANES)
}

/// Gives tiles of planar `f32`, straight from the stored values where they are that already.
pub struct Tiles<'a> {
    pixels: &'a Pixels,
}

impl<'a> Tiles<'a> {
    pub fn new(pixels: &'a Pixels) -> Self {
        Self { pixels }
    }

    /// Calls `visit` with each tile of `task` and its pixels.
    pub fn for_each(&self, task: Range<usize>, buffer: &mut Vec<f32>, mut visit: impl FnMut(&Tile, Range<usize>)) {
        let channels = self.pixels.channels.count();
        let lent = self.pixels.source.lend_planes(&self.pixels.channels.observed, task.clone());
        for pixels in ranges(task, tile_pixels(channels)) {
            let (count, stride) = (pixels.len(), pixels.len().next_multiple_of(LANES));
            if let Some(planes) = lent.as_ref().filter(|_| count == stride) {
                visit(&Tile { planes, pixels: pixels.clone() }, pixels);
                continue;
            }
            self.pixels.read_planes(pixels.clone(), buffer);
            if count < stride {
                buffer.resize(channels * stride, 0.0);
                for channel in (0..channels).rev() {
                    buffer.copy_within(channel * count..(channel + 1) * count, channel * stride);
                    buffer[channel * stride..][count..stride].fill(0.0);
                }
            }
            visit(&Tile { planes: &buffer.chunks_exact(stride).collect::<Vec<_>>(), pixels: 0..count }, pixels);
        }
    }
}

/// Runs `work` on runs of whole tiles in parallel, and gives the results to `consume` in pixel
/// order. Only a few are held at a time.
pub fn in_order<T: Send>(
    pixels: &Pixels,
    work: impl Fn(Range<usize>) -> T + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let tasks: Vec<_> = ranges(0..pixels.count(), TILES_A_TASK * tile_pixels(pixels.channels.count())).collect();
    for wave in tasks.chunks(TASKS_A_THREAD * rayon::current_num_threads()) {
        wave.par_iter()
            .with_max_len(1)
            .cloned()
            .map(&work)
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(&mut consume)?;
    }
    Ok(())
}
