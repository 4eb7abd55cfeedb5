//! A decay as a non-negative mixture of exponentials.
//!
//! This is too slow for every pixel, but it has no order or scale to choose. So it fits the few
//! averaged decays that the Laguerre expansion's parameters are chosen on.

use fluomix_core::nnls;
use nalgebra::{DMatrix, DVector};

use super::pulse::{RUNGS, lifetime_of_mean_index, pole, rung_lifetime};
use crate::model::deconvolution::Setup;
use crate::numeric::dot;

/// A fit that is this many variances worse than the best still agrees with the data.
pub const COMPATIBLE: f64 = 4.0;

/// The exponentials of the ladder, convolved with a pulse.
pub struct Mixture<'a> {
    setup: &'a Setup,
    roots: DVector<f64>,
    poles: [f64; RUNGS],
    /// Weighted, and without their means if there is a background.
    columns: DMatrix<f64>,
    means: [f64; RUNGS],
    gram: DMatrix<f64>,
}

/// One decay's fit.
pub struct Fit {
    /// The fitted value of each sample, with the background.
    pub values: Vec<f64>,
    /// The weighted sum of squared residuals.
    pub error: f64,
    /// The change in that sum that chance explains. It is larger where neighbouring residuals
    /// agree, as those of a real instrument do.
    pub variance: f64,
    /// The average lifetime; NaN if the fit holds no light.
    pub lifetime: f64,
}

impl Setup {
    /// The weighted mean if there is a background, and otherwise zero.
    fn level(&self, values: &[f64]) -> f64 {
        if self.background { dot(values, &self.weights) / self.weights.iter().sum::<f64>() } else { 0.0 }
    }

    /// The number of samples that take part in a fit.
    pub(super) fn fitted_samples(&self) -> usize {
        self.weights.iter().filter(|&&weight| weight > 0.0).count()
    }
}

impl<'a> Mixture<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let samples = setup.weights.len();
        let (trace, roots) = (setup.pulse.trace(samples), DVector::from_column_slice(&setup.weights).map(f64::sqrt));
        let poles = std::array::from_fn(|rung| pole(rung_lifetime(rung as f64, samples)));
        let (mut values, mut means) = (Vec::with_capacity(samples * RUNGS), [0.0; RUNGS]);
        for (&pole, mean) in poles.iter().zip(&mut means) {
            let decay: Vec<f64> = trace.decayed(pole).window().collect();
            *mean = setup.level(&decay);
            values.extend(decay.iter().zip(roots.as_slice()).map(|(value, root)| (value - *mean) * root));
        }
        let columns = DMatrix::from_vec(samples, RUNGS, values);
        Self { setup, roots, poles, gram: columns.transpose() * &columns, columns, means }
    }

    /// The best fit.
    pub fn fit(&self, decay: &[f64]) -> Fit {
        self.fit_below(RUNGS, decay)
    }

    /// The fit without more slow light than the decay demands. A window cannot tell a little very
    /// slow light from background, and it would dominate the average lifetime.
    pub fn fit_sparingly(&self, decay: &[f64]) -> Fit {
        self.fit_below(self.needed_rungs(decay), decay)
    }

    /// The fewest rungs, from the fastest up, that fit the decay nearly as well as all do.
    pub fn needed_rungs(&self, decay: &[f64]) -> usize {
        let best = self.fit(decay);
        let rungs: Vec<usize> = (1..=RUNGS).collect();
        let too_few = |&rungs: &usize| self.fit_below(rungs, decay).error > best.error + COMPATIBLE * best.variance;
        (1 + rungs.partition_point(too_few)).min(RUNGS)
    }

    /// The best fit with only this many of the fastest rungs.
    pub fn fit_below(&self, rungs: usize, decay: &[f64]) -> Fit {
        const MAX_CORRELATION: f64 = 0.8;
        let level = self.setup.level(decay);
        let target = DVector::from_column_slice(decay).add_scalar(-level).component_mul(&self.roots);
        let projection = self.columns.tr_mul(&target);
        let entry = |r: usize, q: usize| if r.max(q) < rungs { self.gram[(q, r)] } else { 0.0 };
        let gram: [[f64; RUNGS]; RUNGS] = std::array::from_fn(|r| std::array::from_fn(|q| entry(r, q)));
        let areas = nnls::solve(&gram, &std::array::from_fn(|r| projection[r]));

        let used = || (0..RUNGS).filter(|&rung| areas[rung] > 0.0);
        let trace = self.setup.pulse.trace(decay.len());
        let mut values = vec![level; decay.len()];
        for rung in used() {
            for (sum, value) in values.iter_mut().zip(trace.decayed(self.poles[rung]).window()) {
                *sum += areas[rung] * (value - self.means[rung]);
            }
        }
        let residuals: Vec<f64> = (0..decay.len()).map(|at| (decay[at] - values[at]) * self.roots[at]).collect();
        let error = dot(&residuals, &residuals);
        let correlation = dot(&residuals, &residuals[1..]) / error;
        let correlation = if correlation > 0.0 { correlation.min(MAX_CORRELATION) } else { 0.0 };
        let freedom = self.setup.fitted_samples().saturating_sub(used().count() + 1).max(1);
        let moment: f64 = used().map(|rung| areas[rung] * self.poles[rung] / (1.0 - self.poles[rung])).sum();
        Fit {
            values,
            error,
            variance: error / freedom as f64 * (1.0 + correlation) / (1.0 - correlation),
            lifetime: lifetime_of_mean_index(moment / areas.iter().sum::<f64>()),
        }
    }
}
