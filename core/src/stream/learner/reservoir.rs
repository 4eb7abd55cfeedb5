//! The sample of the stream: corrected, binned pixels, each as 16-bit values with its own scale.

use super::{Lesson, MAX_CELLS};
use crate::nncp::Grid;
use crate::pass::LANES;
use crate::random::{Key, RngCore};
use crate::stream::Model;

const MAX_PIXELS: usize = 768;
/// Room for all of the pixels at up to 80 channels, and for fewer beyond that.
const MAX_VALUES: usize = MAX_PIXELS * 80;
/// Keeping a pixel costs about four times as much as inverting it, so it must be rare.
const LEAST_MEAN_GAP: u32 = 12;

/// Pixels in tiles of [`LANES`], channel by channel. Consecutive pixels go to different tiles, so
/// any few tiles sample the whole image.
pub struct Reservoir {
    values: [[i16; LANES]; MAX_VALUES / LANES],
    scales: [[f32; LANES]; MAX_PIXELS / LANES],
    coverage: [f64; MAX_CELLS],
    lines: Lines,
    pub channels: usize,
    pub tiles: usize,
    pixels: usize,
    /// The squared norm of all pixels together.
    pub energy: f64,
    mean_gap: u32,
    to_skip: u32,
    random: Key,
}

/// How a pixel's samples fall into cells.
#[derive(Clone, Copy)]
struct Lines {
    count: usize,
    len: usize,
    bin: usize,
    bins: usize,
}

impl Lines {
    /// A sample's cell, and the sample at which that cell ends.
    fn cell_of(self, sample: usize) -> (usize, usize) {
        let (line, bin) = (sample / self.len, sample % self.len / self.bin);
        (line * self.bins + bin, line * self.len + self.len.min((bin + 1) * self.bin))
    }
}

impl Reservoir {
    pub const EMPTY: Self = Self {
        values: [[0; LANES]; _],
        scales: [[0.0; LANES]; _],
        coverage: [0.0; _],
        lines: Lines { count: 0, len: 0, bin: 0, bins: 0 },
        channels: 0,
        tiles: 0,
        pixels: 0,
        energy: 0.0,
        mean_gap: 0,
        to_skip: 0,
        random: Key(0),
    };

    /// Empties it for a lesson. False, and no change, if the lesson does not fit.
    pub fn begin(&mut self, lesson: &Lesson, model: &Model) -> bool {
        let (count, bin) = (usize::from(lesson.outer), usize::from(lesson.bin));
        if count == 0 || bin == 0 || !model.samples().is_multiple_of(count) {
            return false;
        }
        let len = model.samples() / count;
        let lines = Lines { count, len, bin, bins: len.div_ceil(bin) };
        if lines.bins > Lesson::most_bins(count) {
            return false;
        }
        let mut observed: [bool; MAX_CELLS] = core::array::from_fn(|cell| cell < count * lines.bins);
        for (span, _) in model.spans().filter(|(_, segment)| segment.gain == 0.0) {
            observed[lines.cell_of(span.start).0..=lines.cell_of(span.end - 1).0].fill(false);
        }
        let channels = observed.iter().filter(|&&observed| observed).count();
        if channels < lesson.rank.into() {
            return false;
        }
        (self.lines, self.channels, self.coverage) = (lines, channels, observed.map(f64::from));
        self.tiles = (self.values.len() / channels).min(self.scales.len());
        (self.pixels, self.energy, self.to_skip, self.random) = (0, 0.0, 0, Key::new(lesson.seed.into()));
        self.mean_gap = (lesson.spread / (self.tiles * LANES) as u32).max(LEAST_MEAN_GAP);
        true
    }

    pub fn grid(&self) -> Grid<'_> {
        Grid { outer: self.lines.count, coverage: &self.coverage[..self.lines.count * self.lines.bins] }
    }

    pub fn is_full(&self) -> bool {
        self.pixels == self.tiles * LANES
    }

    pub fn percent(&self) -> u8 {
        (100 * self.pixels / (self.tiles * LANES)) as u8
    }

    pub fn offer(&mut self, model: &Model, samples: &[i16]) {
        if self.to_skip > 0 || model.samples() != self.lines.count * self.lines.len {
            self.to_skip = self.to_skip.saturating_sub(1);
            return;
        }
        // Random gaps cannot fall into step with the lines of the image.
        self.to_skip = 1 + self.random.next_u32() % (2 * self.mean_gap - 3);

        let mut cells = [0.0; MAX_CELLS];
        model.add_binned(samples, |sample| self.lines.cell_of(sample), &mut cells);
        let channels = || cells.iter().zip(&self.coverage).filter(|(_, coverage)| **coverage > 0.0).map(|(x, _)| *x);
        let scale = channels().fold(0.0, |largest, x| x.abs().max(largest)) / f32::from(i16::MAX);
        if !scale.is_normal() {
            return;
        }
        let (tile, lane) = (self.pixels % self.tiles, self.pixels / self.tiles);
        for (plane, value) in self.values[tile * self.channels..].iter_mut().zip(channels()) {
            plane[lane] = (value / scale + 0.5f32.copysign(value)) as i16;
            self.energy += f64::from(value) * f64::from(value);
        }
        self.scales[tile][lane] = scale;
        self.pixels += 1;
    }

    /// Writes a tile's values to a plane for each channel.
    pub fn read(&self, tile: usize, planes: &mut [[f32; LANES]]) {
        for (plane, values) in planes.iter_mut().zip(&self.values[tile * self.channels..]) {
            *plane = core::array::from_fn(|lane| f32::from(values[lane]) * self.scales[tile][lane]);
        }
    }
}
