//! How the error curves once the abundances follow the signatures (variable projection).
//!
//! The pixels with support `s` contribute `G_s ⊗ (I - P_s)` (Kaufman 1975), where `G_s` is their
//! sum of `b b'` and `P_s` projects on the signatures in `s`.

use core::array::from_fn;

use super::{Grid, Square, add_outer, add_scaled, product};
use crate::ldl::Ldl;
use crate::pass::Solution;

/// Adds each pixel's `b b'` to the entry of `supports` whose set bits are its non-zero components.
/// `supports` has `2^R` entries.
pub fn add_supports<const R: usize>(solution: &Solution, supports: &mut [[[f64; R]; R]]) {
    let planes: [_; R] = from_fn(|r| solution.abundance(r));
    for pixel in 0..planes[0].len() {
        let abundance: [f64; R] = from_fn(|r| planes[r][pixel].into());
        let support = (0..R).fold(0, |bits, r| bits | usize::from(abundance[r] > 0.0) << r);
        add_outer(&mut supports[support], 1.0, &abundance, &abundance);
    }
}

/// The sums over supports, reduced to what a Gauss-Newton step needs.
#[derive(Clone, Debug)]
pub struct Curvature<const R: usize> {
    /// The sum of `G_s`.
    pub(super) abundance_gram: Square<R>,
    /// Entry `[r][q]` is the sum of `G_s[r][q]` times the inverse of `S'S` on `s`.
    absorbed: [[Square<R>; R]; R],
}

impl<const R: usize> Curvature<R> {
    /// No curvature at all.
    pub const ZERO: Self = Self { abundance_gram: [[0.0; R]; R], absorbed: [[[[0.0; R]; R]; R]; R] };

    /// Takes the curvature at `factors` from [`add_supports`].
    ///
    /// The supports may come from a mere sample of the pixels: they are scaled to the diagonal of
    /// `abundance_gram`, the sum of `b b'` over all of them.
    pub fn set(&mut self, grid: &Grid, factors: &[[f64; R]], supports: &[[[f64; R]; R]], abundance_gram: &[f64]) {
        let mut signature_gram = [[0.0; R]; R];
        for cell in grid.channels() {
            let signature = product(&factors[cell.rows[0]], &factors[cell.rows[1]]);
            add_outer(&mut signature_gram, cell.coverage, &signature, &signature);
        }
        let sampled: [f64; R] = from_fn(|r| supports.iter().map(|gram| gram[r][r]).sum());
        let scale: [f64; R] =
            from_fn(|r| if sampled[r] > 0.0 { libm::sqrt(abundance_gram[r * R + r] / sampled[r]) } else { 0.0 });

        self.abundance_gram =
            from_fn(|r| from_fn(|q| if r == q && sampled[r] <= 0.0 { abundance_gram[r * R + r] } else { 0.0 }));
        self.absorbed.as_flattened_mut().fill([[0.0; R]; R]);
        for (support, gram) in supports.iter().enumerate().filter(|(_, gram)| (0..R).any(|r| gram[r][r] > 0.0)) {
            let inverse = Ldl::new(&signature_gram, &mut from_fn(|r| support >> r & 1 == 1)).inverse();
            let members = || (0..R).filter(|r| support >> r & 1 == 1);
            for (r, q) in members().flat_map(|r| members().map(move |q| (r, q))) {
                let weight = gram[r][q] * scale[r] * scale[q];
                self.abundance_gram[r][q] += weight;
                members().for_each(|p| add_scaled(&mut self.absorbed[r][q][p], weight, &inverse[p]));
            }
        }
    }

    /// Given `dS'S` for a change `dS` of the signatures, the `Z` for which the abundances absorb
    /// `S Z'` of its effect on the gradient.
    pub(super) fn absorb(&self, overlap: &Square<R>) -> Square<R> {
        from_fn(|r| {
            let mut total = [0.0; R];
            for q in 0..R {
                for p in 0..R {
                    add_scaled(&mut total, overlap[q][p], &self.absorbed[r][q][p]);
                }
            }
            total
        })
    }
}
