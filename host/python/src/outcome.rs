//! What a job gives back to Python: its analysis as the command would render it, and its maps.

use std::path::PathBuf;

use fluomix_engine::Result;
use fluomix_engine::analysis::Analysis;
use fluomix_engine::corrections::Input;
use fluomix_engine::workflows::Context;
use fluomix_io::input::Data;
use fluomix_io::memory::Memory;
use fluomix_io::output::{Folder, MapFiles, Summary};
use fluomix_report::{Render, Results};
use pyo3::prelude::*;
use serde_json::{Map, Value, json};

use crate::arrays::{Kept, Maps};
use crate::call::{self, General, as_keyword};
use crate::keywords::Keywords;

/// It becomes a dictionary.
#[derive(IntoPyObject)]
pub struct Outcome {
    /// The text of summary.json, without the list of files.
    pub summary: String,
    /// The text of model.json.
    pub model: Option<String>,
    pub maps: Vec<Maps>,
    /// JSON: what Python shows that no summary holds.
    pub details: String,
    pub saver: Option<Saver>,
}

/// The summary of an analysis that `command` has made under these groups of settings.
pub fn summarise<D, M>(command: &str, settings: Value, analysis: &Analysis<D, M>, seed: u64) -> Summary
where
    Analysis<D, M>: Render,
{
    let groups = settings.as_array().into_iter().flatten().filter_map(Value::as_object);
    let settings: Map<_, _> = groups.flat_map(Map::clone).collect();
    fluomix_report::summarise(analysis, Summary::new(command, &[], &settings, seed), as_keyword)
}

impl Outcome {
    pub fn new(summary: &Summary, model: Option<String>, Kept(maps): Kept, saver: Option<Saver>) -> Self {
        let details = json!({ "map_axes": maps.iter().map(|maps| &maps.shape.axes).collect::<Vec<_>>() });
        Self { summary: json!(summary).to_string(), model, maps, details: details.to_string(), saver }
    }
}

type Save = dyn Fn(Folder, Option<Data>, &Context) -> Result<()> + Send + Sync;

/// Writes a finished job's output folder. It holds the job's inputs.
#[pyclass(frozen)]
pub struct Saver {
    general: General,
    save: Box<Save>,
}

impl Saver {
    /// `map` makes the maps of the analysis again, from its inputs.
    pub fn new<D: Send + Sync + 'static, M: Send + Sync + 'static>(
        (analysis, summary): (Analysis<D, M>, Summary),
        inputs: Vec<Input>,
        general: &General,
        map: impl Fn(&Analysis<D, M>, (usize, &Input), &Context, &mut MapFiles) -> Result<()> + Send + Sync + 'static,
    ) -> Self
    where
        Analysis<D, M>: Render,
    {
        let memory = general.memory.clone();
        let save = move |folder: Folder, regions: Option<Data>, context: &Context| {
            let mut summary = summary.clone();
            if let Some(regions) = &regions {
                // The folder spares every file that its summary names.
                let mut settings = summary.get("settings").clone();
                settings["regions"] = json!(regions);
                summary.set("settings", settings);
            }
            let files: Vec<_> = inputs.iter().map(|input| input.file.clone().unwrap_or_default()).collect();
            let mut maps = MapFiles::new(folder.for_inputs(&files)?).with_regions(regions, &[], &memory)?;
            inputs.iter().enumerate().try_for_each(|input| map(&analysis, input, context, &mut maps))?;
            let results = Results { summary: &summary, maps: &maps, spelling: as_keyword };
            fluomix_report::save(&analysis, &results, folder, context.progress)
        };
        Self { general: general.clone(), save: Box::new(save) }
    }
}

#[pymethods]
impl Saver {
    fn save(&self, py: Python, out: PathBuf, keywords: Keywords) -> PyResult<()> {
        let (force, regions) = (keywords.flag("force")?, keywords.data("regions")?);
        let (_, watchers) = keywords.finish(&Memory::default())?;
        call::run(py, (&self.general, &watchers), |context, _| {
            (self.save)(Folder::create(&out, force)?, regions, context)
        })
    }
}
