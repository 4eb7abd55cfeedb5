//! What the outputs of all analyses share.

use fluomix_engine::analysis::{Analysis, Warning};
use fluomix_engine::message::Spelling;
use fluomix_engine::progress::Progress;
use fluomix_engine::{Result, message};
use fluomix_io::output::{Directory, Folder, MapFiles, Summary};

use crate::page::Page;

/// What is rendered beside an analysis.
pub struct Results<'a> {
    /// The summary, from [`summarise`].
    pub summary: &'a Summary,
    /// The maps that were written.
    pub maps: &'a MapFiles,
    /// How the front end writes settings.
    pub spelling: Spelling,
}

/// The parts of the outputs that are a method's own.
pub trait Render {
    /// Adds its fields to the summary.
    fn findings(&self, summary: &mut Summary);

    /// Writes its model and tables.
    fn write(&self, directory: &Directory, maps: &MapFiles) -> Result<()>;

    /// Lays out its page, but for the warnings.
    fn page(&self, results: &Results) -> Page;

    /// The outcome, in a line or a few.
    fn outcome(&self) -> Vec<String>;
}

/// Completes a summary that says what was run.
pub fn summarise<D, M>(analysis: &Analysis<D, M>, mut summary: Summary, spelling: Spelling) -> Summary
where
    Analysis<D, M>: Render,
{
    if let Some(backend) = &analysis.backend {
        summary.set("inputs", &analysis.inputs);
        summary.set("backend", backend);
    }
    analysis.findings(&mut summary);
    let warnings = analysis.warnings.iter().map(|warning| warning.message().spelled(spelling));
    summary.set("warnings", warnings.collect::<Vec<_>>());
    summary
}

/// The whole page.
pub fn page<D, M>(analysis: &Analysis<D, M>, results: &Results) -> Page
where
    Analysis<D, M>: Render,
{
    analysis.page(results).warned(&analysis.warnings, results.spelling)
}

/// Writes all that the folder lacks beside the maps, and tells the user.
pub fn save<D, M>(analysis: &Analysis<D, M>, results: &Results, folder: Folder, progress: &dyn Progress) -> Result<()>
where
    Analysis<D, M>: Render,
{
    analysis.write(&folder, results.maps)?;
    page(analysis, results).save(&folder)?;
    finish(folder, results.summary, analysis.outcome(), &analysis.warnings, progress)
}

/// Tells the user the outcome and the warnings, and commits the folder.
pub fn finish(
    folder: Folder,
    summary: &Summary,
    outcome: Vec<String>,
    warnings: &[Warning],
    progress: &dyn Progress,
) -> Result<()> {
    outcome.into_iter().for_each(|line| progress.note(line.into()));
    warnings.iter().for_each(|warning| progress.note(message!["warning: ", warning.message()]));
    folder.commit(summary, progress)
}
