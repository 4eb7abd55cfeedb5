//! The whole fit: the search on the sample, and its finish on all pixels.

use super::absence;
use super::corcondia::CoreConsistency;
use super::evidence::{self, Evidence};
use super::problem::{self, Problem};
use super::sample::Sample;
use super::settings::{Settings, Solver};
use super::state::Search;
use crate::model::references::{Known, Match};
use crate::model::{Method, Model, Rank};
use crate::{Analysis, Backend, Channels, Progress, Refusal, Result, Survey, Warning, refuse_if};

/// How far to trust a decomposition.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    /// The norm of the residual over the norm of the data, on observed values.
    pub relative_error: f64,
    /// CORCONDIA and the core, on all pixels.
    pub core: CoreConsistency,
    /// Whether the solver met its tolerance.
    pub converged: bool,
    /// The solver's passes over all pixels.
    pub full_passes: usize,
    /// The solver that ran.
    pub solver: Solver,
    /// What each rank that was tried showed, on the sample.
    pub evidence: Vec<Evidence>,
    /// Why this rank, in a sentence.
    pub rank_reason: String,
    /// The values that are missing in observed channels.
    pub missing_values: u64,
    /// The pixels that have no value.
    pub excluded_pixels: usize,
    /// Each component's best match in a library, once they are named after one.
    pub matches: Vec<Match>,
}

/// Refuses, before any pixel is read, channels and settings that no decomposition can take.
pub fn check(channels: &Channels, settings: &Settings) -> Result<()> {
    problem::two_modes(channels).and(settings.checked_solver()).map(drop)
}

/// The automatic choice of rank alone, which needs no more than the survey.
pub fn rank_evidence(
    channels: &Channels,
    survey: &Survey,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<Vec<Evidence>> {
    settings.checked_solver()?;
    let (problem, sample) = (Problem::new(channels, survey, &[])?, Sample::new(survey));
    let search = Search { problem: &problem, settings, sample: &sample, all: None, seed: survey.seed, progress };
    Ok(evidence::choose_rank(&search)?.0)
}

/// Decomposes the data that `survey` describes and `backend` holds. The first components keep the
/// emission spectra of `known`.
///
/// Factors sum to one in each mode, so that an abundance is all the signal of its component. With
/// sum-to-one abundances, the last mode carries the scale.
pub fn fit(
    channels: &Channels,
    survey: &Survey,
    backend: &dyn Backend,
    settings: &Settings,
    known: &[Known],
    progress: &dyn Progress,
) -> Result<Analysis<Diagnostics>> {
    let solver = settings.checked_solver()?;
    let problem = Problem::new(channels, survey, known)?;
    let sample = Sample::new(survey);
    let search = Search { problem: &problem, settings, sample: &sample, all: None, seed: survey.seed, progress };

    let (evidence, chosen, rank_reason) = match settings.rank {
        Rank::Auto => evidence::choose_rank(&search)?,
        Rank::Fixed(rank) => {
            problem.check_rank(rank)?;
            let found = search.best(rank, solver, None)?;
            let entry = Evidence { chosen: true, ..Evidence::new(&search, &found, None) };
            (vec![entry], found, "The rank was given.".into())
        }
    };
    let mut warnings = problem.warnings();
    if let Some(index) = absence::unneeded(&search, survey, &chosen.state)? {
        let name = known[index].name.clone();
        if settings.rank == Rank::Auto {
            let mut fit = fit(channels, survey, backend, settings, &absence::without(known, index), progress)?;
            fit.warnings.push(Warning::KnownLeftOut { name });
            return Ok(fit);
        }
        warnings.push(Warning::KnownNotFound { name });
    }
    let rank = chosen.state.factors.rank();
    let start = if chosen.solver == solver { chosen } else { search.best(rank, solver, None)? };

    progress.stage("Fitting all pixels", None);
    let state = Search { all: Some((backend, survey.energy)), ..search }.refine(solver, start.state.factors)?;
    refuse_if!(
        state.sums.abundance.max() <= 0.0,
        "the data hold no positive signal; check their sign and the dark level"
    );
    refuse_if!(!state.all_alive(), Refusal::EmptyComponent { rank });

    let components = problem.components(state.factors.clone(), &state.sums, settings.sum_to_one);
    let model = Model { sum_to_one: settings.sum_to_one, ..Model::new(Method::Nncp, channels.clone(), components) };
    warnings.extend((!state.converged).then_some(Warning::NotConverged { passes: state.passes }));
    warnings.extend(evidence.iter().filter(|entry| entry.chosen).filter_map(Evidence::warning));
    let diagnostics = Diagnostics {
        relative_error: (state.sums.squared_error / survey.energy).sqrt(),
        core: CoreConsistency::new(&problem, &state),
        converged: state.converged,
        full_passes: state.passes,
        solver,
        evidence,
        rank_reason,
        missing_values: survey.missing_values,
        excluded_pixels: survey.excluded_pixels,
        matches: Vec::new(),
    };
    Ok(Analysis { backend: Some(backend.name()), ..Analysis::new(model, diagnostics, warnings) })
}
