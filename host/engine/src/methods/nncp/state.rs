//! What a solver works on, and where it stops.

use nalgebra::DMatrix;

use super::factors::Factors;
use super::sample::Sample;
use crate::Result;
use crate::backend::{Backend, Rule, Sums};

/// The pixels that a solver works on.
pub struct Data<'a> {
    pub sample: &'a Sample,
    /// All pixels and their energy, for the last stage.
    pub all: Option<(&'a dyn Backend, f64)>,
}

impl Data<'_> {
    pub fn energy(&self) -> f64 {
        self.all.map_or_else(|| self.sample.energy(), |(_, energy)| energy)
    }

    pub fn pass(&self, signatures: &DMatrix<f64>, rule: Rule) -> Result<Sums> {
        self.all.map_or_else(
            || Ok(self.sample.pass(signatures, rule, &mut |_, _| ())),
            |(backend, _)| backend.pass(signatures, rule),
        )
    }
}

/// How closely a minimum is approached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Enough to tell it from others.
    Trial,
    /// As closely as `f32` passes allow.
    Final,
}

/// Where a solver stopped.
#[derive(Clone)]
pub struct State {
    pub factors: Factors,
    /// The pass at these factors.
    pub sums: Sums,
    /// The squared error and any penalty.
    pub cost: f64,
    pub passes: usize,
    pub converged: bool,
}

impl State {
    /// Whether some pixel holds each component.
    pub fn all_alive(&self) -> bool {
        self.sums.abundance_gram.diagonal().min() > 0.0
    }
}
