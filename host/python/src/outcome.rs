//! What a job gives back to Python.

use std::collections::HashMap;

use fluomix::Result;
use fluomix::backend::{Choice, MapBlock};
use fluomix::jobs::Context;
use fluomix::jobs::input::{Input, RegionOptions};
use fluomix::model::Model;
use fluomix::nncp::Fit;
use fluomix::output::{self, Folder};
use fluomix::pixels::Shape;
use fluomix::unmix::{Inversion, Totals};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::arrays::Memory;
use crate::call;
use crate::options::{General, Keywords};

/// One input's maps, by name.
pub type Maps = HashMap<&'static str, Memory>;

/// It becomes a dictionary.
#[derive(Default, IntoPyObject)]
pub struct Outcome {
    /// JSON, with the names of summary.json.
    pub summary: String,
    /// The text of model.json.
    pub model: Option<String>,
    pub maps: Vec<Maps>,
    pub saver: Option<Saver>,
}

type Save = dyn Fn(Folder, &RegionOptions, &Context) -> Result<()> + Send + Sync;

/// Writes a finished job's output folder. It holds the job's input.
#[pyclass(frozen)]
pub struct Saver {
    general: General,
    save: Box<Save>,
}

#[derive(clap::Args)]
#[group(skip)]
struct SaveOptions {
    #[command(flatten)]
    output: output::Options,
    #[command(flatten)]
    regions: RegionOptions,
}

impl Saver {
    pub fn new(
        general: General,
        save: impl Fn(Folder, &RegionOptions, &Context) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { general, save: Box::new(save) }
    }
}

#[pymethods]
impl Saver {
    fn save(&self, py: Python, keywords: Keywords) -> PyResult<()> {
        let (SaveOptions { output, regions }, _) = keywords.parse()?;
        call::run(py, self.general, |context, _| (self.save)(Folder::create(&output)?, &regions, context))
    }
}

/// An input's entry in the summary, with the axes of its maps.
pub fn describe(input: &Input, missing_values: u64) -> Value {
    let mut entry = json!(input.summary_counted(missing_values));
    entry["map_axes"] = json!(input.pixels.shape.axes);
    entry
}

/// The summary of a decomposition.
pub fn summarise(fit: &Fit, backend: &str) -> Value {
    json!({
        "rank": fit.model.rank(), "relative_error": fit.relative_error, "corcondia": fit.core.corcondia,
        "full_passes": fit.full_passes, "converged": fit.converged, "solver": fit.solver, "backend": backend,
        "warnings": fit.warnings, "rank_reason": fit.rank_reason, "rank_evidence": fit.evidence,
    })
}

/// Gathers the blocks of an inversion.
pub struct Abundances {
    abundance: Memory,
    residual: Memory,
}

impl Abundances {
    pub fn new(model: &Model, shape: &Shape) -> Result<Self> {
        Ok(Self { abundance: Memory::maps(model.rank(), shape)?, residual: Memory::maps(1, shape)? })
    }

    pub fn put(&mut self, block: &MapBlock, context: &Context) -> Result<()> {
        self.abundance.put(block.pixels.clone(), block.abundance);
        self.residual.put(block.pixels.clone(), block.residual);
        context.progress.step(block.pixels.len() as u64)
    }

    pub fn finish(self) -> Maps {
        [("abundance", self.abundance), ("residual", self.residual)].into()
    }
}

/// Runs an inversion into memory.
pub fn invert(inversion: Inversion, backend: Choice, context: &Context) -> Result<(Maps, Totals)> {
    let (model, shape) = (inversion.model, &inversion.pixels.shape);
    let mut abundances = Abundances::new(model, shape)?;
    let mut all_errors = inversion.noise.map(|_| Memory::maps(model.rank(), shape)).transpose()?;
    let totals = inversion.run(backend, &mut |block, errors| {
        if let Some((all, errors)) = all_errors.as_mut().zip(errors) {
            all.put(block.pixels.clone(), errors);
        }
        abundances.put(block, context)
    })?;
    let mut maps = abundances.finish();
    maps.extend(all_errors.map(|errors| ("standard_error", errors)));
    Ok((maps, totals))
}
