//! NNCP in fixed memory, on a sample of the stream.
//!
//! The learner first gathers pixels, then fits factors to them. Each call of [`Learner::work`] does
//! one short slice of the fit, so it runs in the gaps between pixels.

mod fit;
mod reservoir;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::{MAX_RANK, Model};
use fit::Fit;
use reservoir::Reservoir;

const MAX_ROWS: usize = 48;
const MAX_CELLS: usize = 160;

/// What to learn. A pixel is `outer` equal lines, such as one decay a band.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lesson {
    /// The number of components.
    pub rank: u8,
    /// The number of lines.
    pub outer: u16,
    /// The samples of a line that are added into one bin. The last bin may have fewer.
    pub bin: u16,
    /// The pixels to spread the sample over: usually a frame's.
    pub spread: u32,
    /// Seeds the choice of pixels and the starting points.
    pub seed: u32,
}

impl Lesson {
    /// The most bins a line for which the factors and the grid fit the learner's memory.
    pub fn most_bins(outer: usize) -> usize {
        MAX_ROWS.saturating_sub(outer).min(MAX_CELLS / outer.max(1))
    }
}

/// How far learning has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Learning {
    /// It has not been asked for.
    #[default]
    Idle,
    /// It is taking pixels from the stream.
    Gathering {
        /// How much of the sample it has.
        percent: u8,
    },
    /// It is fitting factors to them.
    Fitting {
        /// Passes over the sample so far.
        sweeps: u16,
    },
    /// The factors are ready.
    Done,
}

/// What was learned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Factors {
    /// A row for each line, then one for each bin, with a value a component. In each of the two
    /// modes a column has unit norm.
    pub values: heapless::Vec<f32, { MAX_ROWS * MAX_RANK }>,
    /// The root mean square of each component's abundance.
    pub weights: [f32; MAX_RANK],
    /// The norm of the residual over that of the binned sample.
    pub relative_error: f32,
    /// Whether the factors had stopped moving when the fit ended.
    pub converged: bool,
}

/// The sample and the state of the fit.
pub struct Learner {
    /// Zero until the first lesson.
    rank: usize,
    reservoir: Reservoir,
    fit: Fit,
}

impl Learner {
    /// A learner without a lesson. It is all zeros, so it takes no room in a firmware image.
    pub const IDLE: Self = Self { rank: 0, reservoir: Reservoir::EMPTY, fit: Fit::EMPTY };

    /// Starts afresh on pixels that `model` corrects. False, and no change, if the lesson does not fit.
    pub fn begin(&mut self, lesson: &Lesson, model: &Model) -> bool {
        let rank = lesson.rank.into();
        let fits = (1..=MAX_RANK).contains(&rank) && self.reservoir.begin(lesson, model);
        if fits {
            self.rank = rank;
            self.fit.begin(lesson.seed);
        }
        fits
    }

    /// Shows the learner a pixel that is not saturated. Most are passed over at once.
    #[inline]
    pub fn offer(&mut self, model: &Model, samples: &[i16]) {
        if !self.reservoir.is_full() {
            self.reservoir.offer(model, samples);
        }
    }

    /// Does a slice of the fit. False if there is none to do.
    pub fn work(&mut self) -> bool {
        let fitting = matches!(self.progress(), Learning::Fitting { .. });
        match self.rank {
            _ if !fitting => {}
            1 => self.fit.work::<1>(&self.reservoir),
            2 => self.fit.work::<2>(&self.reservoir),
            3 => self.fit.work::<3>(&self.reservoir),
            _ => self.fit.work::<4>(&self.reservoir),
        }
        fitting
    }

    /// How far it has come.
    pub fn progress(&self) -> Learning {
        match self.rank {
            0 => Learning::Idle,
            _ if !self.reservoir.is_full() => Learning::Gathering { percent: self.reservoir.percent() },
            _ => self.fit.progress(),
        }
    }

    /// The result, once there is one.
    pub fn factors(&self) -> Option<Factors> {
        (self.progress() == Learning::Done).then(|| self.fit.factors(&self.reservoir, self.rank))
    }
}
