//! A first look at the decays: their mean, and some that are typical of the light.

use fearless_simd::{Level, dispatch};

use super::bands::{dot, whole_decays};
use crate::pixels::sample::{gather, systematic};
use crate::{Pixels, Progress, Result, Scan, Task};

/// The runs of pixels that are read, and the values in each. Those of larger data are picked evenly.
const MAX_RUNS: usize = 256;
const RUN_VALUES: usize = 1 << 16;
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
    /// The number of the first pixel, and each pixel's sum; NaN if it has no values.
    first: usize,
    brightness: Vec<f32>,
}

impl Sums {
    fn zero(first: usize, bands: usize, samples: usize) -> Self {
        let [whole, broken, broken_count] = [(); 3].map(|()| vec![0.0; bands * samples]);
        Self { whole, whole_count: vec![0.0; bands], broken, broken_count, first, brightness: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, decays: &[f32], bands: usize, samples: usize) {
        let (Self { whole, whole_count, broken, broken_count, brightness, .. }, ones) = (self, vec![1.0; samples]);
        for pixel in decays.chunks_exact(bands * samples) {
            let mut total = 0.0;
            for (band, decay) in pixel.chunks_exact(samples).enumerate() {
                let sum = dot(decay, &ones);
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
    }
}

/// Surveys each band of images that have the same channels.
pub fn survey(images: &[Pixels], progress: &dyn Progress) -> Result<Vec<Survey>> {
    let channels = &images[0].channels;
    let (bands, samples) = channels.bands_and_samples();
    // A cell that one image lacks must not shift the others.
    let images: Vec<_> = images.iter().map(|image| image.observing(channels.observed.clone())).collect();
    let sum = |task: &Task| {
        let (mut sums, mut wide) = (Sums::zero(task.first, bands, samples), Vec::new());
        task.rows(|rows, _| {
            let decays = whole_decays(channels, rows, &mut wide);
            dispatch!(Level::new(), _simd => sums.add(decays, bands, samples));
        })?;
        Ok(sums)
    };
    let scan = Scan::pooled(&images).tasks_of(RUN_VALUES.div_ceil(channels.cells())).thinned(MAX_RUNS);
    let sums = scan.watched("Surveying decays", progress).collect(sum)?;

    let means: Vec<_> = (0..bands).map(|band| mean_decay(&sums, band, samples)).collect();
    // An offset below zero would hide the light.
    let darkness: f64 = means.iter().map(|mean| samples as f64 * mean.iter().copied().fold(0.0, f64::min)).sum();
    let light = |brightness: f32| (f64::from(brightness) - darkness).max(0.0);

    let weights = sums.iter().flat_map(|sums| (sums.first..).zip(sums.brightness.iter().map(|&value| light(value))));
    let picked = systematic(&weights.collect::<Vec<_>>(), EXAMPLES.min(EXAMPLE_VALUES.div_ceil(channels.cells())));
    let (mut rows, mut wide) = (gather(&images, &picked)?, Vec::new());
    let examples = whole_decays(channels, &mut rows, &mut wide).chunks_exact(channels.cells());

    let band = |(band, mean): (usize, Vec<f64>)| {
        let examples =
            examples.clone().filter_map(|pixel| filled(&pixel[band * samples..][..samples], &mean)).collect();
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
        let (broken, broken_count) = if enough { (0.0, 0.0) } else { (total(&|sums| sums.broken[cell]), broken_count) };
        (whole + broken) / (whole_count + broken_count)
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
