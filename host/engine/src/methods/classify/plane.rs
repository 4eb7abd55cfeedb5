//! A plane through the features, on which a classifier's decision regions can be drawn.

use nalgebra::{DMatrix, DVector};

use super::examples::Examples;
use crate::model::Classifier;
use crate::numeric::eigen;

/// Points of the plane have the features `origin + axes * point`.
pub struct Plane<'a> {
    classifier: &'a Classifier,
    origin: DVector<f64>,
    axes: DMatrix<f64>,
    /// Gives the point for features less the origin.
    projection: DMatrix<f64>,
    /// Whether the coordinates are the first two of three fractions.
    pub is_simplex: bool,
}

impl<'a> Plane<'a> {
    /// The simplex of three fractions. Otherwise the two directions of standardised features that
    /// the scores change most along, which show the whole classifier for up to three classes.
    pub fn new(classifier: &'a Classifier, examples: &Examples) -> Self {
        /// Lets the features' spread choose only a direction that the scores leave open.
        const TIE_BREAK: f64 = 1e-9;
        let (regression, width) = (&classifier.regression, examples.width);
        if classifier.reads_abundance() && width == 3 {
            let axes = DMatrix::from_column_slice(3, 2, &[1.0, 0.0, -1.0, 0.0, 1.0, -1.0]);
            let origin = DVector::from_column_slice(&[0.0, 0.0, 1.0]);
            return Self { classifier, origin, axes, projection: DMatrix::identity(2, 3), is_simplex: true };
        }
        let (origin, scale) = (DVector::from_vec(regression.mean.clone()), DVector::from_vec(regression.scale.clone()));
        let mut moments = DMatrix::zeros(width, width);
        for weights in regression.coefficients.iter().map(|weights| DVector::from_column_slice(weights)) {
            moments.ger(1.0, &weights, &weights, 1.0);
        }
        let weight = TIE_BREAK * moments.trace() / examples.pixels.len() as f64;
        for index in 0..examples.pixels.len() {
            let standardised = (DVector::from_iterator(width, examples.row(index)) - &origin).component_div(&scale);
            moments.ger(weight, &standardised, &standardised, 1.0);
        }
        let (_, directions) = eigen(moments);
        let direction = |feature: usize, axis: usize| directions.get((feature, axis)).copied().unwrap_or(0.0);
        Self {
            classifier,
            origin,
            axes: DMatrix::from_fn(width, 2, |feature, axis| direction(feature, axis) * scale[feature]),
            projection: DMatrix::from_fn(2, width, |axis, feature| direction(feature, axis) / scale[feature]),
            is_simplex: false,
        }
    }

    /// Where a pixel with these features is drawn.
    pub fn place(&self, features: impl Iterator<Item = f64>) -> [f64; 2] {
        let point = &self.projection * (DVector::from_iterator(self.origin.len(), features) - &self.origin);
        [point[0], point[1]]
    }

    /// The corners of the part of a convex polygon in which this class is the most probable.
    pub fn region(&self, class: usize, polygon: &[[f64; 2]]) -> Vec<[f64; 2]> {
        let lead = |point: [f64; 2], rival: usize| {
            let features = &self.origin + &self.axes * DVector::from_column_slice(&point);
            let scores: Vec<f64> = self.classifier.regression.scores(features.iter().copied()).collect();
            scores[class] - scores[rival]
        };
        (0..self.classifier.classes.len()).fold(polygon.to_vec(), |corners, rival| {
            let mut kept = Vec::new();
            for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
                let (here, there) = (lead(from, rival), lead(to, rival));
                kept.extend((here >= 0.0).then_some(from));
                let crossing = || [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * here / (here - there));
                kept.extend(((here >= 0.0) != (there >= 0.0)).then(crossing));
            }
            kept
        })
    }
}
