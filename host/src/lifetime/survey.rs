//! A first look at the decays: their mean, and some that are typical of the light.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::bands::{dimensions, read_decays, tile_size};
use crate::Result;
use crate::pixels::{Pixels, ranges};
use crate::progress::Progress;

/// The tiles that are read. Those of larger data are picked evenly.
const MAX_TILES: usize = 256;
/// The most pixels that are kept, and the most values in them together.
const EXAMPLES: usize = 1024;
const EXAMPLE_VALUES: usize = 1 << 21;

/// What one band's decays are like.
pub struct Survey {
    /// The mean decay; NaN at samples that no pixel has.
    pub mean: Vec<f64>,
    /// Single decays, picked with odds that follow their brightness. Gaps are filled from the mean.
    pub examples: Vec<Vec<f64>>,
}

/// Sums over pixels, cell by cell.
struct Sums {
    /// Of the decays without gaps, and their number in each band.
    whole: Vec<f32>,
    whole_count: Vec<f32>,
    /// Of the values in the other decays, and their number in each cell.
    broken: Vec<f32>,
    broken_count: Vec<f32>,
    /// Each pixel's sum; NaN if it has no values.
    brightness: Vec<f32>,
}

impl Sums {
    #[inline(always)]
    fn of(decays: &[f32], bands: usize, samples: usize) -> Self {
        let (zeros, ones) = (vec![0.0; bands * samples], vec![1.0; samples]);
        let (mut whole, mut broken, mut broken_count) = (zeros.clone(), zeros.clone(), zeros);
        let (mut whole_count, mut brightness) = (vec![0.0; bands], Vec::new());
        for pixel in decays.chunks_exact(bands * samples) {
            let mut total = 0.0;
            for (band, decay) in pixel.chunks_exact(samples).enumerate() {
                let sum = super::bands::dot(decay, &ones);
                if sum.is_finite() {
                    whole[band * samples..].iter_mut().zip(decay).for_each(|(sum, value)| *sum += value);
                    whole_count[band] += 1.0;
                    total += sum;
                    continue;
                }
                for (cell, value) in (band * samples..).zip(decay).filter(|(_, value)| value.is_finite()) {
                    broken[cell] += value;
                    broken_count[cell] += 1.0;
                    total += value;
                }
            }
            brightness.push(if pixel.iter().any(|value| value.is_finite()) { total } else { f32::NAN });
        }
        Self { whole, whole_count, broken, broken_count, brightness }
    }
}

/// Surveys each band of images that have the same channels.
pub fn survey(images: &[Pixels], progress: &dyn Progress) -> Result<Vec<Survey>> {
    let channels = &images[0].channels;
    let (bands, samples) = dimensions(channels);
    let tiles =
        || images.iter().flat_map(|image| ranges(0..image.count(), tile_size(channels)).map(move |tile| (image, tile)));
    let tiles: Vec<_> = tiles().step_by(tiles().count().div_ceil(MAX_TILES)).collect();
    progress.stage("Surveying decays", Some(tiles.len() as u64));
    let sum = |buffer: &mut Vec<f32>, (image, tile): &(&Pixels, std::ops::Range<usize>)| {
        read_decays(image, tile.clone(), buffer);
        progress.step(1).map(|()| dispatch!(Level::new(), _simd => Sums::of(buffer, bands, samples)))
    };
    let sums = tiles.par_iter().map_init(Vec::new, sum).collect::<Result<Vec<_>>>()?;

    let means: Vec<_> = (0..bands).map(|band| mean_decay(&sums, band, samples)).collect();
    // An offset below zero would hide the light.
    let darkness: f64 = means.iter().map(|mean| samples as f64 * mean.iter().copied().fold(0.0, f64::min)).sum();
    let light = |brightness: f32| (f64::from(brightness) - darkness).max(0.0);

    // Systematic sampling: a pixel is picked wherever the running brightness passes a mark.
    let total: f64 = sums.iter().flat_map(|sums| &sums.brightness).map(|&value| light(value)).sum();
    let spacing = total / EXAMPLES.min(EXAMPLE_VALUES.div_ceil(channels.cells())) as f64;
    let (mut examples, mut running) = (Vec::new(), spacing / 2.0);
    for ((image, tile), sums) in tiles.iter().zip(&sums) {
        for (pixel, &brightness) in tile.clone().zip(&sums.brightness) {
            running += light(brightness);
            if running > spacing {
                running %= spacing;
                let mut decays = Vec::new();
                read_decays(image, pixel..pixel + 1, &mut decays);
                examples.push(decays);
            }
        }
    }

    let band = |(band, mean): (usize, Vec<f64>)| {
        let examples = examples.iter().filter_map(|pixel| filled(&pixel[band * samples..][..samples], &mean)).collect();
        Survey { mean, examples }
    };
    Ok(means.into_iter().enumerate().map(band).collect())
}

/// Decays with gaps count only where nearly all have some: the gaps of saturation would bend the mean.
fn mean_decay(tiles: &[Sums], band: usize, samples: usize) -> Vec<f64> {
    let total = |value: &dyn Fn(&Sums) -> f32| tiles.iter().map(|sums| f64::from(value(sums))).sum::<f64>();
    let cells = band * samples..(band + 1) * samples;
    let broken_counts: Vec<f64> = cells.clone().map(|cell| total(&|sums| sums.broken_count[cell])).collect();
    let whole_count = total(&|sums| sums.whole_count[band]);
    let enough = broken_counts.iter().all(|&count| count <= 10.0 * whole_count);
    let mean = |(cell, broken_count): (usize, f64)| {
        let whole = total(&|sums| sums.whole[cell]);
        if enough {
            whole / whole_count
        } else {
            (whole + total(&|sums| sums.broken[cell])) / (whole_count + broken_count)
        }
    };
    cells.zip(broken_counts).map(mean).collect()
}

/// The decay with its gaps filled from the scaled mean, or `None` if it is mostly gaps.
fn filled(decay: &[f32], mean: &[f64]) -> Option<Vec<f64>> {
    let known = || decay.iter().zip(mean).filter(|(value, _)| value.is_finite());
    let scale = known().map(|(&value, mean)| f64::from(value) * mean).sum::<f64>()
        / known().map(|(_, mean)| mean * mean).sum::<f64>();
    let fill = |(&value, &mean): (&f32, &f64)| match value.is_finite() {
        true => f64::from(value),
        false if mean.is_finite() => scale * mean,
        false => 0.0,
    };
    let recorded = mean.iter().filter(|mean| mean.is_finite()).count();
    (scale.is_finite() && 2 * known().count() > recorded).then(|| decay.iter().zip(mean).map(fill).collect())
}
