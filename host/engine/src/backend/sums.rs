//! What a pass keeps.

use nalgebra::{DMatrix, DVector};

/// Sums over the pixels of a pass. Those of separate tiles add up to those of the whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Sums {
    /// The sum of `(x - S b) b'`, channels by components: minus half the gradient of the error.
    pub residual_by_abundance: DMatrix<f64>,
    /// The sum of `b b'`.
    pub abundance_gram: DMatrix<f64>,
    /// The sum of `b`.
    pub abundance: DVector<f64>,
    /// The sum of `|x - S b|²`.
    pub squared_error: f64,
}

impl Sums {
    /// The sums over no pixels.
    pub fn zero(channels: usize, rank: usize) -> Self {
        Self {
            residual_by_abundance: DMatrix::zeros(channels, rank),
            abundance_gram: DMatrix::zeros(rank, rank),
            abundance: DVector::zeros(rank),
            squared_error: 0.0,
        }
    }

    /// These sums, as the kernels add to them.
    pub(crate) fn as_core(&mut self) -> fluomix_core::pass::Sums<'_> {
        fluomix_core::pass::Sums {
            residual_by_abundance: self.residual_by_abundance.as_mut_slice(),
            abundance_gram: self.abundance_gram.as_mut_slice(),
            abundance: self.abundance.as_mut_slice(),
            squared_error: &mut self.squared_error,
        }
    }
}

impl std::ops::AddAssign<&Sums> for Sums {
    fn add_assign(&mut self, other: &Sums) {
        self.residual_by_abundance += &other.residual_by_abundance;
        self.abundance_gram += &other.abundance_gram;
        self.abundance += &other.abundance;
        self.squared_error += other.squared_error;
    }
}
