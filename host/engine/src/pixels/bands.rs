//! Channels as bands of decays.

use super::layout::Channels;
use crate::{Axis, AxisKind};

impl Channels {
    /// The number of bands, and of samples in each.
    pub fn bands_and_samples(&self) -> (usize, usize) {
        let samples = self.mode(AxisKind::Time).map_or(1, |time| time.len);
        (self.cells() / samples, samples)
    }

    /// A name for each decay in a pixel: its wavelengths, or else its numbers from 1.
    pub fn band_names(&self) -> Vec<String> {
        let (bands, samples) = self.bands_and_samples();
        let name = |band: usize| {
            let label = |kind, word: &str| {
                let Axis { wavelengths_nm, .. } = self.mode(kind)?;
                let position = self.position(band * samples, kind);
                Some(match wavelengths_nm {
                    Some(list) => format!("{word} {} nm", (list[position] * 10.0).round() / 10.0),
                    None => format!("{word} {}", position + 1),
                })
            };
            let emission = label(AxisKind::Emission, "band").unwrap_or_else(|| "band 1".to_owned());
            label(AxisKind::Excitation, "excitation").map_or(emission.clone(), |light| format!("{light}, {emission}"))
        };
        (0..bands).map(name).collect()
    }
}
