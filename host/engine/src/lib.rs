//! The mathematics of fluomix, with no files, flags, terminal or GPU.
//!
//! Data flow one way. A labelled [`array`](mod@array), or any other source of [`pixels`], goes
//! through [`corrections`]. One of the [`methods`] fits a [`model`] to it on a [`backend`], and
//! gives an [`analysis`]. [`workflows`] chain these steps for a front end.

pub mod analysis;
pub mod array;
pub mod backend;
mod choice;
pub mod corrections;
mod error;
pub mod message;
pub mod methods;
pub mod model;
pub mod numeric;
pub mod pixels;
pub mod progress;
pub mod simulate;
pub mod statistics;
pub mod workflows;

pub use error::{Error, Refusal, Result};
