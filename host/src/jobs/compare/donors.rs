//! Decomposes the donors one after another, so that only one is ever in memory.

use std::path::PathBuf;

use super::Options;
use super::cache::Entry;
use crate::Result;
use crate::backend::{self, Backend, Workload};
use crate::compare::{Cohort, Donor, RankTrial, check_alike, common_rank};
use crate::jobs::input::{self, Input};
use crate::jobs::{self, Context};
use crate::model::Model;
use crate::nncp::{self, Survey};
use crate::output::{Directory, Folder, Maps, distinct_names};
use crate::pixels::Stored;
use crate::progress::Progress;
use crate::rank::Rank;

/// The longest side of a donor's maps in the report.
const THUMBNAIL: usize = 256;

/// The donors' matched fits, and what else the outputs say of each.
pub struct Decomposed {
    pub cohort: Cohort,
    /// The ranks tried for each donor; empty if the rank was given.
    pub trials: Vec<Vec<RankTrial>>,
    pub maps: Vec<Maps>,
    pub inputs: Vec<input::Summary>,
    pub backend: String,
}

/// Fits every donor at one rank, and writes its spectra and maps to a subfolder.
pub fn decompose(files: &[PathBuf], options: &Options, folder: &Folder, context: &Context) -> Result<Decomposed> {
    let run = Run { files, names: distinct_names(files), options, folder, context };
    run.check_all()?;
    let (mut settings, mut trials) = (options.decomposition.clone(), Vec::new());
    if settings.rank == Rank::Auto {
        for index in 0..files.len() {
            trials.push(run.with_donor(index, |input, context| run.try_ranks(input, context))?);
        }
        settings.rank = Rank::Fixed(common_rank(&trials));
        context.progress.note(&format!("The donors' median rank is {}.", settings.rank));
    }

    let directories = folder.for_inputs(files)?;
    let (mut donors, mut maps, mut inputs, mut backend_name) = (Vec::new(), Vec::new(), Vec::new(), String::new());
    for (index, directory) in directories.iter().enumerate() {
        run.with_donor(index, |input, context| {
            let survey = Survey::take(&input.pixels, 0, context.seed, context.progress)?;
            let backend = backend::open(&input.pixels, context.backend, settings.workload()?)?;
            let donor = run.fit(input, &survey, &*backend, &settings, context)?;
            maps.push(write(directory, &donor.model, &*backend, input, context)?);
            inputs.push(input.summary_counted(survey.missing_values()));
            donors.push(donor);
            backend_name = backend.name();
            Ok(())
        })?;
    }

    // Most donors' own order is the cohort's, which spares them a second reading.
    let cohort = Cohort::new(run.names.clone(), donors)?;
    for index in (0..files.len()).filter(|&index| cohort.reordered(index)) {
        maps[index] = run.with_donor(index, |input, context| {
            let backend = backend::open(&input.pixels, context.backend, Workload { passes: 1, rank: cohort.rank() })?;
            write(&directories[index], &cohort.donors[index].model, &*backend, input, context)
        })?;
    }
    Ok(Decomposed { cohort, trials, maps, inputs, backend: backend_name })
}

fn write(
    directory: &Directory,
    model: &Model,
    backend: &dyn Backend,
    input: &Input,
    context: &Context,
) -> Result<Maps> {
    let maps = jobs::nncp::write(directory, model, backend, &input.pixels.shape, None, context)?;
    Ok(Maps { abundance: maps.abundance.reduced(THUMBNAIL), residual: maps.residual.reduced(THUMBNAIL), ..maps })
}

struct Run<'a> {
    files: &'a [PathBuf],
    names: Vec<String>,
    options: &'a Options,
    folder: &'a Folder,
    context: &'a Context<'a>,
}

impl Run<'_> {
    /// Opens every donor, so that a bad one is named before any is fitted.
    fn check_all(&self) -> Result<()> {
        self.context.progress.stage("Checking the donors", Some(self.files.len() as u64));
        let mut first = None;
        for file in self.files {
            let mut check = || {
                let (_, channels, _) = Stored::new(&input::open(file, &self.options.input)?)?;
                nncp::check(&channels, &self.options.decomposition)?;
                check_alike(&channels, first.get_or_insert_with(|| channels.clone()), &self.names[0])
            };
            check().map_err(|error| error.in_file(file))?;
            self.context.progress.step(1)?;
        }
        Ok(())
    }

    /// Loads a donor and does `work` on it, with its name on the progress bar and in any refusal.
    fn with_donor<T>(&self, index: usize, work: impl FnOnce(&Input, &Context) -> Result<T>) -> Result<T> {
        let label = format!("{} ({} of {})", self.names[index], index + 1, self.files.len());
        let context = Context { progress: &Labelled { label, inner: self.context.progress }, ..*self.context };
        let file = &self.files[index];
        let input = input::load(file, &self.options.input, &context)?;
        work(&input, &context).map_err(|error| error.in_file(file))
    }

    fn try_ranks(&self, input: &Input, context: &Context) -> Result<Vec<RankTrial>> {
        let (channels, settings) = (&input.pixels.channels, &self.options.decomposition);
        let survey = Survey::take(&input.pixels, 0, context.seed, context.progress)?;
        let entry = self.entry(input, &survey, settings)?;
        if let Some(trials) = entry.read() {
            return Ok(trials);
        }
        let trials =
            nncp::rank_evidence(channels, &survey, settings, context.progress)?.iter().map(RankTrial::from).collect();
        entry.write(&trials)?;
        Ok(trials)
    }

    fn fit(
        &self,
        input: &Input,
        survey: &Survey,
        backend: &dyn Backend,
        settings: &nncp::Settings,
        context: &Context,
    ) -> Result<Donor> {
        let entry = self.entry(input, survey, settings)?;
        let (mut donor, how) = match entry.read() {
            Some(donor) => (donor, "kept from an earlier run"),
            None => {
                let fit = nncp::fit(&input.pixels.channels, survey, backend, settings, &[], context.progress)?;
                let nncp::Fit { model, relative_error, core, converged, full_passes, warnings, .. } = fit;
                let donor =
                    Donor { model, relative_error, corcondia: core.corcondia, converged, full_passes, warnings };
                entry.write(&donor)?;
                (donor, "fitted")
            }
        };
        donor.model.corrections = input.corrections.clone();
        context.progress.note(&format!("{how}, relative error {:.4}", donor.relative_error));
        Ok(donor)
    }

    /// The survey sums every corrected value and holds a seeded sample of them. So it follows any
    /// change in the data, in the files that an experiment names, or in a correction, whatever the
    /// files' names and dates say.
    fn entry(&self, input: &Input, survey: &Survey, settings: &nncp::Settings) -> Result<Entry> {
        Entry::new(self.folder.path(), survey, &(&input.pixels.channels, settings, self.context.backend))
    }
}

/// Puts a donor's name in front of all that is said about it.
struct Labelled<'a> {
    label: String,
    inner: &'a dyn Progress,
}

impl Progress for Labelled<'_> {
    fn stage(&self, name: &str, steps: Option<u64>) {
        self.inner.stage(&format!("{}: {name}", self.label), steps);
    }

    fn advance(&self, steps: u64) {
        self.inner.advance(steps);
    }

    fn note(&self, message: &str) {
        self.inner.note(&format!("{}: {message}", self.label));
    }

    fn cancelled(&self) -> bool {
        self.inner.cancelled()
    }
}
