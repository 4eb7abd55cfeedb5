//! `fluomix classify predict`.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::extractor::Extractor;
use super::majority;
use crate::classify::Classifier;
use crate::jobs::{Context, input};
use crate::model::Model;
use crate::output::{self, Directory, Folder, MapWriter, Preview, Summary, Table};
use crate::pixels::Pixels;
use crate::{Error, Result, report, row};

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Images, arrays or experiment files
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub files: Vec<PathBuf>,
    /// The model.json that `classify train` wrote
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,
    /// How to read and correct the inputs.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: input::Options,
    /// Where the results go.
    #[command(flatten)]
    #[serde(skip)]
    pub output: output::Options,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    let folder = Folder::create(&options.output)?;
    let model = Model::load_any(&options.model)?;
    let no_classes = "this model has no classes; make one with `classify train`, which can take this one as --model";
    let classifier = model.classifier.as_ref().ok_or_else(|| Error::input(no_classes).in_file(&options.model))?;
    let (classes, mut extractor) = (&classifier.classes, Extractor::new(&classifier.features));

    let mut table = Table::new(["input", "class", "pixels"].into_iter().chain(classes.iter().map(String::as_str)));
    let (mut inputs, mut results, mut maps) = (Vec::new(), Vec::new(), Vec::new());
    let places = output::distinct_names(&options.files).into_iter().zip(folder.for_inputs(&options.files)?);
    for (file, (name, directory)) in options.files.iter().zip(places) {
        let input = input::load_for_model(file, &model, &options.input, context)?;
        let (aligned, image) = model.align(input.pixels.clone(), context.progress).map_err(|e| e.in_file(file))?;
        let (previews, counts) = write_maps(&directory, classifier, &mut extractor, &aligned, &image, context)?;

        let (class, pixels) = (majority(&counts).map(|class| classes[class].as_str()), counts.iter().sum::<u64>());
        let shares: Vec<f64> = counts.iter().map(|&count| count as f64 / pixels as f64).collect();
        context
            .progress
            .note(&format!("{name}: {}", class.map_or("no pixel has a class".into(), |c| format!("mostly {c}"))));
        table.push(row![&name, class.unwrap_or_default(), pixels].into_iter().chain(shares.iter().map(|&s| s.into())));
        results.push(json!({ "file": file.to_string_lossy(), "class": class, "pixels": pixels, "shares": shares }));
        inputs.push(input.summary(context)?);
        if maps.len() < report::classify::MOST_MAPPED_INPUTS {
            maps.push((name, previews));
        }
    }
    folder.table("classes.csv", &table)?;

    let mut summary = Summary::new("classify predict", &[], options, context.seed);
    summary.set("inputs", inputs);
    summary.set("classes", classes);
    summary.set("results", results);
    summary.set("backend", &extractor.backend);
    report::classify::prediction(classes, &table, &maps, &summary).save(&folder)?;
    folder.commit(&summary, context.progress)
}

/// Writes an image's class and probability maps. Gives their previews, and the pixels in each class.
fn write_maps(
    directory: &Directory,
    classifier: &Classifier,
    extractor: &mut Extractor,
    model: &Model,
    image: &Pixels,
    context: &Context,
) -> Result<([Preview; 2], Vec<u64>)> {
    let mut class_map = MapWriter::create(directory, "class", &image.shape, &["class".to_owned()])?;
    let mut probability_map = MapWriter::create(directory, "probability", &image.shape, &classifier.classes)?;
    let mut counts = vec![0; classifier.classes.len()];
    context.progress.stage("Classifying", Some(image.count() as u64));
    extractor.run(model, image, context.backend, context.progress, |_, features| {
        let (classes, probabilities) = classifier.predict(features);
        classes.iter().filter(|class| !class.is_nan()).for_each(|&class| counts[class as usize] += 1);
        class_map.push(&classes)?;
        probability_map.push(&probabilities)
    })?;
    Ok(([class_map.finish()?, probability_map.finish()?], counts))
}
