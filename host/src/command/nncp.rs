//! `fluomix nncp`: decompose one input, and write its spectra, maps and report.

use std::slice::from_ref;

use fluomix_engine::methods::nncp;
use fluomix_engine::workflows::nncp::Subject;
use fluomix_engine::{Result, workflows};
use fluomix_io::input::{self, Data, references};
use serde::Serialize;

use super::flags;
use super::session::Context;

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// An image, an array or an experiment file
    #[arg(value_name = "INPUT")]
    #[serde(skip)]
    pub file: Data,
    /// How to decompose it.
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: flags::Decomposition,
    /// Spectra that the user knows.
    #[command(flatten)]
    #[serde(flatten)]
    pub references: flags::References,
    /// How to read and correct it.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: flags::Input,
    /// Where the results go.
    #[command(flatten)]
    #[serde(skip)]
    pub output: flags::Output,
    /// The regions to summarise.
    #[command(flatten)]
    #[serde(flatten)]
    pub regions: flags::Regions,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    let settings = nncp::Settings::from(options.settings.clone());
    settings.checked_solver()?;
    let (folder, reading) = (options.output.claim()?, input::Options::from(options.input.clone()));
    let (memory, progress) = (&reading.read.memory, context.progress);
    let input = input::load(&options.file, &reading, progress)?;
    let references = references::Options::from(options.references.clone()).load(&input.pixels.channels, progress)?;
    let mut maps = options.regions.maps(&folder, from_ref(&options.file), from_ref(&input), memory)?;
    let subject = Subject::Here(input.into());
    let analysis = workflows::nncp::run(&subject, &settings, &references, &context.within(memory), Some(&mut maps))?;
    context.save(context.summary("nncp", options), &analysis, &maps, folder)
}
