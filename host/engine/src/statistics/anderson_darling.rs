//! The k-sample Anderson-Darling test (Scholz and Stephens 1987), with permutation p-values.

use serde::Serialize;

use super::assignments;
use crate::numeric::order_by;
use crate::{Progress, Result};

/// Statistics that differ by less than this share differ only by rounding.
const ROUNDING: f64 = 1e-12;

crate::choice! {
    /// How the empirical distributions are read at an observed value.
    #[derive(Default)]
    pub enum Variant {
        /// Halfway up each step, which treats ties alike from either side.
        #[default]
        Midrank,
        /// At the top of each step.
        Right,
    }
}

/// What one test found.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Outcome {
    /// The standardised statistic T, of [`Variant::Right`].
    pub statistic: f64,
    /// The same with midranks.
    pub statistic_midrank: f64,
    /// The chance of a statistic at least this large if the groups do not differ.
    pub p_value: f64,
    /// The smallest p-value that these group sizes and ties allow.
    pub least_p_value: f64,
    /// Whether every assignment to groups was counted, rather than a random draw of them.
    pub exact: bool,
}

/// Tests sets of values over the same grouped observations.
pub struct AndersonDarling {
    groups: Vec<usize>,
    sizes: Vec<usize>,
    variant: Variant,
    permutations: usize,
    seed: u64,
    /// The last pattern of ties, and the sorted null statistics, which depend on nothing else.
    null: (Vec<usize>, Vec<f64>),
}

impl AndersonDarling {
    /// `groups` has each observation's group. There are two groups at least, and four observations.
    pub fn new(groups: &[usize], variant: Variant, permutations: usize, seed: u64) -> Self {
        let mut sizes = vec![0; groups.iter().max().map_or(0, |last| last + 1)];
        groups.iter().for_each(|&group| sizes[group] += 1);
        Self { groups: groups.to_vec(), sizes, variant, permutations, seed, null: Default::default() }
    }

    /// Tests whether the finite `values` have one distribution in every group.
    pub fn test(&mut self, values: &[f64], progress: &dyn Progress) -> Result<Outcome> {
        let order = order_by(values.len(), |index| values[index]);
        let ties: Vec<usize> = order.chunk_by(|&a, &b| values[a] == values[b]).map(<[usize]>::len).collect();
        let ranked: Vec<usize> = order.iter().map(|&index| self.groups[index]).collect();
        let observed = |variant| Statistic::new(&ties, &self.sizes, variant).of(&ranked);

        let exact = assignments::are_few(&self.sizes);
        if self.null.0 != ties {
            self.null = (ties.clone(), self.null_statistics(&ties, exact, progress)?);
        }
        let null = &self.null.1;
        // Among random draws the observed assignment counts as one more, which keeps the test valid.
        let extra = usize::from(!exact);
        let p_value = |statistic: f64| {
            let below = null.partition_point(|&other| other < statistic * (1.0 - ROUNDING));
            (null.len() - below + extra) as f64 / (null.len() + extra) as f64
        };
        let standardised = |variant| (observed(variant) - (self.sizes.len() - 1) as f64) / variance(&self.sizes).sqrt();
        Ok(Outcome {
            statistic: standardised(Variant::Right),
            statistic_midrank: standardised(Variant::Midrank),
            p_value: p_value(observed(self.variant)),
            least_p_value: p_value(if exact { null[null.len() - 1] } else { f64::INFINITY }),
            exact,
        })
    }

    fn null_statistics(&self, ties: &[usize], exact: bool, progress: &dyn Progress) -> Result<Vec<f64>> {
        // In a fixed order, so that the draws do not depend on how the groups are numbered.
        let mut sizes = self.sizes.clone();
        sizes.sort_unstable();
        let statistic = Statistic::new(ties, &sizes, self.variant);
        let mut null = match exact {
            true => assignments::all(&sizes, |ranked| statistic.of(ranked)),
            false => assignments::drawn(&sizes, self.permutations, self.seed, |ranked| statistic.of(ranked), progress)?,
        };
        null.sort_unstable_by(f64::total_cmp);
        Ok(null)
    }
}

/// One distinct value of the pooled sample.
struct Step {
    ties: usize,
    /// The number of pooled observations up to it.
    pooled: f64,
    weight: f64,
}

/// Equations 6 and 7 of Scholz and Stephens, with all that does not depend on the assignment worked out.
struct Statistic {
    steps: Vec<Step>,
    sizes: Vec<f64>,
    /// The share of a tie that counts as lying above its own value.
    above: f64,
}

impl Statistic {
    fn new(ties: &[usize], sizes: &[usize], variant: Variant) -> Self {
        let total = sizes.iter().sum::<usize>() as f64;
        let (above, factor) = if variant == Variant::Midrank { (0.5, (total - 1.0) / total) } else { (0.0, 1.0) };
        let mut through = 0.0;
        let step = |&ties: &usize| {
            let count = ties as f64;
            through += count;
            let pooled = through - above * count;
            let spread = pooled * (total - pooled) - above * total * count / 2.0;
            Step { ties, pooled, weight: if spread > 0.0 { factor * count / (total * spread) } else { 0.0 } }
        };
        Self { steps: ties.iter().map(step).collect(), sizes: sizes.iter().map(|&size| size as f64).collect(), above }
    }

    /// The statistic, given the group of each observation in rising order of value.
    fn of(&self, ranked: &[usize]) -> f64 {
        let total = ranked.len() as f64;
        let of_group = |(group, &size): (usize, &f64)| {
            let (mut rest, mut through, mut sum) = (ranked, 0.0, 0.0);
            for step in &self.steps {
                let tied;
                (tied, rest) = rest.split_at(step.ties);
                let members = tied.iter().filter(|&&other| other == group).count() as f64;
                through += members;
                sum += step.weight * (total * (through - self.above * members) - size * step.pooled).powi(2);
            }
            sum / size
        };
        self.sizes.iter().enumerate().map(of_group).sum()
    }
}

/// The statistic's variance under the null hypothesis: equation 4, in its symbols.
fn variance(sizes: &[usize]) -> f64 {
    let total: usize = sizes.iter().sum();
    let (n, k) = (total as f64, sizes.len() as f64);
    let big_h: f64 = sizes.iter().map(|&size| 1.0 / size as f64).sum();
    let (mut h, mut g) = (0.0, 0.0);
    for i in (1..total).rev().map(|i| i as f64) {
        g += h / (n - i);
        h += 1.0 / i;
    }
    let a = (4.0 * g - 6.0) * (k - 1.0) + (10.0 - 6.0 * g) * big_h;
    let b = (2.0 * g - 4.0) * k * k + 8.0 * h * k + (2.0 * g - 14.0 * h - 4.0) * big_h - 8.0 * h + 4.0 * g - 6.0;
    let c = (6.0 * h + 2.0 * g - 2.0) * k * k + (4.0 * h - 4.0 * g + 6.0) * k + (2.0 * h - 6.0) * big_h + 4.0 * h;
    let d = (2.0 * h + 6.0) * k * k - 4.0 * h * k;
    (((a * n + b) * n + c) * n + d) / ((n - 1.0) * (n - 2.0) * (n - 3.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::Silent;

    #[test]
    fn the_formulas_give_the_mean_and_variance_of_the_enumerated_statistics() {
        for sizes in [&[2, 2][..], &[10, 5], &[3, 2, 4]] {
            let statistic = Statistic::new(&vec![1; sizes.iter().sum()], sizes, Variant::Right);
            let null = assignments::all(sizes, |ranked| statistic.of(ranked));
            let moment = |power| null.iter().map(|value| value.powi(power)).sum::<f64>() / null.len() as f64;
            assert!((moment(1) - (sizes.len() - 1) as f64).abs() < 2e-14);
            assert!((moment(2) - moment(1).powi(2) - variance(sizes)).abs() < 5e-14);
        }
    }

    #[test]
    fn groups_that_do_not_overlap_get_the_least_p_value() {
        let groups: Vec<usize> = (0..15).map(|index| index / 10).collect();
        let values: Vec<f64> = (0..15).map(f64::from).collect();
        let outcome = AndersonDarling::new(&groups, Variant::Midrank, 1, 0).test(&values, &Silent).unwrap();
        assert_eq!((outcome.p_value, outcome.least_p_value, outcome.exact), (2.0 / 3003.0, 2.0 / 3003.0, true));
    }
}
