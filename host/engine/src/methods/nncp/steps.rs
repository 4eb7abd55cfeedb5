//! The steps of `fluomix-core`, whose rank is a constant, at a rank known only at run time.

use fluomix_core::nncp::{self, Curvature, GaussNewton, Row};
use fluomix_core::pass::Solution;

use super::factors::Factors;
use super::problem::Problem;
use super::state::State;
use crate::Sums;

macro_rules! at_rank {
    ($rank:expr, $function:ident $arguments:tt) => {
        at_rank!(@arms $rank, $function $arguments, 1 2 3 4 5 6 7 8 9 10 11 12)
    };
    (@arms $rank:expr, $function:ident $arguments:tt, $($value:literal)*) => {
        match $rank {
            $($value => $function::<$value> $arguments,)*
            _ => unreachable!("the rank was checked"),
        }
    };
}

/// The sum of `b b'` over the pixels with each support.
pub struct Supports {
    rank: usize,
    grams: Vec<f64>,
}

impl Supports {
    pub fn zero(rank: usize) -> Self {
        Self { rank, grams: vec![0.0; (rank * rank) << rank] }
    }

    pub fn add(&mut self, solution: &Solution) {
        fn add<const R: usize>(solution: &Solution, grams: &mut [f64]) {
            nncp::add_supports::<R>(solution, grams.as_chunks_mut().0.as_chunks_mut().0);
        }
        at_rank!(self.rank, add(solution, &mut self.grams));
    }
}

fn rows<const R: usize>(problem: &Problem, factors: &Factors) -> Vec<Row<R>> {
    let row = |position| {
        let mut row = Row::FREE;
        row.locked = std::array::from_fn(|component| problem.is_locked(position, component));
        row
    };
    (0..factors.entries.ncols()).map(row).collect()
}

/// The factors after one alternating step from the pass that gave `sums`.
pub fn alternate(problem: &Problem, factors: Factors, sums: Sums) -> Factors {
    fn step<const R: usize>(problem: &Problem, mut factors: Factors, mut sums: Sums) -> Factors {
        let mut rows = rows::<R>(problem, &factors);
        let entries = factors.entries.as_mut_slice().as_chunks_mut().0;
        let (residual, gram) = (sums.residual_by_abundance.as_mut_slice(), sums.abundance_gram.as_slice());
        nncp::alternate(&problem.grid(), entries, residual, gram, 1, &mut rows);
        factors
    }
    at_rank!(factors.rank(), step(problem, factors, sums))
}

/// The factors after one Gauss-Newton step, and the predicted fall in squared error.
pub fn gauss_newton(problem: &Problem, state: &State, supports: &Supports, damping: f64) -> (Factors, f64) {
    fn step<const R: usize>(problem: &Problem, state: &State, supports: &Supports, damping: f64) -> (Factors, f64) {
        let State { factors, sums, .. } = state;
        let (grid, entries) = (problem.grid(), factors.entries.as_slice().as_chunks::<R>().0);
        let mut curvature = Box::new(Curvature::ZERO);
        curvature.set(&grid, entries, supports.grams.as_chunks().0.as_chunks().0, sums.abundance_gram.as_slice());
        let (mut rows, mut moved) = (rows(problem, factors), factors.clone());
        let mut model = GaussNewton::new(grid, entries, sums.residual_by_abundance.as_slice(), &curvature, &mut rows);
        let fall = model.step(damping, moved.entries.as_mut_slice().as_chunks_mut().0);
        (moved, fall)
    }
    at_rank!(state.factors.rank(), step(problem, state, supports, damping))
}
