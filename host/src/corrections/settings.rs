//! The corrections that a user asks for, by flag or in an experiment file.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Align, Baseline, Saturation};

/// A calibration image, or one number that stands for all its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a file name")]
pub enum Reference {
    /// The same value everywhere.
    Constant(f64),
    /// An image in any format that can be read.
    File(PathBuf),
}

impl FromStr for Reference {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.parse().map_or_else(|_| Self::File(text.into()), Self::Constant))
    }
}

/// The corrections asked for. What is left out comes from the experiment file, or else the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, clap::Args)]
#[group(id = "corrections")]
pub struct Settings {
    /// Subtracts a dark frame, or a constant
    #[arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true, help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dark: Option<Reference>,
    /// Divides by a flat field: an image of an even target, or gains near 1
    #[arg(long, value_name = "FILE|NUMBER", help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flat: Option<Reference>,
    /// Stored values at or above this are missing [default: auto, where integers clip]
    #[arg(long, value_name = "LEVEL|auto|off", help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saturation: Option<Saturation>,
    /// Subtracts the level before the pulse from decays [default: auto]
    #[arg(long, value_enum, value_name = "HOW", help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// Excludes the pixels where this image is zero
    #[arg(long, value_name = "FILE", help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask: Option<PathBuf>,
    /// Shifts each excitation's stack onto the first
    #[arg(long, help_heading = "Corrections")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub register: bool,
    /// Shifts decays onto one time origin
    #[arg(long, value_enum, value_name = "WHAT", help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub align: Option<Align>,
    /// Averages squares of N x N pixels
    #[arg(long, value_name = "N", help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bin: Option<NonZeroUsize>,
    /// Excludes pixels whose corrected values add up to less
    #[arg(long, value_name = "TOTAL", allow_negative_numbers = true, help_heading = "Corrections")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
}

impl Settings {
    /// These settings, with those of `fallback` where one is left out.
    #[must_use]
    pub fn or(self, fallback: Self) -> Self {
        Self {
            dark: self.dark.or(fallback.dark),
            flat: self.flat.or(fallback.flat),
            saturation: self.saturation.or(fallback.saturation),
            baseline: self.baseline.or(fallback.baseline),
            mask: self.mask.or(fallback.mask),
            register: self.register || fallback.register,
            align: self.align.or(fallback.align),
            bin: self.bin.or(fallback.bin),
            threshold: self.threshold.or(fallback.threshold),
        }
    }
}
