//! What the outputs of all analyses share.

use fluomix_engine::message::Spelling;
use fluomix_engine::{Analysis, Progress, Result, Warning, message};
use fluomix_io::output::{Directory, Folder, MapFiles, Summary};

use crate::page::Page;

/// What is rendered beside an analysis.
pub struct Results<'a> {
    /// The summary, from [`Report::summarise`].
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

/// The whole outputs of any analysis.
pub trait Report: Render {
    /// Completes a summary that says what was run.
    fn summarise(&self, begun: Summary, spelling: Spelling) -> Summary;

    /// The page with its warnings.
    fn report(&self, results: &Results) -> Page;

    /// Writes all that the folder lacks beside the maps, and tells the user.
    fn save(&self, results: &Results, folder: Folder, progress: &dyn Progress) -> Result<()>;
}

impl<D, M> Report for Analysis<D, M>
where
    Self: Render,
{
    fn summarise(&self, mut summary: Summary, spelling: Spelling) -> Summary {
        if let Some(backend) = &self.backend {
            summary.set("inputs", &self.inputs);
            summary.set("backend", backend);
        }
        self.findings(&mut summary);
        summary.set("warnings", Vec::from_iter(self.warnings.iter().map(|one| one.message().spelled(spelling))));
        summary
    }

    fn report(&self, results: &Results) -> Page {
        self.page(results).warned(&self.warnings, results.spelling)
    }

    fn save(&self, results: &Results, folder: Folder, progress: &dyn Progress) -> Result<()> {
        self.write(&folder, results.maps)?;
        self.report(results).save(&folder)?;
        tell(self.outcome(), &self.warnings, progress);
        folder.commit(results.summary, progress)
    }
}

/// Tells the user the outcome and the warnings.
pub fn tell(outcome: Vec<String>, warnings: &[Warning], progress: &dyn Progress) {
    outcome.into_iter().for_each(|line| progress.note(line.into()));
    warnings.iter().for_each(|warning| progress.note(message!["warning: ", warning.message()]));
}
