//! What a solver works on, and where it stops.

use super::factors::Factors;
use super::problem::Problem;
use super::sample::Sample;
use super::settings::Settings;
use crate::{Backend, Progress, Result, Rule, Sums};

/// A fit in progress: what is asked, and the pixels that solvers work on.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub problem: &'a Problem<'a>,
    pub settings: &'a Settings,
    pub sample: &'a Sample,
    /// All pixels and their energy, for the last stage. It approaches a minimum as closely as `f32`
    /// passes allow, and the trials on the sample only enough to tell it from others.
    pub all: Option<(&'a dyn Backend, f64)>,
    pub seed: u64,
    pub progress: &'a dyn Progress,
}

impl Search<'_> {
    pub fn energy(&self) -> f64 {
        self.all.map_or_else(|| self.sample.energy(), |(_, energy)| energy)
    }

    pub fn pass(&self, factors: &Factors, rule: Rule) -> Result<Sums> {
        let signatures = factors.signatures(&self.problem.grid());
        match self.all {
            Some((backend, _)) => backend.pass(&signatures, rule),
            None => Ok(self.sample.pass(&signatures, rule, &mut |_, _| ())),
        }
    }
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
