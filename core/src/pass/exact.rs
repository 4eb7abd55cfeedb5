//! The slower path, one pixel at a time in `f64`, each with the Gram matrix of its own channels.

use core::array::from_fn;

use super::{Mixing, Rule, Solution};
use crate::nnls;

/// The weight of the equation that abundances sum to one, beside the Gram matrix's trace.
const SUM_WEIGHT: f64 = 1e6;

/// Solves the pixels that the lanes left as NaN, and clears the padding.
/// `value` takes a pixel and a channel.
pub(super) fn settle_rest<const N: usize>(
    mixing: &Mixing,
    pixels: usize,
    value: &impl Fn(usize, usize) -> f32,
    solution: &mut Solution,
) {
    let stride = solution.stride;
    for r in 0..N {
        solution.rows[r * stride..][pixels..stride].fill(0.0);
    }
    if !solution.abundance(0).iter().fold(false, |any, abundance| any | abundance.is_nan()) {
        return;
    }
    for pixel in 0..pixels {
        if solution.rows[pixel].is_nan() {
            let (abundance, observed) = solve::<N>(mixing, |channel| value(pixel, channel));
            for r in 0..N {
                solution.rows[r * stride + pixel] = abundance[r] as f32;
            }
            solution.rows[N * stride + pixel] = observed as f32;
        }
    }
}

fn solve<const N: usize>(mixing: &Mixing, value: impl Fn(usize) -> f32) -> ([f64; N], usize) {
    let signatures = mixing.signatures.as_chunks::<N>().0;
    let mut projection = [0.0; N];
    let mut observed = 0;
    for (channel, signature) in signatures.iter().enumerate() {
        let value = f64::from(value(channel));
        if value.is_finite() {
            projection = from_fn(|r| projection[r] + value * f64::from(signature[r]));
            observed += 1;
        }
    }
    if observed == 0 {
        return ([0.0; N], 0);
    }

    let mut gram: [[f64; N]; N] = from_fn(|r| from_fn(|q| mixing.gram[r][q]));
    if observed < signatures.len() {
        let add = |gram: &mut [[f64; N]; N], finite: bool, sign: f64| {
            for (_, signature) in
                signatures.iter().enumerate().filter(|(channel, _)| value(*channel).is_finite() == finite)
            {
                for r in 0..N {
                    gram[r] = from_fn(|q| gram[r][q] + sign * f64::from(signature[r]) * f64::from(signature[q]));
                }
            }
        };
        // Taking the few missing channels out is quicker, unless it leaves little but rounding.
        add(&mut gram, false, -1.0);
        if observed < 2 * N || (0..N).any(|r| gram[r][r] < 1e-2 * mixing.gram[r][r]) {
            gram = [[0.0; N]; N];
            add(&mut gram, true, 1.0);
        }
    }
    if mixing.rule != Rule::AdmmSumToOne {
        return (nnls::solve(&gram, &projection), observed);
    }

    let weight = SUM_WEIGHT * (0..N).map(|r| mixing.gram[r][r]).sum::<f64>();
    for r in 0..mixing.rank() {
        projection[r] += weight;
        gram[r][..mixing.rank()].iter_mut().for_each(|entry| *entry += weight);
    }
    let abundance = nnls::solve(&gram, &projection);
    let total = abundance.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    (abundance.map(|b| b / total), observed)
}
