//! Vertex component analysis (Nascimento and Bioucas-Dias 2005), with an allowance for noise.

use nalgebra::{DMatrix, DVector};
use rand::Rng;
use rand_distr::StandardNormal;

use crate::methods::nmf::cloud::Points;

const DRAWS: usize = 32;
/// A point's reach is discounted by this many times its noise, or the dimmest would always win.
const DISCOUNT: f64 = 4.0;
/// Points within this many times a vertex's noise are taken for copies of it.
const RADIUS: f64 = 2.5;

/// For each free vertex, the point furthest along a random direction across the vertices so far.
/// Gives the vertices, a column each, and those points.
pub fn extremes(points: &Points, held: &DMatrix<f64>, random: &mut impl Rng) -> (DMatrix<f64>, Vec<usize>) {
    let rank = held.nrows();
    let mut vertices = held.clone().resize_horizontally(rank, 0.0);
    if held.ncols() == 0 && rank > 1 {
        vertices.set_column(0, &points.coordinates.row_mean_tr());
    }
    let choose = |k: usize| {
        let spanned = vertices.columns(0, k.max(1)).into_owned().qr().q();
        let mut direction = DVector::from_fn(rank, |_, _| random.sample(StandardNormal));
        direction -= &spanned * spanned.tr_mul(&direction);
        let along = &points.coordinates * direction.try_normalize(0.0).unwrap_or(direction);
        let point = along.zip_map(&points.noise, |along, noise| along.abs() - DISCOUNT * noise).imax();
        vertices.set_column(k, &points.coordinates.row(point).transpose());
        point
    };
    let chosen = (held.ncols()..rank).map(choose).collect();
    (vertices, chosen)
}

/// The largest simplex of many draws. An extreme point owes part of its place to noise, so each
/// free vertex then moves to the mean of the points that noise cannot tell from it.
pub fn denoised(points: &Points, held: &DMatrix<f64>, random: &mut impl Rng) -> DMatrix<f64> {
    let volume = |(vertices, _): &(DMatrix<f64>, _)| vertices.determinant().abs();
    let draws = (0..DRAWS).map(|_| extremes(points, held, random));
    let largest = draws.reduce(|best, draw| if volume(&draw) > volume(&best) { draw } else { best });
    let (mut vertices, chosen) = largest.expect("there are draws");
    let extremes = vertices.clone();
    for (k, point) in (held.ncols()..).zip(chosen) {
        let others = extremes.column_iter().enumerate().filter(|&(other, _)| other != k);
        let nearest = others.map(|(_, other)| other.metric_distance(&extremes.column(k))).fold(f64::INFINITY, f64::min);
        let radius = (RADIUS * points.noise[point]).min(0.25 * nearest);
        for _ in 0..3 {
            let weights = points.noise.map_with_location(|n, _, noise| {
                let distance: f64 =
                    (0..vertices.nrows()).map(|d| (points.coordinates[(n, d)] - vertices[(d, k)]).powi(2)).sum();
                if distance <= radius * radius { noise.powi(-2) } else { 0.0 }
            });
            if weights.sum() > 0.0 {
                vertices.set_column(k, &(points.coordinates.tr_mul(&weights) / weights.sum()));
            }
        }
    }
    vertices
}
