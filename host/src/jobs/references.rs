//! From the user's spectra files to spectra on the data's bands.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Context, spectra};
use crate::array::{Axis, AxisKind};
use crate::model::Model;
use crate::pixels::Channels;
use crate::references::{self, Known, Match};
use crate::{Error, Result};

/// The flags of the commands that learn components.
#[derive(Clone, Debug, Default, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Holds a component at each emission spectrum in this table, and learns the rest; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Known spectra")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<PathBuf>,
    /// Names components after the spectra in this folder that they resemble
    #[arg(long, value_name = "DIR", help_heading = "Known spectra")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<PathBuf>,
}

/// The user's spectra, on one data set's bands.
#[derive(Clone, Debug, Default)]
pub struct References {
    /// Those to hold fixed.
    pub known: Vec<Known>,
    /// Those to name components by.
    pub library: Vec<Known>,
}

impl References {
    /// Names a model's components from the library, and gives each one's best match.
    pub fn name(&self, model: &mut Model) -> Vec<Match> {
        references::name_components(model, &self.library, &self.known)
    }
}

impl Options {
    /// Reads the spectra and resamples them to these channels.
    pub fn load(&self, channels: &Channels, context: &Context) -> Result<References> {
        let mut references = References::default();
        if self.known.is_empty() && self.library.is_none() {
            return Ok(references);
        }
        let bands = channels
            .mode(AxisKind::Emission)
            .ok_or_else(|| Error::input("--known and --library need an emission axis"))?;
        for path in &self.known {
            for spectrum in read(path, bands)? {
                let name = &spectrum.name;
                if spectrum.emission.iter().all(|&value| value == 0.0) {
                    return Err(
                        Error::input(format!("{name} is zero in all the data's bands; leave it out")).in_file(path)
                    );
                }
                if references.known.iter().any(|other| other.name == *name) {
                    return Err(Error::input(format!("a spectrum named {name} is given twice; rename or drop one"))
                        .in_file(path));
                }
                references.known.push(spectrum);
            }
        }
        if let Some(folder) = &self.library {
            references.library = read_library(folder, bands, context).map_err(|error| error.in_file(folder))?;
        }
        Ok(references)
    }
}

fn read_library(folder: &Path, bands: &Axis, context: &Context) -> Result<Vec<Known>> {
    if bands.wavelengths_nm.is_none() {
        return Err(Error::input("matching a library needs the data's wavelengths; give --emission-nm"));
    }
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|error| Error::input(format!("{error}; --library takes a folder of spectra")))?;
    paths.retain(|path| {
        path.is_file() && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    let mut library = Vec::new();
    for path in paths {
        match read(&path, bands) {
            Ok(spectra) => library.extend(spectra),
            Err(error) => context.progress.note(&format!("left out of the library: {error}")),
        }
    }
    if library.is_empty() { Err(Error::input("the folder holds no table of spectra")) } else { Ok(library) }
}

/// A table's emission spectra, without the negative noise that a factor cannot have.
fn read(path: &Path, bands: &Axis) -> Result<Vec<Known>> {
    let mut dyes = spectra::read(path, bands)?;
    dyes.iter_mut().flat_map(|dye| &mut dye.emission).for_each(|value| *value = value.max(0.0));
    Ok(dyes)
}
