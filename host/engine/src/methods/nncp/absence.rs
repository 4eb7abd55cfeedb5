//! Known spectra that the sample does not hold.
//!
//! Such a component does not simply stay empty: it takes over part of a learned one that overlaps
//! it, at no cost in error. What gives it away is that the fit is as good without it.

use super::gain::{LEAST_GAIN, gain};
use super::problem::Problem;
use super::settings::Solver;
use super::state::{Search, State};
use crate::model::references::Known;
use crate::{Result, Survey};

/// The known spectrum that `state`, a fit to the sample, needs least, if it does not need it at all.
pub fn unneeded(search: &Search, survey: &Survey, state: &State) -> Result<Option<usize>> {
    let Problem { channels, known, .. } = search.problem;
    let mut least = (LEAST_GAIN, None);
    for index in (0..known.len()).filter(|_| state.factors.rank() > 1) {
        let (others, mut factors) = (without(known, index), state.factors.clone());
        factors.entries = factors.entries.remove_row(index);
        let reduced = Search { problem: &Problem::new(channels, survey, &others)?, ..*search };
        let gain = gain(search, &reduced.refine(Solver::Varpro, factors)?.factors, state);
        if gain < least.0 {
            least = (gain, Some(index));
        }
    }
    Ok(least.1)
}

pub fn without(known: &[Known], index: usize) -> Vec<Known> {
    [&known[..index], &known[index + 1..]].concat()
}
