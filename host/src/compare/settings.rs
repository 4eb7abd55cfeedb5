//! What the user can choose about a comparison.

use serde::Serialize;

use crate::statistics::Variant;
use crate::{Error, Result};

const ALPHA: f64 = 0.05;
const VARIANCE: f64 = 0.95;
const PERMUTATIONS: usize = 99_999;
const MAX_PERMUTATIONS: usize = 10_000_000;

/// The settings of the test.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// Scales every curve to one size, so that only its shape is tested
    #[arg(long, alias = "shape", help_heading = "Test")]
    pub shape_only: bool,
    /// The level of significance
    #[arg(long, default_value_t = ALPHA, value_name = "P", help_heading = "Test")]
    pub alpha: f64,
    /// The share of the curves' variance that the tested scores hold
    #[arg(long, default_value_t = VARIANCE, value_name = "SHARE", help_heading = "Test")]
    pub variance: f64,
    /// The form of the Anderson-Darling statistic that gives the p-values
    #[arg(long, value_enum, default_value_t, help_heading = "Test")]
    pub statistic: Variant,
    /// Random assignments to draw where there are too many to count
    #[arg(long, default_value_t = PERMUTATIONS, value_name = "N", help_heading = "Test")]
    pub permutations: usize,
    /// The group that shifts are measured from [default: control, or else the first by name]
    #[arg(long, value_name = "GROUP", help_heading = "Test")]
    pub reference: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let (statistic, permutations) = (Variant::default(), PERMUTATIONS);
        Self { shape_only: false, alpha: ALPHA, variance: VARIANCE, statistic, permutations, reference: None }
    }
}

impl Settings {
    /// Refuses values that make no sense.
    pub fn check(&self) -> Result<()> {
        let Self { alpha, variance, permutations, .. } = *self;
        if !(alpha > 0.0 && alpha < 1.0) {
            return Err(Error::input(format!("--alpha is {alpha}; give a level between 0 and 1, such as {ALPHA}")));
        }
        if !(variance > 0.0 && variance <= 1.0) {
            return Err(Error::input(format!("--variance is {variance}; give a share up to 1, such as {VARIANCE}")));
        }
        if !(1..=MAX_PERMUTATIONS).contains(&permutations) {
            return Err(Error::input(format!("--permutations is {permutations}; give 1 to {MAX_PERMUTATIONS}")));
        }
        Ok(())
    }
}
