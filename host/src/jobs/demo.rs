//! `fluomix demo`: simulate stained cells, decompose them blind, and compare with the truth.

use std::path::PathBuf;

use nalgebra::DVector;
use serde::Serialize;

use super::nncp::Decomposition;
use super::references::References;
use super::{Context, input};
use crate::model::Model;
use crate::output::{self, Folder};
use crate::simulate::{self, Kind, Scene};
use crate::{Result, nncp};

/// The command's options.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The folder for the results; those of an earlier demo are replaced
    #[arg(long, short, default_value = "fluomix-demo", value_name = "DIR", help_heading = "Output")]
    pub out: PathBuf,
    /// Replaces any other results in that folder too
    #[arg(long, help_heading = "Output")]
    pub force: bool,
}

/// What the summary records. It also marks the folder as a demo's.
#[derive(Serialize)]
struct Settings {
    demo: Kind,
    #[serde(flatten)]
    nncp: nncp::Settings,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    let earlier = std::fs::read(options.out.join("summary.json")).ok();
    let earlier = earlier.and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
    let force = options.force || earlier.is_some_and(|summary| summary["settings"]["demo"].is_string());
    let folder = Folder::create(&output::Options { out: options.out.clone(), force })?;

    let settings = Settings { demo: Kind::Cells, nncp: nncp::Settings::default() };
    let scene = simulate::scene(settings.demo, &simulate::Settings { seed: context.seed, ..Default::default() })?;
    let [height, width] = scene.size;
    context.progress.note(&format!(
        "Simulating {height} x {width} pixels of cells with {} overlapping stains, seen in {} channels.",
        scene.rank(),
        scene.channels.count()
    ));
    let input = input::from_array(&scene.array(), &input::Options::default(), context)?;
    let mut decomposition = Decomposition::new(&input, &settings.nncp, &References::default(), context)?;

    let model = &mut decomposition.fit.model;
    context.progress.note(&format!("Told neither their number nor their spectra, the fit found {}:", model.rank()));
    for (stain, (component, cosine)) in scene.names.iter().zip(closest(&scene, model)) {
        context.progress.note(&format!("  {stain:<13} matches its true spectrum to {cosine:.5} (cosine; 1 is exact)"));
        model.components[component].name.clone_from(stain);
    }
    decomposition.save(folder, &settings, None, context)
}

/// For each true signature, the component that is most like it and their cosine.
fn closest(scene: &Scene, model: &Model) -> Vec<(usize, f64)> {
    let (truth, found) = (scene.signatures().select_rows(&model.channels.observed), model.signatures());
    let cosines = |truth: DVector<f64>| DVector::from_fn(model.rank(), |k, _| found.column(k).normalize().dot(&truth));
    truth.column_iter().map(|truth| cosines(truth.normalize()).argmax()).collect()
}
