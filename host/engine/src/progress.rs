//! How long work reports on itself and learns that it should stop.

use crate::{Error, Message, Result};

/// Watches a job. Every method does nothing by default.
pub trait Progress: Sync {
    /// A stage begins, and the one before it ends. `steps` is its length, where known.
    fn stage(&self, _name: &str, _steps: Option<u64>) {}

    /// The current stage has done `steps` more steps.
    fn advance(&self, _steps: u64) {}

    /// Something that the user should read.
    fn note(&self, _message: Message) {}

    /// Whether the user has asked to stop.
    fn cancelled(&self) -> bool {
        false
    }

    /// Advances, and fails with [`Error::Interrupted`] if the user has asked to stop.
    fn step(&self, steps: u64) -> Result<()> {
        self.advance(steps);
        if self.cancelled() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// Shows nothing and never stops a job.
pub struct Silent;

impl Progress for Silent {}
