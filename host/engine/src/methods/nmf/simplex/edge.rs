//! Moves a face from around the points to where they would end without noise.
//!
//! The hinge encloses the noise too. That is harmless where points thin out towards a face, but
//! where a component is absent from many pixels they pile up on it, and half of them belong outside.
//! Near a face, their density at `t` deviations inside is `Φ(t) + pile φ(t)`, and the face is fitted
//! to that by maximum likelihood.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use super::faces::Simplex;
use crate::methods::nmf::cloud::Points;
use crate::numeric::scale_rows;

/// The points that are fitted, in deviations inside the face.
const WINDOW: Range<f64> = -4.0..1.5;
/// The density of outliers, beside that just inside the face.
const OUTLIERS: f64 = 2e-3;
/// How far the hinge's face is expected to be off, in deviations: as a whole, and by tilting.
const PRIOR_SHIFT: f64 = 2.0;
const PRIOR_TILT: f64 = 0.3;
/// The hinge is the more precise of the two, so it stands unless the edge is this far from it.
const LEAST_MOVE: f64 = 1.25;
/// The same for an edge that is measured well: by this many points, in a cloud this many deviations wide.
const LEAST_MOVE_IF_SHARP: f64 = 0.5;
const SHARP_POINTS: f64 = 600.0;
const SHARP_SPREAD: f64 = 8.0;
const ROUNDS: usize = 12;

/// The simplex with each face at the edge of the points, where they show one elsewhere.
pub fn settle(points: &Points, simplex: &Simplex, held: usize) -> Simplex {
    let mut settled = simplex.clone();
    for face in 0..simplex.faces.nrows() {
        if let Some(moved) = fit_face(points, &simplex.faces, face, held) {
            settled.faces.set_row(face, &moved.transpose());
        }
    }
    // Scale the faces so that fractions sum to one again.
    let sums = (simplex.faces.row_sum() * settled.vertices()).transpose();
    if sums.iter().all(|&sum| sum > 0.0) {
        Simplex { faces: scale_rows(&settled.faces, &sums), ..settled }
    } else {
        simplex.clone()
    }
}

fn fit_face(points: &Points, faces: &DMatrix<f64>, face: usize, held: usize) -> Option<DVector<f64>> {
    let normal = faces.row(face).transpose();
    let sharpness = points.noise.map(|noise| (noise * normal.norm()).max(1e-3).recip());
    let depths = (&points.coordinates * &normal).component_mul(&sharpness);
    // A cloud hardly wider than its noise is all edge.
    let others: Vec<usize> = (held..faces.nrows()).filter(|&other| other != face).collect();
    let spread = depths.variance().sqrt();
    if spread < 2.5 || others.is_empty() {
        return None;
    }
    // Tilting along directions across the normal leaves each point's noise independent of its lever.
    let mut tilts = faces.select_rows(&others).transpose();
    tilts -= &normal * (normal.tr_mul(&tilts) / normal.norm_squared());
    let near: Vec<usize> = (0..points.len()).filter(|&n| depths[n] < 20.0).collect();
    let levers = scale_rows(&(points.coordinates.select_rows(&near) * &tilts), &sharpness.select_rows(&near));
    let start = depths.select_rows(&near);

    let (mut amounts, mut worthwhile) = (DVector::zeros(others.len()), false);
    for _ in 0..ROUNDS {
        let depths = &start + &levers * &amounts;
        let window: Vec<usize> = (0..depths.len()).filter(|&n| WINDOW.contains(&depths[n])).collect();
        if window.len() < 4 * faces.nrows() {
            return None;
        }
        let (profile, levers, count) =
            (Profile::of(depths.as_slice()), levers.select_rows(&window), window.len() as f64);
        let (mean, moments) = (levers.row_mean_tr(), levers.tr_mul(&levers) / count);
        let shift = &mean * mean.transpose();
        let prior = (&moments - &shift) / PRIOR_TILT.powi(2) + shift / PRIOR_SHIFT.powi(2);
        let (expected, information) = profile.score_moments();
        let scores = depths.select_rows(&window).map(|depth| profile.at(depth).1 - expected);
        let step =
            (&moments * (information * count) + &prior).cholesky()?.solve(&(levers.tr_mul(&scores) - prior * &amounts));
        let length = |change: &DVector<f64>| change.dot(&(&moments * change)).sqrt();
        amounts += &step / length(&step).max(1.0);
        let sharp = count >= SHARP_POINTS && spread >= SHARP_SPREAD;
        worthwhile = profile.pile > 0.5 || length(&amounts) > if sharp { LEAST_MOVE_IF_SHARP } else { LEAST_MOVE };
    }
    worthwhile.then(|| normal + tilts * amounts)
}

/// The density of points near a face.
struct Profile {
    /// The points on the face itself, beside those within one deviation behind it.
    pile: f64,
}

impl Profile {
    /// A plain edge has as many points up to 2 deviations inside as from 2 to 4. The pile is what
    /// exceeds that beyond doubt.
    fn of(depths: &[f64]) -> Self {
        let count = |range: Range<f64>| depths.iter().filter(|depth| range.contains(depth)).count() as f64;
        let (outer, inner) = (count(WINDOW.start..2.0), count(2.0..4.0) + 1.0);
        Self { pile: (2.0 * (outer - inner - 2.0 * (outer + inner).sqrt()) / inner).clamp(0.0, 30.0) }
    }

    /// The density at a depth, and the slope of its logarithm.
    fn at(&self, depth: f64) -> (f64, f64) {
        let bell = (-0.5 * depth * depth).exp() / TAU.sqrt();
        let density = 0.5 * libm::erfc(-depth * FRAC_1_SQRT_2) + self.pile * bell + OUTLIERS * (1.0 + self.pile);
        (density, bell * (1.0 - self.pile * depth) / density)
    }

    /// The mean and the variance of that slope over the window.
    fn score_moments(&self) -> (f64, f64) {
        const STEPS: u32 = 100;
        let depths = (0..STEPS)
            .map(|step| WINDOW.start + (WINDOW.end - WINDOW.start) * (f64::from(step) + 0.5) / f64::from(STEPS));
        let moment = |power| {
            depths.clone().map(|depth| self.at(depth)).map(|(density, slope)| density * slope.powi(power)).sum::<f64>()
        };
        let mean = moment(1) / moment(0);
        (mean, moment(2) / moment(0) - mean * mean)
    }
}
