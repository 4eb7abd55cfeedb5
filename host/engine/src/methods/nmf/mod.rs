//! Signatures from the simplex that the pixels fill, after Pande et al. 2012.
//!
//! [`fit`] measures the noise and the signal's subspace on a sample of the pixels, projects all of
//! them on that subspace, scales each to unit sum, and finds the vertices of the simplex around them.

mod cloud;
mod diagnosis;
mod pool;
mod simplex;
mod subspace;
#[cfg(test)]
mod tests;

pub use diagnosis::Diagnostics;
pub use simplex::fill::Vertex;
pub use subspace::Evidence;

use nalgebra::DMatrix;
use serde::Serialize;

use crate::backend::{Backend, Cpu, Rule, Sums};
use crate::model::references::Known;
use crate::model::{Component, MAX_RANK, Method, Model, Rank};
use crate::numeric::order_by;
use crate::{Analysis, Error, Pixels, Progress, Refusal, Result, refuse_if};
use cloud::Cloud;
use pool::Pool;
use subspace::Subspace;

/// How often [`fit`] reads every pixel: to draw a sample, to project, and to measure the error.
pub const FULL_PASSES: usize = 3;
/// Pixels kept in [`Diagnostics::scatter`].
const SCATTERED: usize = 3000;

crate::choice! {
    /// How the vertices are found.
    #[derive(Default)]
    pub enum Algorithm {
        /// The smallest simplex around the pixels; needs no pure pixel
        #[default]
        Sisal,
        /// The most extreme pixels; needs pure pixels of every component
        Vca,
    }
}

/// What a user may choose.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Settings {
    /// The number of components.
    pub rank: Rank,
    /// How the signatures are found.
    pub method: Algorithm,
    /// Spectra that are held as they are, for data with an emission mode alone. They count towards the rank.
    #[serde(skip)]
    pub known: Vec<Known>,
}

/// Fits non-negative signatures of unit sum to the pixels of all inputs, over the channels that all observe.
pub fn fit(
    inputs: &[Pixels],
    settings: &Settings,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Analysis<Diagnostics>> {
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
        return Err(pool::flat(signatures.ncols()));
    }

    let method = if settings.method == Algorithm::Vca { Method::Vca } else { Method::Sisal };
    let mut model = Model::new(method, pool.channels().clone(), Vec::new());
    let sums = residual_sums(&pool, &signatures, progress)?;
    let weight = |k: usize| signatures.column(k).norm() * (sums.abundance_gram[(k, k)] / cloud.counted as f64).sqrt();
    let order = order_by(signatures.ncols(), |k| -weight(k));
    model.noise = subspace.channel_noise.clone();
    model.components.extend(order.iter().zip(1..).map(|(&k, place)| Component {
        name: settings.known.get(k).map_or_else(|| format!("Component {place}"), |known| known.name.clone()),
        weight: weight(k),
        signature: signatures.column(k).iter().copied().collect(),
        factors: Vec::new(),
    }));

    let vertices = simplex::fill::vertices(&cloud, &simplex, known.ncols());
    let vertices: Vec<_> = order.iter().map(|&k| vertices[k]).collect();
    let diagnostics = Diagnostics {
        relative_error: (sums.squared_error / cloud.squares).sqrt(),
        converged: simplex.converged,
        rivalled: simplex.rivalled,
        absent: subspace.absent.iter().map(|&k| settings.known[k].name.clone()).collect(),
        automatic,
        scatter: simplex.fractions(&cloud.points.head(SCATTERED)).select_columns(&order),
        lit_pixels: cloud.lit,
        impaired: cloud.impaired,
        missing: cloud.missing,
        excluded_pixels: pool.inputs.iter().map(Pixels::count).sum::<usize>() - cloud.counted as usize,
        matches: Vec::new(),
        decays: Vec::new(),
        evidence,
        vertices,
    };
    let warnings = diagnostics.warnings(&model);
    Ok(Analysis::new(model, diagnostics, warnings))
}

/// The known signatures with unit sum, channels by components, once the rank is found to suit them.
fn known_signatures(pool: &Pool, settings: &Settings) -> Result<DMatrix<f64>> {
    let (channels, count) = (pool.channels(), settings.known.len());
    let rank = if let Rank::Fixed(rank) = settings.rank { rank } else { count };
    let most = channels.count().min(MAX_RANK);
    refuse_if!(rank > most, Refusal::RankAboveChannels { rank, channels: channels.count(), most });
    refuse_if!(count > rank, Refusal::RankBelowKnown { rank, known: count });
    let mut signatures = DMatrix::zeros(channels.count(), count);
    for (known, mut signature) in settings.known.iter().zip(signatures.column_iter_mut()) {
        refuse_if!(
            known.emission.len() != channels.cells(),
            "a known emission spectrum is only part of a signature over {channels}; nncp can hold that part fixed"
        );
        signature.iter_mut().zip(&channels.observed).for_each(|(value, &cell)| *value = known.emission[cell]);
        if !signature.sum().is_normal() {
            let name = &known.name;
            return Err(Error::input(format!("the known spectrum `{name}` has no signal in the data's channels")));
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
        sums += &Cpu::new(pixels).pass(signatures, Rule::Nnls)?;
        progress.step(1)?;
    }
    Ok(sums)
}
