//! Tissue classes by multinomial logistic regression.

mod regression;

pub use regression::Regression;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::{Model, require};

/// What describes a pixel to a classifier.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Features {
    /// Each component's share of the pixel's summed abundance.
    Abundance,
}

/// Turns a pixel's features into a class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Classifier {
    /// The names of the classes.
    pub classes: Vec<String>,
    /// What it reads.
    pub features: Features,
    /// How features become probabilities.
    #[serde(flatten)]
    pub regression: Regression,
}

impl Classifier {
    /// Whether a pixel's abundances are all that it needs.
    pub fn reads_abundance(&self) -> bool {
        matches!(self.features, Features::Abundance)
    }

    /// The most probable class of a pixel with these abundances, in the order of the model's
    /// components. `None` if the pixel is empty or excluded, or the classifier reads other features.
    pub fn class_of_abundance(&self, abundance: &[f32]) -> Option<usize> {
        let total: f32 = abundance.iter().sum();
        (self.reads_abundance() && total > 0.0 && total.is_finite())
            .then(|| self.regression.most_probable(abundance.iter().map(|value| f64::from(value / total))))
    }

    pub(crate) fn validate(&self, model: &Model) -> Result<()> {
        let width = match &self.features {
            Features::Abundance => model.rank(),
        };
        require(self.classes.len() >= 2 && width > 0, "a classifier needs features and at least two classes")?;
        self.regression.validate(self.classes.len(), width)
    }
}
