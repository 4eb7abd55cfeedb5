//! The choice of rank, from three kinds of evidence: the fall in error, CORCONDIA, and whether two
//! halves of the pixels find the same components.

use serde::Serialize;

use super::corcondia::CoreConsistency;
use super::factors::Factors;
use super::gain::{LEAST_GAIN, gain};
use super::search::Found;
use super::settings::Solver;
use super::state::Search;
use crate::{Result, Warning};

/// CORCONDIA above this is accepted in practice.
const TRILINEAR: f64 = 50.0;
/// CORCONDIA says too little if the data determine less of the core than this.
const DETERMINED: f64 = 0.7;
/// Split-half agreement above this counts as the same components.
const REPRODUCED: f64 = 0.9;
/// Ranks tried beyond the last supported one.
const LOOK_AHEAD: usize = 2;

/// What a fit at one rank showed, on the sample.
#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    /// The number of components.
    pub rank: usize,
    /// The norm of the residual over the norm of the data.
    pub relative_error: f64,
    /// The fall in squared error from the rank below, over the fall that fitting noise would give.
    pub gain: Option<f64>,
    /// CORCONDIA and the core.
    #[serde(flatten)]
    pub core: CoreConsistency,
    /// The congruence, from 0 to 1, of the least alike components that two halves of the pixels
    /// give. `None` with too few pixels.
    pub split_half: Option<f64>,
    /// The random starts that ran.
    pub starts: usize,
    /// Those that ended in the best minimum.
    pub starts_at_best: usize,
    /// Whether this is the rank of the result.
    pub chosen: bool,
}

impl Evidence {
    pub(super) fn new(search: &Search, found: &Found, below: Option<&Factors>) -> Self {
        Self {
            rank: found.state.factors.rank(),
            relative_error: (found.state.sums.squared_error / search.sample.energy()).sqrt(),
            gain: below.map(|below| gain(search, below, &found.state)),
            core: CoreConsistency::new(search.problem, &found.state),
            split_half: found.split_half,
            starts: found.starts,
            starts_at_best: found.starts_at_best,
            chosen: false,
        }
    }

    fn is_significant(&self) -> bool {
        self.gain.is_none_or(|gain| gain >= LEAST_GAIN)
    }

    fn is_supported(&self) -> bool {
        let trilinear = self.core.corcondia >= TRILINEAR;
        let confirmed = |agreement| agreement >= REPRODUCED || (trilinear && self.core.determined >= DETERMINED);
        self.is_significant() && self.split_half.map_or(trilinear, confirmed)
    }

    /// What speaks against this rank, if it is the result's.
    pub(super) fn warning(&self) -> Option<Warning> {
        let (rank, corcondia) = (self.rank, self.core.corcondia);
        if !self.is_supported() {
            return Some(Warning::RankUnconfirmed { rank, corcondia });
        }
        (corcondia < 0.0).then_some(Warning::NotTrilinear)
    }
}

/// Tries rising ranks. Gives their evidence, the fit at the highest supported one, and the reason.
pub(super) fn choose_rank(search: &Search) -> Result<(Vec<Evidence>, Found, String)> {
    let (least, most) = search.problem.ranks().into_inner();
    search.problem.check_rank(least)?;
    let mut chosen = search.best(least, Solver::Varpro, None)?;
    let mut evidence = vec![Evidence::new(search, &chosen, None)];
    let mut below = chosen.state.factors.clone();
    for rank in least + 1..=most {
        let found = search.best(rank, Solver::Varpro, Some(&below))?;
        let entry = Evidence::new(search, &found, Some(&below));
        below = found.state.factors.clone();
        let testable = search.problem.tests_rank(rank);
        if testable && entry.is_supported() && found.state.all_alive() {
            chosen = found;
        }
        let exhausted = !testable || !entry.is_significant() || rank >= chosen.state.factors.rank() + LOOK_AHEAD;
        evidence.push(entry);
        if exhausted {
            break;
        }
    }
    let rank = chosen.state.factors.rank();
    evidence[rank - least].chosen = true;
    let next = rank + 1;
    let reason = match evidence.get(next - least) {
        None => format!("Rank {rank} is the highest that can be fitted to these data."),
        Some(entry) if !entry.is_significant() => {
            format!("Rank {next} lowers the error little more than fitting noise would.")
        }
        Some(_) if !search.problem.tests_rank(next) => {
            format!("Rank {next} lowers the error, but too few channels are observed to confirm it.")
        }
        Some(_) => format!("Rank {next} lowers the error, but neither CORCONDIA nor halves of the pixels confirm it."),
    };
    Ok((evidence, chosen, reason))
}
