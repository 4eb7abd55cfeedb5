//! SISAL's cost (Bioucas-Dias 2009): the logarithm of the volume, and a hinge on negative fractions.
//!
//! It is minimised by reweighted Newton steps `Q <- (I + E) Q` on the faces `Q`. The columns of `E`
//! sum to zero, so that fractions still sum to one, and those of held vertices are zero.

use nalgebra::{DMatrix, DVector};

use super::faces::Simplex;
use crate::methods::nmf::cloud::Points;
use crate::numeric::{eigen, scale_rows};

const MAX_STEPS: usize = 400;
/// A fall in cost, which is a relative change of volume, that ends the search.
const TOLERANCE: f64 = 1e-6;
/// The share of a uniform edge, one deviation deep, that noise carries more than one deviation out.
const STRAYS_PER_DEVIATION: f64 = 0.083;
/// Bounds on the share of points that may lie beyond one face.
const OUTSIDE: std::ops::Range<f64> = 7e-4..1e-2;

/// The cost for one set of points.
pub struct Hinge<'a> {
    points: &'a Points,
    /// How far beyond a face each point may lie for free, because it is noisier than most.
    allowance: DVector<f64>,
    /// The weight of one point's hinge.
    weight: f64,
    /// The depth, in fractions, over which the hinge's corner is rounded.
    rounding: f64,
    held: usize,
}

impl<'a> Hinge<'a> {
    /// Takes the weight from the noise. At the minimum, `(rank - 1) / weight` points lie beyond each
    /// face, and that is made the number that noise alone would put well beyond it.
    pub fn new(points: &'a Points, held: usize) -> Self {
        let (count, faces) = (points.len() as f64, (points.coordinates.ncols() - 1) as f64);
        let typical = points.typical_noise();
        let blur = blur(points, typical);
        let outside = (count * (faces * blur * STRAYS_PER_DEVIATION).clamp(OUTSIDE.start, OUTSIDE.end)).max(0.5);
        let allowance = points.noise.map(|noise| 2.5 * (noise - typical).max(0.0));
        Self { points, allowance, weight: faces / outside, rounding: (0.5 * blur).clamp(1e-3, 0.05), held }
    }

    /// Brings a rough start near a minimum, with a hinge too soft to have shallow ones.
    pub fn approach(&self, start: Simplex) -> Simplex {
        self.descend(start, 0.1, 1e-4).1
    }

    /// The nearest minimum, and its cost.
    pub fn minimise(&self, start: Simplex) -> (f64, Simplex) {
        self.descend(start, self.rounding, TOLERANCE)
    }

    /// The simplex with faces parallel to these that leaves out as many points as a minimum does, and its cost.
    pub fn enclose(&self, mut simplex: Simplex) -> (f64, Simplex) {
        let rank = simplex.faces.nrows();
        let outside = ((rank - 1) as f64 / self.weight) as usize;
        let offsets = DVector::from_fn(rank, |face, _| {
            *self.clearance(&simplex.faces, face).as_mut_slice().select_nth_unstable_by(outside, f64::total_cmp).1
        });
        simplex.faces = (&simplex.faces - &offsets * simplex.faces.row_sum()) / (1.0 - offsets.sum());
        (self.cost(&simplex.faces, self.rounding), simplex)
    }

    fn descend(&self, mut simplex: Simplex, rounding: f64, tolerance: f64) -> (f64, Simplex) {
        let mut cost = self.cost(&simplex.faces, rounding);
        simplex.converged = (0..MAX_STEPS).any(|_| {
            let Some(step) = self.step(&simplex.faces, rounding) else { return true };
            // Reweighting overrates the curvature, so a longer step is tried first.
            let longest = (0.5 / step.abs().row_sum().max()).min(2.0);
            let change = step * &simplex.faces;
            let tries = (0..20).map(|halvings| &simplex.faces + &change * (longest / f64::from(1 << halvings)));
            let better = tries.map(|faces| (self.cost(&faces, rounding), faces)).find(|(lower, _)| *lower < cost);
            let before = cost;
            if let Some(better) = better {
                (cost, simplex.faces) = better;
            }
            before - cost < tolerance
        });
        (cost, simplex)
    }

    /// Each point's fraction of one vertex, with its allowance.
    fn clearance(&self, faces: &DMatrix<f64>, face: usize) -> DVector<f64> {
        let mut clearance = &self.allowance * faces.row(face).norm();
        clearance.gemv(1.0, &self.points.coordinates, &faces.row(face).transpose(), 1.0);
        clearance
    }

    fn cost(&self, faces: &DMatrix<f64>, rounding: f64) -> f64 {
        let hinge = |depth: f64| if depth < rounding { 0.5 * depth * depth / rounding } else { depth - 0.5 * rounding };
        let beyond = |face| {
            let clearance = self.clearance(faces, face);
            clearance.as_slice().iter().filter(|&&value| value < 0.0).map(|value| hinge(-value)).sum::<f64>()
        };
        self.weight * (0..faces.nrows()).map(beyond).sum::<f64>() - faces.determinant().abs().ln()
    }

    /// The Newton step `E`. Faces are coupled only by the multiplier that keeps its columns' sums zero.
    fn step(&self, faces: &DMatrix<f64>, rounding: f64) -> Option<DMatrix<f64>> {
        let (rank, free) = (faces.nrows(), faces.nrows() - self.held);
        let moving = faces.rows(self.held, free).transpose();
        let mut systems = Vec::new();
        for face in 0..rank {
            let (clearance, normal) = (self.clearance(faces, face), faces.row(face).normalize());
            let beyond: Vec<usize> = (0..clearance.len()).filter(|&n| clearance[n] < 0.0).collect();
            let slopes =
                (self.points.coordinates.select_rows(&beyond) + self.allowance.select_rows(&beyond) * normal) * &moving;
            let depths = -clearance.select_rows(&beyond);
            let weighted = scale_rows(&slopes, &depths.map(|depth| self.weight / depth.max(rounding)));
            let descent = weighted.tr_mul(&depths) + DVector::from_fn(free, |k, _| f64::from(k + self.held == face));
            systems.push(((weighted.tr_mul(&slopes) + DMatrix::identity(free, free)).cholesky()?.inverse(), descent));
        }
        let compliance: DMatrix<f64> = systems.iter().map(|(inverse, _)| inverse).sum();
        let drift: DVector<f64> = systems.iter().map(|(inverse, descent)| inverse * descent).sum();
        let multiplier = compliance.cholesky()?.solve(&drift);
        let rows: Vec<_> = systems.iter().map(|(inverse, descent)| inverse * (descent - &multiplier)).collect();
        Some(DMatrix::from_fn(rank, rank, |face, k| if k < self.held { 0.0 } else { rows[face][k - self.held] }))
    }
}

/// The noise of a fraction, judged from the cloud's spread alone, so that all starts share one cost.
fn blur(points: &Points, typical: f64) -> f64 {
    let rank = points.coordinates.ncols();
    let mut weights = points.noise.map(|noise| (1.0 + (noise / typical).powi(2)).recip());
    weights /= weights.sum();
    let centre = points.coordinates.tr_mul(&weights);
    let centred = points.coordinates.map_with_location(|_, k, value| value - centre[k]);
    let (spreads, _) = eigen(scale_rows(&centred, &weights).tr_mul(&centred));
    let relative =
        spreads[..rank - 1].iter().map(|spread| (typical / spread.sqrt()).min(1.0)).sum::<f64>() / (rank - 1) as f64;
    // The deviation of a fraction in a uniformly filled simplex.
    relative * ((rank - 1) as f64 / (rank * rank * (rank + 1)) as f64).sqrt()
}
