//! `fluomix compare`: test whether spectra differ between groups.

mod cache;
pub mod curve_table;
mod donors;
pub mod results;

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Context, input};
use crate::compare::{Comparison, Groups, Settings};
use crate::output::{self, Folder, Summary};
use crate::read::sample_sheet;
use crate::report::compare::{self as report, Study};
use crate::{Error, Result, nncp};

/// The command's options.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// A table with the columns file and group, and a row a donor
    #[arg(value_name = "SAMPLES.csv", required_unless_present = "curves")]
    pub sheet: Option<PathBuf>,
    /// Tests this table instead: a row a curve, a column a position
    #[arg(long, value_name = "TABLE.csv", conflicts_with_all = ["sheet", "rank"])]
    pub curves: Option<PathBuf>,
    /// The column that holds the groups [default: group]
    #[arg(long, value_name = "COLUMN")]
    pub group: Option<String>,
    /// With --curves, takes only the columns whose names start with this
    #[arg(long, value_name = "PREFIX", conflicts_with = "sheet")]
    pub columns: Option<String>,
    /// How to decompose each donor.
    #[command(flatten)]
    pub decomposition: nncp::Settings,
    /// How to test.
    #[command(flatten)]
    pub test: Settings,
    /// How to read and correct each donor.
    #[command(flatten)]
    pub input: input::Options,
    /// Where the results go.
    #[command(flatten)]
    pub output: output::Options,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    options.test.check()?;
    match (&options.sheet, &options.curves) {
        (Some(sheet), None) => compare_donors(sheet, options, context),
        (None, Some(table)) => compare_curves(table, options, context),
        _ => Err(Error::input("give either a sample sheet or --curves")),
    }
}

fn compare_donors(path: &Path, options: &Options, context: &Context) -> Result<()> {
    #[derive(Serialize)]
    struct Used<'a> {
        sheet: &'a Path,
        #[serde(flatten)]
        decomposition: &'a nncp::Settings,
        #[serde(flatten)]
        test: &'a Settings,
        #[serde(flatten)]
        input: &'a input::Options,
    }
    let Options { decomposition, test, input, .. } = options;
    decomposition.checked_solver()?;
    let sheet = match &options.group {
        Some(column) => sample_sheet::read_labelled(path, &[column]),
        None => sample_sheet::read(path),
    }?;
    let groups = Groups::new(&sheet.labels.names, &sheet.labels.indices, test.reference.as_deref());
    let groups = groups.map_err(|error| error.in_file(path))?;
    let folder = Folder::create(&options.output)?;
    let donors::Decomposed { cohort, trials, maps, inputs, backend } =
        donors::decompose(&sheet.files, options, &folder, context)?;

    let mut comparison = Comparison::new(cohort.curves(), groups, test, context.seed, context.progress)?;
    comparison.warnings.extend(cohort.warnings());
    let mut summary = Summary::new("compare", &[], &Used { sheet: path, decomposition, test, input }, context.seed);
    summary.set("inputs", inputs);
    summary.set("backend", backend);
    let study = Study { comparison: &comparison, members: &cohort.names, axis: Some(cohort.axis()), settings: test };
    results::write_test(&study, &folder, &mut summary, context.progress)?;
    results::write_cohort(&cohort, &trials, &comparison.groups, &folder, &mut summary)?;
    let mut page = report::page(&study, &summary);
    report::add_cohort(&mut page, &cohort, &trials, &comparison.groups, &maps);
    page.save(&folder)?;
    folder.commit(&summary, context.progress)
}

fn compare_curves(path: &Path, options: &Options, context: &Context) -> Result<()> {
    let (test, group) = (&options.test, options.group.as_deref().unwrap_or("group"));
    let folder = Folder::create(&options.output)?;
    let table = curve_table::read(path, group, options.columns.as_deref())?;
    let comparison = Groups::new(&table.labels.names, &table.labels.indices, test.reference.as_deref())
        .and_then(|groups| Comparison::new(vec![table.curves], groups, test, context.seed, context.progress));
    let mut comparison = comparison.map_err(|error| error.in_file(path))?;
    comparison.warnings.extend(table.warnings);

    let mut summary = Summary::new("compare", &[path.to_owned()], test, context.seed);
    summary.set("group_column", group);
    let study = Study { comparison: &comparison, members: &table.members, axis: None, settings: test };
    results::write_test(&study, &folder, &mut summary, context.progress)?;
    report::page(&study, &summary).save(&folder)?;
    folder.commit(&summary, context.progress)
}
