//! Which values are there at all.

use std::sync::Arc;

use super::scan::{Scan, Task, tile_pixels};
use super::stored::Stored;
use super::view::Pixels;
use crate::{Array, Progress, Result, refuse_if};

impl Pixels {
    /// An array's pixels, uncorrected, without the cells that hold no value.
    pub fn new(array: &Array) -> Result<Self> {
        let (stored, channels, shape) = Stored::new(array)?;
        Self { channels, shape, source: Arc::new(stored) }.without_empty_cells()
    }

    /// Drops the channels that are missing in every pixel, such as slices that a filter cuts off.
    pub fn without_empty_cells(mut self) -> Result<Self> {
        let (mut empty, mut start, mut tiles) = (self.channels.observed.clone(), 0, 1);
        // The first tile clears nearly every channel; only empty ones are read to the end.
        while start < self.count() && !empty.is_empty() {
            let end = (start + tiles * tile_pixels(empty.len())).next_multiple_of(self.source.grain().chunk);
            let rest = self.observing(empty.clone());
            let look = |task: &Task| {
                let mut seen = vec![false; rest.channels.count()];
                task.planes(|tile, _| {
                    for (seen, plane) in seen.iter_mut().zip(tile.planes) {
                        *seen |= plane[tile.pixels.clone()].iter().fold(false, |any, value| any | value.is_finite());
                    }
                })?;
                Ok(seen)
            };
            let seen = Scan::of(&rest).within(start..end).collect(look)?;
            empty = (0..empty.len()).filter(|&at| !seen.iter().any(|seen| seen[at])).map(|at| empty[at]).collect();
            (start, tiles) = (end, 256);
        }
        self.channels.observed.retain(|cell| empty.binary_search(cell).is_err());
        refuse_if!(self.channels.observed.is_empty(), "every value is missing, saturated or masked");
        Ok(self)
    }

    /// The number of missing values in the observed channels.
    pub fn count_missing(&self, progress: &dyn Progress) -> Result<u64> {
        let scan = Scan::of(self).watched("Counting missing values", progress);
        Ok(scan.values(|values| count(values, |value| !value.is_finite()))?.iter().sum())
    }
}

/// How many of `values` pass `test`.
pub(crate) fn count(values: &[f32], test: impl Fn(f32) -> bool) -> u64 {
    values.iter().map(|&value| u32::from(test(value))).sum::<u32>().into()
}
