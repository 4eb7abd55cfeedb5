//! A fitted model: all that is needed to apply it to new data. Methods make one, and it knows none of them.

mod check;
mod classifier;
pub mod deconvolution;
mod file;
mod matching;
mod mixture;
mod rank;
pub mod references;
mod regression;
#[cfg(test)]
mod tests;
mod validate;

pub use classifier::{Classifier, Features, MAX_CLASSES};
pub use deconvolution::Deconvolution;
pub use mixture::{Component, Method, Model};
pub use rank::{MAX_RANK, Rank};
pub use regression::Regression;
pub(crate) use regression::softmax;
