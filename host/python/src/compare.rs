//! Tests between groups: of donors that Python has had fitted, or of a table of curves.

use std::path::PathBuf;

use fluomix::array::Axis;
use fluomix::compare::{Cohort, Comparison, Donor, Groups, RankTrial, Settings, check_alike, common_rank};
use fluomix::jobs::compare::{curve_table, results};
use fluomix::output::Summary;
use fluomix::read::sample_sheet;
use fluomix::report::compare::{self as report, Study};
use fluomix::{Error, Result};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::call::{self, exception, from_json};
use crate::options::{General, Keywords};
use crate::outcome::{Outcome, Saver};

/// A sheet's files, and the group of each.
#[pyfunction]
pub fn read_sample_sheet(path: PathBuf, column: Option<&str>) -> PyResult<(Vec<PathBuf>, Vec<String>)> {
    let sheet = column.map_or_else(|| sample_sheet::read(&path), |name| sample_sheet::read_labelled(&path, &[name]));
    let sheet = sheet.map_err(exception)?;
    Ok((sheet.files, sheet.labels.indices.iter().map(|&index| sheet.labels.names[index].clone()).collect()))
}

/// The rank for all donors, from the ranks tried for each.
#[pyfunction]
pub fn cohort_rank(trials: &str) -> PyResult<usize> {
    Ok(common_rank(&from_json::<Vec<Vec<RankTrial>>>(trials)?))
}

/// What Python knows of a study before any donor is fitted.
#[derive(Deserialize)]
struct Design {
    names: Vec<String>,
    groups: Vec<String>,
    indices: Vec<usize>,
}

/// Fits are matched and tested. `fit_donors` gives them and their rank trials as JSON, and is called
/// once the groups and settings are known to be sound.
#[pyfunction]
pub fn compare_donors(py: Python, design: &str, keywords: Keywords, fit_donors: Bound<PyAny>) -> PyResult<Outcome> {
    let (Design { names, groups, indices }, (settings, general)) = (from_json(design)?, keywords.parse::<Settings>()?);
    let groups = settings.check().and_then(|()| Groups::new(&groups, &indices, settings.reference.as_deref()));
    let groups = groups.map_err(exception)?;
    let (donors, trials): (Vec<Donor>, Vec<Vec<RankTrial>>) = from_json(&fit_donors.call0()?.extract::<String>()?)?;
    call::run(py, general, |context, _| {
        for (donor, name) in donors.iter().zip(&names) {
            let alike = check_alike(&donor.model.channels, &donors[0].model.channels, &names[0]);
            alike.map_err(|error| Error::input(format!("{name}: {error}")))?;
        }
        let cohort = Cohort::new(names.clone(), donors)?;
        let mut comparison = Comparison::new(cohort.curves(), groups, &settings, context.seed, context.progress)?;
        comparison.warnings.extend(cohort.warnings());
        let axis = Some(cohort.axis().clone());
        Ok(Tested { comparison, members: names, axis, settings, donors: Some((cohort, trials)) }.outcome(general))
    })
}

/// Tests a table with a row for each curve.
#[pyfunction]
pub fn compare_curves(
    py: Python,
    path: PathBuf,
    group: &str,
    columns: Option<&str>,
    keywords: Keywords,
) -> PyResult<Outcome> {
    let (settings, general) = keywords.parse::<Settings>()?;
    call::run(py, general, |context, _| {
        let table = curve_table::read(&path, group, columns)?;
        let groups = Groups::new(&table.labels.names, &table.labels.indices, settings.reference.as_deref())?;
        let mut comparison = Comparison::new(vec![table.curves], groups, &settings, context.seed, context.progress)?;
        comparison.warnings.extend(table.warnings);
        Ok(Tested { comparison, members: table.members, axis: None, settings, donors: None }.outcome(general))
    })
}

struct Tested {
    comparison: Comparison,
    members: Vec<String>,
    axis: Option<Axis>,
    settings: Settings,
    donors: Option<(Cohort, Vec<Vec<RankTrial>>)>,
}

impl Tested {
    fn study(&self) -> Study<'_> {
        let Self { comparison, members, axis, settings, .. } = self;
        Study { comparison, members, axis: axis.as_ref(), settings }
    }

    fn outcome(self, general: General) -> Outcome {
        let Comparison { groups, tests, warnings } = &self.comparison;
        let summary = json!({
            "components": tests.iter().map(|test| results::component(test, groups)).collect::<Vec<_>>(),
            "groups": (0..self.members.len()).map(|member| groups.name_of(member)).collect::<Vec<_>>(),
            "positions": tests[0].curves.grid,
            "curves": tests.iter().map(|test| &test.curves.values).collect::<Vec<_>>(),
            "page": report::page(&self.study(), &Summary::new("compare", &[], &self.settings, general.seed)).to_string(),
            "warnings": warnings,
        });
        let saver = Saver::new(general, move |folder, _, context| -> Result<()> {
            let mut summary = Summary::new("compare", &[], &self.settings, context.seed);
            results::write_test(&self.study(), &folder, &mut summary, context.progress)?;
            if let Some((cohort, trials)) = &self.donors {
                results::write_cohort(cohort, trials, &self.comparison.groups, &folder, &mut summary)?;
            }
            report::page(&self.study(), &summary).save(&folder)?;
            folder.commit(&summary, context.progress)
        });
        Outcome { summary: summary.to_string(), saver: Some(saver), ..Outcome::default() }
    }
}
