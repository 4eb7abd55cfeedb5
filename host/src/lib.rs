//! Finds which fluorophores are in a sample and where.
//!
//! Data flow one way: [`read`] gives a labelled [`array`](mod@array), which [`corrections`] turn
//! into [`pixels`]. A solver ([`nncp`], [`nmf`]) fits a [`model`] to them through a [`backend`],
//! and [`output`] and [`report`] write it down. [`jobs`] chains these steps for each command.

pub mod array;
pub mod backend;
mod check;
pub mod classify;
pub mod compare;
pub mod corrections;
pub mod device;
mod error;
pub mod experiment;
pub mod jobs;
pub mod lifetime;
pub mod live;
pub mod model;
pub mod nmf;
pub mod nncp;
pub mod output;
pub mod pixels;
pub mod progress;
pub mod rank;
pub mod read;
pub mod references;
pub mod regions;
pub mod report;
pub mod simulate;
pub mod statistics;
pub mod unmix;

pub use error::{Error, Result};
