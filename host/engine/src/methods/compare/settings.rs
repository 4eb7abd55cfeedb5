//! What the user can choose about a comparison.

use serde::Serialize;

use crate::statistics::Variant;
use crate::{Error, Result};

const MAX_PERMUTATIONS: usize = 10_000_000;

/// The settings of the test.
#[derive(Clone, Debug, Serialize)]
pub struct Settings {
    /// Whether every curve is scaled to one size, so that only its shape is tested.
    pub shape_only: bool,
    /// The level of significance.
    pub alpha: f64,
    /// The share of the curves' variance that the tested scores hold.
    pub variance: f64,
    /// The form of the Anderson-Darling statistic that gives the p-values.
    pub statistic: Variant,
    /// Random assignments to draw where there are too many to count.
    pub permutations: usize,
    /// The group that shifts are measured from. Without one it is `control`, or else the first by name.
    pub reference: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let (statistic, permutations) = (Variant::default(), 99_999);
        Self { shape_only: false, alpha: 0.05, variance: 0.95, statistic, permutations, reference: None }
    }
}

impl Settings {
    /// Refuses values that make no sense.
    pub fn check(&self) -> Result<()> {
        let Self { alpha, variance, permutations, .. } = *self;
        Error::unless(alpha > 0.0 && alpha < 1.0, "alpha", alpha, "between 0 and 1")?;
        Error::unless(variance > 0.0 && variance <= 1.0, "variance", variance, "above 0 and at most 1")?;
        let allowed = format!("from 1 to {MAX_PERMUTATIONS}");
        Error::unless((1..=MAX_PERMUTATIONS).contains(&permutations), "permutations", permutations as f64, &allowed)
    }
}
