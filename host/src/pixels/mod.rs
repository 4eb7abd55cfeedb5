//! The matrix that every solver sees: observed channels by pixels, read a tile at a time.
//!
//! A value that is not finite is missing. A pixel with no finite value is excluded.

mod layout;
mod stored;
#[cfg(test)]
mod tests;
mod transpose;

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

pub use layout::{Channels, Shape};
pub use stored::{Scale, Stored};

use crate::array::Array;
use crate::{Error, Result};

/// Gives corrected values on demand, so that no corrected copy of the data is ever held.
///
/// Neither `cells` nor `pixels` is empty, and `out` holds one value for each pair of them.
pub trait PixelSource: Send + Sync {
    /// Fills `out` cell by cell.
    fn read_planes(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]);

    /// Fills `out` pixel by pixel.
    fn read_rows(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        let mut planes = vec![0.0; out.len()];
        self.read_planes(cells, pixels.clone(), &mut planes);
        for (pixel, row) in out.chunks_exact_mut(cells.len()).enumerate() {
            for (value, plane) in row.iter_mut().zip(planes.chunks_exact(pixels.len())) {
                *value = plane[pixel];
            }
        }
    }

    /// The stored values, if they and their scales are all there is to this source.
    fn stored(&self) -> Option<&Stored> {
        None
    }

    /// Each cell's whole plane, if it can be read where it lies. The caller reads only `pixels`.
    fn lend_planes(&self, cells: &[usize], _pixels: Range<usize>) -> Option<Vec<&[f32]>> {
        self.stored()?.planes(cells)
    }

    /// Gives resident pages of mapped files back to the system.
    fn evict(&self);
}

/// Corrected data, ready for a solver. Cloning copies no values.
#[derive(Clone)]
pub struct Pixels {
    /// What is measured in each pixel.
    pub channels: Channels,
    /// Where the pixels lie.
    pub shape: Shape,
    /// Where the values come from.
    pub source: Arc<dyn PixelSource>,
}

impl Pixels {
    /// An array's pixels, uncorrected, without the cells that hold no value.
    pub fn new(array: &Array) -> Result<Self> {
        let (stored, channels, shape) = Stored::new(array)?;
        Self { channels, shape, source: Arc::new(stored) }.without_empty_cells()
    }

    /// Drops the channels that are missing in every pixel, such as slices that a filter cuts off.
    pub fn without_empty_cells(mut self) -> Result<Self> {
        const BLOCK_VALUES: usize = 1 << 16;
        let mut empty = self.channels.observed.clone();
        let (mut start, mut blocks) = (0, 1);
        // The first block clears nearly every channel; only empty ones are read to the end.
        while start < self.count() && !empty.is_empty() {
            let block = BLOCK_VALUES.div_ceil(empty.len());
            let end = (start + blocks * block).min(self.count());
            let seen = ranges(start..end, block)
                .collect::<Vec<_>>()
                .into_par_iter()
                .map_init(Vec::new, |buffer, pixels| {
                    buffer.resize(empty.len() * pixels.len(), 0.0);
                    self.source.read_planes(&empty, pixels.clone(), buffer);
                    buffer
                        .chunks_exact(pixels.len())
                        .map(|plane| plane.iter().fold(false, |any, value| any | value.is_finite()))
                        .collect()
                })
                .reduce(|| vec![false; empty.len()], |a, b| a.iter().zip(b).map(|(a, b)| a | b).collect());
            empty = empty.iter().zip(seen).filter(|(_, seen)| !seen).map(|(&cell, _)| cell).collect();
            (start, blocks) = (end, 128);
        }
        self.channels.observed.retain(|cell| empty.binary_search(cell).is_err());
        if self.channels.observed.is_empty() {
            return Err(Error::input("every value is missing, saturated or masked"));
        }
        Ok(self)
    }

    /// The number of pixels, excluded ones included.
    pub fn count(&self) -> usize {
        self.shape.count()
    }

    /// Replaces the contents of `out` with these pixels, channel by channel.
    pub fn read_planes(&self, pixels: Range<usize>, out: &mut Vec<f32>) {
        out.resize(self.channels.count() * pixels.len(), 0.0);
        if !out.is_empty() {
            self.source.read_planes(&self.channels.observed, pixels, out);
        }
    }

    /// Replaces the contents of `out` with these pixels, pixel by pixel.
    pub fn read_rows(&self, pixels: Range<usize>, out: &mut Vec<f32>) {
        out.resize(self.channels.count() * pixels.len(), 0.0);
        if !out.is_empty() {
            self.source.read_rows(&self.channels.observed, pixels, out);
        }
    }
}

/// Cuts `whole` into consecutive ranges of `size`; the last may be shorter.
pub fn ranges(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = whole.end;
    whole.step_by(size).map(move |start| start..(start + size).min(end))
}
