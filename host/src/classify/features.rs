//! The few numbers that describe a pixel to a classifier.

use serde::{Deserialize, Serialize};

use crate::lifetime::{Deconvolution, band_names};
use crate::pixels::Channels;

/// What describes a pixel to a classifier.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Features {
    /// Each component's share of the pixel's summed abundance.
    Abundance,
    /// Each band's share of the intensity, and then each band's average lifetime in ns.
    Standard(Deconvolution),
}

impl Features {
    /// The name of each feature of pixels with these components and channels.
    pub fn names(&self, components: &[String], channels: &Channels) -> Vec<String> {
        let all = |names: &[String], what: &str| names.iter().map(|name| format!("{name} {what}")).collect::<Vec<_>>();
        match self {
            Self::Abundance => all(components, "fraction"),
            Self::Standard(_) => ["share", "lifetime"].map(|what| all(&band_names(channels), what)).concat(),
        }
    }
}
