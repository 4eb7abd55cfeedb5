//! Exact non-negative least squares for one pixel, by the active-set method of Lawson and Hanson.

use crate::ldl::Ldl;

/// Minimises `|x - S b|` over `b >= 0`, given `gram = S'S` and `projection = S'x`.
///
/// A signature that is zero, or a combination of those already in use, gets no abundance. For
/// fewer than `R` signatures, pad with zeros.
///
/// ```
/// let gram = [[2.0, 1.0], [1.0, 2.0]];
/// assert_eq!(fluomix_core::nnls::solve(&gram, &[4.0, -1.0]), [2.0, 0.0]);
/// ```
pub fn solve<const R: usize>(gram: &[[f64; R]; R], projection: &[f64; R]) -> [f64; R] {
    // Most pixels hold some of every component, and are done at once.
    let mut support: [bool; R] = core::array::from_fn(|r| gram[r][r] > 0.0);
    let mut abundance = solve_on(gram, projection, &mut support);
    if abundance.iter().all(|&b| b >= 0.0) && (0..R).all(|r| support[r] || gram[r][r] <= 0.0) {
        return abundance;
    }
    // Dropping negative entries until none is left gives a feasible start near the solution.
    while abundance.iter().any(|&b| b < 0.0) {
        support = abundance.map(|b| b > 0.0);
        abundance = solve_on(gram, projection, &mut support);
    }

    let mut refused = [false; R];
    for _ in 0..4 * R * R {
        let Some(entering) = steepest(gram, projection, &abundance, |r| !support[r] && !refused[r]) else { break };
        let before = support;
        support[entering] = true;
        let mut target = solve_on(gram, projection, &mut support);
        if target[entering] <= 0.0 {
            (support, refused[entering]) = (before, true);
            continue;
        }
        refused = [false; R];
        // Walk towards the target, and drop each entry that reaches zero on the way.
        while let Some((leaving, share)) = first_to_vanish(&abundance, &target) {
            for r in 0..R {
                abundance[r] = (abundance[r] + share * (target[r] - abundance[r])).max(0.0);
            }
            (abundance[leaving], support[leaving]) = (0.0, false);
            target = solve_on(gram, projection, &mut support);
        }
        abundance = target;
    }
    abundance
}

/// The eligible component along which the error falls fastest, beyond rounding.
fn steepest<const R: usize>(
    gram: &[[f64; R]; R],
    projection: &[f64; R],
    abundance: &[f64; R],
    eligible: impl Fn(usize) -> bool,
) -> Option<usize> {
    let (mut best, mut best_gain) = (None, 0.0);
    for r in (0..R).filter(|&r| eligible(r) && gram[r][r] > 0.0) {
        let slope = (0..R).fold(projection[r], |slope, q| slope - gram[r][q] * abundance[q]);
        let gain = slope * slope / gram[r][r];
        if slope > 1e-14 * projection[r].abs() && gain > best_gain {
            (best, best_gain) = (Some(r), gain);
        }
    }
    best
}

/// The entry that first reaches zero on the way to `target`, and the share of the way to there.
fn first_to_vanish<const R: usize>(from: &[f64; R], target: &[f64; R]) -> Option<(usize, f64)> {
    (0..R).filter(|&r| target[r] < 0.0).map(|r| (r, from[r] / (from[r] - target[r]))).min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Least squares on `support`, which dependent components leave.
fn solve_on<const R: usize>(gram: &[[f64; R]; R], projection: &[f64; R], support: &mut [bool; R]) -> [f64; R] {
    Ldl::new(gram, support).solve(projection)
}
