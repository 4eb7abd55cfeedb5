//! Tissue classes by multinomial logistic regression (section 2.5 of Pande et al. 2012).
//!
//! [`Examples`] collects pixels' features with their classes, and [`Examples::cross_validate`]
//! shows how well a [`Regression`](crate::model::Regression) on them does on unseen ones.

mod examples;
mod newton;
mod plane;
#[cfg(test)]
mod tests;
mod validation;

pub use examples::{Example, Examples, MAX_EXAMPLES};
pub use plane::Plane;
pub use validation::{Folds, Validation};
