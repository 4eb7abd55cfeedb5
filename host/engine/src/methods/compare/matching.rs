//! Pairs the components of separate fits by their spectra alone.
//!
//! The most typical donor gives the first templates. Then, in turn, every donor is assigned to the
//! templates at best, and each template becomes the mean of what it was given.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

/// Assignments settle in two or three rounds.
const MAX_ROUNDS: usize = 20;

/// One donor's factors: for each mode, a matrix with a column of unit norm for each component.
pub(super) type Spectra = Vec<DMatrix<f64>>;

/// The part that one donor plays in a component of the cohort.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Match {
    /// Which of the donor's components it is.
    pub component: usize,
    /// Its likeness to the cohort's mean, from 0 to 1: the product of the cosines in each mode.
    pub congruence: f64,
    /// Its likeness to the nearest other component of the cohort; 0 if there is none.
    pub runner_up: f64,
}

/// For each donor, its match to each of the cohort's components.
pub(super) fn align(donors: &[Spectra]) -> Vec<Vec<Match>> {
    let typicality = |donor: &Spectra| -> f64 {
        let best_matches = |other| congruences(donor, other).row_iter().map(|row| row.max()).sum::<f64>();
        donors.iter().map(best_matches).sum()
    };
    let typicalities: Vec<f64> = donors.par_iter().map(typicality).collect();
    let mut templates = donors[DVector::from(typicalities).imax()].clone();
    let mut matches = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let next: Vec<Vec<Match>> = donors.iter().map(|donor| assign(&congruences(&templates, donor))).collect();
        if std::mem::replace(&mut matches, next) == matches {
            break;
        }
        for (mode, template) in templates.iter_mut().enumerate() {
            let ordered = |(donor, matches): (&Spectra, &Vec<Match>)| {
                donor[mode].select_columns(matches.iter().map(|m| &m.component))
            };
            *template = unit_columns(donors.iter().zip(&matches).map(ordered).sum());
        }
    }
    matches
}

/// Scales each column that is not zero to unit norm.
pub(super) fn unit_columns(mut matrix: DMatrix<f64>) -> DMatrix<f64> {
    for mut column in matrix.column_iter_mut() {
        column.try_normalize_mut(0.0);
    }
    matrix
}

fn congruences(rows: &Spectra, columns: &Spectra) -> DMatrix<f64> {
    let cosines = rows.iter().zip(columns).map(|(rows, columns)| rows.tr_mul(columns));
    cosines.reduce(|product, cosines| product.component_mul(&cosines)).expect("a fit has modes")
}

/// Gives each row its own column so that the sum is greatest.
fn assign(congruences: &DMatrix<f64>) -> Vec<Match> {
    let (rank, by_rows) = (congruences.nrows(), congruences.transpose().as_slice().to_vec());
    let (_, columns) = lsap::solve(rank, rank, &by_rows, true).expect("congruences are finite");
    let matched = |(row, component): (usize, usize)| {
        let others = (0..rank).filter(|&other| other != row).map(|other| congruences[(other, component)]);
        Match { component, congruence: congruences[(row, component)], runner_up: others.fold(0.0, f64::max) }
    };
    columns.into_iter().enumerate().map(matched).collect()
}

#[cfg(test)]
mod tests {
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn the_best_assignment_wins_where_the_greedy_one_loses() {
        let matches = assign(&DMatrix::from_row_slice(2, 2, &[0.9, 0.8, 0.85, 0.1]));
        assert_eq!(matches[0], Match { component: 1, congruence: 0.8, runner_up: 0.1 });
        assert_eq!(matches[1].component, 0);
    }

    #[test]
    fn shuffled_and_shifted_components_are_paired_again() {
        let mut random = Pcg64Mcg::seed_from_u64(0);
        for rank in [1, 2, 5, 12] {
            let (mut donors, mut truths) = (Vec::new(), Vec::new());
            for _ in 0..9 {
                let mut truth: Vec<u32> = (0..rank).collect();
                truth.shuffle(&mut random);
                let peaks: Vec<f64> =
                    truth.iter().map(|&t| 3.0 * f64::from(t) + random.random_range(-1.0..1.0)).collect();
                let bands =
                    DMatrix::from_fn(36, truth.len(), |band, c| (-(band as f64 - peaks[c]).powi(2) / 18.0).exp());
                donors.push(vec![unit_columns(bands)]);
                truths.push(truth);
            }
            let matches = align(&donors);
            let found = |donor: usize| matches[donor].iter().map(|m| truths[donor][m.component]).collect::<Vec<_>>();
            assert!((1..9).all(|donor| found(donor) == found(0)), "rank {rank}");
        }
    }
}
