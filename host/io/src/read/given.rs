//! Something that a user names by its file, or hands over in memory.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use fluomix_engine::{Error, Result, setting};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A file, or what it would hold.
#[derive(Clone, Debug)]
pub enum Given<T> {
    /// A file, folder or pattern.
    File(PathBuf),
    /// The value itself.
    Value(T),
}

impl<T: Clone> Given<T> {
    /// The file, if it is one.
    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// The value, or what `read` finds in the file.
    pub fn or_read(&self, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        match self {
            Self::File(path) => read(path),
            Self::Value(value) => Ok(value.clone()),
        }
    }

    /// Names the file in a refusal, or else the setting that gave the value.
    pub fn blame(&self, name: &'static str, error: Error) -> Error {
        error.in_any(self.path()).about(setting(name))
    }
}

impl<T> From<OsString> for Given<T> {
    fn from(path: OsString) -> Self {
        Self::File(path.into())
    }
}

impl<T: Clone> Serialize for Given<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.path().map_or("(in memory)".into(), Path::to_string_lossy))
    }
}

impl<'de, T> Deserialize<'de> for Given<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        PathBuf::deserialize(deserializer).map(Self::File)
    }
}
