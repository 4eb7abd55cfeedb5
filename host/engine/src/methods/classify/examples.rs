//! Pixels of known class.

use std::ops::Range;

/// The most pixels that a classifier is trained on. Those of larger studies are thinned evenly.
pub const MAX_EXAMPLES: usize = 500_000;

/// Where a training pixel comes from.
#[derive(Clone, Copy, Debug)]
pub struct Example {
    /// The index of its sample.
    pub sample: usize,
    /// Its index among the sample's pixels.
    pub pixel: usize,
    /// The index of its class.
    pub class: usize,
}

/// Pixels with their features.
#[derive(Clone, Debug)]
pub struct Examples {
    /// The number of classes.
    pub classes: usize,
    /// The number of features.
    pub width: usize,
    /// The pixels.
    pub pixels: Vec<Example>,
    /// Their features, pixel by pixel, all finite.
    pub features: Vec<f32>,
}

impl Examples {
    /// No pixels yet.
    pub fn new(classes: usize, width: usize) -> Self {
        Self { classes, width, pixels: Vec::new(), features: Vec::new() }
    }

    /// Adds about `share` of these pixels of a sample, without those that have no features.
    pub fn add(&mut self, sample: usize, class: usize, pixels: Range<usize>, features: &[f32], share: f64) {
        // Multiples of the golden ratio spread evenly, and never fall in step with image rows.
        const GOLDEN: f64 = 0.618_033_988_749_894_9;
        for (pixel, row) in pixels.zip(features.chunks_exact(self.width)) {
            if (pixel as f64 * GOLDEN).fract() < share && row.iter().all(|value| value.is_finite()) {
                self.pixels.push(Example { sample, pixel, class });
                self.features.extend(row);
            }
        }
    }

    /// One pixel's features.
    pub fn row(&self, index: usize) -> impl Iterator<Item = f64> + Clone {
        self.features[index * self.width..][..self.width].iter().map(|&value| f64::from(value))
    }
}
