//! The surveyed pixels, laid out for passes on one thread.

use std::sync::Arc;

use fearless_simd::Level;
use fluomix_core::pass::{self, LANES, Mixing, Solution, Tile};
use nalgebra::DMatrix;

use super::Survey;
use crate::backend::tiles::tile_pixels;
use crate::backend::{Rule, Sums};

struct OwnedTile {
    planes: Vec<f32>,
    pixels: usize,
    energy: f64,
}

impl OwnedTile {
    fn new(pixels: &[(&[f32], f32)]) -> Self {
        let stride = pixels.len().next_multiple_of(LANES);
        let mut planes = vec![0.0; pixels[0].0.len() * stride];
        for (pixel, &(values, scale)) in pixels.iter().enumerate() {
            planes[pixel..].iter_mut().step_by(stride).zip(values).for_each(|(to, value)| *to = value * scale);
        }
        let energy = planes.iter().map(|&value| if value.is_finite() { f64::from(value).powi(2) } else { 0.0 }).sum();
        Self { planes, pixels: pixels.len(), energy }
    }

    fn stride(&self) -> usize {
        self.pixels.next_multiple_of(LANES)
    }
}

/// Pixels in memory, in two halves that each stand for the whole image.
pub struct Sample {
    halves: [Vec<Arc<OwnedTile>>; 2],
}

impl Sample {
    pub fn new(survey: &Survey) -> Self {
        let half = |first| {
            let pixels: Vec<_> = survey.drawn().skip(first).step_by(2).collect();
            let tile = pixels.first().map_or(1, |(values, _)| tile_pixels(values.len()));
            pixels.chunks(tile).map(|pixels| Arc::new(OwnedTile::new(pixels))).collect()
        };
        Self { halves: rayon::join(|| half(0), || half(1)).into() }
    }

    pub fn half(&self, which: usize) -> Self {
        Self { halves: [self.halves[which].clone(), Vec::new()] }
    }

    fn tiles(&self) -> impl Iterator<Item = &Arc<OwnedTile>> {
        self.halves.iter().flatten()
    }

    pub fn count(&self) -> usize {
        self.tiles().map(|tile| tile.pixels).sum()
    }

    pub fn energy(&self) -> f64 {
        self.tiles().map(|tile| tile.energy).sum()
    }

    /// The values of the pixel with this index.
    pub fn pixel(&self, mut index: usize) -> Vec<f32> {
        for tile in self.tiles() {
            if index < tile.pixels {
                return tile.planes[index..].iter().step_by(tile.stride()).copied().collect();
            }
            index -= tile.pixels;
        }
        panic!("no such pixel in the sample")
    }

    /// Runs a pass, and shows each tile's abundances to `inspect`.
    pub fn pass(&self, signatures: &DMatrix<f64>, rule: Rule, inspect: &mut dyn FnMut(&Solution)) -> Sums {
        let ((channels, rank), level) = (signatures.shape(), Level::new());
        let mut prepared = vec![0.0; Mixing::memory(channels, rank)];
        let mixing = Mixing::new(signatures.as_slice(), rank, rule, &mut prepared);
        let mut memory = vec![0.0; Solution::memory(rank, tile_pixels(channels))];
        let mut sums = Sums::zero(channels, rank);
        for owned in self.tiles() {
            let tile = Tile {
                planes: &owned.planes.chunks_exact(owned.stride()).collect::<Vec<_>>(),
                pixels: 0..owned.pixels,
            };
            let solution = pass::solve(level, &mixing, &tile, &mut memory);
            pass::accumulate(level, &mixing, &tile, &solution, &mut sums.as_core());
            inspect(&solution);
        }
        sums
    }
}
