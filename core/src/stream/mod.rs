//! Inverts pixels one by one as a digitiser delivers them, and learns factors from the same stream.
//!
//! The host [prepares](Model::prepare) a [`Model`] from signatures and corrections. The device
//! [completes](Model::complete) it once, after which [`Model::invert`] cannot fail.

mod invert;
mod learner;
mod model;
mod prepare;
mod sums;
mod supports;

pub use invert::Pixel;
pub use learner::{Factors, Learner, Learning, Lesson};
pub use model::{Baseline, Header, Model, Samples, Segment};
pub use prepare::{Design, Unfit};

/// The most samples a pixel.
pub const MAX_SAMPLES: usize = 1024;
/// The most components of a streaming model.
pub const MAX_RANK: usize = 4;
/// The most decays a pixel, where each has its own baseline measured.
pub const MAX_DECAYS: usize = 16;

#[cfg(test)]
mod tests;
