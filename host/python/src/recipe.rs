//! How every chunk of a distributed array is corrected, so that all agree.
//!
//! A few of its pixels stand in for the array, and go through the ordinary input step.

use fluomix::array::Array;
use fluomix::backend::Choice;
use fluomix::corrections::{self, Baseline, Corrections, Reference, Saturation, Settings};
use fluomix::jobs::input::Input;
use fluomix::jobs::{self, Context};
use fluomix::model::Model;
use fluomix::pixels::{Channels, Pixels, Stored};
use fluomix::progress::Silent;
use fluomix::unmix::Noise;
use fluomix::{Error, Result};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::arrays::Source;
use crate::call;
use crate::jobs::model_and_input;
use crate::options::Keywords;

/// What travels to the chunks. Python narrows the observed channels once it has seen them all.
#[derive(Serialize, Deserialize)]
pub struct Recipe {
    pub channels: Channels,
    /// No more than an offset and a gain for each cell, and a clipping level.
    pub corrections: Corrections,
}

impl Recipe {
    /// A chunk's corrected pixels.
    pub fn pixels(&self, chunk: &Array) -> Result<Pixels> {
        let (mut stored, _, shape) = Stored::new(chunk)?;
        stored.scales = self.corrections.scales(&self.channels);
        stored.saturation = self.corrections.for_device(&self.channels)?.saturation.unwrap_or(f32::INFINITY);
        Ok(Pixels { channels: self.channels.clone(), shape, source: std::sync::Arc::new(stored) })
    }
}

/// Whether and where the whole array is clipped. The stand-in must not decide that.
struct Clipping {
    asked: Saturation,
    found: Option<f64>,
    known: Option<f64>,
}

impl Clipping {
    /// Refuses what chunks cannot do, and puts the level that was `found` into the settings.
    fn impose(settings: &mut Settings, saved: &Corrections, found: Option<f64>, backend: Choice) -> Result<Self> {
        refuse_unsupported(settings, saved, backend)?;
        let asked = settings.saturation.unwrap_or(saved.saturation);
        let fixed = found.map_or(Saturation::Off, Saturation::Level);
        settings.saturation = Some(if asked == Saturation::Auto { fixed } else { asked });
        Ok(Self { asked, found, known: saved.clipping_level })
    }

    /// The recipe, and what Python needs to know beside it.
    fn describe(&self, stand_in: &mut Input) -> serde_json::Value {
        let (corrections, channels) = (&mut stand_in.corrections, &mut stand_in.pixels.channels);
        (corrections.saturation, corrections.clipping_level) = (self.asked, self.found);
        let scales = corrections.scales(channels);
        channels.observed = (0..scales.len()).filter(|&at| (scales[at].offset + scales[at].gain).is_finite()).collect();
        let recipe = Recipe { channels: channels.clone(), corrections: corrections.clone() };
        json!({ "recipe": recipe, "known_level": self.known, "map_axes": stand_in.pixels.shape.axes })
    }
}

fn refuse_unsupported(asked: &Settings, saved: &Corrections, backend: Choice) -> Result<()> {
    if backend == Choice::Gpu {
        return Err(Error::input("the chunks of a Dask array are solved on the processor; leave out --backend"));
    }
    let in_force = Corrections {
        dark: saved.dark.clone().filter(|_| asked.dark.is_none()),
        flat: saved.flat.clone().filter(|_| asked.flat.is_none()),
        register: asked.register || saved.register,
        align: asked.align.unwrap_or(saved.align),
        bin: asked.bin.map_or(saved.bin, usize::from),
        threshold: asked.threshold.or(saved.threshold),
        ..Corrections::default()
    };
    let others = [
        ("dark frame", matches!(asked.dark, Some(Reference::File(_)))),
        ("flat field", matches!(asked.flat, Some(Reference::File(_)))),
        ("mask", asked.mask.is_some()),
        ("baseline of each pixel", asked.baseline.unwrap_or(saved.baseline) == Baseline::Pixel),
    ];
    let mut names = in_force.unsupported_on_device();
    names.extend(others.iter().filter(|(_, used)| *used).map(|(name, _)| name));
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!(
        "these corrections cannot be applied chunk by chunk: {}; apply them with Dask first, or compute the array",
        names.join(", ")
    )))
}

/// The recipe for a decomposition, as JSON.
#[pyfunction]
pub fn nncp_recipe(py: Python, stand_in: Source, keywords: Keywords, level: Option<f64>) -> PyResult<String> {
    let (mut options, general) = keywords.parse::<jobs::nncp::Options>()?;
    call::run(py, general, |context, _| {
        let context = &Context { progress: &Silent, ..*context };
        let clipping =
            Clipping::impose(&mut options.input.corrections, &Corrections::default(), level, context.backend)?;
        let mut input = stand_in.load(&options.input, context)?;
        fluomix::nncp::check(&input.pixels.channels, &options.settings)?;
        options.references.load(&input.pixels.channels, context)?;
        let mut plan = clipping.describe(&mut input);
        plan["seed"] = json!(context.seed);
        Ok(plan.to_string())
    })
}

/// The recipe for unmixing as JSON, with the model as it is saved, and as chunks apply it.
#[pyfunction]
pub fn unmix_recipe(py: Python, stand_in: Source, keywords: Keywords, level: Option<f64>) -> PyResult<String> {
    let (mut options, general) = keywords.parse::<jobs::unmix::Options>()?;
    call::run(py, general, |context, _| {
        let context = &Context { progress: &Silent, ..*context };
        let saved = options.model.as_deref().map(Model::load).transpose()?;
        let corrections = saved.as_ref().map(|model| model.corrections.clone()).unwrap_or_default();
        let clipping = Clipping::impose(&mut options.input.corrections, &corrections, level, context.backend)?;
        let (mut model, mut input) = model_and_input(&stand_in, saved, &options, context)?;
        let mut plan = clipping.describe(&mut input);
        if options.model.is_none() {
            model = jobs::unmix::reference_model(&options.spectra, &input)?;
        }
        let mut applied = model.restricted_to(&input.pixels.channels)?;
        applied.noise = match options.settings.noise(&applied, &input)? {
            Some(Noise::Constant(levels)) => Some(levels),
            _ => None,
        };
        plan["has_errors"] = json!(options.settings.poisson || applied.noise.is_some());
        plan["poisson"] = json!(options.settings.poisson);
        plan["warnings"] = json!(model.ambiguities());
        plan["applied"] = json!(applied.to_json());
        plan["model"] = json!(model.to_json());
        Ok(plan.to_string())
    })
}

/// How many decays a baseline is measured on, and the pixels to try for them.
#[pyfunction]
pub fn decay_sample(pixels: usize, cells: usize) -> (usize, Vec<usize>) {
    let (wanted, order) = corrections::decay_sample(pixels, cells);
    (wanted, order.collect())
}
