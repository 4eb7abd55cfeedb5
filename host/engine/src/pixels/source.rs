//! Where values come from: an array, a file that is decoded as it is read, or a correction of either.

use std::ops::Range;
use std::sync::Arc;

use super::stored::{Scale, Stored};
use super::transpose::transpose;
use crate::Result;

/// The order of the values in a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Cell by cell.
    Planes,
    /// Pixel by pixel.
    Rows,
}

/// How a source is cheapest to read.
#[derive(Clone, Copy, Debug)]
pub struct Grain {
    /// The layout that it gives without a transpose.
    pub layout: Layout,
    /// The consecutive pixels that are decoded together; 1 if any can be read alone. Scans and
    /// samples ask for each chunk once.
    pub chunk: usize,
}

/// Gives values on demand, so that no decoded or corrected copy of the data need be held.
pub trait PixelSource: Send + Sync {
    /// How it is cheapest to read.
    fn grain(&self) -> Grain;

    /// Fills `out`, which holds a value for each pair of `cells` and `pixels`. Neither is empty.
    /// A source with one layout leaves the other to [`read_turned`].
    fn read(&self, layout: Layout, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) -> Result<()>;

    /// The stored values, if they and their scales are all there is to this source.
    fn stored(&self) -> Option<&Stored> {
        None
    }

    /// Each cell's whole plane, if it can be read where it lies. The caller reads only `pixels`.
    fn lend_planes(&self, cells: &[usize], _pixels: Range<usize>) -> Option<Vec<&[f32]>> {
        self.stored()?.planes(cells)
    }

    /// An uncorrected source under a scale for each cell and a clipping level, if it can apply them as it reads.
    fn with_scales(&self, _scales: &[Scale], _saturation: f32) -> Option<Arc<dyn PixelSource>> {
        None
    }
}

/// Serves a read in `layout` by one in the other layout.
pub fn read_turned(
    source: &dyn PixelSource,
    layout: Layout,
    cells: &[usize],
    pixels: Range<usize>,
    out: &mut [f32],
) -> Result<()> {
    let (other, width) = match layout {
        Layout::Planes => (Layout::Rows, cells.len()),
        Layout::Rows => (Layout::Planes, pixels.len()),
    };
    let mut turned = vec![0.0; out.len()];
    source.read(other, cells, pixels, &mut turned)?;
    transpose(&turned, width, out);
    Ok(())
}

impl PixelSource for Stored {
    fn grain(&self) -> Grain {
        Grain { layout: if self.runs_along_pixels() { Layout::Planes } else { Layout::Rows }, chunk: 1 }
    }

    fn read(&self, layout: Layout, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) -> Result<()> {
        match layout {
            Layout::Planes => self.read_planes(cells, pixels, out),
            Layout::Rows => self.read_rows(cells, pixels, out),
        }
        Ok(())
    }

    fn stored(&self) -> Option<&Stored> {
        Some(self)
    }

    fn with_scales(&self, scales: &[Scale], saturation: f32) -> Option<Arc<dyn PixelSource>> {
        Some(Arc::new(self.rescaled(scales, saturation)))
    }
}
