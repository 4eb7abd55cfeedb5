//! One reader for each format, and the choice among them.

mod mat5;
mod matrix;
mod microscope;
mod npy;

use std::fmt;
use std::path::Path;

use super::Options;
use super::catalog::Catalog;
use super::source::Source;
use crate::{Error, Result};

/// A kind of file that holds arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// NumPy's array.
    Npy,
    /// NumPy's archive of arrays.
    Npz,
    /// MATLAB up to `-v7`.
    Mat5,
    /// Zeiss CZI.
    Czi,
    /// Leica LIF.
    Lif,
    /// Nikon ND2.
    Nd2,
    /// Rows of numbers.
    Text,
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Format {
    /// Tells the format by a file's first bytes or, where it has no signature, by its name.
    pub(super) fn of(path: &Path, bytes: &[u8]) -> Result<Self> {
        const SIGNATURES: [(&[u8], Format); 5] = [
            (b"\x93NUMPY", Format::Npy),
            (b"PK\x03\x04", Format::Npz),
            (b"MATLAB 5.0", Format::Mat5),
            (b"ZISRAWFILE", Format::Czi),
            (b"\xda\xce\xbe\x0a", Format::Nd2),
        ];
        if let Some(&(_, format)) = SIGNATURES.iter().find(|(signature, _)| bytes.starts_with(signature)) {
            return Ok(format);
        }
        match extension(path).as_str() {
            "lif" => Ok(Self::Lif),
            "nd2" => Ok(Self::Nd2),
            "asc" | "csv" | "tsv" | "txt" | "emn" => Ok(Self::Text),
            _ => Err(Error::input("its format is not one that fluomix reads")),
        }
    }

    /// Whether a file in a folder is an image, rather than notes beside the images.
    pub(super) fn joins_series(path: &Path) -> bool {
        let images = ["tif", "tiff", "btf", "lsm", "czi", "lif", "nd2", "npy", "sdt", "ptu"];
        images.contains(&extension(path).as_str())
    }

    pub(super) fn catalog<'a>(self, path: &Path, source: &'a Source, _options: &Options) -> Result<Catalog<'a>> {
        match self {
            Self::Npy => npy::read(source).map(Catalog::single),
            Self::Npz => npy::archive(source),
            Self::Mat5 => mat5::catalog(source),
            Self::Czi => microscope::catalog(&openreadout_czi::CziReader, path),
            Self::Lif => microscope::catalog(&openreadout_lif::LifReader, path),
            Self::Nd2 => microscope::catalog(&openreadout_nd2::Nd2Reader, path),
            Self::Text => matrix::read(source, extension(path) == "asc").map(Catalog::single),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Npy => "NPY",
            Self::Npz => "NPZ",
            Self::Mat5 => "MAT v5",
            Self::Czi => "CZI",
            Self::Lif => "LIF",
            Self::Nd2 => "ND2",
            Self::Text => "text",
        })
    }
}
