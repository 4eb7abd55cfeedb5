//! The pass over a tile of pixels.

/// The most ADMM iterations that a pixel takes.
pub const ADMM_ITERATIONS: usize = 400;
/// ADMM stops when both of its residuals are this small beside the abundances.
pub const ADMM_TOLERANCE: f32 = 1e-6;

/// How a pixel's abundances follow from the signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Exact non-negative least squares.
    Nnls,
    /// The same problem by ADMM.
    Admm,
    /// ADMM with abundances that also sum to one.
    AdmmSumToOne,
}
