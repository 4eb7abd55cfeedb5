//! `fluomix nmf`: fit one model to the pooled inputs, and write its signatures, maps and report.

use std::path::PathBuf;

use serde::Serialize;

use super::input::{self, Input};
use super::references::{self, References};
use super::{Context, lifetime as lifetime_job};
use crate::array::{Axis, AxisKind};
use crate::backend::{self, Workload};
use crate::lifetime::{self, BandSummary, Response};
use crate::model::Model;
use crate::nmf::{self, Fit};
use crate::output::{self, AbundanceWriter, Directory, Folder, Maps, Summary, Table};
use crate::pixels::Channels;
use crate::references::Match;
use crate::regions::Regions;
use crate::report::nmf::Findings;
use crate::{Error, Result, report, row};

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Images, arrays or experiment files; several are pooled into one model
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    /// How to find the signatures.
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: nmf::Settings,
    /// The instrument response; adds each signature's band shares and lifetimes
    #[arg(long, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub irf: Option<PathBuf>,
    /// Spectra that the user knows.
    #[command(flatten)]
    #[serde(flatten)]
    pub references: references::Options,
    /// How to read and correct the inputs.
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
    let folder = Folder::create(&options.output)?;
    let response = options.irf.as_deref().map(lifetime_job::read_response).transpose()?;
    let inputs = input::load_all(&options.files, &options.input, context)?;
    let references = options.references.load(&inputs[0].pixels.channels, context)?;
    let regions = inputs.iter().map(|input| options.regions.load(input)).collect::<Result<_>>()?;
    let factorisation = Factorisation::new(inputs, &options.settings, &references, response.as_ref(), context)?;
    factorisation.save(folder, options, regions, context)
}

/// Pooled inputs and the model that was fitted to them.
pub struct Factorisation {
    /// The components and the evidence for them.
    pub fit: Fit,
    /// Each component's best match in the library.
    pub matches: Vec<Match>,
    /// Each component's bands; empty without an instrument response.
    pub decays: Vec<Vec<BandSummary>>,
    inputs: Vec<Input>,
}

impl Factorisation {
    /// Fits the inputs, and identifies the components as far as `references` and `response` allow.
    pub fn new(
        inputs: Vec<Input>,
        settings: &nmf::Settings,
        references: &References,
        response: Option<&Response>,
        context: &Context,
    ) -> Result<Self> {
        let pixels: Vec<_> = inputs.iter().map(|input| input.pixels.clone()).collect();
        let blame = |input: &Input, error: Error| error.in_any(input.file.as_deref());
        for input in &inputs {
            nmf::check_pooling(&pixels[0].channels, &input.pixels.channels).map_err(|error| blame(input, error))?;
            if response.is_some() {
                lifetime::time_step_ns(&input.pixels.channels).map_err(|error| blame(input, error))?;
            }
        }
        let settings = nmf::Settings { known: references.known.clone(), ..settings.clone() };
        let mut fit = nmf::fit(&pixels, &settings, context.seed, context.progress)
            .map_err(|error| if let [only] = &inputs[..] { blame(only, error) } else { error })?;
        let model = &mut fit.model;
        model.corrections = inputs[0].corrections.clone();
        let matches = references.name(model);
        let mut decays = Vec::new();
        if let Some(response) = response {
            for component in &model.components {
                decays.push(lifetime::describe(&component.signature, &model.channels, response)?);
            }
        }
        Ok(Self { fit, matches, decays, inputs })
    }

    /// Writes the whole output folder. `settings` go into the summary, and `regions` follow the inputs.
    pub fn save(
        &self,
        folder: Folder,
        settings: &impl Serialize,
        regions: Vec<Option<Regions>>,
        context: &Context,
    ) -> Result<()> {
        let (fit, model) = (&self.fit, &self.fit.model);
        let names: Vec<_> = model.components.iter().map(|component| component.name.clone()).collect();
        folder.write("model.json", model.to_json())?;
        folder.table("signatures.csv", &signature_table(model, &names))?;
        if model.channels.modes.len() > 1 {
            folder.table("channels.csv", &channel_table(&model.channels))?;
        }
        let decays = decay_table(&names, &self.decays);
        if !decays.rows.is_empty() {
            folder.table("lifetimes.csv", &decays)?;
        }

        let files: Vec<_> = self.inputs.iter().map(|input| input.file.clone().unwrap_or_default()).collect();
        context.progress.stage("Writing maps", Some(self.inputs.iter().map(|input| input.pixels.count() as u64).sum()));
        let (mut maps, mut backend, mut regions) = (Vec::new(), String::new(), regions.into_iter());
        for (input, directory) in self.inputs.iter().zip(folder.for_inputs(&files)?) {
            let (written, used) = write_maps(&directory, input, model, &names, regions.next().flatten(), context)?;
            maps.push(written);
            backend = used;
        }

        let warnings = fit.warnings();
        let mut summary = Summary::new("nmf", &[], settings, context.seed);
        let inputs = self.inputs.iter().zip(&fit.missing).map(|(input, &missing)| input.summary_counted(missing));
        summary.set("inputs", inputs.collect::<Vec<_>>());
        summary.set("rank", model.rank());
        summary.set("relative_error", fit.relative_error);
        summary.set("corcondia", None::<f64>);
        summary.set("full_passes", nmf::FULL_PASSES);
        summary.set("converged", fit.converged);
        summary.set("backend", backend);
        summary.set("warnings", &warnings);
        summary.set("rank_evidence", &fit.evidence);
        summary.set("components", self.component_summaries());
        summary.set("lit_pixels", fit.lit_pixels);
        summary.set("missing_values", fit.missing.iter().sum::<u64>());
        summary.set("excluded_pixels", maps.iter().map(|maps| maps.excluded_pixels).sum::<usize>());
        summary.set("library_matches", &self.matches);
        let maps: Vec<_> = output::distinct_names(&files).into_iter().zip(maps).collect();
        report::nmf::page(&Findings { fit, decays: &decays, matches: &self.matches, maps: &maps }, &summary)
            .save(&folder)?;

        context.progress.note(&format!("Rank {}: relative error {:.4}", model.rank(), fit.relative_error));
        warnings.iter().for_each(|warning| context.progress.note(&format!("warning: {warning}")));
        folder.commit(&summary, context.progress)
    }

    fn component_summaries(&self) -> Vec<serde_json::Value> {
        let components = self.fit.model.components.iter().zip(&self.fit.vertices).enumerate();
        components
            .map(|(index, (component, vertex))| {
                serde_json::json!({ "name": component.name, "weight": component.weight, "vertex": vertex, "bands": self.decays.get(index) })
            })
            .collect()
    }
}

/// Inverts one input. Gives its maps and the name of the back end.
fn write_maps(
    directory: &Directory,
    input: &Input,
    model: &Model,
    names: &[String],
    regions: Option<Regions>,
    context: &Context,
) -> Result<(Maps, String)> {
    let mut pixels = input.pixels.clone();
    pixels.channels = model.channels.clone();
    let backend = backend::open(&pixels, context.backend, Workload { passes: 1, rank: model.rank() })?;
    let mut writer = AbundanceWriter::create(directory, &pixels.shape, names)?.with_regions(regions);
    backend.invert(&model.signatures(), model.rule(), &mut |block| {
        writer.push(&block)?;
        context.progress.step(block.pixels.len() as u64)
    })?;
    Ok((writer.finish()?, backend.name()))
}

/// A row a cell, empty where it was not observed. The bands' decays follow one another in time.
pub(super) fn signature_table(model: &Model, names: &[String]) -> Table {
    let (channels, cells) = (&model.channels, model.channels.cells());
    let axis = match &channels.modes[..] {
        [only] => only.clone(),
        [.., last] if last.kind == Some(AxisKind::Time) => Axis { len: cells, ..last.clone() },
        _ => Axis::unnamed(cells),
    };
    let mut columns = vec![vec![f64::NAN; cells]; model.rank()];
    for (column, component) in columns.iter_mut().zip(&model.components) {
        channels.observed.iter().zip(&component.signature).for_each(|(&cell, &value)| column[cell] = value);
    }
    let mut table = Table::curves(&axis, names, &columns);
    if axis.kind.is_none() {
        table.header[0] = "channel".into();
    }
    table
}

/// For each row of the signatures, where it lies along each mode.
fn channel_table(channels: &Channels) -> Table {
    let mut header = vec!["channel".to_owned()];
    let mut rows: Vec<Vec<f64>> = vec![Vec::new()];
    for mode in &channels.modes {
        header.push(output::axis_heading(mode));
        let coordinates = mode.coordinates();
        rows = rows.iter().flat_map(|row| coordinates.iter().map(move |&at| [&row[..], &[at]].concat())).collect();
    }
    let mut table = Table::new(&header);
    for (cell, row) in rows.into_iter().enumerate() {
        table.push(std::iter::once(cell.into()).chain(row.into_iter().map(Into::into)));
    }
    table
}

fn decay_table(names: &[String], decays: &[Vec<BandSummary>]) -> Table {
    let mut table = Table::new(["component", "band", "share", "lifetime_ns"]);
    for (name, bands) in names.iter().zip(decays) {
        bands.iter().for_each(|band| table.push(row![name, &band.name, band.share, band.lifetime_ns]));
    }
    table
}
