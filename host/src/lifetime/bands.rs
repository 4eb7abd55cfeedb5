//! Channels as bands of decays.

use std::ops::Range;

use crate::array::{Axis, AxisKind};
use crate::pixels::{Channels, Pixels};
use crate::{Error, Result};

/// The fewest samples that a decay can be deconvolved from.
pub const MIN_SAMPLES: usize = 8;
/// The most, which is that of the finest photon counters.
const MAX_SAMPLES: usize = 1 << 16;

/// The time step of data that hold decays, or a refusal that says what is missing.
pub fn time_step_ns(channels: &Channels) -> Result<f64> {
    let Some(time) = channels.mode(AxisKind::Time) else {
        return Err(Error::input(format!("lifetimes need a time axis, but the data have {channels}; check --axes")));
    };
    if !(MIN_SAMPLES..=MAX_SAMPLES).contains(&time.len) {
        let len = time.len;
        return Err(Error::input(format!("a decay has {len} samples; lifetimes need {MIN_SAMPLES} to {MAX_SAMPLES}")));
    }
    time.step.ok_or_else(|| Error::input("the file gives no time step; give it with --dt-ns"))
}

/// The number of bands, and of samples in each.
pub fn dimensions(channels: &Channels) -> (usize, usize) {
    let samples = channels.mode(AxisKind::Time).map_or(1, |time| time.len);
    (channels.cells() / samples, samples)
}

/// A name for each decay in a pixel: its wavelengths, or else its numbers from 1.
pub fn band_names(channels: &Channels) -> Vec<String> {
    let (bands, samples) = dimensions(channels);
    let name = |band: usize| {
        let label = |kind, word: &str| {
            let Axis { wavelengths_nm, .. } = channels.mode(kind)?;
            let position = channels.position(band * samples, kind);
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

/// The pixels in a tile of these decays: few enough to stay in the cache.
pub fn tile_size(channels: &Channels) -> usize {
    (1_usize << 16).div_ceil(channels.cells())
}

/// Replaces the contents of `out` with every cell of these pixels, pixel by pixel. Cells that were
/// not observed are NaN.
pub fn read_decays(image: &Pixels, pixels: Range<usize>, out: &mut Vec<f32>) {
    image.read_rows(pixels.clone(), out);
    let channels = &image.channels;
    if channels.count() < channels.cells() {
        let rows = std::mem::replace(out, vec![f32::NAN; pixels.len() * channels.cells()]);
        for (cells, row) in out.chunks_exact_mut(channels.cells()).zip(rows.chunks_exact(channels.count())) {
            channels.observed.iter().zip(row).for_each(|(&cell, &value)| cells[cell] = value);
        }
    }
}

/// The sum of products. Its order of additions is fixed, and lets it vectorise.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 32;
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
    }
    a_rest.iter().zip(b_rest).fold(sums[0], |sum, (a, b)| sum + a * b)
}
