//! A fitted multinomial logistic regression.

use serde::{Deserialize, Serialize};

use super::check::{finite, require};
use crate::Result;

/// The probabilities are `softmax(intercepts + coefficients (features - mean) / scale)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regression {
    /// Each feature's mean over the training pixels.
    pub mean: Vec<f64>,
    /// Each feature's standard deviation over them, or 1 if it is constant.
    pub scale: Vec<f64>,
    /// For each class, the weight of each standardised feature.
    pub coefficients: Vec<Vec<f64>>,
    /// Each class's score at the mean. They sum to zero.
    pub intercepts: Vec<f64>,
    /// The fit minimised the summed log loss plus `l2_penalty / 2` times the squared coefficients.
    /// scikit-learn's `C` is its inverse.
    pub l2_penalty: f64,
}

impl Regression {
    /// Each class's log-probability, up to a common constant.
    pub(crate) fn scores(&self, features: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = f64> {
        let standardised =
            features.zip(&self.mean).zip(&self.scale).map(|((value, mean), scale)| (value - mean) / scale);
        self.coefficients.iter().zip(&self.intercepts).map(move |(weights, intercept)| {
            intercept + standardised.clone().zip(weights).map(|(value, weight)| value * weight).sum::<f64>()
        })
    }

    /// The class with the highest probability.
    pub fn most_probable(&self, features: impl Iterator<Item = f64> + Clone) -> usize {
        self.scores(features).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(class, _)| class)
    }

    pub(super) fn validate(&self, classes: usize, width: usize) -> Result<()> {
        require(
            finite(&self.mean, width) && finite(&self.scale, width) && self.scale.iter().all(|&scale| scale > 0.0),
            &format!("the classifier needs a mean and a positive scale for each of {width} features"),
        )?;
        require(
            finite(&self.intercepts, classes)
                && self.coefficients.len() == classes
                && self.coefficients.iter().all(|weights| finite(weights, width)),
            &format!("the classifier needs an intercept and {width} coefficients for each of {classes} classes"),
        )
    }
}

/// Turns scores into probabilities, and gives the logarithm of the sum of their exponentials.
pub(crate) fn softmax(scores: &mut [f64]) -> f64 {
    /// A lower score counts as this, whose probability's square is not yet subnormal and slow.
    const FLOOR: f64 = -200.0;
    let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.iter_mut().for_each(|score| *score = (*score - highest).max(FLOOR).exp());
    let sum: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
    highest + sum.ln()
}
