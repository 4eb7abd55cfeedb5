//! `fluomix info`.

use super::Context;
use crate::Result;

/// The command's options.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {}

/// Runs the command.
pub fn run(_options: &Options, _context: &Context) -> Result<()> {
    todo!()
}
