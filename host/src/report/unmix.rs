//! The report of `unmix`: the signatures as they were used, and the maps.

use super::nmf::signature_plots;
use super::{Map, Page, percent};
use crate::model::Model;
use crate::output::{Maps, Preview, Summary, Table};
use crate::row;

/// What the report shows.
pub struct Findings<'a> {
    /// The signatures.
    pub model: &'a Model,
    /// Each component's share of the fitted signal.
    pub shares: &'a [f64],
    /// The norm of the residual over the norm of the data.
    pub relative_error: f64,
    /// Each input's name and maps.
    pub maps: &'a [(String, Maps)],
    /// The standard errors of a single input.
    pub errors: Option<&'a Preview>,
}

/// Lays out the page.
pub fn page(findings: &Findings, summary: &Summary) -> Page {
    let model = findings.model;
    let mut page = Page::new("Abundances of known signatures", summary);
    page.headline("Components", model.rank());
    page.headline("Relative error", percent(findings.relative_error));
    page.headline("Inputs", findings.maps.len());

    page.section("Signatures", "Each component's signal at an abundance of one. The values are in signatures.csv.");
    page.figures(signature_plots(model));
    let mut table = Table::new(["component", "share of the signal", "weight"]);
    for (component, &share) in model.components.iter().zip(findings.shares) {
        table.push(row![&component.name, percent(share), component.weight]);
    }
    page.table("How much of the data each explains", &table);

    page.maps_of_inputs(findings.maps);
    if let Some(errors) = findings.errors.filter(|errors| !errors.is_of_samples()) {
        page.section("Standard errors", "How far noise alone moves each abundance, if the signatures are right.");
        let names = errors.names.iter().enumerate();
        page.figures(names.map(|(index, name)| Map::new(name, errors, index).zero_based().gradient(colorous::MAGMA)));
    }
    page
}
