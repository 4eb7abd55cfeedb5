//! Non-negative least squares by table, in a short and bounded time.
//!
//! With at most four components there are at most 16 supports. The solution is the one whose
//! abundances and whose other gradients are all non-negative, and both are linear in `S'x`.

use core::array::from_fn;

use super::MAX_RANK;
use crate::ldl::Ldl;
use crate::nnls;

type Square = [[f64; MAX_RANK]; MAX_RANK];

/// For each support, the matrix that turns `S'x` into the abundances inside it and the gradients
/// outside it. Bit `r` of the index stands for component `r`.
#[derive(Clone, Debug)]
pub struct Supports([Square; 1 << MAX_RANK]);

fn holds(support: usize, component: usize) -> bool {
    support >> component & 1 == 1
}

impl Supports {
    pub const EMPTY: Self = Self([[[0.0; _]; _]; _]);

    pub fn tabulate(&mut self, gram: &Square) {
        for (support, matrix) in self.0.iter_mut().enumerate() {
            let members = from_fn(|r| holds(support, r));
            let mut independent = members;
            let inverse = Ldl::new(gram, &mut independent).inverse();
            let gradient =
                |r: usize, q: usize| (0..MAX_RANK).map(|p| gram[r][p] * inverse[p][q]).sum::<f64>() - f64::from(r == q);
            *matrix = from_fn(|r| match members[r] {
                // No pixel passes NaN. A smaller support fits as well.
                _ if independent != members => [f64::NAN; MAX_RANK],
                true => inverse[r],
                false => from_fn(|q| gradient(r, q)),
            });
        }
    }

    #[inline(always)]
    pub fn solve<const R: usize>(&self, gram: &Square, projection: &[f64; R]) -> [f64; R] {
        'supports: for support in (0..1 << R).rev() {
            let mut abundance = [0.0; R];
            for r in 0..R {
                let value: f64 = (0..R).map(|q| self.0[support][r][q] * projection[q]).sum();
                if value >= 0.0 {
                    abundance[r] = if holds(support, r) { value } else { 0.0 };
                } else {
                    continue 'supports;
                }
            }
            return abundance;
        }
        on_a_border(gram, projection)
    }
}

/// Rounding can fail the supports on both sides of a border.
#[cold]
fn on_a_border<const R: usize>(gram: &Square, projection: &[f64; R]) -> [f64; R] {
    nnls::solve(&from_fn(|r| from_fn(|q| gram[r][q])), projection)
}
