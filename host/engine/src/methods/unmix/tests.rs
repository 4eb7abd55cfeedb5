use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Poisson};
use rand_pcg::Pcg64;

use super::*;

const COUNTED: Photons = Photons { per_signal: 1.0, background: 0.0 };

#[test]
fn the_weighted_fit_meets_the_conditions_of_the_poisson_optimum() {
    let mut random = Pcg64::seed_from_u64(1);
    for rank in 1..=crate::model::MAX_RANK {
        let signatures = DMatrix::from_fn(40, rank, |_, _| 0.05 + random.random::<f64>().powi(3));
        let solver = PixelSolver::new(&signatures, false);
        for brightness in [1.0, 30.0] {
            let truth = DMatrix::from_fn(rank, 1, |_, _| brightness * random.random_range(-0.3..1.0_f64).max(0.05));
            let draw = |&mean: &f64| Poisson::new(mean).unwrap().sample(&mut random) as f32;
            let counts: Vec<f32> = (&signatures * truth).iter().map(draw).collect();
            let abundances = solver.most_likely(&counts, &[COUNTED; 40]).abundances;
            let fitted = &signatures * DMatrix::from_column_slice(rank, 1, &abundances[..rank]);
            for (signature, abundance) in signatures.column_iter().zip(abundances) {
                // The likelihood is level along a component in use, and falls along any other.
                let slope: f64 = (0..40).map(|at| signature[at] * (f64::from(counts[at]) / fitted[at] - 1.0)).sum();
                let slope = slope / signature.sum();
                assert!(slope < 5e-4 && (slope > -5e-4 || abundance < 1e-3), "rank {rank}: {slope} at {abundance}");
            }
        }
    }
}

#[test]
fn abundances_that_sum_to_one_have_the_errors_of_one_unknown() {
    let signatures = DMatrix::from_column_slice(3, 2, &[4.0, 1.0, 0.0, 0.0, 1.0, 3.0]);
    let errors = PixelSolver::new(&signatures, true).standard_errors(&[2.0; 3], |_| true);
    // The one unknown multiplies the difference of the signatures, whose norm is 5.
    assert!(errors.iter().all(|error| (error - 2.0 / 5.0).abs() < 5e-9), "{errors:?}");
    let estimate = PixelSolver::new(&signatures, true).most_likely(&[5.0, 1.0, 2.0], &[COUNTED; 3]);
    assert!((estimate.abundances.iter().sum::<f64>() - 1.0).abs() < 1e-7);
}

#[test]
fn abundances_that_the_channels_do_not_fix_have_no_standard_error() {
    let solver = PixelSolver::new(&DMatrix::from_column_slice(3, 2, &[1.0, 2.0, 0.0, 2.0, 4.0, 1.0]), false);
    assert!(solver.standard_errors(&[1.0; 3], |_| true).iter().all(|error| error.is_finite()));
    assert!(solver.standard_errors(&[1.0; 3], |channel| channel < 2).iter().all(|error| error.is_nan()));
}
