//! Anderson acceleration (Walker and Ni 2011), which takes alternating steps out of their long
//! crawl along a valley.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};

const MEMORY: usize = 12;
/// The size of the rounding noise in a step. Differences this small would send a leap anywhere.
const NOISE: f64 = 1e-6;
/// Results nearer than this to the last one remembered tell little, and would push out those that do.
const DISTINCT: f64 = 2e-5;

/// The latest results of an iteration, and the moves that led to them.
#[derive(Default)]
pub struct Anderson {
    history: VecDeque<(DMatrix<f64>, DMatrix<f64>)>,
    /// Grows while leaps fail, and shortens the next ones.
    caution: f64,
}

impl Anderson {
    /// Given that one plain step leads from `current` to `next`, a guess at where the steps end.
    pub fn extrapolate(&mut self, current: &DMatrix<f64>, next: DMatrix<f64>) -> Option<DMatrix<f64>> {
        let moved = &next - current;
        let turns: Vec<_> = self.history.iter().map(|(_, earlier)| &moved - earlier).collect();
        let mut gram = DMatrix::from_fn(turns.len(), turns.len(), |i, j| turns[i].dot(&turns[j]));
        for i in 0..turns.len() {
            gram[(i, i)] += 1e-10 * gram[(i, i)] + NOISE * NOISE + self.caution * moved.norm_squared();
        }
        let right = DVector::from_fn(turns.len(), |i, _| turns[i].dot(&moved));
        let leap = gram.cholesky().filter(|_| !turns.is_empty()).map(|gram| {
            let (results, shares) = (self.history.iter().map(|(result, _)| result), gram.solve(&right));
            results.zip(&shares).fold(next.clone(), |leap, (earlier, &share)| leap - (&next - earlier) * share)
        });
        if self.history.front().is_none_or(|(last, _)| (&next - last).amax() > DISTINCT) {
            self.history.push_front((next, moved));
            self.history.truncate(MEMORY);
        }
        self.caution /= 3.0;
        leap
    }

    /// Notes that the last guess was worse than a plain step.
    pub fn hold_back(&mut self) {
        self.caution = (self.caution * 30.0).clamp(1e-4, 1.0);
    }
}
