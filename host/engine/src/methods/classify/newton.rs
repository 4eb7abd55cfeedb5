//! Penalised maximum likelihood, by Newton's method.
//!
//! The penalty keeps the optimum finite and unique, also when a plane separates the classes or
//! features depend on one another, as fractions do.

use nalgebra::{DMatrix, DVector};

use super::examples::Examples;
use crate::model::{Regression, softmax};
use crate::numeric::dot;
use crate::pixels::scan::in_order;
use crate::{Error, Progress, Refusal, Result};

const MAX_STEPS: usize = 200;
/// The fit ends when a step promises to lower the cost by less than this share.
const TOLERANCE: f64 = 1e-11;
/// The pixels whose sums are formed together. It is fixed, so that the sums are on any thread count.
const CHUNK: usize = 2048;

/// Standardised features, with a one in front for the intercept.
struct Design {
    /// Terms by pixels.
    terms: DMatrix<f64>,
    classes: Vec<usize>,
    penalty: f64,
}

/// The cost and its derivatives, over the weights of one class after another.
struct Local {
    cost: f64,
    gradient: DVector<f64>,
    /// Its lower triangle.
    hessian: DMatrix<f64>,
}

impl Regression {
    /// Refuses a penalty that leaves the fit without a minimum.
    pub fn check_penalty(penalty: f64) -> Result<()> {
        Error::unless(penalty > 0.0 && penalty.is_finite(), "penalty", penalty, "above 0")
    }

    /// Fits the examples of these indices, among which every class occurs. `start` only saves steps.
    pub fn fit(
        examples: &Examples,
        chosen: &[usize],
        l2_penalty: f64,
        start: Option<&Self>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        Self::check_penalty(l2_penalty)?;
        let rows = chosen.iter().flat_map(|&index| [1.0].into_iter().chain(examples.row(index)));
        let mut terms = DMatrix::from_vec(examples.width + 1, chosen.len(), rows.collect());
        let (mut mean, mut scale) = (Vec::new(), Vec::new());
        for mut feature in terms.row_iter_mut().skip(1) {
            let centre = feature.mean();
            feature.add_scalar_mut(-centre);
            // A spread within the rounding of single precision is none.
            let spread = feature.norm() / (chosen.len() as f64).sqrt();
            let spread = if spread > 1e-6 * centre.abs() { spread } else { 1.0 };
            feature /= spread;
            mean.push(centre);
            scale.push(spread);
        }
        let classes = chosen.iter().map(|&index| examples.pixels[index].class).collect();
        let design = Design { terms, classes, penalty: l2_penalty };

        let initial = |term: usize, class: usize| match (start, term.checked_sub(1)) {
            (None, _) => 0.0,
            (Some(start), None) => start.intercepts[class],
            (Some(start), Some(feature)) => start.coefficients[class][feature],
        };
        let weights = design.minimise(DMatrix::from_fn(examples.width + 1, examples.classes, initial), progress)?;
        let coefficients = weights.column_iter().map(|class| class.iter().skip(1).copied().collect()).collect();
        Ok(Self { mean, scale, coefficients, intercepts: weights.row(0).iter().copied().collect(), l2_penalty })
    }
}

impl Design {
    /// The best weights, terms by classes.
    fn minimise(&self, mut weights: DMatrix<f64>, progress: &dyn Progress) -> Result<DMatrix<f64>> {
        let mut local = self.expand(&weights);
        for _ in 0..MAX_STEPS {
            progress.step(0)?;
            let Some(factor) = local.hessian.cholesky() else { break };
            let step = factor.solve(&local.gradient);
            let promise = step.dot(&local.gradient);
            let step = DMatrix::from_column_slice(weights.nrows(), weights.ncols(), step.as_slice());
            if promise <= TOLERANCE * local.cost.max(1.0) {
                return Ok(weights - step);
            }
            let attempt = |halvings: i32| {
                let share = 0.5_f64.powi(halvings);
                let moved = &weights - &step * share;
                Some((self.expand(&moved), moved))
                    .filter(|(there, _)| there.cost <= local.cost - 1e-4 * share * promise)
            };
            let Some(better) = (0..40).find_map(attempt) else { break };
            (local, weights) = better;
        }
        Err(Error::input(Refusal::PenaltyTooSmall { penalty: self.penalty }))
    }

    fn expand(&self, weights: &DMatrix<f64>) -> Local {
        let (terms, size) = (weights.nrows(), weights.len());
        // A constant added to all intercepts changes nothing, so their sum is held at zero.
        let entry = |row: usize, column: usize| match (row % terms, column % terms) {
            (0, 0) => 1.0,
            _ if row == column => self.penalty,
            _ => 0.0,
        };
        let (hessian, flat) = (DMatrix::from_fn(size, size, entry), DVector::from_column_slice(weights.as_slice()));
        let gradient = &hessian * &flat;
        let mut total = Local { cost: gradient.dot(&flat) / 2.0, gradient, hessian };
        let starts: Vec<usize> = (0..self.classes.len()).step_by(CHUNK).collect();
        let add = |_: &usize, part: Local| {
            total.cost += part.cost;
            total.gradient += part.gradient;
            total.hessian += part.hessian;
            Ok(())
        };
        in_order(&starts, |&start| Ok(self.log_loss(weights, start)), add).expect("adding cannot fail");
        total
    }

    /// The log loss of the chunk that begins at `start`.
    fn log_loss(&self, weights: &DMatrix<f64>, start: usize) -> Local {
        let (terms, size) = (weights.nrows(), weights.len());
        let (mut cost, mut gradient, mut hessian) = (0.0, vec![0.0; size], vec![0.0; size * size]);
        let (mut probabilities, mut weighted) = (vec![0.0; weights.ncols()], vec![0.0; size]);
        let pixels = self.terms.as_slice()[start * terms..].chunks_exact(terms).zip(&self.classes[start..]).take(CHUNK);
        for (values, &truth) in pixels {
            for (score, weights) in probabilities.iter_mut().zip(weights.as_slice().chunks_exact(terms)) {
                *score = dot(weights, values);
            }
            let own = probabilities[truth];
            cost += softmax(&mut probabilities) - own;
            for (products, probability) in weighted.chunks_exact_mut(terms).zip(&probabilities) {
                products.iter_mut().zip(values).for_each(|(product, value)| *product = probability * value);
            }
            // The Hessian is (diag p - p p') ⊗ z z', and `weighted` is p ⊗ z.
            for (index, column) in hessian.chunks_exact_mut(size).enumerate() {
                let (class, term) = (index / terms, index % terms);
                gradient[index] += weighted[index] - if class == truth { values[term] } else { 0.0 };
                column[index..].iter_mut().zip(&weighted[index..]).for_each(|(sum, row)| *sum -= weighted[index] * row);
                column[index..].iter_mut().zip(&values[term..]).for_each(|(sum, row)| *sum += weighted[index] * row);
            }
        }
        Local { cost, gradient: DVector::from_vec(gradient), hessian: DMatrix::from_vec(size, size, hessian) }
    }
}
