//! How far one group lies from another: the Hodges-Lehmann estimate and its rank-based interval.

use serde::Serialize;

/// The chance that is left in each tail of a 95% interval, and the normal quantile that leaves it.
const TAIL: (f64, f64) = (0.025, 1.959_963_984_540_054);
/// Up to this many pairs, the Mann-Whitney distribution is counted exactly.
const MAX_EXACT_PAIRS: usize = 2500;

/// A shift in location, with a confidence interval that assumes no particular distribution.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shift {
    /// The median of all differences between a member of the group and one of the reference.
    pub estimate: f64,
    /// The interval's lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
    /// Its coverage: at least 0.95, unless the groups are too small for that.
    pub confidence: f64,
}

impl Shift {
    /// The shift of `group` from `reference`. Neither is empty, and all values are finite.
    pub fn between(group: &[f64], reference: &[f64]) -> Self {
        let [group, reference] = [group, reference].map(|values| {
            let mut sorted = values.to_vec();
            sorted.sort_by(f64::total_cmp);
            sorted
        });
        let last = group.len() * reference.len() - 1;
        let (outside, confidence) = left_outside(group.len(), reference.len());
        let [low, below, above, high] =
            [outside, last / 2, last.div_ceil(2), last - outside].map(|rank| nth_difference(&group, &reference, rank));
        Self { estimate: (below + above) / 2.0, low, high, confidence }
    }
}

/// How many differences lie beyond each end of the interval, and the coverage that leaves.
fn left_outside(m: usize, n: usize) -> (usize, f64) {
    let pairs = m * n;
    if pairs > MAX_EXACT_PAIRS {
        let spread = (pairs as f64 * (m + n + 1) as f64 / 12.0).sqrt();
        return ((pairs as f64 / 2.0 - TAIL.1 * spread - 0.5) as usize, 1.0 - 2.0 * TAIL.0);
    }
    // The coefficients of the Gaussian binomial count the arrangements with each value of U.
    let mut counts = vec![0_i128; pairs + 1];
    counts[0] = 1;
    for i in 1..=m.min(n) {
        let power = m.max(n) + i;
        (power..=pairs).rev().for_each(|u| counts[u] -= counts[u - power]);
        (i..=pairs).for_each(|u| counts[u] += counts[u - i]);
    }
    let all = counts.iter().sum::<i128>() as f64;
    let (mut outside, mut tail) = (0, counts[0]);
    while (tail + counts[outside + 1]) as f64 <= TAIL.0 * all {
        outside += 1;
        tail += counts[outside];
    }
    (outside, 1.0 - 2.0 * tail as f64 / all)
}

/// The difference of this rank, from 0, found by bisection so that the pairs are never listed.
fn nth_difference(group: &[f64], reference: &[f64], rank: usize) -> f64 {
    let at_most = |limit: f64| -> usize {
        reference.iter().map(|other| group.partition_point(|value| value - other <= limit)).sum()
    };
    let (mut low, mut high) =
        ((group[0] - reference[reference.len() - 1]).next_down(), group[group.len() - 1] - reference[0]);
    loop {
        let middle = low.midpoint(high);
        if middle <= low || middle >= high {
            return high;
        }
        *if at_most(middle) > rank { &mut high } else { &mut low } = middle;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_follows_the_tabulated_critical_values() {
        // Two-sided 5% points of the Mann-Whitney U.
        for (m, n, critical) in [(10, 5, 8), (5, 5, 2), (8, 12, 22), (20, 20, 127)] {
            let (outside, confidence) = left_outside(m, n);
            assert!(outside == critical && confidence >= 0.95);
        }
        assert_eq!(left_outside(2, 2), (0, 1.0 - 2.0 / 6.0));
    }

    #[test]
    fn bisection_finds_every_difference_exactly() {
        let (group, reference) = ([-1.5, 0.1, 0.1, 7.0], [0.1, 0.3, 2.0]);
        let mut differences: Vec<f64> = group.iter().flat_map(|a| reference.map(|b| a - b)).collect();
        differences.sort_by(f64::total_cmp);
        assert!(differences.iter().enumerate().all(|(rank, &value)| nth_difference(&group, &reference, rank) == value));
    }
}
