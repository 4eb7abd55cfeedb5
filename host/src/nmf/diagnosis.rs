//! Whether the data determine the simplex, and what to tell the user if they do not.

use serde::Serialize;

use super::Fit;
use super::cloud::Cloud;
use super::simplex::Simplex;
use crate::model::Method;

/// A face with less of the density of a uniformly filled simplex only touches the tail of the cloud.
const LEAST_FILL: f64 = 0.15;
/// A face with a greater share of the pixels well beyond it cuts through the cloud.
const MOST_OUTSIDE: f64 = 0.05;

/// Along a weaker eigenvector, the cloud is hardly twice as wide as its noise.
const LEAST_EIGENVALUE: f64 = 5.0;

/// How well the data determine one signature.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Vertex {
    /// Whether the pixels fill the simplex enough to fix it.
    pub fixed: bool,
    /// The density of pixels at the emptiest face through it, beside that of a uniformly filled simplex.
    pub fill: f64,
    /// The largest share of pixels that lies beyond a face through it by more than noise explains.
    pub outside: f64,
    /// The standard deviation of its fraction in a typical pixel.
    pub fraction_noise: f64,
}

/// Judges each vertex by the faces that meet in it. The first `held` need no data.
pub fn vertices(cloud: &Cloud, simplex: &Simplex, held: usize) -> Vec<Vertex> {
    let (points, rank) = (&cloud.points, simplex.faces.nrows());
    let fractions = simplex.fractions(points);
    let face = |face: usize| {
        let (steepness, mut near, mut uniform, mut outside) = (simplex.faces.row(face).norm(), 0.0, 0.0, 0.0);
        for (&fraction, noise) in fractions.column(face).iter().zip(&points.noise) {
            let band = (2.0 * noise * steepness).clamp(0.02, 1.0);
            // Noisy pixels fill any band, and say little.
            near += f64::from(fraction < band) / (band * band);
            uniform += (1.0 - (1.0 - band).powi(rank as i32 - 1)) / (band * band);
            outside += f64::from(fraction < -1.5 * band) / points.len() as f64;
        }
        (near / uniform, outside)
    };
    let (faces, typical): (Vec<_>, _) = ((0..rank).map(face).collect(), points.typical_noise());
    let centre = fractions.row_mean();
    let vertex = |k: usize| {
        let through = || faces.iter().enumerate().filter(|&(face, _)| face != k).map(|(_, face)| face);
        let fill = through().map(|face| face.0).reduce(f64::min).unwrap_or(1.0);
        let outside = through().map(|face| face.1).fold(0.0, f64::max);
        Vertex {
            fixed: k < held || (fill >= LEAST_FILL && outside <= MOST_OUTSIDE && !simplex.rivalled),
            fill,
            outside,
            fraction_noise: typical * (simplex.faces.row(k) - simplex.faces.row_sum() * centre[k]).norm(),
        }
    };
    (0..rank).map(vertex).collect()
}

impl Fit {
    /// Reasons to doubt the result, each with what would help.
    pub fn warnings(&self) -> Vec<String> {
        let Self { model, evidence, vertices, .. } = self;
        let (rank, significant) = (model.rank(), evidence.significant + self.absent.len());
        let named = |doubtful: fn(&Vertex) -> bool| {
            let components = model.components.iter().zip(vertices).filter(|(_, vertex)| doubtful(vertex));
            Some(components.map(|(component, _)| component.name.as_str()).collect::<Vec<_>>().join(", "))
                .filter(|names| !names.is_empty())
        };
        let mut warnings = Vec::new();
        if !self.absent.is_empty() {
            warnings.push(format!(
                "The data show no separate signal of {}. Such a dye is absent, too weak, or has another spectrum here.",
                self.absent.join(", ")
            ));
        }
        if model.noise.is_none() {
            warnings.push(
                "There are too few channels or pixels to measure the noise, so nothing confirms the rank.".into(),
            );
        } else if self.automatic && rank + 1 == model.channels.count() {
            warnings.push(format!(
                "{0} channels cannot confirm rank {rank}: what was taken for noise may be a further component. \
                 If the sample holds {0}, give --rank {0}.",
                rank + 1
            ));
        } else if !evidence.clear {
            warnings.push(format!(
                "The eigenvalues fall to the noise without a step, as they do when signatures vary from place to \
                 place, so the data do not confirm rank {rank}."
            ));
        } else if significant < rank {
            warnings.push(format!(
                "Only {} of the {rank} components rise above the noise; the others may be noise.",
                evidence.significant
            ));
        } else if significant > rank {
            warnings.push(format!(
                "{} components rise above the noise, and rank {rank} leaves some in the residual.",
                evidence.significant
            ));
        }
        if let Some(names) = named(|vertex| !vertex.fixed) {
            let remedy = if model.method == Method::Vca {
                "VCA needs pure pixels; --method sisal does not."
            } else if self.rivalled {
                "A quite different simplex fits as well. Pool more varied samples."
            } else {
                "The true signatures may be purer, and the fractions less extreme. Pool more varied samples."
            };
            warnings.push(format!("The pixels do not fill the simplex enough to fix {names}. {remedy}"));
        }
        if let Some(names) = named(|vertex| vertex.fraction_noise > 0.15) {
            warnings.push(format!(
                "Noise moves a typical pixel's fraction of {names} by more than 0.15; --bin would lower it."
            ));
        }
        let shown = rank - self.absent.len();
        if model.noise.is_some()
            && significant >= rank
            && shown > 2
            && evidence.eigenvalues[shown - 1] < LEAST_EIGENVALUE
        {
            warnings.push(
                "Noise rounds off the corners of the cloud, so the simplex may be turned; --bin would sharpen it."
                    .into(),
            );
        }
        if self.impaired > 0.25 {
            warnings.push(format!(
                "Strong channels are saturated or missing in {:.0}% of the lit pixels, which can bias the signatures.",
                100.0 * self.impaired
            ));
        }
        if !self.converged {
            warnings.push("The search for the simplex stopped before it came to rest.".into());
        }
        warnings
    }
}
