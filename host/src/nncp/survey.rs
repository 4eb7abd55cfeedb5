//! One read of the data: their size, what is missing, and a sample of pixels that stands for all.
//!
//! Pixels are drawn in proportion to their energy (priority sampling; Duffield, Lund and Thorup
//! 2007), so a few bright beads on a dark field are not missed. Scaling a drawn pixel scales its
//! abundances and nothing else, which makes the sample's squared error an unbiased estimate.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use fluomix_core::pass::Tile;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::backend::tiles::{Tiles, in_order};
use crate::pixels::Pixels;
use crate::progress::Progress;

/// The size of the sample, for this many channels.
fn capacity(channels: usize) -> usize {
    ((4 << 20) / channels).clamp(256, 8192)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Draw {
    pixel: usize,
    energy: f32,
    priority: f32,
    values: Vec<f32>,
}

/// What one read of the data tells. Surveys of separate runs of pixels merge into that of the whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    seed: u64,
    energy: f64,
    /// For each channel, the energy of the pixels that lack it.
    energy_without: Vec<f64>,
    missing_values: u64,
    included_pixels: usize,
    draws: Vec<Draw>,
    /// The highest priority among the pixels that were not drawn.
    threshold: f32,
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
        progress.stage("Reading", Some(pixels.count() as u64));
        let (tiles, channels) = (Tiles::new(pixels), pixels.channels.count());
        let survey_task = |task: Range<usize>| {
            let mut survey = Self::empty(channels, seed);
            tiles.for_each(task.clone(), &mut Vec::new(), |tile, pixels| survey.add(tile, pixels.start, number));
            (survey, task.len())
        };
        let mut survey = Self::empty(channels, seed);
        in_order(pixels, survey_task, |(part, count)| {
            survey.absorb(part, 2 * capacity(channels));
            progress.step(count as u64)
        })?;
        survey.thin();
        survey.draws.par_iter_mut().for_each(|draw| {
            pixels.read_rows(draw.pixel..draw.pixel + 1, &mut draw.values);
            draw.pixel = number(draw.pixel);
        });
        Ok(survey)
    }

    /// Adds the survey of other pixels of the same data set.
    pub fn merge(&mut self, other: Self) {
        self.absorb(other, 0);
    }

    /// The sum of the squares of all observed values.
    pub fn energy(&self) -> f64 {
        self.energy
    }

    /// The number of values that are missing from observed channels.
    pub fn missing_values(&self) -> u64 {
        self.missing_values
    }

    /// The number of pixels that have any value.
    pub fn included_pixels(&self) -> usize {
        self.included_pixels
    }

    pub(super) fn seed(&self) -> u64 {
        self.seed
    }

    /// For each channel, the share of the energy that lies in pixels that observe it.
    pub(super) fn coverage(&self) -> impl Iterator<Item = f64> {
        self.energy_without.iter().map(|without| 1.0 - without / self.energy)
    }

    /// The drawn pixels in their order in the image, each with the factor to scale it by.
    pub(super) fn drawn(&self) -> impl ExactSizeIterator<Item = (&[f32], f32)> {
        self.draws.iter().map(|draw| (&draw.values[..], (self.threshold / draw.energy).max(1.0).sqrt()))
    }

    fn empty(channels: usize, seed: u64) -> Self {
        let energy_without = vec![0.0; channels];
        Self {
            seed,
            energy: 0.0,
            energy_without,
            missing_values: 0,
            included_pixels: 0,
            draws: Vec::new(),
            threshold: 0.0,
        }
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
        self.draws.extend((first_pixel..).zip(energies).filter(|&(_, energy)| energy > 0.0).map(|(pixel, energy)| {
            Draw { pixel, energy, priority: energy / uniform(self.seed, number(pixel)), values: Vec::new() }
        }));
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
        self.included_pixels -= missing.iter().filter(|&&count| count as usize == tile.planes.len()).count();
    }

    /// Adds `other`, and thins the draws once there are more than `slack`.
    fn absorb(&mut self, other: Self, slack: usize) {
        self.energy += other.energy;
        self.energy_without.iter_mut().zip(other.energy_without).for_each(|(own, other)| *own += other);
        self.missing_values += other.missing_values;
        self.included_pixels += other.included_pixels;
        self.threshold = self.threshold.max(other.threshold);
        self.draws.extend(other.draws.into_iter().filter(|draw| draw.priority >= self.threshold));
        if self.draws.len() > slack {
            self.thin();
        }
    }

    fn thin(&mut self) {
        let capacity = capacity(self.energy_without.len());
        if self.draws.len() > capacity {
            let by_priority = |a: &Draw, b: &Draw| b.priority.total_cmp(&a.priority).then(a.pixel.cmp(&b.pixel));
            self.threshold = self.threshold.max(self.draws.select_nth_unstable_by(capacity, by_priority).1.priority);
            self.draws.truncate(capacity);
        }
        self.draws.sort_unstable_by_key(|draw| draw.pixel);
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

/// A number in (0, 1] that depends only on the seed and the pixel: a step of SplitMix64.
fn uniform(seed: u64, pixel: usize) -> f32 {
    let mut bits = (pixel as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ seed.wrapping_mul(0xd134_2543_de82_ef95);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits >> 33) + 1) as f32 / (1_u64 << 31) as f32
}
