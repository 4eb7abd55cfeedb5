//! Signatures from the simplex that the pixels fill, after Pande et al. 2012.
//!
//! [`fit`] measures the noise and the signal's subspace on a sample of the pixels, projects all of
//! them on that subspace, scales each to unit sum, and finds the vertices of the simplex around them.
//!
//! ```
//! use fluomix::{nmf, pixels::Pixels, progress::Silent, simulate};
//! let small = simulate::Settings { size: Some([40, 40]), ..Default::default() };
//! let pixels = Pixels::new(&simulate::scene(simulate::Kind::Artery, &small)?.array())?;
//! assert_eq!(nmf::fit(&[pixels], &nmf::Settings::default(), 0, &Silent)?.model.rank(), 3);
//! # Ok::<(), fluomix::Error>(())
//! ```

mod cloud;
mod diagnosis;
mod pool;
mod simplex;
mod subspace;
#[cfg(test)]
mod tests;

use nalgebra::DMatrix;
use serde::Serialize;

pub use diagnosis::Vertex;
pub use pool::check_pooling;
pub use subspace::Evidence;

use crate::backend::{self, Choice, Sums, Workload};
use crate::model::{Component, Method, Model};
use crate::pixels::Pixels;
use crate::progress::Progress;
use crate::rank::{MAX_RANK, Rank};
use crate::references::Known;
use crate::{Error, Result};
use cloud::Cloud;
use pool::Pool;
use subspace::Subspace;

/// How often [`fit`] reads every pixel: to draw a sample, to project, and to measure the error.
pub const FULL_PASSES: usize = 3;
/// Pixels kept in [`Fit::scatter`].
const SCATTERED: usize = 3000;

/// How the vertices are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    /// The smallest simplex around the pixels; needs no pure pixel
    #[default]
    Sisal,
    /// The most extreme pixels; needs pure pixels of every component
    Vca,
}

/// What a user may choose.
#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(id = "nmf")]
pub struct Settings {
    /// The number of components, or auto
    #[arg(long, default_value_t, value_name = "N|auto")]
    pub rank: Rank,
    /// How the signatures are found
    #[arg(long, value_enum, default_value_t)]
    pub method: Algorithm,
    /// Spectra that are held as they are, for data with an emission mode alone. They count towards the rank.
    #[arg(skip)]
    #[serde(skip)]
    pub known: Vec<Known>,
}

/// A model, and how well the data determine it. Components are in the model's order throughout.
#[derive(Clone, Debug)]
pub struct Fit {
    /// Non-negative signatures of unit sum, over the channels that all inputs observe.
    pub model: Model,
    /// The norm of the residual over the norm of the data.
    pub relative_error: f64,
    /// Whether the search for the simplex came to rest.
    pub converged: bool,
    /// Why the data have this rank.
    pub evidence: Evidence,
    /// How well each signature is determined.
    pub vertices: Vec<Vertex>,
    /// The pixels that were bright enough to take part.
    pub lit_pixels: u64,
    /// The share of them that have lost much of their signal to missing values.
    pub impaired: f64,
    /// For each input, the values that are missing in the model's channels.
    pub missing: Vec<u64>,
    /// The fractions of some lit pixels, pixels by components; negative outside the simplex.
    pub scatter: DMatrix<f64>,
    /// Whether a quite different simplex fits as well.
    pub rivalled: bool,
    /// The names of the known spectra that the data do not show.
    pub absent: Vec<String>,
    /// Whether the rank was chosen from the data.
    pub automatic: bool,
}

/// Fits one model to the pixels of all inputs.
pub fn fit(inputs: &[Pixels], settings: &Settings, seed: u64, progress: &dyn Progress) -> Result<Fit> {
    let pool = Pool::new(inputs)?;
    let known = known_signatures(&pool, settings)?;
    let (subspace, evidence) = Subspace::find(pool.sample(seed, progress)?, settings.rank, &known, seed, progress)?;
    let cloud = Cloud::gather(&pool, &subspace, seed, progress)?;
    let automatic = settings.rank == Rank::Auto;
    if automatic {
        cloud.check_support()?;
    }
    let held = subspace.coordinates(&known);
    let simplex = match settings.method {
        Algorithm::Sisal => simplex::smallest(&cloud, &held, seed, progress)?,
        Algorithm::Vca => simplex::purest(&cloud, &held, seed)?,
    };

    let mut signatures = (&cloud.patterns * simplex.vertices()).map(|value| value.max(0.0));
    signatures.columns_mut(0, known.ncols()).copy_from(&known);
    signatures.column_iter_mut().for_each(|mut signature| signature /= signature.sum());
    if signatures.iter().any(|value| !value.is_finite()) {
        return Err(simplex::flat(signatures.ncols()));
    }

    let method = if settings.method == Algorithm::Vca { Method::Vca } else { Method::Sisal };
    let mut model = Model::new(method, pool.channels().clone(), Vec::new());
    let sums = residual_sums(&pool, &signatures, progress)?;
    let weight = |k: usize| signatures.column(k).norm() * (sums.abundance_gram[(k, k)] / cloud.counted as f64).sqrt();
    let mut order: Vec<usize> = (0..signatures.ncols()).collect();
    order.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    model.noise = subspace.channel_noise.clone();
    model.components.extend(order.iter().zip(1..).map(|(&k, place)| Component {
        name: settings.known.get(k).map_or_else(|| format!("Component {place}"), |known| known.name.clone()),
        weight: weight(k),
        signature: signatures.column(k).iter().copied().collect(),
        factors: Vec::new(),
    }));

    let vertices = diagnosis::vertices(&cloud, &simplex, known.ncols());
    let vertices: Vec<_> = order.iter().map(|&k| vertices[k]).collect();
    Ok(Fit {
        relative_error: (sums.squared_error / cloud.squares).sqrt(),
        converged: simplex.converged,
        rivalled: simplex.rivalled,
        absent: subspace.absent.iter().map(|&k| settings.known[k].name.clone()).collect(),
        automatic,
        scatter: simplex.fractions(&cloud.points.head(SCATTERED)).select_columns(&order),
        lit_pixels: cloud.lit,
        impaired: cloud.impaired,
        missing: cloud.missing,
        model,
        evidence,
        vertices,
    })
}

/// The known signatures with unit sum, channels by components, once the rank is found to suit them.
fn known_signatures(pool: &Pool, settings: &Settings) -> Result<DMatrix<f64>> {
    let (channels, count) = (pool.channels(), settings.known.len());
    let most = if let Rank::Fixed(rank) = settings.rank { rank } else { count };
    if most > channels.count().min(MAX_RANK) {
        return Err(Error::input(format!(
            "{} channels tell at most {} components apart, not {most}; lower --rank",
            channels.count(),
            channels.count().min(MAX_RANK)
        )));
    }
    if count > most {
        return Err(Error::input(format!("the rank counts the {count} known components too; raise --rank")));
    }
    let mut signatures = DMatrix::zeros(channels.count(), count);
    for (known, mut signature) in settings.known.iter().zip(signatures.column_iter_mut()) {
        if known.emission.len() != channels.cells() {
            return Err(Error::input(format!(
                "a known emission spectrum is only part of a signature over {channels}; nncp can hold that part fixed"
            )));
        }
        signature.iter_mut().zip(&channels.observed).for_each(|(value, &cell)| *value = known.emission[cell]);
        if !signature.sum().is_normal() {
            return Err(Error::input(format!(
                "the known spectrum `{}` has no signal in the data's channels",
                known.name
            )));
        }
        signature /= signature.sum();
    }
    Ok(signatures)
}

/// The sums of one exact non-negative pass over all inputs.
fn residual_sums(pool: &Pool, signatures: &DMatrix<f64>, progress: &dyn Progress) -> Result<Sums> {
    progress.stage("Measuring the error", Some(pool.inputs.len() as u64));
    let (channels, rank) = signatures.shape();
    let mut sums = Sums::zero(channels, rank);
    for pixels in &pool.inputs {
        let backend = backend::open(pixels, Choice::Cpu, Workload { passes: 1, rank })?;
        sums += &backend.pass(signatures, backend::Rule::Nnls)?;
        progress.step(1)?;
    }
    Ok(sums)
}
