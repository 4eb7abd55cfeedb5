//! `fluomix classify`: learn tissue classes from labelled samples, or map them in new ones.

pub mod predict;
pub mod train;

use fluomix_engine::Result;

use super::session::Context;

/// The command's options.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// What to do.
    #[command(subcommand)]
    pub action: Action,
}

/// The two halves of the command.
#[derive(Clone, Debug, clap::Subcommand)]
pub enum Action {
    /// Learns classes from labelled samples, and cross-validates them
    Train(Box<train::Options>),
    /// Maps each pixel's class and probabilities
    Predict(Box<predict::Options>),
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    match &options.action {
        Action::Train(options) => train::run(options, context),
        Action::Predict(options) => predict::run(options, context),
    }
}
