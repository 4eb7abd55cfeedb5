//! Tissue classes by multinomial logistic regression.

/// Turns a pixel's features into a class.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Classifier {}
