//! `fluomix classify train`.

use std::path::PathBuf;

use serde::Serialize;

use super::extractor::Extractor;
use super::majority;
use crate::classify::{
    Classifier, Example, Examples, Features, Folds, MAX_CLASSES, MAX_EXAMPLES, Regression, Validation,
};
use crate::jobs::input::{self, Input};
use crate::jobs::lifetime::read_named_response;
use crate::jobs::{self, Context};
use crate::lifetime::{self, Deconvolution};
use crate::model::{Method, Model};
use crate::output::{self, Cell, Directory, Folder, Summary, Table};
use crate::pixels::ranges;
use crate::read::sample_sheet::{self, SampleSheet};
use crate::report::{self, classify::Training};
use crate::{Error, Result, nmf, row};

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// A table with the columns file and class
    #[arg(value_name = "SAMPLES.csv")]
    pub samples: PathBuf,
    /// What describes a pixel
    #[arg(long, value_enum, default_value_t)]
    pub features: FeatureSet,
    /// What cross-validation holds out
    #[arg(long, value_enum, default_value_t)]
    pub folds: Folds,
    /// The weight of the squared coefficients; scikit-learn's 1/C
    #[arg(long, default_value_t = 1.0, value_name = "W")]
    pub penalty: f64,
    /// Takes the signatures for abundance features from this model, instead of finding them
    #[arg(long, value_name = "FILE", conflicts_with_all = ["rank", "method"])]
    pub model: Option<PathBuf>,
    /// How to find the signatures.
    #[command(flatten)]
    #[serde(flatten)]
    pub factorisation: nmf::Settings,
    /// The instrument response, for standard features
    #[arg(long, value_name = "FILE", help_heading = "Deconvolution")]
    pub irf: Option<PathBuf>,
    /// The array or block that holds the response, in a file with several
    #[arg(long, value_name = "NAME", help_heading = "Deconvolution")]
    pub irf_var: Option<String>,
    /// How to deconvolve.
    #[command(flatten)]
    #[serde(flatten)]
    pub deconvolution: lifetime::Settings,
    /// How to read and correct the samples.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: input::Options,
    /// Where the results go.
    #[command(flatten)]
    #[serde(skip)]
    pub output: output::Options,
}

/// The two feature sets of Pande et al.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum FeatureSet {
    /// The fractions of the components
    #[default]
    Abundance,
    /// Each band's share of the intensity and its lifetime; needs --irf
    Standard,
}

/// The samples, and what turns their pixels into features. It has seen no class.
struct Basis {
    inputs: Vec<Input>,
    model: Model,
    features: Features,
    warnings: Vec<String>,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    if !(options.penalty > 0.0 && options.penalty.is_finite()) {
        return Err(Error::input(format!("--penalty must be above 0, not {}", options.penalty)));
    }
    let folder = Folder::create(&options.output)?;
    let sheet = sample_sheet::read_labelled(&options.samples, &["class", "label", "group"])?;
    check_classes(&sheet, options.folds).map_err(|error| error.in_file(&options.samples))?;
    let basis = match options.features {
        FeatureSet::Abundance => abundance_basis(&sheet.files, options, context)?,
        FeatureSet::Standard => standard_basis(&sheet.files, options, context)?,
    };
    let (examples, backend) = gather(&basis, &sheet, context)?;

    context.progress.stage("Training", None);
    let all: Vec<usize> = (0..examples.pixels.len()).collect();
    let regression = Regression::fit(&examples, &all, options.penalty, None, context.progress)?;
    let validation = examples.cross_validate(&regression, options.folds, context.seed, context.progress)?;

    let Basis { inputs, mut model, features, warnings } = basis;
    let (classes, feature_names) = (&sheet.labels.names, model.feature_names(&features));
    let classifier = Classifier { classes: classes.clone(), regression, features };
    model.classifier = Some(classifier.clone());
    folder.write("model.json", model.to_json())?;
    if model.rank() > 0 {
        folder.table("signatures.csv", &jobs::nmf::signature_table(&model, &model.names()))?;
    }
    let names = output::distinct_names(&sheet.files);
    write_examples(&folder, &examples, &validation, [&names, classes, &feature_names])?;
    let confusion = confusion_table(&validation, classes);
    folder.table("confusion.csv", &confusion)?;
    let (samples, sample_accuracy) = sample_table(&examples, &validation, &sheet, &names);
    folder.table("held_out.csv", &samples)?;

    let mut summary = Summary::new("classify train", &[], options, context.seed);
    summary.set("inputs", inputs.iter().map(|input| input.summary(context)).collect::<Result<Vec<_>>>()?);
    summary.set("accuracy", validation.accuracy());
    summary.set("balanced_accuracy", validation.balanced_accuracy());
    summary.set("sample_accuracy", sample_accuracy);
    summary.set("folds", options.folds);
    summary.set("classes", classes);
    summary.set("confusion", &validation.confusion);
    summary.set("features", &feature_names);
    summary.set("pixels", examples.pixels.len());
    summary.set("rank", Some(model.rank()).filter(|&rank| rank > 0));
    summary.set("backend", backend);
    summary.set("warnings", &warnings);
    let (model, classifier, examples, validation) = (&model, &classifier, &examples, &validation);
    let training =
        Training { model, classifier, examples, validation, folds: options.folds, tables: [&confusion, &samples] };
    let mut page = report::classify::training(&training, &summary);
    warnings.iter().for_each(|warning| page.warning(warning));
    page.save(&folder)?;

    context.progress.note(&format!("{:.1}% of held-out pixels get their class", 100.0 * validation.accuracy()));
    warnings.iter().for_each(|warning| context.progress.note(&format!("warning: {warning}")));
    folder.commit(&summary, context.progress)
}

fn check_classes(sheet: &SampleSheet, folds: Folds) -> Result<()> {
    let (names, indices) = (&sheet.labels.names, &sheet.labels.indices);
    if !(2..=MAX_CLASSES).contains(&names.len()) {
        return Err(Error::input(format!(
            "a classifier needs 2 to {MAX_CLASSES} classes, and there are {}",
            names.len()
        )));
    }
    let is_alone =
        |&class: &usize| folds == Folds::Sample && indices.iter().filter(|&&other| other == class).count() < 2;
    (0..names.len()).find(is_alone).map_or(Ok(()), |class| {
        Err(Error::input(format!(
            "class {:?} has one sample, so none is left to learn from when it is held out; add another, or use \
             --folds pixel",
            names[class]
        )))
    })
}

fn abundance_basis(files: &[PathBuf], options: &Options, context: &Context) -> Result<Basis> {
    let (inputs, model, warnings) = if let Some(path) = &options.model {
        let model = Model::load(path)?;
        let load = |file: &PathBuf| input::load_for_model(file, &model, &options.input, context);
        (files.iter().map(load).collect::<Result<Vec<_>>>()?, model.clone(), model.ambiguities())
    } else {
        let inputs = input::load_all(files, &options.input, context)?;
        for (input, file) in inputs.iter().zip(files) {
            nmf::check_pooling(&inputs[0].pixels.channels, &input.pixels.channels)
                .map_err(|error| error.in_file(file))?;
        }
        let images: Vec<_> = inputs.iter().map(|input| input.pixels.clone()).collect();
        let fit = nmf::fit(&images, &options.factorisation, context.seed, context.progress)?;
        // Any simplex around the pixels serves a classifier, so doubts about its vertices are left out.
        (inputs, fit.model, Vec::new())
    };
    if model.rank() < 2 {
        return Err(Error::input("with one component all pixels have the same fractions; give --rank 2 or more"));
    }
    let model = Model { corrections: inputs[0].corrections.clone(), ..model };
    Ok(Basis { inputs, model, features: Features::Abundance, warnings })
}

fn standard_basis(files: &[PathBuf], options: &Options, context: &Context) -> Result<Basis> {
    let Some(irf) = &options.irf else {
        return Err(Error::input("standard features are lifetimes, which need the instrument response; give --irf"));
    };
    if options.model.is_some() {
        return Err(Error::input(
            "standard features use no signatures; leave out --model, or use --features abundance",
        ));
    }
    let response = read_named_response(irf, options.irf_var.clone())?;
    let inputs = input::load_all(files, &options.input, context)?;
    let channels = &inputs[0].pixels.channels;
    for (input, file) in inputs.iter().zip(files) {
        let timed = lifetime::time_step_ns(&input.pixels.channels);
        timed
            .and_then(|_| nmf::check_pooling(channels, &input.pixels.channels))
            .map_err(|error| error.in_file(file))?;
    }
    let images: Vec<_> = inputs.iter().map(|input| input.pixels.clone()).collect();
    let fitted = Deconvolution::fit(&images, &response, &options.deconvolution, context.progress);
    let (deconvolution, decays) = fitted.map_err(|error| error.in_file(irf))?;
    let warnings = deconvolution.warnings(&lifetime::band_names(channels), &decays);
    let model = Model::new(Method::Laguerre, channels.clone(), Vec::new());
    let model = Model { corrections: inputs[0].corrections.clone(), ..model };
    Ok(Basis { inputs, model, features: Features::Standard(deconvolution), warnings })
}

/// The features of the samples' pixels, and the name of the back end.
fn gather(basis: &Basis, sheet: &SampleSheet, context: &Context) -> Result<(Examples, String)> {
    let total: usize = basis.inputs.iter().map(|input| input.pixels.count()).sum();
    let mut examples = Examples::new(sheet.labels.names.len(), basis.model.feature_names(&basis.features).len());
    let mut extractor = Extractor::new(&basis.features);
    context.progress.stage("Computing features", Some(total as u64));
    for (sample, (input, file)) in basis.inputs.iter().zip(&sheet.files).enumerate() {
        let (class, before) = (sheet.labels.indices[sample], examples.pixels.len());
        let (model, image) = basis.model.align(input.pixels.clone(), context.progress).map_err(|e| e.in_file(file))?;
        extractor.run(&model, &image, context.backend, context.progress, |pixels, features| {
            examples.add(sample, class, pixels, features, MAX_EXAMPLES as f64 / total as f64);
            Ok(())
        })?;
        if examples.pixels.len() == before {
            let message = "no pixel is bright enough to have features; leave the sample out, or try --bin";
            return Err(Error::input(message).in_file(file));
        }
    }
    Ok((examples, extractor.backend))
}

/// Writes features.csv, from which the regression and its validation can be reproduced.
fn write_examples(
    directory: &Directory,
    examples: &Examples,
    validation: &Validation,
    names: [&[String]; 3],
) -> Result<()> {
    let [samples, classes, features] = names;
    let mut file = directory.file("features.csv")?;
    let header =
        ["sample", "pixel", "class", "fold", "predicted"].into_iter().chain(features.iter().map(String::as_str));
    file.write(&Table::new(header).to_csv())?;
    for indices in ranges(0..examples.pixels.len(), 4096) {
        let mut table = Table::default();
        for index in indices {
            let Example { sample, pixel, class } = examples.pixels[index];
            let (fold, predicted) = (validation.folds[index], &classes[validation.predicted[index]]);
            let labels = row![&samples[sample], pixel, &classes[class], fold, predicted];
            table.push(labels.into_iter().chain(examples.row(index).map(Cell::from)));
        }
        file.write(&table.to_csv())?;
    }
    Ok(())
}

fn confusion_table(validation: &Validation, classes: &[String]) -> Table {
    let mut table = Table::new(["true class"].into_iter().chain(classes.iter().map(String::as_str)));
    for (name, counts) in classes.iter().zip(&validation.confusion) {
        table.push(row![name].into_iter().chain(counts.iter().map(|&count| count.into())));
    }
    table
}

/// How each sample fared when held out, and the share of samples whose pixels mostly got their class.
fn sample_table(examples: &Examples, validation: &Validation, sheet: &SampleSheet, names: &[String]) -> (Table, f64) {
    let mut votes = vec![vec![0; examples.classes]; names.len()];
    examples.pixels.iter().zip(&validation.predicted).for_each(|(pixel, &class)| votes[pixel.sample][class] += 1);
    let (mut table, mut right) = (Table::new(["sample", "class", "predicted", "pixels", "accuracy"]), 0);
    for ((name, votes), &class) in names.iter().zip(&votes).zip(&sheet.labels.indices) {
        let (predicted, pixels) = (majority(votes).unwrap_or(class), votes.iter().sum::<u64>());
        let [truth, given] = [class, predicted].map(|class| &sheet.labels.names[class]);
        table.push(row![name, truth, given, pixels, votes[class] as f64 / pixels as f64]);
        right += usize::from(predicted == class);
    }
    (table, right as f64 / names.len() as f64)
}
