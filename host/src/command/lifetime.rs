//! `fluomix lifetime`: each band's share of the intensity and its average lifetime.

use fluomix_engine::Result;
use fluomix_engine::workflows::lifetime;
use fluomix_io::input::{self, Data, response};
use fluomix_io::output::MapFiles;
use serde::Serialize;

use super::flags;
use super::session::Context;

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// An image of decays, or an experiment file
    #[arg(value_name = "INPUT")]
    #[serde(skip)]
    pub file: Data,
    /// The instrument response: a table of time (ns) and counts, with one column or one a band, or a recording
    #[arg(long, value_name = "FILE", help_heading = "Deconvolution")]
    pub irf: Data,
    /// The array or block that holds the response, in a file with several
    #[arg(long, value_name = "NAME", help_heading = "Deconvolution")]
    pub irf_var: Option<String>,
    /// What is fixed beforehand.
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: flags::Deconvolution,
    /// How to read and correct the input.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: flags::Input,
    /// Where the results go.
    #[command(flatten)]
    #[serde(skip)]
    pub output: flags::Output,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    let (folder, reading) = (options.output.claim()?, input::Options::from(options.input.clone()));
    let response = response::load(&options.irf, options.irf_var.clone())?;
    let input = input::load(&options.file, &reading, context.progress)?;
    let (mut maps, within) = (MapFiles::of(&folder, [None])?, context.within(&reading.read.memory));
    let analysis = lifetime::run(&input, &response, &options.settings.clone().into(), &within, &mut maps)?;
    context.save(context.summary("lifetime", options), &analysis, &maps, folder)
}
