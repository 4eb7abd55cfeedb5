//! Passes that measure what a correction needs.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::array::AxisKind;
use crate::pixels::{Pixels, ranges};
use crate::progress::Progress;

/// The values in a tile: few enough to stay in the cache.
pub const TILE_VALUES: usize = 1 << 17;

/// Runs `work` on each tile of at most `tile` items, with a buffer, and gives the results in order.
pub fn tiles<T: Send>(
    count: usize,
    tile: usize,
    stage: &str,
    progress: &dyn Progress,
    work: impl Fn(Range<usize>, &mut Vec<f32>) -> T + Sync,
) -> Result<Vec<T>> {
    progress.stage(stage, Some(count as u64));
    let tiles: Vec<_> = ranges(0..count, tile.max(1)).collect();
    let each = |buffer: &mut Vec<f32>, tile: Range<usize>| {
        progress.step(tile.len() as u64)?;
        Ok(work(tile, buffer))
    };
    tiles.into_par_iter().map_init(Vec::new, each).collect()
}

/// The pixels in a tile of these data.
pub fn tile_size(pixels: &Pixels) -> usize {
    TILE_VALUES.div_ceil(pixels.channels.count().max(1))
}

/// Hands every value to `work`, a tile at a time, in no stated order within a tile.
pub fn values<T: Send>(
    pixels: &Pixels,
    stage: &str,
    progress: &dyn Progress,
    work: impl Fn(&[f32]) -> T + Sync,
) -> Result<Vec<T>> {
    // Decays are nearly always stored pixel by pixel, and spectra plane by plane.
    let read = if pixels.channels.mode(AxisKind::Time).is_some() { Pixels::read_rows } else { Pixels::read_planes };
    tiles(pixels.count(), tile_size(pixels), stage, progress, |tile, buffer| {
        read(pixels, tile, buffer);
        work(buffer)
    })
}

/// How many of `values` pass `test`.
pub fn count(values: &[f32], test: impl Fn(f32) -> bool) -> u64 {
    values.iter().map(|&value| u32::from(test(value))).sum::<u32>().into()
}

/// The number of missing values in the observed channels.
pub fn count_missing(pixels: &Pixels, progress: &dyn Progress) -> Result<u64> {
    let counts = values(pixels, "Counting missing values", progress, |tile| count(tile, |value| !value.is_finite()))?;
    Ok(counts.iter().sum())
}

/// The mean of the finite values; NaN if there is none.
pub fn finite_mean(values: impl IntoIterator<Item = f32>) -> f64 {
    let finite = values.into_iter().filter(|value| value.is_finite());
    let (sum, count) = finite.fold((0.0, 0_usize), |(sum, count), value| (sum + f64::from(value), count + 1));
    sum / count as f64
}

/// Cuts `pixels` where a multiple of `period` begins: at the ends of image rows, say.
pub fn split_at_multiples(pixels: Range<usize>, period: usize) -> impl Iterator<Item = Range<usize>> {
    (pixels.start / period..pixels.end.div_ceil(period))
        .map(move |index| (index * period).max(pixels.start)..((index + 1) * period).min(pixels.end))
}

/// Writes the columns of a matrix with rows of `width` to `out`, one after another.
pub fn transpose(rows: &[f32], width: usize, out: &mut [f32]) {
    for (index, column) in out.chunks_exact_mut(rows.len() / width).enumerate() {
        for (value, row) in column.iter_mut().zip(rows.chunks_exact(width)) {
            *value = row[index];
        }
    }
}
