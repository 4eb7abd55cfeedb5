//! `fluomix classify`: learn tissue classes from labelled samples, or map them in new ones.

pub mod predict;
pub mod train;

use fluomix_engine::Result;

use super::session::Context;

/// The two halves of the command.
#[derive(Clone, Debug, clap::Subcommand)]
pub enum Action {
    /// Learns classes from labelled samples, and cross-validates them
    Train(Box<train::Options>),
    /// Maps each pixel's class and probabilities
    Predict(Box<predict::Options>),
}

pub fn run(action: Action, context: &Context) -> Result<()> {
    match action {
        Action::Train(options) => train::run(*options, context),
        Action::Predict(options) => predict::run(*options, context),
    }
}
