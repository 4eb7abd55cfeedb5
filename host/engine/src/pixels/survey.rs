//! One read of the data: their size, what is missing, and a sample of pixels that stands for all.
//!
//! Pixels are drawn in proportion to their energy, so a few bright beads on a dark field are not missed.
//! Scaling a drawn pixel scales its abundances and nothing else, which makes the sample's squared
//! error an unbiased estimate.

use fearless_simd::{Level, dispatch};
use fluomix_core::pass::Tile;
use fluomix_core::random::Key;
use serde::{Deserialize, Serialize};

use super::sample::{Draw, Reservoir, gather};
use super::scan::{Scan, Task};
use super::view::Pixels;
use crate::{Progress, Result};

/// A drawn pixel.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Drawn {
    energy: f32,
    /// Where its values lie among the survey's.
    row: u16,
}

/// What one read of the data tells. Surveys of separate runs of pixels merge into that of the whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub(crate) seed: u64,
    /// The sum of the squares of all observed values.
    pub energy: f64,
    /// For each channel, the energy of the pixels that lack it.
    energy_without: Vec<f64>,
    /// The values that are missing from observed channels.
    pub missing_values: u64,
    /// The pixels that have any value.
    pub included_pixels: usize,
    /// Those that have none.
    pub excluded_pixels: usize,
    sample: Reservoir<Drawn>,
    values: Vec<f32>,
}

impl Survey {
    /// Surveys `pixels`, the first of which has the number `first_pixel` in the whole data set.
    pub fn take(pixels: &Pixels, first_pixel: usize, seed: u64, progress: &dyn Progress) -> Result<Self> {
        Self::take_part(pixels, &|pixel| first_pixel + pixel, seed, progress)
    }

    /// Surveys any part of a data set, such as a tile. `number` rises, and gives each pixel's in the whole.
    pub fn take_part(
        pixels: &Pixels,
        number: &(impl Fn(usize) -> usize + Sync),
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let channels = pixels.channels.count();
        let survey_task = |task: &Task| {
            let mut part = Self::empty(channels, seed, task.pixels.len());
            task.planes(|tile, pixels| part.add(tile, pixels.start, number)).map(|()| part)
        };
        let mut survey = Self::empty(channels, seed, ((4 << 20) / channels).clamp(256, 8192));
        Scan::of(pixels).watched("Reading", progress).run(survey_task, |_, part| {
            survey.absorb(part);
            Ok(())
        })?;
        let drawn: Vec<_> = survey.settle().iter().map(|draw| draw.pixel).collect();
        survey.values = gather(std::slice::from_ref(pixels), &drawn)?;
        for (row, draw) in (0..).zip(&mut survey.sample.draws) {
            (draw.pixel, draw.item.row) = (number(draw.pixel), row);
        }
        Ok(survey)
    }

    /// Adds the survey of other pixels of the same data set.
    pub fn merge(&mut self, mut other: Self) {
        let (both, channels) = ([&self.values[..], &other.values].concat(), self.energy_without.len());
        other.sample.draws.iter_mut().for_each(|draw| draw.item.row += self.sample.draws.len() as u16);
        self.absorb(other);
        let rows = (0..).zip(self.settle()).map(|(row, draw)| usize::from(std::mem::replace(&mut draw.item.row, row)));
        self.values = rows.map(|row| &both[row * channels..][..channels]).collect::<Vec<_>>().concat();
    }

    /// For each channel, the share of the energy that lies in pixels that observe it.
    pub(crate) fn coverage(&self) -> impl Iterator<Item = f64> {
        self.energy_without.iter().map(|without| 1.0 - without / self.energy)
    }

    /// The drawn pixels in their order in the image, each with the factor to scale it by.
    pub(crate) fn drawn(&self) -> impl ExactSizeIterator<Item = (&[f32], f32)> {
        let factors = self.sample.draws.iter().map(|draw| (self.sample.threshold / draw.item.energy).max(1.0).sqrt());
        self.values.chunks_exact(self.energy_without.len()).zip(factors)
    }

    fn empty(channels: usize, seed: u64, capacity: usize) -> Self {
        let (energy_without, sample) = (vec![0.0; channels], Reservoir::new(capacity));
        let (energy, missing_values, included_pixels, excluded_pixels, values) = Default::default();
        Self { seed, energy, energy_without, missing_values, included_pixels, excluded_pixels, sample, values }
    }

    fn absorb(&mut self, other: Self) {
        self.energy += other.energy;
        self.energy_without.iter_mut().zip(other.energy_without).for_each(|(own, other)| *own += other);
        self.missing_values += other.missing_values;
        self.included_pixels += other.included_pixels;
        self.excluded_pixels += other.excluded_pixels;
        self.sample.merge(other.sample);
    }

    fn settle(&mut self) -> &mut [Draw<Drawn>] {
        self.sample.thin();
        self.sample.draws.sort_unstable_by_key(|draw| draw.pixel);
        &mut self.sample.draws
    }

    fn add(&mut self, tile: &Tile, first_pixel: usize, number: &impl Fn(usize) -> usize) {
        let mut energies = vec![0.0; tile.pixels.len()];
        dispatch!(Level::new(), _simd => add_squares(tile, &mut energies, |value| value));
        self.included_pixels += energies.len();
        if !energies.iter().all(|energy| energy.is_finite()) {
            energies.fill(0.0);
            dispatch!(Level::new(), _simd => add_squares(tile, &mut energies, |value| if value.is_finite() { value } else { 0.0 }));
            self.count_missing(tile, &energies);
        }
        self.energy += energies.iter().map(|&energy| f64::from(energy)).sum::<f64>();
        self.sample.draws.reserve(energies.len());
        for (pixel, energy) in (first_pixel..).zip(energies).filter(|&(_, energy)| energy > 0.0) {
            // It lies in (0, 1], and depends only on the seed and the pixel.
            let bits = Key(self.seed.wrapping_mul(0xd134_2543_de82_ef95)).at(number(pixel)).0;
            let uniform = ((bits >> 33) + 1) as f32 / (1_u64 << 31) as f32;
            self.sample.offer(pixel, energy / uniform, Drawn { energy, row: 0 });
        }
    }

    fn count_missing(&mut self, tile: &Tile, energies: &[f32]) {
        let mut missing = vec![0_u32; energies.len()];
        for (plane, without) in tile.planes.iter().zip(&mut self.energy_without) {
            let plane = &plane[tile.pixels.clone()];
            if plane.iter().fold(true, |all, value| all & value.is_finite()) {
                continue;
            }
            for pixel in (0..plane.len()).filter(|&pixel| !plane[pixel].is_finite()) {
                missing[pixel] += 1;
                *without += f64::from(energies[pixel]);
            }
        }
        self.missing_values += missing.iter().map(|&count| u64::from(count)).sum::<u64>();
        let excluded = missing.iter().filter(|&&count| count as usize == tile.planes.len()).count();
        (self.included_pixels, self.excluded_pixels) =
            (self.included_pixels - excluded, self.excluded_pixels + excluded);
    }
}

#[inline(always)]
fn add_squares(tile: &Tile, energies: &mut [f32], clean: impl Fn(f32) -> f32) {
    let count = energies.len();
    tile.reach_ahead();
    let (groups, rest) = tile.planes.as_chunks::<4>();
    for group in groups {
        let [a, b, c, d] = group.map(|plane| &plane[tile.pixels.start..][..count]);
        for pixel in 0..count {
            let [a, b, c, d] = [clean(a[pixel]), clean(b[pixel]), clean(c[pixel]), clean(d[pixel])];
            energies[pixel] += (a * a + b * b) + (c * c + d * d);
        }
    }
    for plane in rest {
        for (energy, &value) in energies.iter_mut().zip(&plane[tile.pixels.clone()]) {
            *energy += clean(value) * clean(value);
        }
    }
}
