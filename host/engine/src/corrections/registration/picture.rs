//! Small grey images of a stack, in which shifts are measured.

use rayon::prelude::*;

use crate::corrections::interpolation::add_weighted;
use crate::numeric::finite_mean;
use crate::{AxisKind, Layout, Pixels, Result};

/// The most rows and columns that are taken from the middle of an image.
const LARGEST_SIDE: usize = 1024;
/// The most slices or frames that are added up.
const MOST_PLANES: usize = 8;

/// A grey image. NaN is missing.
pub struct Picture {
    pub height: usize,
    pub width: usize,
    pub values: Vec<f32>,
}

impl Picture {
    /// The sum of some cells, with a mean of zero and a spread of one.
    pub fn of(pixels: &Pixels, cells: &[usize]) -> Result<Self> {
        let (full_height, full_width) = (pixels.shape.len(AxisKind::Y), pixels.shape.len(AxisKind::X));
        let (height, width) = (full_height.min(LARGEST_SIDE), full_width.min(LARGEST_SIDE));
        let (top, left) = ((full_height - height) / 2, (full_width - width) / 2);
        let planes = pixels.count() / (full_height * full_width);
        let mut values = vec![0.0; height * width];
        values.par_chunks_mut(width).enumerate().try_for_each_init(Vec::new, |buffer, (y, sums)| {
            buffer.resize(cells.len() * width, 0.0);
            for plane in (0..planes).step_by(planes.div_ceil(MOST_PLANES)) {
                let start = (plane * full_height + top + y) * full_width + left;
                pixels.source.read(Layout::Planes, cells, start..start + width, buffer)?;
                buffer.chunks_exact(width).for_each(|row| add_weighted(sums, row, 1.0));
            }
            Result::<()>::Ok(())
        })?;
        let mean = finite_mean(values.iter().copied()) as f32;
        let spread = finite_mean(values.iter().map(|value| (value - mean).abs())).max(f32::MIN_POSITIVE.into()) as f32;
        values.iter_mut().for_each(|value| *value = (*value - mean) / spread);
        Ok(Self { height, width, values })
    }

    /// Every `step`th pixel of the image, after a blur of one pixel that bridges small gaps.
    pub fn blurred(&self, step: usize) -> Self {
        self.blurred_across_and_turned(step).blurred_across_and_turned(step)
    }

    fn blurred_across_and_turned(&self, step: usize) -> Self {
        const BINOMIAL: [f32; 5] = [1.0, 4.0, 6.0, 4.0, 1.0];
        let (height, width) = (self.width.div_ceil(step), self.height);
        let mut values = vec![0.0; height * width];
        values.par_chunks_mut(width).enumerate().for_each(|(index, turned)| {
            let x = index * step;
            for (value, row) in turned.iter_mut().zip(self.values.chunks_exact(self.width)) {
                let near = row[x.saturating_sub(2)..].iter().zip(&BINOMIAL[2_usize.saturating_sub(x)..]);
                let (sum, weights) = near
                    .filter(|(value, _)| value.is_finite())
                    .fold((0.0, 0.0), |(sum, weights), (value, weight)| (sum + value * weight, weights + weight));
                *value = sum / weights;
            }
        });
        Self { height, width, values }
    }
}
