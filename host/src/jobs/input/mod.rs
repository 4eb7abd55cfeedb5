//! From a command's input to corrected pixels: the step between readers and solvers.

mod request;
mod summary;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use crate::corrections::Census;
pub use summary::Summary;

use super::Context;
use crate::array::{self, Array, AxisKind};
use crate::corrections::{self, Corrected, Corrections, Findings, Image, MemoryLimit, Sensitivity, Settings};
use crate::experiment::Experiment;
use crate::model::Model;
use crate::pixels::{Pixels, Shape, Stored};
use crate::regions::Regions;
use crate::{Error, Result, read};
use request::FrameReader;

/// The share of `--memory` that decoded files may take before they move to a temporary file.
const DECODED_SHARE: u64 = 8;

/// How to read and correct an input.
#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(id = "input_options")]
pub struct Options {
    /// What the file does not say.
    #[command(flatten)]
    #[serde(flatten)]
    pub read: read::Options,
    /// Keeps resident memory under this size, such as 1GB, by streaming from disk
    #[arg(long, value_name = "SIZE", help_heading = "Input")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryLimit>,
    /// The corrections asked for.
    #[command(flatten)]
    #[serde(flatten)]
    pub corrections: Settings,
}

/// The flag of the commands that give statistics by region.
#[derive(Clone, Debug, Default, Serialize, clap::Args)]
pub struct RegionOptions {
    /// Writes regions.csv, with a row for each number but 0 in this label image
    #[arg(long, value_name = "LABELS", help_heading = "Output")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regions: Option<PathBuf>,
}

impl RegionOptions {
    /// Reads the label image, if there is one, and checks it against the input.
    pub fn load(&self, input: &Input) -> Result<Option<Regions>> {
        let load = |path: &PathBuf| {
            let labels = input.frames.read("label image", path)?;
            Regions::new(&labels, &input.full_shape, input.corrections.bin).map_err(|error| error.in_file(path))
        };
        self.regions.as_ref().map(load).transpose()
    }
}

/// A corrected input.
#[derive(Clone)]
pub struct Input {
    /// What solvers read.
    pub pixels: Pixels,
    /// What a model fitted to these pixels stores.
    pub corrections: Corrections,
    /// What correcting them has shown.
    pub findings: Findings,
    /// The file, unless the values came from memory.
    pub file: Option<PathBuf>,
    frames: FrameReader,
    dtype: array::Dtype,
    /// Where the pixels lay before binning.
    full_shape: Shape,
}

/// The array as it is read, or as an experiment file assembles it. Nothing is corrected.
pub fn open(path: &Path, options: &Options) -> Result<Array> {
    Ok(read_experiment(path, options)?.array)
}

/// Counts an array's missing and clipped values.
pub fn census(array: &Array, options: &Options, context: &Context) -> Result<Census> {
    corrections::census(array, options.corrections.saturation.unwrap_or_default(), options.memory, context.progress)
}

/// Reads and corrects an input.
pub fn load(path: &Path, options: &Options, context: &Context) -> Result<Input> {
    correct(read_experiment(path, options)?, Some(path), Corrections::default(), options, context)
}

/// Reads and corrects inputs that one model is to cover. The model stores the first's corrections.
pub fn load_all(paths: &[PathBuf], options: &Options, context: &Context) -> Result<Vec<Input>> {
    let mut inputs: Vec<Input> = Vec::new();
    for path in paths {
        let (experiment, mut shared) = (read_experiment(path, options)?, Corrections::default());
        if let Some(first) = inputs.first().map(|first| &first.corrections) {
            let unshared =
                [experiment.sensitivity.beyond(&first.sensitivity), first.sensitivity.beyond(&experiment.sensitivity)];
            if let Some(name) = unshared.concat().first() {
                let other = paths[0].display();
                let message = format!("only one of this input and {other} is corrected for {name}; give it for both");
                return Err(Error::input(message).in_file(path));
            }
            shared.reference_decay.clone_from(&first.reference_decay);
        }
        inputs.push(correct(experiment, Some(path), shared, options, context)?);
    }
    Ok(inputs)
}

/// Corrects an array in memory.
pub fn from_array(array: &Array, options: &Options, context: &Context) -> Result<Input> {
    correct(alone(options.read.apply(array.clone())?), None, Corrections::default(), options, context)
}

/// Reads an input and corrects it as the model's data were. A correction that the options or the
/// experiment file give takes the place of the model's.
pub fn load_for_model(path: &Path, model: &Model, options: &Options, context: &Context) -> Result<Input> {
    let input = correct_for_model(read_experiment(path, options)?, Some(path), model, options, context);
    input.map_err(|error| error.in_file(path))
}

/// As [`load_for_model`], for an array in memory.
pub fn from_array_for_model(array: &Array, model: &Model, options: &Options, context: &Context) -> Result<Input> {
    correct_for_model(alone(options.read.apply(array.clone())?), None, model, options, context)
}

/// An array as an experiment of its own.
fn alone(array: Array) -> Experiment {
    Experiment { array, sensitivity: Sensitivity::default(), settings: Settings::default() }
}

fn read_experiment(path: &Path, options: &Options) -> Result<Experiment> {
    if let Some(limit) = options.memory {
        array::set_heap_limit((limit.bytes() / DECODED_SHARE) as usize);
    }
    if Experiment::is_named_by(path) {
        Experiment::read(path, &options.read)
    } else {
        read::open(path, &options.read).map(alone)
    }
}

fn correct_for_model(
    mut experiment: Experiment,
    file: Option<&Path>,
    model: &Model,
    options: &Options,
    context: &Context,
) -> Result<Input> {
    let len = |kind| model.channels.mode(kind).map(|axis| axis.len);
    if let (Some(bands), Some(samples)) = (len(AxisKind::Emission), len(AxisKind::Time)) {
        experiment.array = request::split_bands(experiment.array, bands, samples)?;
    }
    model.restricted_to(&Stored::new(&experiment.array)?.1)?;
    let saved = &model.corrections;
    if let Some(name) = experiment.sensitivity.beyond(&saved.sensitivity).first() {
        return Err(Error::input(format!(
            "the input is corrected for {name}, but the model's data were not, so its signatures would not fit; \
             leave that out, or fit the model with it"
        )));
    }
    let input = correct(experiment, file, saved.clone(), options, context)?;
    if !saved.names().is_empty() {
        context.progress.note(&format!("correcting for: {}", input.corrections.names().join(", ")));
    }
    Ok(input)
}

/// Corrects an experiment as the options ask, or else as it asks itself, or else as `saved` says.
fn correct(
    experiment: Experiment,
    file: Option<&Path>,
    saved: Corrections,
    options: &Options,
    context: &Context,
) -> Result<Input> {
    let Experiment { array, sensitivity, settings } = experiment;
    let settings = options.corrections.clone().or(settings);
    let run = || -> Result<Input> {
        let (_, _, full_shape) = Stored::new(&array)?;
        let frames = FrameReader { axes: array.axes.clone(), memory: options.memory };
        let corrections = request::corrections(&settings, sensitivity, saved, &frames)?;
        let mask = settings.mask.as_ref().map(|path| frames.read("mask", path)).transpose()?;
        let image = Image { array: &array, mask: mask.as_ref(), memory: options.memory };
        let Corrected { pixels, corrections, findings } = corrections::correct(image, corrections, context.progress)?;
        let (file, dtype) = (file.map(Path::to_owned), array.values.dtype());
        Ok(Input { pixels, corrections, findings, file, frames, dtype, full_shape })
    };
    let input = run().map_err(|error| error.in_any(file))?;
    input.notes().iter().for_each(|note| context.progress.note(note));
    Ok(input)
}
