//! Exact NNLS for a vector of pixels, by block principal pivoting without a branch on any one lane.

use fearless_simd::prelude::*;

use super::Mixing;

/// Minimises `|z - U c|` over `c >= 0`. Also gives the lanes that met the optimality conditions:
/// exchanging every violating component at once is fast, but cycles now and then.
#[inline(always)]
pub(super) fn solve<S: Simd, const N: usize>(
    simd: S,
    mixing: &Mixing,
    projection: &[S::f32s; N],
    unconstrained: [S::f32s; N],
) -> ([S::f32s; N], S::mask32s) {
    let zero = S::f32s::splat(simd, 0.0);
    let mut abundance = unconstrained;
    let mut support = [S::mask32s::splat(simd, true); N];
    let mut slope = [zero; N];
    let mut exchanges = 0;
    loop {
        let mut unsettled = S::mask32s::splat(simd, false);
        for r in 0..N {
            let violated = (support[r] & abundance[r].simd_lt(zero)) | (!support[r] & slope[r].simd_gt(zero));
            support[r] ^= violated;
            unsettled |= violated;
        }
        if unsettled.all_false() || exchanges == N + 2 {
            return (abundance, !unsettled);
        }
        exchanges += 1;

        let factors = Factors::<S, N>::new(simd, mixing, &support);
        abundance = [zero; N];
        // The second solve refines the first, and wins back the digits that the Gram matrix loses.
        for round in 0..3 {
            slope = descent::<S, N>(simd, mixing, projection, &abundance);
            if round < 2 {
                factors.add_solution(slope, &mut abundance);
            }
        }
    }
}

/// `U'(z - U c)`: minus the gradient.
#[inline(always)]
fn descent<S: Simd, const N: usize>(
    simd: S,
    mixing: &Mixing,
    projection: &[S::f32s; N],
    abundance: &[S::f32s; N],
) -> [S::f32s; N] {
    let mut slope = [S::f32s::splat(simd, 0.0); N];
    for r in 0..N {
        let mut residual = projection[r];
        for q in r..N {
            residual = abundance[q].mul_add(-mixing.upper[r][q], residual);
        }
        for q in r..N {
            slope[q] = residual.mul_add(mixing.upper[r][q], slope[q]);
        }
    }
    slope
}

/// Each lane's LDL' factors on its own support. A zero inverse pivot leaves a component out.
struct Factors<S: Simd, const N: usize> {
    lower: [[S::f32s; N]; N],
    inverse_pivot: [S::f32s; N],
}

impl<S: Simd, const N: usize> Factors<S, N> {
    #[inline(always)]
    fn new(simd: S, mixing: &Mixing, support: &[S::mask32s; N]) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        let (mut lower, mut inverse_pivot) = ([[zero; N]; N], [zero; N]);
        for r in 0..N {
            let mut scaled = [zero; N];
            let mut pivot = S::f32s::splat(simd, mixing.scaled_gram[r][r]);
            for q in 0..r {
                let mut entry = S::f32s::splat(simd, mixing.scaled_gram[r][q]);
                for p in 0..q {
                    entry = (-scaled[p]).mul_add(lower[q][p], entry);
                }
                (scaled[q], lower[r][q]) = (entry, entry * inverse_pivot[q]);
                pivot = (-entry).mul_add(lower[r][q], pivot);
            }
            inverse_pivot[r] = support[r].select(pivot.recip(), zero);
        }
        Self { lower, inverse_pivot }
    }

    #[inline(always)]
    fn add_solution(&self, mut right: [S::f32s; N], total: &mut [S::f32s; N]) {
        for r in 0..N {
            for q in 0..r {
                right[r] = (-self.lower[r][q]).mul_add(right[q], right[r]);
            }
        }
        for r in (0..N).rev() {
            right[r] *= self.inverse_pivot[r];
            for q in r + 1..N {
                right[r] = (-self.lower[q][r]).mul_add(right[q], right[r]);
            }
            total[r] += right[r];
        }
    }
}
