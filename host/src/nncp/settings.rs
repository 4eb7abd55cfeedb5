//! What the user can choose about a decomposition.

use serde::Serialize;

use crate::backend::Workload;
use crate::rank::Rank;
use crate::{Error, Result};

/// The algorithm that fits the factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Solver {
    /// Variable projection: Gauss-Newton steps on the spectra, with exact abundances.
    Varpro,
    /// The alternating method of Dey et al., which also takes constraints.
    AoAdmm,
}

const DEFAULT_RESTARTS: usize = 12;

/// The settings of a decomposition.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// The number of components, from 1 to 12, or auto
    #[arg(long, default_value_t, value_name = "N|auto", allow_negative_numbers = true)]
    pub rank: Rank,
    /// The algorithm [default: varpro, or ao-admm with a constraint]
    #[arg(long, value_enum)]
    pub solver: Option<Solver>,
    /// The weight of the spectra's roughness beside the squared relative error; try 0.01 to 1
    #[arg(long, default_value_t = 0.0, value_name = "W", allow_negative_numbers = true)]
    pub smooth: f64,
    /// Makes each pixel's abundances sum to one
    #[arg(long)]
    pub sum_to_one: bool,
    /// The most starts on each half of the sample; fewer run if they agree
    #[arg(long, default_value_t = DEFAULT_RESTARTS, value_name = "N")]
    pub restarts: usize,
    /// The most passes over all pixels [default: 200, or 1000 with ao-admm]
    #[arg(long, value_name = "N")]
    pub max_passes: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rank: Rank::Auto,
            solver: None,
            smooth: 0.0,
            sum_to_one: false,
            restarts: DEFAULT_RESTARTS,
            max_passes: None,
        }
    }
}

impl Settings {
    /// The solver that these settings call for, if they make sense together.
    pub fn checked_solver(&self) -> Result<Solver> {
        if !(self.smooth >= 0.0 && self.smooth.is_finite()) {
            return Err(Error::input(format!("--smooth is {}; give a weight of 0 or more", self.smooth)));
        }
        if self.restarts == 0 || self.max_passes == Some(0) {
            return Err(Error::input("--restarts and --max-passes are at least 1"));
        }
        match (self.solver, self.smooth > 0.0 || self.sum_to_one) {
            (Some(Solver::Varpro), true) => Err(Error::input("--smooth and --sum-to-one need --solver ao-admm")),
            (Some(Solver::AoAdmm), _) | (None, true) => Ok(Solver::AoAdmm),
            (_, false) => Ok(Solver::Varpro),
        }
    }

    /// The work that a fit and its maps usually take.
    pub fn workload(&self) -> Result<Workload> {
        let passes = if self.checked_solver()? == Solver::Varpro { 6 } else { 60 };
        Ok(Workload { passes, rank: if let Rank::Fixed(rank) = self.rank { rank } else { 3 } })
    }
}
