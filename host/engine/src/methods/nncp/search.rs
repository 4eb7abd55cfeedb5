//! Restarts on the sample, which find the best minimum at one rank.
//!
//! Each half of the sample is searched on its own, so the same work shows whether the two agree.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;

use super::factors::Factors;
use super::gain::{LEAST_GAIN, gain};
use super::sample::Sample;
use super::settings::Solver;
use super::state::{Search, State};
use super::{ao_admm, steps, varpro};
use crate::{Result, Rule};

const STARTS_A_ROUND: usize = 3;
/// With fewer pixels than this, half of them may lack a component altogether.
const FEW_PIXELS: usize = 64;
/// Two fits are the same minimum if their least alike components are this congruent.
const SAME_MINIMUM: f64 = 0.99;
/// Or if their costs differ by less than this share.
const SAME_COST: f64 = 1e-4;
/// Alternating steps that bring a random start to where Gauss-Newton steps can be trusted.
const WARM_UP_STEPS: usize = 3;

/// The best fit to the sample at one rank.
pub struct Found {
    pub state: State,
    pub solver: Solver,
    /// The agreement of the halves' best fits, if each half has enough pixels for one.
    pub split_half: Option<f64>,
    pub starts: usize,
    /// The starts that ended in the best minimum of their pixels.
    pub starts_at_best: usize,
}

impl Search<'_> {
    /// One start builds on `below`, the best fit of the rank below, and the search is cut short if
    /// no start gains much over it.
    pub fn best(&self, rank: usize, solver: Solver, below: Option<&Factors>) -> Result<Found> {
        self.progress.stage(&format!("Trying rank {rank}"), None);
        let restart = |sample: &Sample, stream| Search { sample, ..*self }.restart(rank, solver, below, stream);
        let halves = [0, 1].map(|which| self.sample.half(which));
        let mut searches: Vec<Trials> = Vec::new();
        if halves[1].count() >= rank {
            let (first, second) = rayon::join(|| restart(&halves[0], 0), || restart(&halves[1], 1));
            searches = vec![first?, second?];
            for own in 0..2 {
                let other = searches[1 - own].best.factors.clone();
                self.borrow_minimum(&mut searches[own], &halves[own], solver, other)?;
            }
        }
        let split_half = (searches.len() == 2).then(|| searches[0].best.factors.agreement(&searches[1].best.factors));
        let settled = split_half
            .is_some_and(|agreement| agreement >= SAME_MINIMUM || searches.iter().all(|trials| trials.futile));
        let candidates = if settled && self.sample.count() >= FEW_PIXELS {
            &searches[..1]
        } else {
            searches.push(restart(self.sample, 2)?);
            &searches[..]
        };

        let refine = |trials: &Trials| self.refine(solver, trials.best.factors.clone());
        let refined = candidates.par_iter().map(refine).collect::<Result<Vec<_>>>()?;
        Ok(Found {
            state: lowest(&refined).clone(),
            solver,
            split_half,
            starts: searches.iter().map(|trials| trials.starts).sum(),
            starts_at_best: searches.iter().map(|trials| trials.at_best).sum(),
        })
    }

    /// Halves that disagree only because one missed the best minimum say nothing about the rank. So
    /// a half also tries the other's fit, and takes it if it is clearly better on its own pixels.
    fn borrow_minimum(&self, trials: &mut Trials, half: &Sample, solver: Solver, other: Factors) -> Result<()> {
        if !trials.futile && trials.best.factors.agreement(&other) < SAME_MINIMUM {
            let borrowed = Search { sample: half, ..*self }.refine(solver, other)?;
            if borrowed.cost * (1.0 + SAME_COST) < trials.best.cost {
                (trials.best, trials.at_best) = (borrowed, 0);
            }
        }
        Ok(())
    }

    /// Runs `solver` from `factors`.
    pub fn refine(&self, solver: Solver, factors: Factors) -> Result<State> {
        match solver {
            Solver::Varpro => varpro::solve(self, factors),
            Solver::AoAdmm => ao_admm::solve(self, factors),
        }
    }

    /// Tries random starts, a few at a time, until the best minimum has been reached twice.
    fn restart(&self, rank: usize, solver: Solver, below: Option<&Factors>, stream: u64) -> Result<Trials> {
        let mut ends: Vec<State> = Vec::new();
        loop {
            let round = ends.len()..self.settings.restarts.min(ends.len() + STARTS_A_ROUND);
            let run = |start: usize| {
                let mut rng = Pcg64::seed_from_u64(self.seed ^ (stream << 60 | (start as u64) << 32));
                let mut factors = self.random_factors(rank, start % 2 == 1, &mut rng);
                if let Some(below) = below.filter(|_| start == 0) {
                    factors.entries.rows_mut(0, rank - 1).copy_from(&below.entries);
                }
                self.refine(solver, self.warm_up(factors)?)
            };
            ends.extend(round.into_par_iter().map(run).collect::<Result<Vec<_>>>()?);
            let best = lowest(&ends);
            let same = |end: &&State| {
                end.cost <= best.cost * (1.0 + SAME_COST) || end.factors.agreement(&best.factors) >= SAME_MINIMUM
            };
            let at_best = ends.iter().filter(same).count();
            let futile = below.is_some_and(|below| gain(self, below, best) < LEAST_GAIN);
            if at_best >= 2 || futile || ends.len() == self.settings.restarts {
                return Ok(Trials { best: best.clone(), starts: ends.len(), at_best, futile });
            }
        }
    }

    /// Random spectra, weighted by those of random pixels if `like_pixels`.
    fn random_factors(&self, rank: usize, like_pixels: bool, rng: &mut Pcg64) -> Factors {
        let (grid, sample) = (self.problem.grid(), self.sample);
        let mut factors = Factors::zero(&grid, rank);
        for component in 0..rank {
            let mut marginals = vec![0.0; factors.entries.ncols()];
            if like_pixels {
                let pixel = sample.pixel(rng.random_range(0..sample.count()));
                for (cell, value) in grid.channels().zip(pixel).filter(|(_, value)| value.is_finite()) {
                    cell.rows.iter().for_each(|&row| marginals[row] += f64::from(value.abs()));
                }
            }
            let floor = 0.01 * marginals.iter().sum::<f64>() / marginals.len() as f64;
            for (entry, marginal) in factors.entries.row_mut(component).iter_mut().zip(marginals) {
                *entry = rng.random_range(0.1..1.0_f64).powi(2) * if floor > 0.0 { marginal + floor } else { 1.0 };
            }
        }
        self.problem.impose_known(&mut factors);
        factors.normalised().expect("no random spectrum is empty")
    }

    fn warm_up(&self, mut factors: Factors) -> Result<Factors> {
        for _ in 0..WARM_UP_STEPS {
            let sums = self.pass(&factors, Rule::Nnls)?;
            factors = steps::alternate(self.problem, factors.clone(), sums).normalised().unwrap_or(factors);
        }
        Ok(factors)
    }
}

struct Trials {
    best: State,
    starts: usize,
    at_best: usize,
    /// Whether even the best start gained too little over the rank below.
    futile: bool,
}

/// The state of least cost, among those that use every component if there are any.
fn lowest(states: &[State]) -> &State {
    let order = |a: &&State, b: &&State| b.all_alive().cmp(&a.all_alive()).then(a.cost.total_cmp(&b.cost));
    states.iter().min_by(order).expect("there is a start")
}
