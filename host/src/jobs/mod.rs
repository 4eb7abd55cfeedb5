//! The commands, as library calls. Each has its `Options` and a `run` that reads, solves and writes.

pub mod benchmark;
pub mod classify;
pub mod compare;
pub mod convert;
pub mod demo;
pub mod device;
pub mod info;
pub mod input;
pub mod lifetime;
pub mod live;
pub mod nmf;
pub mod nncp;
pub mod references;
pub mod simulate;
mod spectra;
pub mod unmix;

use std::io::{self, Write};

use crate::backend::Choice;
use crate::progress::{Progress, Silent};

/// What all jobs share.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Seeds every random choice.
    pub seed: u64,
    /// Where passes over pixels run.
    pub backend: Choice,
    /// Watches the job.
    pub progress: &'a dyn Progress,
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self { seed: 0, backend: Choice::default(), progress: &Silent }
    }
}

/// Writes a line to standard output. A reader that has gone, as `head` does, is no failure.
fn print(line: impl std::fmt::Display) -> crate::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(crate::Error::failed(error)),
        _ => Ok(()),
    }
}
