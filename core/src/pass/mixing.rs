//! Signatures, prepared once so that the work on each pixel is small and cannot fail.

use core::array::from_fn;

use super::with_width;
use crate::MAX_RANK;
use crate::ldl::Ldl;

/// Above this condition number of the Gram matrix, `f32` lanes are not trusted.
const WORST_CONDITION: f64 = 3e5;

/// How a pixel's abundances follow from the signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Rule {
    /// Exact non-negative least squares.
    Nnls,
    /// The same problem by ADMM.
    Admm,
    /// ADMM with abundances that also sum to one.
    AdmmSumToOne,
}

/// A small matrix by rows; its first [`Mixing::width`] rows and columns are in use.
pub type Small<T> = [[T; MAX_RANK]; MAX_RANK];

/// Signatures `S`, factored as `S D = Q U` with `D` diagonal, `Q` orthonormal and `U` triangular.
///
/// Pixels are projected as `z = Q'x`, and `|z - U c|` is minimised for `c`, with `b = D c`. That
/// loses half as many digits to similar signatures as the normal equations do.
#[derive(Debug)]
pub struct Mixing<'a> {
    rank: usize,
    /// How abundances are found.
    pub rule: Rule,
    /// `S`, with [`Self::width`] values a channel.
    pub signatures: &'a [f32],
    /// `Q`, with [`Self::width`] values a channel.
    pub basis: &'a [f32],
    /// `S'S`.
    pub gram: Small<f64>,
    /// The diagonal of `D`, which gives the columns unit norm; all alike if abundances sum to one.
    pub scale: [f32; MAX_RANK],
    /// `U`, with ones on the diagonal of the padding.
    pub upper: Small<f32>,
    /// The inverse of `U`.
    pub upper_inverse: Small<f32>,
    /// `U'U`.
    pub scaled_gram: Small<f32>,
    /// ADMM's `rho (U'U + rho I)^-1`, which takes an iterate a step back from the solution.
    pub relaxation: Small<f32>,
    /// Whether the signatures are distinct enough for `f32`. If not, the four matrices above
    /// mean nothing.
    pub well_conditioned: bool,
}

impl<'a> Mixing<'a> {
    /// The number of components that the kernel for this rank works on; the rest are zero.
    pub const fn width_for(rank: usize) -> usize {
        match rank {
            0..=4 => rank,
            5 | 6 => 6,
            7 | 8 => 8,
            _ => 12,
        }
    }

    /// The number of values of memory that [`Self::new`] needs.
    pub const fn memory(channels: usize, rank: usize) -> usize {
        2 * channels * Self::width_for(rank)
    }

    /// Prepares `signatures`: column-major, with `rank` columns.
    ///
    /// # Panics
    /// If the rank is not from 1 to [`MAX_RANK`], or `memory` is too short.
    pub fn new(signatures: &[f64], rank: usize, rule: Rule, memory: &'a mut [f32]) -> Self {
        with_width!(Self::width_for(rank), N => Self::with_width::<N>(signatures, rank, rule, memory))
    }

    /// [`Self::new`], where `N` is known to be [`Self::width_for`] the rank.
    pub fn with_width<const N: usize>(signatures: &[f64], rank: usize, rule: Rule, memory: &'a mut [f32]) -> Self {
        assert!(rank <= MAX_RANK && N == Self::width_for(rank));
        let channels = signatures.len() / rank;
        let (rounded, basis) = memory[..Self::memory(channels, rank)].split_at_mut(channels * N);
        let mut gram = [[0.0; N]; N];
        for (channel, row) in rounded.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            *row = from_fn(|r| if r < rank { signatures[r * channels + channel] as f32 } else { 0.0 });
            for r in 0..N {
                gram[r] = from_fn(|q| gram[r][q] + f64::from(row[r]) * f64::from(row[q]));
            }
        }

        let mean_square = (0..rank).map(|r| gram[r][r]).sum::<f64>() / rank as f64;
        let scale: [f64; N] = from_fn(|r| {
            let square = if rule == Rule::AdmmSumToOne { mean_square } else { gram[r][r] };
            if r < rank && square > 0.0 { f64::from((1.0 / libm::sqrt(square)) as f32) } else { 0.0 }
        });
        let scaled_gram: [[f64; N]; N] =
            from_fn(|r| from_fn(|q| if r < rank { gram[r][q] * scale[r] * scale[q] } else { f64::from(r == q) }));
        let mut independent = [true; N];
        let ldl = Ldl::new(&scaled_gram, &mut independent);
        let root = ldl.inverse_pivot.map(libm::sqrt);
        let whiten = |row: [f64; N]| -> [f64; N] {
            let row = ldl.forward(&row);
            from_fn(|r| row[r] * root[r])
        };
        for (to, from) in basis.as_chunks_mut::<N>().0.iter_mut().zip(rounded.as_chunks::<N>().0) {
            *to = whiten(from_fn(|r| f64::from(from[r]) * scale[r])).map(|value| value as f32);
        }

        // The traces bound the extreme eigenvalues, whose geometric mean is ADMM's best rho.
        let inverse = ldl.inverse();
        let (largest, smallest) = (rank as f64, 1.0 / (0..rank).map(|r| inverse[r][r]).sum::<f64>());
        let rho = libm::sqrt(largest * smallest);
        let shifted = from_fn(|r| from_fn(|q| scaled_gram[r][q] + rho * f64::from(r == q)));
        let shifted_inverse = Ldl::<N>::new(&shifted, &mut [true; N]).inverse();
        let upper_columns = scaled_gram.map(whiten);
        let upper_inverse: [_; N] = from_fn(|r| whiten(from_fn(|q| f64::from(r == q))));
        Self {
            rank,
            rule,
            signatures: rounded,
            basis,
            gram: padded::<_, N>(|r, q| gram[r][q]),
            scale: from_fn(|r| scale.get(r).map_or(0.0, |&scale| scale as f32)),
            upper: padded::<_, N>(|r, q| if r <= q { upper_columns[q][r] as f32 } else { 0.0 }),
            upper_inverse: padded::<_, N>(|r, q| upper_inverse[r][q] as f32),
            scaled_gram: padded::<_, N>(|r, q| scaled_gram[r][q] as f32),
            relaxation: padded::<_, N>(|r, q| (rho * shifted_inverse[r][q]) as f32),
            well_conditioned: independent == [true; N] && largest < WORST_CONDITION * smallest,
        }
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// [`Self::width_for`] the rank.
    pub fn width(&self) -> usize {
        Self::width_for(self.rank)
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        self.signatures.len() / self.width()
    }
}

fn padded<T: Default, const N: usize>(entry: impl Fn(usize, usize) -> T) -> Small<T> {
    from_fn(|r| from_fn(|q| if r < N && q < N { entry(r, q) } else { T::default() }))
}
