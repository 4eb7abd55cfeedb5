//! `fluomix lifetime`: each band's share of the intensity and its average lifetime.

use fluomix_engine::Result;
use fluomix_engine::workflows::lifetime;
use fluomix_io::input::{self, Data, response};
use fluomix_io::output::MapFiles;
use serde_json::json;

use super::flags;
use super::session::Context;

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// An image of decays, or an experiment file
    #[arg(value_name = "INPUT")]
    pub file: Data,
    /// The instrument response: a table of time (ns) and counts, with one column or one a band, or a recording
    #[arg(long, value_name = "FILE", help_heading = "Deconvolution")]
    pub irf: Data,
    /// The array or block that holds the response, in a file with several
    #[arg(long, value_name = "NAME", help_heading = "Deconvolution")]
    pub irf_var: Option<String>,
    #[command(flatten)]
    pub settings: flags::Deconvolution,
    #[command(flatten)]
    pub input: flags::Input,
    #[command(flatten)]
    pub output: flags::Output,
}

pub fn run(options: Options, context: &Context) -> Result<()> {
    let (folder, reading) = (options.output.claim()?, input::Options::from(options.input));
    let response = response::load(&options.irf, options.irf_var.clone())?;
    let input = input::load(&options.file, &reading, context.progress)?;
    let (mut maps, within) = (MapFiles::of(&folder, [None])?, context.within(&reading.read.memory));
    let settings = options.settings.into();
    let analysis = lifetime::run(&input, &response, &settings, &within, &mut maps)?;
    let used = json!([{ "irf": options.irf, "irf_var": options.irf_var }, settings, reading]);
    context.save(context.summary("lifetime", used), &analysis, &maps, folder)
}
