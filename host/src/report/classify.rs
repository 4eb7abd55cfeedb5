//! The reports of `classify train` and `classify predict`.

use super::nmf::signature_plots;
use super::{Map, Page, Plot, Series, percent};
use crate::classify::{Classifier, Examples, Folds, Plane, Validation};
use crate::model::Model;
use crate::output::{Cell, Preview, Summary, Table};
use crate::row;

/// The maps of further inputs are only in their folders.
pub const MOST_MAPPED_INPUTS: usize = 24;
/// The pixels drawn among the decision regions.
const SCATTERED: usize = 2400;

/// What the report of training shows.
pub struct Training<'a> {
    /// The signatures, if the features are abundances.
    pub model: &'a Model,
    /// The classifier of all examples.
    pub classifier: &'a Classifier,
    /// What it learned from.
    pub examples: &'a Examples,
    /// How held-out examples fared.
    pub validation: &'a Validation,
    /// What was held out.
    pub folds: Folds,
    /// The confusion matrix, and each sample's result.
    pub tables: [&'a Table; 2],
}

/// Lays out the page of `classify train`.
pub fn training(training: &Training, summary: &Summary) -> Page {
    let &Training { model, classifier, examples, validation, folds, tables: [confusion, samples] } = training;
    let mut page = Page::new("A classifier of tissue", summary);
    page.headline("Accuracy", percent(validation.accuracy()));
    page.headline("Balanced accuracy", percent(validation.balanced_accuracy()));
    page.headline("Classes", classifier.classes.len());
    page.headline("Samples", samples.rows.len());
    if folds == Folds::Pixel {
        page.warning("Folds by pixel train on every sample that they test, so a new sample may fare worse.");
    }

    let held_out = if folds == Folds::Sample { "its whole sample" } else { "it" };
    page.section(
        "Cross-validation",
        &format!("Each pixel is classified by a regression that has not seen {held_out}."),
    );
    page.table("Pixels by their true class (rows) and predicted class (columns)", confusion);
    page.table("Each sample, and the class that most of its pixels got", samples);

    page.section("Decision regions", "Each class is the most probable within its outline. Points are training pixels.");
    page.figure(regions_plot(model, classifier, examples));
    let regression = &classifier.regression;
    let mut table =
        Table::new(["feature", "mean", "spread"].into_iter().chain(classifier.classes.iter().map(String::as_str)));
    for (index, name) in model.feature_names(&classifier.features).iter().enumerate() {
        let coefficients = regression.coefficients.iter().map(|weights| Cell::from(weights[index]));
        table.push(row![name, regression.mean[index], regression.scale[index]].into_iter().chain(coefficients));
    }
    page.table("How much one spread of each feature adds to each class's score", &table);

    if model.rank() > 0 {
        page.section("Signatures", "The components whose fractions are the features.");
        page.figures(signature_plots(model));
    }
    page
}

fn regions_plot(model: &Model, classifier: &Classifier, examples: &Examples) -> Plot {
    let plane = Plane::new(classifier, examples);
    let picked = (0..examples.pixels.len()).step_by(examples.pixels.len().div_ceil(SCATTERED));
    let points: Vec<_> = picked.map(|index| (examples.pixels[index].class, plane.place(examples.row(index)))).collect();
    let (mut plot, outline) = if plane.is_simplex {
        let names = model.feature_names(&classifier.features);
        (Plot::new("Regions in the simplex", &names[0], &names[1]), vec![[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    } else {
        let end = |axis: usize, pick: fn(f64, f64) -> f64| points.iter().map(|(_, at)| at[axis]).fold(0.0, pick) * 1.05;
        let [[left, bottom], [right, top]] = [f64::min, f64::max].map(|pick| [end(0, pick), end(1, pick)]);
        let caption = match classifier.classes.len() {
            ..=3 => "The directions of the standardised features along which the scores change. Others change none.",
            _ => "A section through the mean pixel, along the two directions in which the scores change most.",
        };
        let plot = Plot::new("Regions among the features", "first direction", "second direction").caption(caption);
        (plot, vec![[left, bottom], [right, bottom], [right, top], [left, top]])
    };
    for (class, name) in classifier.classes.iter().enumerate() {
        let own = |axis: usize| points.iter().filter(move |point| point.0 == class).map(move |point| point.1[axis]);
        plot = plot.with(Series::points(name, own(0), own(1)).colour(class));
    }
    plot.with_all((0..classifier.classes.len()).map(|class| {
        let corners = plane.region(class, &outline);
        let closed = |axis: usize| corners.iter().chain(corners.first()).map(move |corner| corner[axis]);
        Series::line("", closed(0), closed(1)).colour(class)
    }))
}

/// Lays out the page of `classify predict`, from each input's name and its class and probability maps.
pub fn prediction(classes: &[String], table: &Table, maps: &[(String, [Preview; 2])], summary: &Summary) -> Page {
    let mut page = Page::new("Tissue classes", summary);
    page.headline("Inputs", table.rows.len());
    page.headline("Classes", classes.len());
    page.section("Classes", "The class that most pixels got, and the share of pixels in each.");
    page.table("The same as classes.csv", table);
    if maps.iter().all(|(_, [class, _])| class.is_of_samples()) {
        return page;
    }
    page.section(
        "Maps",
        "Each pixel's most probable class, and the probability of each. Grey pixels have no features.",
    );
    for (name, [class, probability]) in maps.iter().filter(|(_, [class, _])| !class.is_of_samples()) {
        page.subheading(name);
        let each = classes.iter().enumerate().map(|(index, name)| Map::new(name, probability, index).range(0.0, 1.0));
        let all = [Map::classes("Class", class, 0, classes)].into_iter().chain(each);
        page.figures(all.map(|map| if maps.len() > 1 { map.small() } else { map }));
    }
    page
}
