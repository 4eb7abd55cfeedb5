//! The test of Pomann et al. 2016 on each set of curves, and the adjustment over the sets.

use super::groups::Groups;
use super::settings::Settings;
use crate::numeric::order_by;
use crate::statistics::{AndersonDarling, Fpca, Outcome, Shift, peak};
use crate::{Error, Progress, Result, Warning, message, refuse_if, setting};

/// One curve a member, on a common grid.
#[derive(Clone, Debug)]
pub struct Curves {
    /// What they are curves of.
    pub name: String,
    /// The coordinates, in any order and spacing.
    pub grid: Vec<f64>,
    /// The curves. NaN marks a gap. Each has at least half of its values, and each position has some value.
    pub values: Vec<Vec<f64>>,
}

impl Curves {
    /// Whether each "curve" is a single number.
    pub fn are_scalars(&self) -> bool {
        self.grid.len() == 1
    }

    /// The same curves with their grid in rising order.
    fn rising(self) -> Result<Self> {
        let order = order_by(self.grid.len(), |at| self.grid[at]);
        let sorted = |values: &Vec<f64>| order.iter().map(|&at| values[at]).collect::<Vec<_>>();
        let grid = sorted(&self.grid);
        if let Some(pair) = grid.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::input(format!("two positions of the curves lie at {}; give each once", pair[0])));
        }
        Ok(Self { grid, values: self.values.iter().map(sorted).collect(), name: self.name })
    }

    /// The curves scaled to a root mean square of one, with gaps counted at their filled values.
    fn shapes(mut self, variance: f64) -> Result<Self> {
        refuse_if!(self.are_scalars(), message!["a single value has no shape; leave out ", setting("shape_only")]);
        let smoothed = Fpca::new(&self.grid, &self.values, variance)?.smoothed;
        for (member, (curve, smoothed)) in self.values.iter_mut().zip(smoothed).enumerate() {
            let filled = curve.iter().zip(smoothed).map(|(&value, smooth)| if value.is_nan() { smooth } else { value });
            let size = filled.fold(0.0, f64::hypot) / (curve.len() as f64).sqrt();
            refuse_if!(size == 0.0, "curve {} is zero, so it has no shape; remove it", member + 1);
            curve.iter_mut().for_each(|value| *value /= size);
        }
        Ok(self)
    }
}

/// What the test found for one set of curves.
#[derive(Clone, Debug)]
pub struct CurveTest {
    /// The curves as tested.
    pub curves: Curves,
    /// Their principal functions and scores, found blind to group.
    pub fpca: Fpca,
    /// The test of each function's scores.
    pub outcomes: Vec<Outcome>,
    /// The paper's p-value: the least of the scores', times their number.
    pub paper_p_value: f64,
    /// That times the number of sets of curves.
    pub p_value: f64,
    /// Whether [`Self::p_value`] is at most the level of significance.
    pub significant: bool,
    /// Where each smoothed curve peaks; for single numbers, the numbers.
    pub locations: Vec<f64>,
    /// The shift of those in each group but the first, from the first.
    pub shifts: Vec<Shift>,
}

impl CurveTest {
    /// Where the mean curve peaks, unless it is a single number.
    pub fn peak(&self) -> Option<f64> {
        (!self.curves.are_scalars()).then(|| peak(&self.curves.grid, &self.fpca.mean))
    }

    /// The score with the least p-value and its outcome, unless the curves are all alike.
    pub fn strongest(&self) -> Option<(usize, &Outcome)> {
        self.outcomes.iter().enumerate().min_by(|a, b| a.1.p_value.total_cmp(&b.1.p_value))
    }
}

/// Tests of several sets of curves over the same groups.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The groups.
    pub groups: Groups,
    /// A test a set.
    pub tests: Vec<CurveTest>,
    /// What the user should know before trusting the result.
    pub warnings: Vec<Warning>,
}

impl Comparison {
    /// Tests each set.
    pub fn new(
        sets: Vec<Curves>,
        groups: Groups,
        settings: &Settings,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        settings.check()?;
        let mut anderson_darling =
            AndersonDarling::new(groups.indices(), settings.statistic, settings.permutations, seed);
        let set_count = sets.len() as f64;
        let (mut tests, mut warnings) = (Vec::new(), Vec::new());
        for curves in sets {
            let curves = curves.rising()?;
            let curves = if settings.shape_only { curves.shapes(settings.variance)? } else { curves };
            let fpca = Fpca::new(&curves.grid, &curves.values, settings.variance)?;
            let outcomes = fpca.modes.iter().map(|mode| anderson_darling.test(&mode.scores, progress));
            let outcomes = outcomes.collect::<Result<Vec<_>>>()?;
            let bonferroni = |p_value: fn(&Outcome) -> f64| {
                outcomes.iter().map(|outcome| p_value(outcome) * outcomes.len() as f64).fold(1.0, f64::min)
            };
            let paper_p_value = bonferroni(|outcome| outcome.p_value);
            let p_value = (paper_p_value * set_count).min(1.0);
            let least = (bonferroni(|outcome| outcome.least_p_value) * set_count).min(1.0);
            if least > settings.alpha {
                let name = curves.name.clone();
                warnings.push(match outcomes.first() {
                    Some(&Outcome { exact, .. }) => Warning::Powerless { name, least_p_value: least, exact },
                    None => Warning::EqualCurves { name },
                });
            }
            let locate = |curve: &Vec<f64>| if curves.are_scalars() { curve[0] } else { peak(&curves.grid, curve) };
            let locations: Vec<f64> = fpca.smoothed.iter().map(locate).collect();
            let of = |group| groups.pick(group, &locations).copied().collect::<Vec<_>>();
            let shifts = (1..groups.names().len()).map(|group| Shift::between(&of(group), &of(0))).collect();
            let significant = p_value <= settings.alpha;
            tests.push(CurveTest { curves, fpca, outcomes, paper_p_value, p_value, significant, locations, shifts });
        }
        Ok(Self { groups, tests, warnings })
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_pcg::Pcg64Mcg;

    use super::*;
    use crate::progress::Silent;

    /// The share of cohorts of 10 + 5 noisy spectra that are rejected, with the first group's peak shifted.
    fn rejected(cohorts: u32, shift_nm: f64) -> f64 {
        let mut random = Pcg64Mcg::seed_from_u64(0);
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        let grid: Vec<f64> = (0..26).map(|band| 470.0 + 10.0 * f64::from(band)).collect();
        let indices: Vec<usize> = (0..15).map(|member| member / 10).collect();
        let groups = Groups::new(&["a".into(), "b".into()], &indices, None).unwrap();
        let is_rejected = |_: &u32| {
            let spectrum = |&group: &usize| {
                let (peak, height) = (540.0 + 2.0 * normal() + [shift_nm, 0.0][group], 1.0 + 0.05 * normal());
                grid.iter().map(|nm| height * (-((nm - peak) / 45.0).powi(2) / 2.0).exp() + 0.01 * normal()).collect()
            };
            let curves =
                Curves { name: String::new(), grid: grid.clone(), values: indices.iter().map(spectrum).collect() };
            Comparison::new(vec![curves], groups.clone(), &Settings::default(), 0, &Silent).unwrap().tests[0]
                .significant
        };
        (0..cohorts).filter(is_rejected).count() as f64 / f64::from(cohorts)
    }

    #[test]
    fn null_cohorts_are_rejected_at_the_stated_level_and_shifted_ones_nearly_always() {
        let level = rejected(1000, 0.0);
        assert!((0.037..=0.057).contains(&level), "{level}");
        assert!(rejected(100, 12.0) >= 0.99);
    }
}
