//! A simplex, held as its faces.

use nalgebra::DMatrix;

use crate::methods::nmf::cloud::Points;

/// A simplex in the plane of unit sums. Vertices that are held come first.
#[derive(Clone)]
pub struct Simplex {
    /// Row `k` gives a point's fraction of vertex `k`, which is zero on the opposite face.
    pub faces: DMatrix<f64>,
    pub converged: bool,
    /// Whether a quite different simplex fits as well.
    pub rivalled: bool,
}

impl Simplex {
    pub fn with_vertices(vertices: DMatrix<f64>) -> Option<Self> {
        let faces = vertices.try_inverse().filter(|faces| faces.iter().all(|value| value.is_finite()))?;
        Some(Self { faces, converged: true, rivalled: false })
    }

    /// The vertices, a column each; NaN if the simplex is flat.
    pub fn vertices(&self) -> DMatrix<f64> {
        self.faces.clone().try_inverse().unwrap_or_else(|| &self.faces * f64::NAN)
    }

    /// Points by vertices.
    pub fn fractions(&self, points: &Points) -> DMatrix<f64> {
        &points.coordinates * self.faces.transpose()
    }

    /// The simplex with its free vertices mirrored in its centre.
    pub fn reflected(&self, held: usize) -> Option<Self> {
        let vertices = self.vertices();
        let centre = vertices.column_mean();
        let mirror = |row: usize, k, value| if k < held { value } else { 2.0 * centre[row] - value };
        Self::with_vertices(vertices.map_with_location(mirror))
    }

    /// Whether some vertex of `other` is far from all of ours.
    pub fn differs_from(&self, other: &Self) -> bool {
        (&self.faces * other.vertices()).column_iter().any(|fractions| fractions.lp_norm(1) - fractions.max() > 0.4)
    }
}
