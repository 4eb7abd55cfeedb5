//! Tissue classes by multinomial logistic regression (section 2.5 of Pande et al. 2012).
//!
//! [`Features`] turn pixels into a few numbers each. [`Examples`] collects them with their classes,
//! and [`Examples::cross_validate`] shows how well a [`Regression`] on them does on unseen ones.

mod examples;
mod features;
mod newton;
mod plane;
mod regression;
#[cfg(test)]
mod tests;
mod validation;

pub use examples::{Example, Examples, MAX_EXAMPLES};
pub use features::Features;
pub use plane::Plane;
pub use regression::Regression;
use serde::{Deserialize, Serialize};
pub use validation::{Folds, Validation};

use crate::Result;
use crate::check::require;
use crate::pixels::Channels;

/// The most classes.
pub const MAX_CLASSES: usize = 32;

/// Turns a pixel's features into a class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Classifier {
    /// The names of the classes.
    pub classes: Vec<String>,
    /// How features become probabilities.
    pub regression: Regression,
    /// What it reads.
    pub features: Features,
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

    /// The class of each of some pixels, and its probabilities class by class, from their features
    /// pixel by pixel. Both are NaN where the features are.
    pub fn predict(&self, features: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let pixels = features.chunks_exact(self.regression.mean.len());
        let count = pixels.len();
        let (mut classes, mut planes) = (vec![f32::NAN; count], vec![f32::NAN; count * self.classes.len()]);
        let mut probabilities = vec![0.0; self.classes.len()];
        for (pixel, features) in pixels.enumerate().filter(|(_, row)| row.iter().all(|value| value.is_finite())) {
            let features = features.iter().map(|&value| f64::from(value));
            classes[pixel] = self.regression.most_probable(features.clone()) as f32;
            self.regression.probabilities(features, &mut probabilities);
            planes[pixel..].iter_mut().step_by(count).zip(&probabilities).for_each(|(to, &from)| *to = from as f32);
        }
        (classes, planes)
    }

    pub(crate) fn validate(&self, components: &[String], channels: &Channels) -> Result<()> {
        if let Features::Standard(deconvolution) = &self.features {
            deconvolution.validate(channels)?;
        }
        let width = self.features.names(components, channels).len();
        require(
            (2..=MAX_CLASSES).contains(&self.classes.len()) && width > 0,
            &format!("a classifier needs features, and 2 to {MAX_CLASSES} classes"),
        )?;
        self.regression.validate(self.classes.len(), width)
    }
}
