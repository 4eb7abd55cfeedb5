//! Pixels that a mask or an intensity threshold leaves out.

use std::ops::Range;
use std::sync::Arc;

use super::{Frame, scan};
use crate::pixels::{PixelSource, Pixels, Shape};
use crate::progress::Progress;
use crate::{Error, Result};

/// Which pixels are excluded. The flags repeat if there are more pixels than flags.
#[derive(Clone)]
pub struct Exclusion(Arc<[bool]>);

impl Exclusion {
    /// The pixels where a mask is zero or missing.
    pub fn by_mask(mask: &Frame, shape: &Shape) -> Result<Self> {
        let excluded: Arc<[bool]> =
            mask.single_plane("mask", shape)?.iter().map(|&value| value == 0.0 || value.is_nan()).collect();
        if !excluded.contains(&false) {
            return Err(Error::input("the mask is zero everywhere; it must be non-zero at the pixels to keep"));
        }
        Ok(Self(excluded))
    }

    /// The pixels that are not excluded already, and whose values add up to less than `threshold`.
    /// A missing value counts as the mean of the pixel's others.
    pub fn by_threshold(pixels: &Pixels, threshold: f64, progress: &dyn Progress) -> Result<Self> {
        let tile_size = scan::tile_size(pixels);
        let tiles = scan::tiles(pixels.count(), tile_size, "Applying the threshold", progress, |tile, planes| {
            pixels.read_planes(tile.clone(), planes);
            let (mut sums, mut counts) = (vec![0.0; tile.len()], vec![0_u32; tile.len()]);
            for plane in planes.chunks_exact(tile.len()) {
                for ((sum, count), &value) in sums.iter_mut().zip(&mut counts).zip(plane) {
                    *sum += if value.is_finite() { f64::from(value) } else { 0.0 };
                    *count += u32::from(value.is_finite());
                }
            }
            let channels = pixels.channels.count() as f64;
            let totals = sums.iter().zip(counts).map(|(sum, count)| sum * (channels / f64::from(count)));
            (totals.clone().map(|total| total < threshold).collect::<Vec<_>>(), totals.fold(f64::MIN, f64::max))
        })?;
        let brightest = tiles.iter().map(|(_, brightest)| *brightest).fold(f64::MIN, f64::max);
        if brightest < threshold {
            return Err(Error::input(format!(
                "the threshold of {threshold} excludes every pixel: the brightest adds up to {}; lower it",
                brightest as f32
            )));
        }
        Ok(Self(tiles.into_iter().flat_map(|(excluded, _)| excluded).collect()))
    }

    /// How many pixels of `shape` are excluded.
    pub fn count(&self, shape: &Shape) -> u64 {
        (self.0.iter().filter(|&&excluded| excluded).count() * (shape.count() / self.0.len())) as u64
    }

    /// Makes every value of the excluded pixels missing.
    pub fn apply(&self, pixels: Pixels) -> Pixels {
        Pixels { source: Arc::new(Masked { inner: pixels.source, exclusion: self.clone() }), ..pixels }
    }

    fn flags(&self, pixels: Range<usize>) -> Vec<bool> {
        let len = self.0.len();
        scan::split_at_multiples(pixels, len)
            .flat_map(|part| &self.0[part.start % len..][..part.len()])
            .copied()
            .collect()
    }
}

struct Masked {
    inner: Arc<dyn PixelSource>,
    exclusion: Exclusion,
}

impl PixelSource for Masked {
    fn read_planes(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        let flags = self.exclusion.flags(pixels.clone());
        if !flags.contains(&false) {
            return out.fill(f32::NAN);
        }
        self.inner.read_planes(cells, pixels, out);
        for plane in out.chunks_exact_mut(flags.len()) {
            for (value, &excluded) in plane.iter_mut().zip(&flags) {
                *value = if excluded { f32::NAN } else { *value };
            }
        }
    }

    fn read_rows(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        let flags = self.exclusion.flags(pixels.clone());
        if flags.contains(&false) {
            self.inner.read_rows(cells, pixels, out);
        }
        for (row, _) in out.chunks_exact_mut(cells.len()).zip(flags).filter(|(_, excluded)| *excluded) {
            row.fill(f32::NAN);
        }
    }

    fn evict(&self) {
        self.inner.evict();
    }
}
