//! Some pixels of an image as an image of their own, for the CPU to solve.

use std::ops::Range;
use std::sync::Arc;

use crate::pixels::{PixelSource, Pixels, Shape};

/// The pixels with these numbers, in this order.
pub fn of(pixels: &Pixels, numbers: Vec<usize>) -> Pixels {
    let shape = Shape::image(1, numbers.len());
    Pixels {
        channels: pixels.channels.clone(),
        shape,
        source: Arc::new(Selection { whole: pixels.source.clone(), numbers }),
    }
}

struct Selection {
    whole: Arc<dyn PixelSource>,
    numbers: Vec<usize>,
}

impl PixelSource for Selection {
    fn read_planes(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        let (mut planes, mut place) = (Vec::new(), 0);
        for run in self.numbers[pixels.clone()].chunk_by(|before, after| before + 1 == *after) {
            planes.resize(cells.len() * run.len(), 0.0);
            self.whole.read_planes(cells, run[0]..run[0] + run.len(), &mut planes);
            for (to, from) in out.chunks_exact_mut(pixels.len()).zip(planes.chunks_exact(run.len())) {
                to[place..place + run.len()].copy_from_slice(from);
            }
            place += run.len();
        }
    }

    fn evict(&self) {
        self.whole.evict();
    }
}
