//! Means over squares of pixels.

use std::ops::Range;
use std::sync::Arc;

use crate::pixels::{Grain, Layout, PixelSource, Pixels, Shape, ranges, read_turned, split_at_multiples, tile_pixels};
use crate::{AxisKind, Result, message, refuse_if, setting};

/// Averages squares of `side` by `side` pixels. Those at the right and bottom edges may be smaller.
///
/// Excluded pixels take no part. A value that is missing in any other pixel of the square is missing
/// in the mean: leaving out one channel's clipped values alone would bend the spectrum.
pub fn bin(pixels: Pixels, side: usize) -> Result<Pixels> {
    refuse_if!(
        pixels.shape.axis(AxisKind::X).or(pixels.shape.axis(AxisKind::Y)).is_none(),
        message!["binning needs an image, and the data have no y or x axis; leave out ", setting("bin")]
    );
    let mut shape = pixels.shape.clone();
    for axis in shape.axes.iter_mut().filter(|axis| matches!(axis.kind, Some(AxisKind::Y | AxisKind::X))) {
        axis.len = axis.len.div_ceil(side);
        axis.step = axis.step.map(|step| step * side as f64);
    }
    let squares = Squares::new(&pixels.shape, side);
    Ok(Pixels { channels: pixels.channels.clone(), shape, source: Arc::new(Binned { inner: pixels, squares }) })
}

/// Which pixels of the full image make up each binned one.
#[derive(Clone, Copy)]
pub struct Squares {
    height: usize,
    width: usize,
    side: usize,
}

impl Squares {
    /// The squares of an image of this shape.
    pub fn new(shape: &Shape, side: usize) -> Self {
        let (height, width) = (shape.len(AxisKind::Y), shape.len(AxisKind::X));
        Self { height, width, side: side.min(height.max(width)) }
    }

    /// The runs of full-size pixels, one an image row, under binned pixels that share a row.
    pub fn runs(self, binned: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let Self { height, width, side } = self;
        let (rows, columns) = (height.div_ceil(side), width.div_ceil(side));
        let (plane, row, column) =
            (binned.start / columns / rows, binned.start / columns % rows, binned.start % columns);
        let (left, right) = (column * side, ((column + binned.len()) * side).min(width));
        (row * side..((row + 1) * side).min(height)).map(move |y| {
            let start = (plane * height + y) * width;
            start + left..start + right
        })
    }
}

struct Binned {
    inner: Pixels,
    squares: Squares,
}

impl Binned {
    /// The means of every observed channel, for binned pixels that share a row.
    fn means(&self, binned: Range<usize>, planes: &mut Vec<f32>) -> Result<Vec<f32>> {
        let (channels, side) = (self.inner.channels.count(), self.squares.side);
        let (mut columns, mut counts) = (Vec::new(), vec![0_usize; binned.len()]);
        for run in self.squares.runs(binned.clone()) {
            self.inner.read(Layout::Planes, run.clone(), planes)?;
            let mut included = vec![false; run.len()];
            for plane in planes.chunks_exact(run.len()) {
                included.iter_mut().zip(plane).for_each(|(included, value)| *included |= value.is_finite());
            }
            columns.resize(planes.len(), 0.0);
            for (sums, plane) in columns.chunks_exact_mut(run.len()).zip(planes.chunks_exact(run.len())) {
                for ((sum, &value), &included) in sums.iter_mut().zip(plane).zip(&included) {
                    *sum += if included { value } else { 0.0 };
                }
            }
            for (count, included) in counts.iter_mut().zip(included.chunks(side)) {
                *count += included.iter().filter(|&&included| included).count();
            }
        }
        let mut means = Vec::with_capacity(channels * binned.len());
        for sums in columns.chunks_exact(columns.len() / channels) {
            means.extend(sums.chunks(side).zip(&counts).map(|(sums, &count)| sums.iter().sum::<f32>() / count as f32));
        }
        Ok(means)
    }
}

impl PixelSource for Binned {
    fn grain(&self) -> Grain {
        Grain { layout: Layout::Planes, chunk: self.inner.source.grain().chunk.div_ceil(self.squares.side.pow(2)) }
    }

    fn read(&self, layout: Layout, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) -> Result<()> {
        if layout != Layout::Planes {
            return read_turned(self, layout, cells, pixels, out);
        }
        let Squares { width, side, .. } = self.squares;
        let observed = &self.inner.channels.observed;
        let longest = tile_pixels(observed.len()).div_ceil(side);
        let mut planes = Vec::new();
        for part in split_at_multiples(pixels.clone(), width.div_ceil(side)).flat_map(|row| ranges(row, longest)) {
            let means = self.means(part.clone(), &mut planes)?;
            for (cell, plane) in cells.iter().zip(out.chunks_exact_mut(pixels.len())) {
                let values = &mut plane[part.start - pixels.start..][..part.len()];
                match observed.binary_search(cell) {
                    Ok(channel) => values.copy_from_slice(&means[channel * part.len()..][..part.len()]),
                    Err(_) => values.fill(f32::NAN),
                }
            }
        }
        Ok(())
    }
}
