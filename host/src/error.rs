//! The library's one error type.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input or a setting is at fault, and the user can mend it.
    #[error("{}{message}", file.as_ref().map(|file| format!("{}: ", file.display())).unwrap_or_default())]
    Input {
        /// The file at fault, if there is one.
        file: Option<PathBuf>,
        /// The cause and the remedy.
        message: String,
    },
    /// The machine or a device failed: a full disk, a lost GPU, an unplugged port.
    #[error("{0}")]
    Failed(String),
    /// The user asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Bad input or settings. The message gives the cause and the remedy.
    pub fn input(message: impl Display) -> Self {
        Self::Input { file: None, message: message.to_string() }
    }

    /// A failure that is not the input's fault.
    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// Names the file behind an input error, unless it names one already.
    #[must_use]
    pub fn in_file(mut self, path: &Path) -> Self {
        if let Self::Input { file, .. } = &mut self {
            file.get_or_insert_with(|| path.to_owned());
        }
        self
    }

    /// As [`Self::in_file`], for data that may have come from memory instead.
    #[must_use]
    pub fn in_any(self, path: Option<&Path>) -> Self {
        path.into_iter().fold(self, Self::in_file)
    }
}
