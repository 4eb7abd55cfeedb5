//! `fluomix nmf`: fit one model to the pooled inputs, and write its signatures, maps and report.

use fluomix_engine::Result;
use fluomix_engine::workflows::nmf;
use fluomix_io::input::{self, Data, references, response};
use serde::Serialize;

use super::flags;
use super::session::Context;

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Images, arrays or experiment files; several are pooled into one model
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub files: Vec<Data>,
    /// How to find the signatures.
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: flags::Factorisation,
    /// The instrument response; adds each signature's band shares and lifetimes
    #[arg(long, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub irf: Option<Data>,
    /// Spectra that the user knows.
    #[command(flatten)]
    #[serde(flatten)]
    pub references: flags::References,
    /// How to read and correct the inputs.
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
    let (folder, reading) = (options.output.claim()?, input::Options::from(options.input.clone()));
    let (memory, progress) = (&reading.read.memory, context.progress);
    let response = options.irf.as_ref().map(|irf| response::load(irf, None)).transpose()?;
    let inputs = input::load_all(&options.files, &reading, progress)?;
    let references =
        references::Options::from(options.references.clone()).load(&inputs[0].pixels.channels, progress)?;
    let mut maps = options.regions.maps(&folder, &options.files, &inputs, memory)?;
    let (settings, within) = (options.settings.clone().into(), context.within(memory));
    let analysis = nmf::run(&inputs, &settings, &references, response.as_ref(), &within, &mut maps)?;
    context.save(context.summary("nmf", options), &analysis, &maps, folder)
}
