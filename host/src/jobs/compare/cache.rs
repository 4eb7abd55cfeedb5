//! Finished fits, kept in the output folder so that an interrupted run resumes.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::output::write_file;
use crate::{Error, Result};

const FOLDER: &str = ".fluomix-fits";

/// The place of one result, named by a hash of all that it depends on.
pub struct Entry(PathBuf);

impl Entry {
    /// `data` stands for the donor's corrected values, and `settings` for what is done with them.
    pub fn new(out: &Path, data: &impl Serialize, settings: &impl Serialize) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&postcard::to_stdvec(data).map_err(Error::failed)?);
        hasher.update(&serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), settings)).map_err(Error::failed)?);
        Ok(Self(out.join(FOLDER).join(format!("{}.json", &hasher.finalize().to_hex()[..32]))))
    }

    /// The kept result. One that is damaged counts as absent, and is redone.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&std::fs::read(&self.0).ok()?).ok()
    }

    /// Keeps a result.
    pub fn write(&self, result: &impl Serialize) -> Result<()> {
        write_file(&self.0, true, |mut file| file.write(&serde_json::to_vec(result).map_err(Error::failed)?))
    }
}
