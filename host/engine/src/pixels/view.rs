//! A source with its channels and shape.

use std::ops::Range;
use std::sync::Arc;

use super::layout::{Channels, Shape};
use super::source::{Layout, PixelSource};
use crate::Result;

/// Data, ready for a method. Cloning copies no values.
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
    /// The number of pixels, excluded ones included.
    pub fn count(&self) -> usize {
        self.shape.count()
    }

    /// The same pixels, with these cells as their channels.
    #[must_use]
    pub fn observing(&self, cells: impl IntoIterator<Item = usize>) -> Self {
        let channels = Channels { modes: self.channels.modes.clone(), observed: cells.into_iter().collect() };
        Self { channels, ..self.clone() }
    }

    /// Replaces the contents of `out` with these pixels.
    pub fn read(&self, layout: Layout, pixels: Range<usize>, out: &mut Vec<f32>) -> Result<()> {
        out.resize(self.channels.count() * pixels.len(), 0.0);
        if out.is_empty() { Ok(()) } else { self.source.read(layout, &self.channels.observed, pixels, out) }
    }
}
