//! Sources that work out their values as they are read.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::pixels::{Grain, Layout, PixelSource, Pixels, read_turned};

struct Layer<F> {
    grain: Grain,
    /// The layout that `read` is limited to.
    only: Option<Layout>,
    read: F,
}

/// These pixels, read through `read`. If that gives `only` one layout, the other is turned from it.
pub fn layer<F>(pixels: Pixels, only: Option<Layout>, read: F) -> Pixels
where
    F: Fn(Layout, &[usize], Range<usize>, &mut [f32]) -> Result<()> + Send + Sync + 'static,
{
    let inner = pixels.source.grain();
    let grain = Grain { layout: only.unwrap_or(inner.layout), ..inner };
    Pixels { source: Arc::new(Layer { grain, only, read }), ..pixels }
}

impl<F: Fn(Layout, &[usize], Range<usize>, &mut [f32]) -> Result<()> + Send + Sync> PixelSource for Layer<F> {
    fn grain(&self) -> Grain {
        self.grain
    }

    fn read(&self, layout: Layout, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) -> Result<()> {
        if self.only.is_some_and(|only| only != layout) {
            return read_turned(self, layout, cells, pixels, out);
        }
        (self.read)(layout, cells, pixels, out)
    }
}
