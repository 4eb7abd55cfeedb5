//! The report of `nmf`: signatures, the pixels in their simplex, the evidence for the rank, and maps.

use std::f64::consts::TAU;

use super::{Page, Plot, Series, axis_label, percent};
use crate::model::{Method, Model};
use crate::nmf::{Evidence, Fit};
use crate::output::{Maps, Summary, Table};
use crate::references::Match;
use crate::row;

/// The maps of further inputs are only in their folders.
const MOST_MAPPED_INPUTS: usize = 24;

/// What the report shows.
pub struct Findings<'a> {
    /// The model and its evidence.
    pub fit: &'a Fit,
    /// Band shares and lifetimes, if there are any.
    pub decays: &'a Table,
    /// The best matches in a library.
    pub matches: &'a [Match],
    /// Each input's name and maps.
    pub maps: &'a [(String, Maps)],
}

/// Lays out the page.
pub fn page(findings: &Findings, summary: &Summary) -> Page {
    let (fit, model) = (findings.fit, &findings.fit.model);
    let mut page = Page::new("Signatures and abundances", summary);
    page.headline("Components", model.rank());
    page.headline("Method", if model.method == Method::Vca { "VCA" } else { "SISAL" });
    page.headline("Relative error", percent(fit.relative_error));
    page.headline("Lit pixels", fit.lit_pixels);
    fit.warnings().iter().for_each(|warning| page.warning(warning));

    page.section(
        "Signatures",
        "The signal of each pure component, scaled to sum to one. The values are in signatures.csv.",
    );
    page.figures(signature_plots(model));
    if !findings.decays.rows.is_empty() {
        page.table("Each band's share of the intensity, and its average lifetime", findings.decays);
    }
    page.library_matches(findings.matches);

    page.section(
        "Simplex and rank",
        "Mixtures lie inside the simplex of the pure components. A vertex is fixed when pixels reach every face \
         that meets in it; they need not reach the vertex itself.",
    );
    page.figures(
        (model.rank() > 1).then(|| simplex_plot(fit)).into_iter().chain([evidence_plot(&fit.evidence, model.rank())]),
    );
    let mut table = Table::new([
        "component",
        "weight",
        "vertex fixed",
        "fill of its emptiest face",
        "pixels outside",
        "noise of a fraction",
    ]);
    for (component, vertex) in model.components.iter().zip(&fit.vertices) {
        table.push(row![
            &component.name,
            component.weight,
            vertex.fixed,
            vertex.fill,
            percent(vertex.outside),
            vertex.fraction_noise
        ]);
    }
    page.table("A fill of 1 is that of a uniformly filled simplex", &table);

    page.maps_of_inputs(findings.maps);
    page
}

impl Page {
    /// Adds a section with the maps of one input, or with thumbnails of several by name.
    pub fn maps_of_inputs(&mut self, inputs: &[(String, Maps)]) {
        if let [(_, maps)] = inputs {
            return self.maps("Abundances", maps);
        }
        let (shown, count) = (inputs.len().min(MOST_MAPPED_INPUTS), inputs.len());
        self.section("Abundances", &format!("{shown} of {count} inputs. Each has its maps in a folder of its own."));
        for (name, maps) in &inputs[..shown] {
            self.subheading(name);
            self.map_figures(maps, true);
        }
    }
}

/// The signatures along their last mode, in a plot for each position of the modes before it.
pub(super) fn signature_plots(model: &Model) -> Vec<Plot> {
    let channels = &model.channels;
    let Some((last, outer)) = channels.modes.split_last() else { return Vec::new() };
    let highest = model.signatures().max();
    let plot = |first: usize| {
        let place = outer.iter().filter_map(|mode| {
            let coordinate = mode.coordinates()[channels.position(first, mode.kind?)];
            Some(format!("{} {coordinate} {}", mode.name(), mode.unit().unwrap_or_default()))
        });
        let title = if outer.is_empty() { "Signatures".into() } else { place.collect::<Vec<_>>().join(", ") };
        let curves = model.components.iter().map(|component| {
            let value =
                |cell| channels.observed.binary_search(&cell).map_or(f64::NAN, |channel| component.signature[channel]);
            Series::line(&component.name, last.coordinates(), (first..first + last.len).map(value))
        });
        let plot =
            Plot::new(&title, &axis_label(last), "signal").including_y(0.0).including_y(highest).with_all(curves);
        if channels.cells() > 2 * last.len { plot.small() } else { plot }
    };
    (0..channels.cells()).step_by(last.len).map(plot).collect()
}

/// The pixels by their fractions, with the vertices on a regular polygon.
fn simplex_plot(fit: &Fit) -> Plot {
    let (rank, scatter) = (fit.model.rank(), &fit.scatter);
    let corners: Vec<(f64, f64)> = match rank {
        2 => vec![(1.0, 0.5), (0.0, 0.5)],
        _ => (0..rank).map(|k| (TAU * k as f64 / rank as f64).sin_cos()).collect(),
    };
    let place = |(n, fractions): (usize, nalgebra::RowDVector<f64>)| {
        let (x, y) = fractions
            .iter()
            .zip(&corners)
            .fold((0.0, 0.0), |(x, y), (part, corner)| (x + part * corner.0, y + part * corner.1));
        (x, if rank == 2 { n as f64 / scatter.nrows() as f64 } else { y })
    };
    // Noise throws dim pixels far out, and they must not shrink the simplex to a dot.
    let near =
        scatter.row_iter().map(|row| row.into_owned()).enumerate().filter(|(_, fractions)| fractions.min() > -0.3);
    let (x, y): (Vec<_>, Vec<_>) = near.map(place).unzip();
    let (edge_x, edge_y): (Vec<_>, Vec<_>) = corners.iter().chain(&corners[..1]).copied().unzip();
    let vertices = fit.model.components.iter().zip(&corners).enumerate();
    let (x_label, caption) = match rank {
        2 => ("fraction of the first component", "A sample of the lit pixels, spread out vertically."),
        3 => ("", "A sample of the lit pixels, by their fractions."),
        _ => ("", "A sample of the lit pixels. This flat view hides the faces, so rely on the table."),
    };
    Plot::new("Pixels in their simplex", x_label, "")
        .with(Series::points("", x, y).grey().faint())
        .with(Series::line("", edge_x, edge_y).grey())
        .with_all(vertices.map(|(index, (component, &(x, y)))| Series::points(&component.name, [x], [y]).colour(index)))
        .caption(caption)
}

fn evidence_plot(evidence: &Evidence, rank: usize) -> Plot {
    let series = |name, range: std::ops::Range<usize>| {
        Series::points(name, range.clone().map(|k| k as f64 + 1.0), &evidence.eigenvalues[range])
    };
    Plot::new("Noise-whitened eigenvalues", "number", "eigenvalue / noise variance")
        .with(series("kept", 0..rank).colour(0))
        .with(series("left out", rank..evidence.eigenvalues.len()).grey())
        .guide(evidence.threshold, "threshold")
        .log_y()
        .caption(&format!(
            "{} exceed the threshold. White noise alone would reach {:.2}.",
            evidence.significant, evidence.noise_edge
        ))
}
