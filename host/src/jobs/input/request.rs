//! From the corrections that a user asks for to those that need no file.

use std::path::Path;

use crate::array::{Array, Axis, AxisKind};
use crate::corrections::{Align, Corrections, Frame, MemoryLimit, Reference, Sensitivity, Settings, flat_field};
use crate::{Error, Result, read};

/// A frame may take one part in this many of `--memory`: writing it into a model takes several copies.
const FRAME_SHARE: u64 = 16;

/// `saved`, with each correction that is asked for in the place of its own.
pub fn corrections(
    settings: &Settings,
    sensitivity: Sensitivity,
    mut saved: Corrections,
    frames: &FrameReader,
) -> Result<Corrections> {
    if let Some(dark) = &settings.dark {
        saved.dark = frames.reference("dark frame", dark, 0.0)?;
        // They were measured on top of the other dark level.
        saved.baseline_levels.clear();
    }
    if let Some(flat) = &settings.flat {
        let image = frames.reference("flat field", flat, 1.0)?;
        saved.flat = image.map(|image| flat_field(image, saved.dark.as_ref())).transpose()?;
    }
    let align = settings.align.unwrap_or(saved.align);
    if align == Align::Off {
        saved.reference_decay.clear();
    }
    Ok(Corrections {
        saturation: settings.saturation.unwrap_or(saved.saturation),
        baseline: settings.baseline.unwrap_or(saved.baseline),
        sensitivity: sensitivity.or(saved.sensitivity),
        register: settings.register || saved.register,
        align,
        bin: settings.bin.map_or(saved.bin, usize::from),
        threshold: settings.threshold.or(saved.threshold),
        ..saved
    })
}

/// Reads the images that go with one data set.
#[derive(Clone)]
pub struct FrameReader {
    /// The data's axes, in stored order.
    pub axes: Vec<Axis>,
    pub memory: Option<MemoryLimit>,
}

impl FrameReader {
    /// A dark frame or flat field, unless it is the `neutral` constant that changes nothing.
    fn reference(&self, name: &str, reference: &Reference, neutral: f64) -> Result<Option<Frame>> {
        match *reference {
            Reference::File(ref path) => self.read(name, path).map(Some),
            Reference::Constant(value) if value.is_finite() => {
                Ok((value != neutral).then(|| Frame::constant(value as f32)))
            }
            Reference::Constant(value) => {
                Err(Error::input(format!("the {name} is {value}; give a finite number or a file")))
            }
        }
    }

    /// Reads an image, which messages call by `name`.
    pub fn read(&self, name: &str, path: &Path) -> Result<Frame> {
        let mut image = read::open(path, &read::Options::default())?;
        let needed = FRAME_SHARE * (image.values.len() * size_of::<f32>()) as u64;
        if self.memory.is_some_and(|limit| limit.bytes() < needed) {
            let megabytes = needed.div_ceil(1_000_000);
            return Err(
                Error::input(format!("the {name} stays in memory; raise --memory to {megabytes}MB")).in_file(path)
            );
        }
        let len = |kind| self.axes.iter().find(|axis| axis.kind == Some(kind)).map(|axis| axis.len);
        if let (Some(bands), Some(samples)) = (len(AxisKind::Emission), len(AxisKind::Time)) {
            let is_trace = |axis: &&mut Axis| axis.len == bands * samples && axis.kind.is_none();
            if self.axes.iter().all(|axis| axis.len != bands * samples) {
                image.axes.iter_mut().filter(is_trace).for_each(|axis| axis.kind = Some(AxisKind::Time));
            }
            image = split_bands(image, bands, samples)?;
        }
        Frame::new(name, &image, &self.axes).map_err(|error| error.in_file(path))
    }
}

/// Splits the time axis if it holds just so many bands' decays, one after another.
pub fn split_bands(array: Array, bands: usize, samples: usize) -> Result<Array> {
    let len = |kind| array.axis(kind).map_or(1, |axis| axis.len);
    if len(AxisKind::Emission) > 1 || len(AxisKind::Time) != bands * samples {
        return Ok(array);
    }
    read::Options { bands: Some(bands), ..read::Options::default() }.apply(array)
}
