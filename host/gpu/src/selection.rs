//! Some pixels of an image as an image of their own, for the CPU to solve.

use std::ops::Range;
use std::sync::Arc;

use fluomix_engine::Result;
use fluomix_engine::pixels::sample::gather;
use fluomix_engine::pixels::{Grain, Layout, PixelSource, Pixels, Shape, read_turned};

/// The pixels with these numbers, in this order.
pub fn of(pixels: &Pixels, numbers: Vec<usize>) -> Pixels {
    let shape = Shape::image(1, numbers.len());
    Pixels { channels: pixels.channels.clone(), shape, source: Arc::new(Selection { whole: pixels.clone(), numbers }) }
}

struct Selection {
    whole: Pixels,
    numbers: Vec<usize>,
}

impl PixelSource for Selection {
    fn grain(&self) -> Grain {
        Grain { layout: Layout::Rows, chunk: 1 }
    }

    fn read(&self, layout: Layout, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) -> Result<()> {
        if layout != Layout::Rows {
            return read_turned(self, layout, cells, pixels, out);
        }
        gather(&[self.whole.observing(cells.to_vec())], &self.numbers[pixels]).map(|rows| out.copy_from_slice(&rows))
    }
}
