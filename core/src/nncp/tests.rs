//! Both steps, driven as firmware drives them, on a scene with known factors and missing slices.

use fearless_simd::Level;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::pass::{self, Mixing, Rule, Solution, Sums, Tile};

const RANK: usize = 3;
const OUTER: usize = 4;
const INNER: usize = 20;
const PIXELS: usize = 256;

struct Scene {
    coverage: Vec<f64>,
    truth: Vec<[f64; RANK]>,
    planes: Vec<Vec<f32>>,
}

struct Pass {
    residual_by_abundance: Vec<f64>,
    abundance_gram: [f64; RANK * RANK],
    squared_error: f64,
    supports: [Square<RANK>; 1 << RANK],
}

impl Scene {
    fn new(rng: &mut Pcg64) -> Self {
        let coverage: Vec<_> = (0..OUTER * INNER).map(|cell| f64::from(cell % INNER >= 3 * (cell / INNER))).collect();
        let mut truth = vec![[1.0, 0.9, 0.2], [0.7, 0.3, 0.5], [0.5, 0.2, 0.9], [0.1, 0.1, 1.0]];
        truth.extend((0..INNER).map(|band| [9.0, 4.0, 15.0].map(|peak| (-((band as f64 - peak) / 4.0).powi(2)).exp())));
        let grid = Grid { outer: OUTER, coverage: &coverage };
        grid.normalise(&mut truth);
        let abundance: Vec<[f64; RANK]> =
            (0..PIXELS).map(|_| from_fn(|_| rng.random_range(-30.0..100.0_f64).max(0.0))).collect();
        let plane = |cell: Cell| {
            abundance.iter().map(|b| dot(b, &product(&truth[cell.rows[0]], &truth[cell.rows[1]])) as f32).collect()
        };
        Self { planes: grid.channels().map(plane).collect(), coverage, truth }
    }

    fn grid(&self) -> Grid<'_> {
        Grid { outer: OUTER, coverage: &self.coverage }
    }

    fn start(&self, rng: &mut Pcg64, error: f64) -> Vec<[f64; RANK]> {
        self.truth.iter().map(|row| row.map(|entry| entry + error * rng.random::<f64>())).collect()
    }

    fn pass(&self, factors: &[[f64; RANK]]) -> Pass {
        let mut signatures = vec![0.0; self.planes.len() * RANK];
        self.grid().signatures(factors, &mut signatures);
        let (mut prepared, mut memory) =
            (vec![0.0; Mixing::memory(self.planes.len(), RANK)], [0.0; Solution::memory(RANK, PIXELS)]);
        let mixing = Mixing::new(&signatures, RANK, Rule::Nnls, &mut prepared);
        let planes: Vec<_> = self.planes.iter().map(Vec::as_slice).collect();
        let tile = Tile { planes: &planes, pixels: 0..PIXELS };
        let solution = pass::solve(Level::new(), &mixing, &tile, &mut memory);
        let mut pass = Pass {
            residual_by_abundance: vec![0.0; signatures.len()],
            abundance_gram: [0.0; _],
            squared_error: 0.0,
            supports: [[[0.0; RANK]; RANK]; _],
        };
        let mut sums = Sums {
            residual_by_abundance: &mut pass.residual_by_abundance,
            abundance_gram: &mut pass.abundance_gram,
            abundance: &mut [0.0; RANK],
            squared_error: &mut pass.squared_error,
        };
        pass::accumulate(Level::new(), &mixing, &tile, &solution, &mut sums);
        add_supports(&solution, &mut pass.supports);
        pass
    }

    /// The factors after one step, and the predicted fall in error.
    fn gauss_newton(&self, factors: &[[f64; RANK]], damping: f64, rows: &mut [Row<RANK>]) -> (Vec<[f64; RANK]>, f64) {
        let pass = self.pass(factors);
        let mut curvature = Curvature::ZERO;
        curvature.set(&self.grid(), factors, &pass.supports, &pass.abundance_gram);
        let mut moved = factors.to_vec();
        let fall = GaussNewton::new(self.grid(), factors, &pass.residual_by_abundance, &curvature, rows)
            .step(damping, &mut moved);
        (moved, fall)
    }
}

#[test]
fn gauss_newton_reaches_the_truth_in_a_few_passes() {
    for seed in 0..5 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let scene = Scene::new(&mut rng);
        let mut factors = scene.start(&mut rng, 0.1);
        for _ in 0..10 {
            factors = scene.gauss_newton(&factors, 1e-6, &mut [Row::FREE; OUTER + INNER]).0;
            assert!(scene.grid().normalise(&mut factors));
        }
        let errors =
            factors.as_flattened().iter().zip(scene.truth.as_flattened()).map(|(found, truth)| (found - truth).abs());
        assert!(errors.fold(0.0, f64::max) < 1e-4, "seed {seed}");
    }
}

#[test]
fn the_predicted_fall_is_the_real_one_near_a_solution() {
    let mut rng = Pcg64::seed_from_u64(1);
    let scene = Scene::new(&mut rng);
    let factors = scene.start(&mut rng, 0.003);
    let (moved, predicted) = scene.gauss_newton(&factors, 0.1, &mut [Row::FREE; OUTER + INNER]);
    let real = scene.pass(&factors).squared_error - scene.pass(&moved).squared_error;
    assert!((real / predicted - 1.0).abs() < 0.05, "{real} against {predicted}");
}

#[test]
fn alternating_never_raises_the_error_and_both_steps_respect_locks() {
    let mut rng = Pcg64::seed_from_u64(2);
    let scene = Scene::new(&mut rng);
    let mut rows = [Row::FREE; OUTER + INNER];
    let mut factors = scene.start(&mut rng, 0.5);
    for row in OUTER..OUTER + INNER {
        (rows[row].locked[1], factors[row][1]) = (true, scene.truth[row][1]);
    }
    let mut errors = vec![];
    for _ in 0..30 {
        let mut pass = scene.pass(&factors);
        errors.push(pass.squared_error);
        alternate(&scene.grid(), &mut factors, &mut pass.residual_by_abundance, &pass.abundance_gram, 2, &mut rows);
    }
    assert!(errors.is_sorted_by(|before, after| after <= before) && errors[29] < 1e-2 * errors[0], "{errors:?}");
    let (moved, _) = scene.gauss_newton(&factors, 1e-3, &mut rows);
    assert!((OUTER..OUTER + INNER).all(|row| moved[row][1] == scene.truth[row][1]));
}
