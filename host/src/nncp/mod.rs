//! Non-negative CP decomposition (Dey et al. 2019) of data with two channel modes.
//!
//! Each component is a spectrum in either mode and an abundance in every pixel. One [`Survey`] of
//! the data draws a sample of pixels. Restarts and the choice of rank run on that sample, and only
//! the best fit is finished on all pixels, through a [`Backend`].
//!
//! ```
//! use fluomix::array::{Array, Axis, AxisKind};
//! use fluomix::{backend::Cpu, nncp, pixels::Pixels, progress::Silent};
//!
//! // Two dyes in three cuvettes, at two excitations and four emission bands.
//! let (excitation, emission) = ([[1.0, 0.2], [0.3, 1.0]], [[1.0, 0.0], [2.0, 0.5], [0.5, 2.0], [0.0, 1.0]]);
//! let mut values = Vec::<f32>::new();
//! for amount in [[1.0, 0.0], [0.5, 2.0], [0.0, 1.0]] {
//!     for (c, a) in excitation.iter().flat_map(|c| emission.iter().map(move |a| (c, a))) {
//!         values.push(amount[0] * c[0] * a[0] + amount[1] * c[1] * a[1]);
//!     }
//! }
//! let axes = [(AxisKind::Sample, 3), (AxisKind::Excitation, 2), (AxisKind::Emission, 4)];
//! let pixels = Pixels::new(&Array::row_major(values, axes.map(|(kind, len)| Axis::new(kind, len)).into()))?;
//!
//! let survey = nncp::Survey::take(&pixels, 0, 0, &Silent)?;
//! let fit = nncp::fit(&pixels.channels, &survey, &Cpu::new(&pixels), &nncp::Settings::default(), &[], &Silent)?;
//! assert!(fit.model.rank() == 2 && fit.relative_error < 1e-4);
//! # Ok::<(), fluomix::Error>(())
//! ```

mod absence;
mod ao_admm;
mod corcondia;
mod evidence;
mod factors;
mod gain;
mod problem;
mod sample;
mod search;
mod settings;
mod steps;
mod survey;
mod varpro;

pub use corcondia::CoreConsistency;
pub use evidence::Evidence;
pub use settings::{Settings, Solver};
pub use survey::Survey;

use self::problem::Problem;
use self::sample::Sample;
use self::search::{Data, Effort, Search};
use crate::backend::Backend;
use crate::model::{Method, Model};
use crate::pixels::Channels;
use crate::progress::Progress;
use crate::rank::Rank;
use crate::references::Known;
use crate::{Error, Result};

/// A decomposition, and how far to trust it.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The components. Their factors sum to one in each mode, so that an abundance is all the
    /// signal of its component. With sum-to-one abundances, the last mode carries the scale.
    pub model: Model,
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
    /// What the user should know before trusting the result.
    pub warnings: Vec<String>,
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
    Ok(evidence::choose_rank(&Search { problem: &problem, sample: &sample, settings, seed: survey.seed(), progress })?
        .0)
}

/// Decomposes the data that `survey` describes and `backend` holds. The first components keep the
/// emission spectra of `known`.
pub fn fit(
    channels: &Channels,
    survey: &Survey,
    backend: &dyn Backend,
    settings: &Settings,
    known: &[Known],
    progress: &dyn Progress,
) -> Result<Fit> {
    let solver = settings.checked_solver()?;
    let problem = Problem::new(channels, survey, known)?;
    let sample = Sample::new(survey);
    let search = Search { problem: &problem, sample: &sample, settings, seed: survey.seed(), progress };

    let (evidence, chosen, rank_reason) = match settings.rank {
        Rank::Auto => evidence::choose_rank(&search)?,
        Rank::Fixed(rank) => {
            problem.check_rank(rank)?;
            let found = search.best(rank, solver, None)?;
            (
                vec![Evidence { chosen: true, ..Evidence::new(&search, &found, None) }],
                found,
                "The rank was given.".into(),
            )
        }
    };
    let mut warnings = problem.warnings();
    if let Some(index) = absence::unneeded(&search, channels, survey, known, &chosen.state)? {
        let finding = format!("{} was not found: the fit is as good without it", known[index].name);
        if settings.rank == Rank::Auto {
            let mut fit = fit(channels, survey, backend, settings, &absence::without(known, index), progress)?;
            fit.warnings.push(format!("{finding}, so it is left out."));
            return Ok(fit);
        }
        warnings.push(format!("{finding}, so its map is arbitrary. Leave it out, or use --rank auto."));
    }
    let rank = chosen.state.factors.rank();
    let start = if chosen.solver == solver { chosen } else { search.best(rank, solver, None)? };

    progress.stage("Fitting all pixels", None);
    let data = Data { sample: &sample, all: Some((backend, survey.energy())) };
    let state = search.refine(solver, start.state.factors, &data, Effort::Final)?;
    if state.sums.abundance.max() <= 0.0 {
        return Err(Error::input("the data hold no positive signal; check their sign and the dark level"));
    }
    if !state.all_alive() {
        let remedy = "use a lower --rank, or drop a --known spectrum that is absent";
        return Err(Error::input(format!("the data do not hold {rank} components: one came out empty; {remedy}")));
    }

    let mut model = Model::new(Method::Nncp, channels.clone(), problem.components(&state, settings.sum_to_one));
    model.sum_to_one = settings.sum_to_one;
    if !state.converged {
        warnings.push(format!(
            "The fit did not converge in {} passes; raise --max-passes or lower the rank.",
            state.passes
        ));
    }
    warnings.extend(evidence.iter().filter(|entry| entry.chosen).filter_map(Evidence::warning));
    Ok(Fit {
        model,
        relative_error: (state.sums.squared_error / survey.energy()).sqrt(),
        core: CoreConsistency::new(&problem, &state),
        converged: state.converged,
        full_passes: state.passes,
        solver,
        evidence,
        rank_reason,
        warnings,
    })
}
