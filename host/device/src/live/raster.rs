//! The image as the scan has left it.

use std::sync::Arc;

use fluomix_core::protocol::{pixel_bytes, unpack};
use fluomix_core::stream::Pixel;
use fluomix_engine::{Error, Model, Result, refuse_if};
use serde::Serialize;

use crate::driver::Update;

/// What is known of one pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// It was scanned, but never came.
    Lost,
    /// Its values. The residual is the root mean square over the channels, as in other commands.
    Measured(Pixel),
}

impl Cell {
    /// The number that status maps hold: 0 measured, 1 saturated, 2 lost, 3 not scanned.
    pub fn status(cell: Option<&Self>) -> u8 {
        match cell {
            Some(Self::Measured(pixel)) => pixel.saturated.into(),
            Some(Self::Lost) => 2,
            None => 3,
        }
    }
}

/// Counts over a whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// Frames with at least one pixel scanned.
    pub frames: u64,
    /// Pixels that came.
    pub pixels: u64,
    /// Pixels that did not.
    pub lost_pixels: u64,
    /// Pixels that came with a clipped sample.
    pub saturated_pixels: u64,
}

/// The current frame as far as it has come, and beyond that what is left of the one before.
#[derive(Clone)]
pub struct Raster {
    /// Pixels a line.
    pub width: usize,
    /// Lines a frame.
    pub height: usize,
    /// The model of all the cells.
    pub model: Arc<Model>,
    /// In scan order. Pixels past the end have not been scanned with this model.
    pub cells: Vec<Cell>,
    /// How much of the current frame has come.
    pub cursor: usize,
    /// The counts so far.
    pub totals: Totals,
}

impl Raster {
    /// An image with nothing scanned.
    pub fn new(width: u16, height: u16, model: Arc<Model>) -> Self {
        let (cells, cursor, totals) = Default::default();
        Self { width: width.into(), height: height.into(), model, cells, cursor, totals }
    }

    /// Pixels a frame.
    pub fn area(&self) -> usize {
        self.width * self.height
    }

    /// A pixel's class, if the model has a classifier that reads abundances.
    pub fn class_of(&self, pixel: &Pixel) -> Option<usize> {
        self.model.classifier.as_ref()?.class_of_abundance(&pixel.abundance[..self.model.rank()])
    }

    /// Takes the next step, or refuses one that no scan could have made.
    pub fn apply(&mut self, update: &Update) -> Result<()> {
        let rank = self.model.rank();
        let count = match update {
            Update::Frame | Update::Model(_) => 0,
            Update::Pixels(bytes) if bytes.len().is_multiple_of(pixel_bytes(rank)) => bytes.len() / pixel_bytes(rank),
            Update::Pixels(_) => return Err(Error::input("the recording holds pixels that do not fit their model")),
            Update::Lost(count) => *count as usize,
        };
        refuse_if!(count > self.area() - self.cursor, "the recording holds more pixels than fit in a frame");
        self.totals.frames += u64::from(self.cursor == 0 && count > 0);
        match update {
            Update::Frame => self.cursor = 0,
            Update::Model(model) => {
                self.cells.truncate(self.cursor);
                refuse_if!(
                    self.cells.iter().any(|cell| *cell != Cell::Lost),
                    "the recording changes its model within a frame"
                );
                self.model = Arc::clone(model);
            }
            Update::Pixels(bytes) => {
                let root_channels = (self.model.channels.count() as f32).sqrt();
                for pixel in unpack(bytes, rank) {
                    self.totals.pixels += 1;
                    self.totals.saturated_pixels += u64::from(pixel.saturated);
                    self.put(Cell::Measured(Pixel { residual: pixel.residual / root_channels, ..pixel }));
                }
            }
            Update::Lost(_) => {
                self.totals.lost_pixels += count as u64;
                (0..count).for_each(|_| self.put(Cell::Lost));
            }
        }
        Ok(())
    }

    fn put(&mut self, cell: Cell) {
        match self.cells.get_mut(self.cursor) {
            Some(earlier) => *earlier = cell,
            None => self.cells.push(cell),
        }
        self.cursor += 1;
    }
}
