//! Variable projection: a pass eliminates the abundances, and Levenberg-Marquardt steps move the
//! spectra. The gradient comes from all the pixels in use, and the curvature from the sample.

use super::factors::Factors;
use super::problem::Problem;
use super::state::{Data, Effort, State};
use super::steps::{self, Supports};
use crate::Result;
use crate::backend::Rule;
use crate::progress::Progress;

const LEAST_DAMPING: f64 = 1e-9;
/// If steps this cautious still fail, only rounding is left.
const MOST_DAMPING: f64 = 1e4;
/// The rounding noise in a pass's squared error, as a share of it and of the data's energy.
const ERROR_NOISE: (f64, f64) = (3e-8, 1e-14);

pub fn solve(
    problem: &Problem,
    factors: Factors,
    data: &Data,
    effort: Effort,
    limit: Option<usize>,
    progress: &dyn Progress,
) -> Result<State> {
    // Converged when a step promises less than this share of the error, or moves no entry further than this.
    let (least_fall, least_move, default_limit) = match effort {
        Effort::Trial => (1e-6, 2e-4, 60),
        Effort::Final => (1e-9, 2e-5, 200),
    };
    let energy = data.energy();
    let (mut state, mut supports) = evaluate(problem, factors, data)?;
    let mut damping = if data.all.is_some() { 1e-6 } else { 1e-3 };
    let mut growth = 4.0;
    loop {
        progress.step(1)?;
        let (moved, promised) = steps::gauss_newton(problem, &state.factors, &state.sums, &supports, damping);
        let mut gain = 0.0;
        if let Some(moved) = moved.normalised() {
            let floor = least_fall * state.cost + ERROR_NOISE.1 * energy;
            let negligible = promised.abs() <= floor || moved.distance(&state.factors) <= least_move;
            state.converged = negligible || damping > MOST_DAMPING;
            if state.converged || state.passes >= limit.unwrap_or(default_limit) {
                return Ok(state);
            }
            let (trial, trial_supports) = evaluate(problem, moved, data)?;
            let passes = state.passes + 1;
            let noise = ERROR_NOISE.0 * state.cost + ERROR_NOISE.1 * energy;
            let fall = state.cost - trial.cost;
            if promised > 0.0 && fall > -noise && (trial.all_alive() || !state.all_alive()) {
                gain = (fall + noise) / (promised + noise);
                (state, supports) = (trial, trial_supports);
            }
            state.passes = passes;
        } else if damping > MOST_DAMPING {
            return Ok(state);
        }
        (damping, growth) = match gain {
            0.6.. => ((damping / 10.0).max(LEAST_DAMPING), 4.0),
            0.25.. => (damping, 4.0),
            _ => ((damping * growth).max(1e-6), 2.0 * growth),
        };
    }
}

fn evaluate(problem: &Problem, factors: Factors, data: &Data) -> Result<(State, Supports)> {
    let signatures = factors.signatures(&problem.grid());
    let mut supports = Supports::zero(factors.rank());
    let mut sums = data.sample.pass(&signatures, Rule::Nnls, &mut |_, solution| supports.add(solution));
    if data.all.is_some() {
        sums = data.pass(&signatures, Rule::Nnls)?;
    }
    Ok((State { factors, cost: sums.squared_error, sums, passes: 1, converged: false }, supports))
}
