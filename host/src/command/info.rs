//! `fluomix info`: what an input holds.

use std::path::PathBuf;

use fluomix_engine::array::{Array, Axis, AxisKind};
use fluomix_engine::corrections::{Census, Saturation};
use fluomix_engine::{Error, Result};
use fluomix_io::experiment::Experiment;
use fluomix_io::input;
use fluomix_io::read::{self, Given, Part};
use serde::Serialize;

use super::flags;
use super::session::{Context, print};

/// An input that is taken as it is stored, without corrections.
#[derive(Clone, Debug, clap::Args)]
pub struct Uncorrected {
    /// An image or array, a folder or pattern of images, or an experiment file
    #[arg(value_name = "INPUT")]
    pub file: PathBuf,
    /// What the file does not say.
    #[command(flatten)]
    pub read: flags::Reading,
}

impl Uncorrected {
    /// Reads the input.
    pub fn open(&self, reading: &read::Options) -> Result<Array> {
        Ok(input::open(&Given::File(self.file.clone()), reading)?.array)
    }
}

/// The command's options.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Prints JSON
    #[arg(long)]
    pub json: bool,
    /// Counts values at or above this level as saturated, instead of finding the level
    #[arg(long, value_name = "LEVEL")]
    pub saturation: Option<Saturation>,
    /// What to describe.
    #[command(flatten)]
    pub input: Uncorrected,
}

/// What `info` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Description {
    /// The input as it was given.
    pub file: String,
    /// The format of its files.
    pub format: String,
    /// The array that other commands would read, unless `--var` must pick one.
    #[serde(flatten)]
    pub array: Option<ArrayDescription>,
    /// The arrays in the file, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arrays: Vec<Part>,
}

/// An array without its values.
#[derive(Clone, Debug, Serialize)]
pub struct ArrayDescription {
    shape: Vec<usize>,
    axes: Vec<&'static str>,
    dtype: &'static str,
    emission_nm: Option<Vec<f64>>,
    excitation_nm: Option<Vec<f64>>,
    dt_ns: Option<f64>,
    x_um: Option<f64>,
    y_um: Option<f64>,
    z_um: Option<f64>,
    frame_s: Option<f64>,
    #[serde(flatten)]
    census: Census,
    #[serde(skip)]
    calibrated_axes: Vec<Axis>,
}

impl ArrayDescription {
    fn new(array: &Array, census: Census) -> Self {
        let wavelengths = |kind| array.axis(kind)?.wavelengths_nm.clone();
        let step = |kind| array.axis(kind)?.step;
        Self {
            shape: array.shape(),
            axes: array.axes.iter().map(Axis::name).collect(),
            dtype: array.values.dtype().name(),
            emission_nm: wavelengths(AxisKind::Emission),
            excitation_nm: wavelengths(AxisKind::Excitation),
            dt_ns: step(AxisKind::Time),
            x_um: step(AxisKind::X),
            y_um: step(AxisKind::Y),
            z_um: step(AxisKind::Z),
            frame_s: step(AxisKind::Frame),
            census,
            calibrated_axes: array.axes.iter().filter(|axis| axis.unit().is_some()).cloned().collect(),
        }
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let shape: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        let hint = if self.axes.contains(&"?") { " (name them with --axes)" } else { "" };
        let mut lines =
            vec![("shape", shape.join(" x ")), ("axes", self.axes.join(",") + hint), ("type", self.dtype.to_owned())];
        for axis in &self.calibrated_axes {
            let unit = axis.unit().unwrap_or_default();
            let calibration = match axis.step {
                Some(step) => format!("steps of {} {unit}", step as f32),
                None => format!("{} {unit}", wavelength_list(&axis.coordinates())),
            };
            lines.push((axis.name(), calibration));
        }
        if self.axes.contains(&"time") && self.dt_ns.is_none() {
            lines.push(("time", "no step (give it with --dt-ns)".to_owned()));
        }
        let level = self.census.saturation.map(|level| format!(" (at {level} or above)")).unwrap_or_default();
        lines.extend([
            ("missing", self.census.missing.to_string()),
            ("saturated", format!("{}{level}", self.census.saturated)),
        ]);
        lines
    }
}

/// Even steps as a range, and anything else in full.
fn wavelength_list(nm: &[f64]) -> String {
    match *nm {
        [first, second, _, .., last]
            if nm.windows(2).all(|pair| (pair[1] - pair[0] - (second - first)).abs() < 1e-3) =>
        {
            format!("{} to {} in steps of {}", first as f32, last as f32, (second - first) as f32)
        }
        _ => nm.iter().map(|&nm| (nm as f32).to_string()).collect::<Vec<_>>().join(", "),
    }
}

/// Reads an input and describes it.
pub fn describe(options: &Options, context: &Context) -> Result<Description> {
    let reading = read::Options::from(options.input.read.clone());
    let (mut format, mut arrays, mut needs_choice) = ("experiment file".to_owned(), Vec::new(), false);
    if !Experiment::is_named_by(&options.input.file) {
        let files = read::expand(&options.input.file)?;
        let contents = read::contents(&files[0], &reading)?;
        format = if files.len() == 1 {
            contents.format.to_string()
        } else {
            format!("{} {} files", files.len(), contents.format)
        };
        needs_choice = contents.needs_choice;
        arrays = if contents.parts.len() > 1 { contents.parts } else { Vec::new() };
    }
    let array = if needs_choice {
        None
    } else {
        let (array, saturation) = (options.input.open(&reading)?, options.saturation.unwrap_or_default());
        Some(ArrayDescription::new(&array, input::census(&array, saturation, &reading.memory, context.progress)?))
    };
    Ok(Description { file: options.input.file.display().to_string(), format, array, arrays })
}

impl Description {
    fn text(&self) -> String {
        let mut lines = vec![("file", self.file.clone()), ("format", self.format.clone())];
        lines.extend(self.array.iter().flat_map(ArrayDescription::lines));
        if !self.arrays.is_empty() {
            lines.push(("arrays", format!("{} (pick one with --var)", self.arrays.len())));
            lines.extend(self.arrays.iter().map(|part| ("", part.to_string())));
        }
        lines.iter().map(|(label, value)| format!("{label:<12}{value}")).collect::<Vec<_>>().join("\n")
    }
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    let description = describe(options, context)?;
    let text = if options.json {
        serde_json::to_string_pretty(&description).map_err(Error::failed)?
    } else {
        description.text()
    };
    print(text)
}
