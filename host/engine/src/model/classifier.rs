//! From a pixel's features to its class.

use serde::{Deserialize, Serialize};

use super::check::require;
use super::deconvolution::Deconvolution;
use super::regression::{Regression, softmax};
use crate::{Channels, Result};

/// The most classes.
pub const MAX_CLASSES: usize = 32;

/// What describes a pixel to a classifier.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Features {
    /// Each component's share of the pixel's summed abundance.
    Abundance,
    /// Each band's share of the intensity, and then each band's average lifetime in ns.
    Standard(Deconvolution),
}

impl Features {
    /// The name of each feature of pixels with these components and channels.
    pub fn names(&self, components: &[String], channels: &Channels) -> Vec<String> {
        let all = |names: &[String], what: &str| names.iter().map(|name| format!("{name} {what}")).collect::<Vec<_>>();
        match self {
            Self::Abundance => all(components, "fraction"),
            Self::Standard(_) => ["share", "lifetime"].map(|what| all(&channels.band_names(), what)).concat(),
        }
    }
}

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
            probabilities.iter_mut().zip(self.regression.scores(features)).for_each(|(to, score)| *to = score);
            softmax(&mut probabilities);
            planes[pixel..].iter_mut().step_by(count).zip(&probabilities).for_each(|(to, &from)| *to = from as f32);
        }
        (classes, planes)
    }

    pub(super) fn validate(&self, components: &[String], channels: &Channels) -> Result<()> {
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
