//! The output folder, filled all at once or not at all.
//!
//! Files are written to a hidden staging folder inside it, and renamed when all are complete.
//! summary.json lists them, which tells a later `--force` what it may remove.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::file::{cannot_write, unusable};
use super::{Directory, Summary};
use crate::progress::Progress;
use crate::{Error, Result};

const SUMMARY: &str = "summary.json";
const STAGING: &str = ".fluomix-partial";
/// Any of these marks a folder as holding results.
const RESULTS: [&str; 5] = [SUMMARY, "report.html", "model.json", "abundance.ome.tif", "scores.csv"];

/// Where results go.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "output")]
pub struct Options {
    /// The folder for the results
    #[arg(long, short, default_value = "results", value_name = "DIR", help_heading = "Output")]
    pub out: PathBuf,
    /// Replaces earlier results in that folder, once the new ones are complete
    #[arg(long, help_heading = "Output")]
    pub force: bool,
}

/// An output folder being filled. Dropping it without [`Folder::commit`] leaves things as they were.
pub struct Folder {
    top: Directory,
    force: bool,
    lock: Option<File>,
    /// The folders that had to be made, innermost first.
    made: Vec<PathBuf>,
}

impl Folder {
    /// Claims the folder. Call this before the long work, so that a refusal comes at once.
    pub fn create(options: &Options) -> Result<Self> {
        let Options { out, force } = options;
        if !force && RESULTS.iter().any(|name| out.join(name).exists()) {
            return Err(occupied("results", out));
        }
        if out.is_file() {
            return Err(Error::input("this is a file, and --out names a folder").in_file(out));
        }
        let made = out.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned).collect();
        let staging = out.join(STAGING);
        fs::create_dir_all(&staging).map_err(unusable(out))?;
        let lock = File::create(staging.join("lock")).map_err(unusable(out))?;
        // Some network file systems have no locks. Only a lock that is held is a reason to stop.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::input("another run is writing to this folder; choose another --out").in_file(out));
        }
        let top = Directory { staged: staging.join("new"), destination: out.clone() };
        let folder = Self { top, force: *force, lock: Some(lock), made };
        if folder.staged.exists() {
            // A killed run left it.
            fs::remove_dir_all(&folder.staged).map_err(unusable(out))?;
        }
        fs::create_dir(&folder.staged).map_err(unusable(out))?;
        Ok(folder)
    }

    /// Writes the summary, and gives every file its final name.
    pub fn commit(self, summary: &Summary, progress: &dyn Progress) -> Result<()> {
        let out = self.path();
        let mut files = list_files(&self.staged).map_err(cannot_write(out))?;
        let mut summary = summary.clone();
        summary.set("files", files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>());
        self.json(SUMMARY, &summary)?;
        files.push(SUMMARY.into());
        progress.step(0)?;

        let mut displaced: Vec<PathBuf> = files.iter().rev().filter(|file| out.join(file).exists()).cloned().collect();
        if let Some(folder) = displaced.iter().map(|file| out.join(file)).find(|path| path.is_dir()) {
            return Err(Error::input("this folder is in the way of a result; choose another --out").in_file(&folder));
        }
        if let Some(file) = displaced.first().filter(|_| !self.force) {
            return Err(occupied(file.display(), out));
        }
        let stale = self.stale_files(&files, &summary);
        displaced.extend(stale.iter().cloned());

        let aside = |index: usize| out.join(STAGING).join(format!("old-{index}"));
        let leaving = displaced.iter().enumerate().map(|(index, file)| (out.join(file), aside(index)));
        let arriving = files.iter().map(|file| (self.staged.join(file), out.join(file)));
        rename_all(&leaving.chain(arriving).collect::<Vec<_>>()).map_err(cannot_write(out))?;
        for file in &stale {
            let parents = file.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
            remove_if_empty(parents.map(|parent| out.join(parent)));
        }
        let report = Some(out.join("report.html")).filter(|report| report.exists());
        progress.note(&format!("Wrote {}", report.as_deref().unwrap_or(out).display()));
        Ok(())
    }

    /// The earlier run's results that `fresh` does not replace. A file stays if the user has changed
    /// it since or if this run names it, and simulated data stay because they are inputs.
    fn stale_files(&self, fresh: &[PathBuf], summary: &Summary) -> Vec<PathBuf> {
        #[derive(Deserialize)]
        struct Earlier {
            command: String,
            files: Vec<PathBuf>,
        }
        let out = self.path();
        let earlier = fs::read(out.join(SUMMARY)).ok().and_then(|json| serde_json::from_slice::<Earlier>(&json).ok());
        let Some(earlier) = earlier.filter(|earlier| earlier.command != "simulate") else {
            return Vec::new();
        };
        let modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
        let written = modified(&out.join(SUMMARY));
        let named: HashSet<PathBuf> = summary.texts().filter_map(|text| fs::canonicalize(text).ok()).collect();
        let inside = |file: &PathBuf| file.components().all(|part| matches!(part, Component::Normal(_)));
        let disposable = |file: &PathBuf| {
            let found = fs::canonicalize(out.join(file));
            found.is_ok_and(|path| path.is_file() && modified(&path) <= written && !named.contains(&path))
        };
        earlier.files.into_iter().filter(|file| inside(file) && !fresh.contains(file) && disposable(file)).collect()
    }
}

impl Deref for Folder {
    type Target = Directory;

    fn deref(&self) -> &Directory {
        &self.top
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Windows removes no open file. What cannot be removed is hidden, and the next run clears it.
        drop(self.lock.take());
        let _ = fs::remove_dir_all(self.path().join(STAGING));
        remove_if_empty(self.made.drain(..));
    }
}

fn occupied(what: impl std::fmt::Display, out: &Path) -> Error {
    Error::input(format!("this folder already holds {what}; choose another --out, or add --force")).in_file(out)
}

fn remove_if_empty(folders: impl Iterator<Item = PathBuf>) {
    for folder in folders {
        let _ = fs::remove_dir(folder);
    }
}

/// Every file under `folder`, relative to it and sorted.
fn list_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if entry.file_type()?.is_dir() {
            files.extend(list_files(&entry.path())?.iter().map(|file| name.join(file)));
        } else {
            files.push(name);
        }
    }
    files.sort();
    Ok(files)
}

/// Makes every move, or undoes those made.
fn rename_all(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (index, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to)) {
            for (from, to) in moves[..index].iter().rev() {
                let _ = fs::rename(to, from);
            }
            return Err(error);
        }
    }
    Ok(())
}
