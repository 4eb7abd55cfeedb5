//! The pass over pixels, behind one interface for every place that it can run.
//!
//! With signatures `S` (channels by components), a pass solves each pixel `x` for its abundances
//! `b`, and keeps only sums of `b` and of the residual `x - S b`. Missing values take no part in
//! the solution and have no residual. A pass keeps no state between calls.

mod cpu;
pub mod gpu;
mod sums;
pub(crate) mod tiles;

use std::ops::Range;

pub use cpu::Cpu;
pub use fluomix_core::pass::{ADMM_ITERATIONS, ADMM_TOLERANCE, Rule};
use nalgebra::DMatrix;
pub use sums::Sums;

use crate::Result;
use crate::pixels::Pixels;

/// The abundances and misfit of consecutive pixels. Both are NaN where a pixel is excluded.
#[derive(Debug)]
pub struct MapBlock<'a> {
    /// Which pixels these are.
    pub pixels: Range<usize>,
    /// The abundances, component by component.
    pub abundance: &'a [f32],
    /// The root mean square of each pixel's residual, over its observed values.
    pub residual: &'a [f32],
}

/// Takes the blocks of an inversion, in pixel order.
pub type MapSink<'a> = dyn FnMut(MapBlock) -> Result<()> + 'a;

/// One data set, in a place where passes can run over it.
pub trait Backend: Send + Sync {
    /// What the summary calls it.
    fn name(&self) -> String;

    /// Runs one pass. The same call gives the same bits, whatever the number of threads.
    fn pass(&self, signatures: &DMatrix<f64>, rule: Rule) -> Result<Sums>;

    /// Solves every pixel, and hands the maps to `sink`.
    fn invert(&self, signatures: &DMatrix<f64>, rule: Rule, sink: &mut MapSink) -> Result<()>;
}

/// Where the user wants passes to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    /// The GPU where it should be faster, start-up and upload counted; otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// Any graphics adapter.
    Gpu,
}

/// The work ahead, as far as it is known.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// The expected number of passes, an inversion counting as one.
    pub passes: usize,
    /// The expected number of components.
    pub rank: usize,
}

/// Puts `pixels` on the back end that suits the choice and the work.
pub fn open(pixels: &Pixels, choice: Choice, workload: Workload) -> Result<Box<dyn Backend>> {
    Ok(gpu::open(pixels, choice, workload)?.unwrap_or_else(|| Box::new(Cpu::new(pixels))))
}
