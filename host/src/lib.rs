//! Finds which fluorophores are in a sample and where.
//!
//! This crate joins the others under one name. Data flow one way:
//! [`read`] gives a labelled [`array`](mod@array), which [`corrections`] turn into [`pixels`]. A
//! method such as [`nncp`] or [`nmf`] fits a [`model`] to them on a [`backend`], and [`report`]
//! renders its [`analysis`]. [`workflows`] chain the steps in between.

pub use fluomix_device::{driver as device, live};
pub use fluomix_engine::methods::*;
pub use fluomix_engine::*;
pub use fluomix_gpu as gpu;
pub use fluomix_io::*;
pub use fluomix_report as report;

/// Runs the manual's examples as tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
