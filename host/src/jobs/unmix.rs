//! `fluomix unmix`: map the abundances of a saved model's signatures, or of reference spectra.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::input::{self, Input};
use super::{Context, nmf, spectra};
use crate::array::{Axis, AxisKind, Curve};
use crate::model::{Component, Method, Model};
use crate::output::{self, AbundanceWriter, Directory, Folder, MapWriter, Maps, Preview, Summary};
use crate::pixels::Channels;
use crate::rank::MAX_RANK;
use crate::regions::Regions;
use crate::report::{self, unmix::Findings};
use crate::unmix::{Inversion, Noise, Totals};
use crate::{Error, Result};

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("signatures").required(true).args(["model", "spectra"]))]
pub struct Options {
    /// Images, arrays or experiment files
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    /// The model.json of an earlier run
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// A table of wavelengths and a column a dye; may be repeated
    #[arg(long, value_name = "FILE")]
    pub spectra: Vec<PathBuf>,
    /// What is known of the noise.
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: Settings,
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

/// What the user knows of the noise.
#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(id = "unmix_noise", multiple = false)]
pub struct Settings {
    /// The stored values are photon counts: weights the fit by their variance, and gives standard errors
    #[arg(long)]
    pub poisson: bool,
    /// The standard deviation of a corrected value, for standard errors [default: the model's]
    #[arg(long, value_name = "SD")]
    pub noise: Option<f64>,
}

impl Settings {
    /// The noise of an input, on the channels of a model that is aligned with it.
    pub fn noise(&self, model: &Model, input: &Input) -> Result<Option<Noise>> {
        if self.poisson {
            return Ok(Some(Noise::poisson(&input.corrections, &model.channels)));
        }
        let rebinned = model.corrections.bin as f64 / input.corrections.bin as f64;
        let levels = match self.noise {
            Some(level) if level > 0.0 && level.is_finite() => Some(vec![level; model.channels.count()]),
            Some(level) => return Err(Error::input(format!("--noise must be above 0, not {level}"))),
            None => model.noise.as_ref().map(|levels| levels.iter().map(|level| level * rebinned).collect()),
        };
        Ok(levels.map(Noise::Constant))
    }
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    let folder = Folder::create(&options.output)?;
    let (model, mut first) = match (&options.model, options.files.first()) {
        (Some(path), _) => (Model::load(path)?, None),
        (None, Some(path)) => {
            let input = input::load(path, &options.input, context)?;
            (reference_model(&options.spectra, &input)?, Some(input))
        }
        (None, None) => return Err(Error::input("give at least one input")),
    };
    let mut unmixing = Unmixing::new(model);
    if let Some(axis) = spectral_axis(&unmixing.model.channels) {
        for table in &options.spectra {
            unmixing.warnings.extend(spectra::cut_short(table, axis)?);
        }
    }
    for (path, directory) in options.files.iter().zip(folder.for_inputs(&options.files)?) {
        let load = || input::load_for_model(path, &unmixing.model, &options.input, context);
        let input = first.take().map_or_else(load, Ok)?;
        let regions = options.regions.load(&input)?;
        unmixing.add(&input, &options.settings, &directory, regions, context).map_err(|error| error.in_file(path))?;
    }
    unmixing.save(folder, options, context)
}

/// The model of the spectra in these tables, on an input's channels and with its corrections.
pub fn reference_model(tables: &[PathBuf], input: &Input) -> Result<Model> {
    let channels = &input.pixels.channels;
    let mut components: Vec<Component> = Vec::new();
    for path in tables {
        for (name, signature) in read_signatures(path, channels)? {
            let fault = if components.iter().any(|other| other.name == name) {
                format!("a spectrum named {name} is given twice; rename or drop one")
            } else if signature.iter().all(|&value| value <= 0.0) {
                format!(
                    "{name} does not overlap the data's bands, which are {channels}; check the wavelengths, or leave it out"
                )
            } else if components.len() == MAX_RANK.min(channels.count()) {
                format!("there are more than {} spectra, which is the most for these data", components.len())
            } else {
                components.push(Component { name, weight: 0.0, signature, factors: Vec::new() });
                continue;
            };
            return Err(Error::input(fault).in_file(path));
        }
    }
    let model = Model::new(Method::Reference, channels.clone(), components);
    let model = Model { corrections: input.corrections.clone(), ..model };
    model.validate().map(|()| model)
}

/// The axis of channels that are a plain spectrum.
fn spectral_axis(channels: &Channels) -> Option<&Axis> {
    channels.modes.iter().find(|axis| axis.kind != Some(AxisKind::Time) && axis.len == channels.cells())
}

/// Each column's name and its value in each channel.
fn read_signatures(path: &Path, channels: &Channels) -> Result<Vec<(String, Vec<f64>)>> {
    let observed = |cells: Vec<f64>| channels.observed.iter().map(|&cell| cells[cell]).collect();
    if let Some(axis) = spectral_axis(channels) {
        return Ok(spectra::read(path, axis)?.into_iter().map(|dye| (dye.name, observed(dye.emission))).collect());
    }
    let whole = |curve: Curve| match curve.values.len() {
        rows if rows == channels.cells() => Ok((curve.name, observed(curve.values))),
        rows if rows == channels.count() => Ok((curve.name, curve.values)),
        rows => Err(Error::input(format!(
            "{} has {rows} values, but the data have {channels}; give a row for each of their {} channels, \
             with the last mode fastest",
            curve.name,
            channels.cells()
        ))),
    };
    spectra::columns(path, None)?.into_iter().map(|curve| whole(curve).map_err(|error| error.in_file(path))).collect()
}

/// A model, and what has come of the inputs that it was applied to.
pub struct Unmixing {
    model: Model,
    totals: Totals,
    warnings: Vec<String>,
    files: Vec<PathBuf>,
    inputs: Vec<input::Summary>,
    results: Vec<serde_json::Value>,
    maps: Vec<Maps>,
    /// The first input's standard errors.
    errors: Option<Preview>,
}

impl Unmixing {
    /// Starts with no input.
    pub fn new(model: Model) -> Self {
        let (totals, warnings) = (Totals::zero(model.rank()), model.ambiguities());
        Self { model, totals, warnings, files: vec![], inputs: vec![], results: vec![], maps: vec![], errors: None }
    }

    /// Inverts an input, and writes its maps.
    pub fn add(
        &mut self,
        input: &Input,
        settings: &Settings,
        directory: &Directory,
        regions: Option<Regions>,
        context: &Context,
    ) -> Result<()> {
        let (model, pixels) = self.model.align(input.pixels.clone(), context.progress)?;
        let (noise, described) = (settings.noise(&model, input)?, input.summary(context)?);
        let names = model.names();
        let mut writer = AbundanceWriter::create(directory, &pixels.shape, &names)?.with_regions(regions);
        let create = |_| MapWriter::create(directory, "standard_error", &pixels.shape, &names);
        let mut error_writer = noise.as_ref().map(create).transpose()?;

        context.progress.stage("Unmixing", Some(pixels.count() as u64));
        let complete = described.missing_values == 0;
        let inversion = Inversion { model: &model, pixels: &pixels, complete, noise: noise.as_ref() };
        let totals = inversion.run(context.backend, &mut |block, errors| {
            writer.push(block)?;
            error_writer.as_mut().zip(errors).map_or(Ok(()), |(writer, errors)| writer.push(errors))?;
            context.progress.step(block.pixels.len() as u64)
        })?;

        let errors = error_writer.map(MapWriter::finish).transpose()?;
        self.errors = errors.filter(|_| self.inputs.is_empty());
        self.maps.push(writer.finish()?);
        self.results.push(json!({
            "file": described.file, "relative_error": totals.relative_error(), "shares": totals.shares(&model),
        }));
        self.totals.add(&totals);
        self.files.push(input.file.clone().unwrap_or_default());
        self.inputs.push(described);
        Ok(())
    }

    /// Writes the rest of the output folder. `settings` go into the summary.
    pub fn save(mut self, folder: Folder, settings: &impl Serialize, context: &Context) -> Result<()> {
        let (model, totals) = (&mut self.model, &self.totals);
        totals.weigh(model);
        folder.write("model.json", model.to_json())?;
        folder.table("signatures.csv", &nmf::signature_table(model, &model.names()))?;

        let (shares, relative_error, warnings) = (totals.shares(model), totals.relative_error(), self.warnings);
        let components = model.components.iter().zip(&shares);
        let components =
            components.map(|(one, share)| json!({ "name": one.name, "weight": one.weight, "share": share }));
        let mut summary = Summary::new("unmix", &[], settings, context.seed);
        summary.set("inputs", &self.inputs);
        summary.set("rank", model.rank());
        summary.set("relative_error", relative_error);
        summary.set("corcondia", None::<f64>);
        summary.set("full_passes", 1);
        summary.set("converged", true);
        summary.set("backend", &totals.backend);
        summary.set("warnings", &warnings);
        summary.set("components", components.collect::<Vec<_>>());
        summary.set("results", &self.results);
        summary.set("missing_values", self.inputs.iter().map(|input| input.missing_values).sum::<u64>());
        summary.set("excluded_pixels", self.maps.iter().map(|maps| maps.excluded_pixels).sum::<usize>());

        let maps: Vec<_> = output::distinct_names(&self.files).into_iter().zip(self.maps).collect();
        let findings = Findings { model, shares: &shares, relative_error, maps: &maps, errors: self.errors.as_ref() };
        let mut page = report::unmix::page(&findings, &summary);
        warnings.iter().for_each(|warning| page.warning(warning));
        page.save(&folder)?;
        context.progress.note(&format!("{} components: relative error {relative_error:.4}", model.rank()));
        warnings.iter().for_each(|warning| context.progress.note(&format!("warning: {warning}")));
        folder.commit(&summary, context.progress)
    }
}
