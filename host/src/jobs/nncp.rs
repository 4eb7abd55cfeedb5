//! `fluomix nncp`: decompose one input, and write its spectra, maps and report.

use std::path::PathBuf;

use serde::Serialize;

use super::Context;
use super::input::{self, Input};
use super::references::{self, References};
use crate::backend::{self, Backend};
use crate::model::Model;
use crate::nncp::{self, Fit, Survey};
use crate::output::{self, AbundanceWriter, Directory, Folder, Maps, Summary, Table};
use crate::pixels::Shape;
use crate::references::Match;
use crate::regions::Regions;
use crate::{Error, Result, report};

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// An image, an array or an experiment file
    #[arg(value_name = "INPUT")]
    #[serde(skip)]
    pub file: PathBuf,
    /// How to decompose it.
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: nncp::Settings,
    /// Spectra that the user knows.
    #[command(flatten)]
    #[serde(flatten)]
    pub references: references::Options,
    /// How to read and correct it.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: input::Options,
    /// Where the results go.
    #[command(flatten)]
    #[serde(skip)]
    pub output: output::Options,
    /// The regions to summarise.
    #[command(flatten)]
    #[serde(flatten)]
    pub regions: input::RegionOptions,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    options.settings.checked_solver()?;
    let folder = Folder::create(&options.output)?;
    let input = input::load(&options.file, &options.input, context)?;
    let references = options.references.load(&input.pixels.channels, context)?;
    let regions = options.regions.load(&input)?;
    let decomposition = Decomposition::new(&input, &options.settings, &references, context)?;
    decomposition.save(folder, options, regions, context)
}

/// A fitted input, still on its back end so that its maps can be made.
pub struct Decomposition {
    /// The components and the evidence for them.
    pub fit: Fit,
    /// Each component's best match in the library.
    pub matches: Vec<Match>,
    /// Where the pixels are.
    pub backend: Box<dyn Backend>,
    /// The values that are missing in observed channels.
    pub missing_values: u64,
    input: Input,
}

impl Decomposition {
    /// Decomposes an input.
    pub fn new(input: &Input, settings: &nncp::Settings, references: &References, context: &Context) -> Result<Self> {
        let decompose = || {
            nncp::check(&input.pixels.channels, settings)?;
            let survey = Survey::take(&input.pixels, 0, context.seed, context.progress)?;
            let backend = backend::open(&input.pixels, context.backend, settings.workload()?)?;
            let mut fit =
                nncp::fit(&input.pixels.channels, &survey, &*backend, settings, &references.known, context.progress)?;
            fit.model.corrections = input.corrections.clone();
            let matches = references.name(&mut fit.model);
            Ok(Self { fit, matches, backend, input: input.clone(), missing_values: survey.missing_values() })
        };
        decompose().map_err(|error: Error| error.in_any(input.file.as_deref()))
    }

    /// Writes the whole output folder. `settings` go into the summary.
    pub fn save(
        &self,
        folder: Folder,
        settings: &impl Serialize,
        regions: Option<Regions>,
        context: &Context,
    ) -> Result<()> {
        let maps = write(&folder, &self.fit.model, &*self.backend, &self.input.pixels.shape, regions, context)?;
        let (fit, mut summary) = (&self.fit, Summary::new("nncp", &[], settings, context.seed));
        summary.set("inputs", [self.input.summary_counted(self.missing_values)]);
        summary.set("rank", fit.model.rank());
        summary.set("relative_error", fit.relative_error);
        summary.set("corcondia", fit.core.corcondia);
        summary.set("full_passes", fit.full_passes);
        summary.set("converged", fit.converged);
        summary.set("solver", fit.solver);
        summary.set("warnings", &fit.warnings);
        summary.set("rank_reason", &fit.rank_reason);
        summary.set("rank_evidence", &fit.evidence);
        summary.set("backend", self.backend.name());
        summary.set("missing_values", self.missing_values);
        summary.set("excluded_pixels", maps.excluded_pixels);
        summary.set("library_matches", &self.matches);
        report::nncp::page(fit, &self.matches, &maps, &summary).save(&folder)?;

        let (rank, error, corcondia) = (fit.model.rank(), fit.relative_error, fit.core.corcondia);
        context
            .progress
            .note(&format!("Rank {rank}: relative error {error:.4}, CORCONDIA {corcondia:.1}. {}", fit.rank_reason));
        fit.warnings.iter().for_each(|warning| context.progress.note(&format!("warning: {warning}")));
        folder.commit(&summary, context.progress)
    }
}

/// Writes the model, a table for each mode, and the maps of the pixels that `backend` holds.
pub fn write(
    directory: &Directory,
    model: &Model,
    backend: &dyn Backend,
    shape: &Shape,
    regions: Option<Regions>,
    context: &Context,
) -> Result<Maps> {
    let names: Vec<_> = model.components.iter().map(|component| component.name.clone()).collect();
    directory.write("model.json", model.to_json())?;
    for (mode, axis) in model.channels.modes.iter().enumerate() {
        let spectra: Vec<_> = model.components.iter().map(|component| &component.factors[mode]).collect();
        directory.table(&format!("{}.csv", axis.name()), &Table::curves(axis, &names, &spectra))?;
    }
    context.progress.stage("Writing maps", Some(shape.count() as u64));
    let mut writer = AbundanceWriter::create(directory, shape, &names)?.with_regions(regions);
    backend.invert(&model.signatures(), model.rule(), &mut |block| {
        writer.push(&block)?;
        context.progress.step(block.pixels.len() as u64)
    })?;
    writer.finish()
}
