//! `fluomix demo`: simulate stained cells, decompose them blind, and compare with the truth.

use std::path::PathBuf;

use fluomix_engine::Result;
use fluomix_engine::methods::nncp;
use fluomix_engine::model::Model;
use fluomix_engine::model::references::References;
use fluomix_engine::simulate::{self, Kind, Scene};
use fluomix_engine::workflows::nncp::Subject;
use fluomix_engine::workflows::{self, map_abundances};
use fluomix_io::input;
use fluomix_io::output::{Folder, MapFiles};
use fluomix_io::read::Given;
use nalgebra::DVector;
use serde::Serialize;

use super::session::Context;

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
    let folder = Folder::create(&options.out, force)?;

    let settings = Settings { demo: Kind::Cells, nncp: nncp::Settings::default() };
    let scene = simulate::scene(settings.demo, &simulate::Settings { seed: context.seed, ..Default::default() })?;
    let [height, width] = scene.size;
    context.progress.note(
        format!(
            "Simulating {height} x {width} pixels of cells with {} overlapping stains, seen in {} channels.",
            scene.rank(),
            scene.channels.count()
        )
        .into(),
    );
    let reading = input::Options::default();
    let (input, within) =
        (input::load(&Given::Value(scene.array()), &reading, context.progress)?, context.within(&reading.read.memory));
    let subject = Subject::Here(input.clone().into());
    let mut analysis = workflows::nncp::run(&subject, &settings.nncp, &References::default(), &within, None)?;
    let model = &mut analysis.model;
    context
        .progress
        .note(format!("Told neither their number nor their spectra, the fit found {}:", model.rank()).into());
    for (stain, (component, cosine)) in scene.names.iter().zip(closest(&scene, model)) {
        context
            .progress
            .note(format!("  {stain:<13} matches its true spectrum to {cosine:.5} (cosine; 1 is exact)").into());
        model.components[component].name.clone_from(stain);
    }
    let mut maps = MapFiles::of(&folder, [None])?;
    map_abundances(model, (0, &input), &within, &mut maps)?;
    context.save(context.summary("nncp", &settings), &analysis, &maps, folder)
}

/// For each true signature, the component that is most like it and their cosine.
fn closest(scene: &Scene, model: &Model) -> Vec<(usize, f64)> {
    let (truth, found) = (scene.signatures().select_rows(&model.channels.observed), model.signatures());
    let cosines = |truth: DVector<f64>| DVector::from_fn(model.rank(), |k, _| found.column(k).normalize().dot(&truth));
    truth.column_iter().map(|truth| cosines(truth.normalize()).argmax()).collect()
}
