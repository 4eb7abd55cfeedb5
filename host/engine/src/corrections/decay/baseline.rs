//! The level that a digitiser or photon counter records without light, from before the pulse.

use std::ops::Range;

use serde::Deserialize;

use super::pulse::{Pulse, recorded};
use super::runs::{Runs, level, mean};
use super::tail::{Tail, are_counts};
use crate::corrections::Frame;
use crate::pixels::{Pixels, Scan, transpose};
use crate::{Progress, Result, Task};

/// A level or slope counts when it is this many standard errors from zero.
const SIGNIFICANT: f64 = 5.0;
/// A level below this share of the pulse's height may be the foot of the pulse.
const NEGLIGIBLE: f64 = 1e-4;

crate::choice! {
    /// How the level before the pulse is taken from decays.
    #[derive(Default, Deserialize)]
    pub enum Baseline {
        /// One level for each band, where the samples before the pulse clearly show one
        #[default]
        Auto,
        /// Each decay's own level, for an offset that wanders; it adds noise
        Pixel,
        /// None
        Off,
    }
}

/// A sample of an image's decays, and the dark stretch of each band.
pub struct Survey {
    decays: Vec<f32>,
    mean: Vec<f32>,
    cells: usize,
    samples: usize,
    bands: Vec<Option<(Pulse, Range<usize>)>>,
    /// The cells that a photon counter leaves at zero.
    pub idle_cells: Vec<usize>,
}

impl Survey {
    /// Looks at decays of `samples` values a band.
    pub fn new(pixels: &Pixels, samples: usize) -> Result<Self> {
        let (decays, cells) = (Runs::new(pixels, 1).sample()?, pixels.channels.cells());
        let mean = mean(&decays, cells);
        let pulses: Vec<_> = mean.chunks_exact(samples).map(Pulse::find).collect();
        let mut bands: Vec<_> = (pulses.iter().zip(mean.chunks_exact(samples)))
            .map(|(pulse, decay)| pulse.as_ref().and_then(|pulse| Some((pulse.clone(), pulse.quiet(decay)?))))
            .collect();
        // A band too dim to show the pulse has its baseline where the brightest has.
        let brightest = bands.iter().flatten().max_by(|a, b| a.0.height.total_cmp(&b.0.height)).cloned();
        for (band, _) in bands.iter_mut().zip(&pulses).filter(|(_, pulse)| pulse.is_none()) {
            band.clone_from(&brightest);
        }
        let spans = recorded(&mean, samples);
        let idle_cells = (0..cells).filter(|cell| !spans[cell / samples].contains(cell)).collect();
        Ok(Self { decays, mean, cells, samples, bands, idle_cells })
    }

    /// Each band's level without light: zero if it is lost in the noise, and `None` if no clean
    /// samples come before the pulse.
    pub fn levels(&self) -> Vec<Option<f64>> {
        (0..self.bands.len()).map(|band| self.level(band)).collect()
    }

    fn level(&self, band: usize) -> Option<f64> {
        let (pulse, quiet) = self.bands[band].as_ref()?;
        let decays = self.decays.chunks_exact(self.cells).map(|decay| &decay[band * self.samples..][..self.samples]);
        let (mut levels, mut points) = (Vec::new(), Vec::new());
        for decay in decays.clone() {
            let before = &decay[quiet.clone()];
            levels.push(level(before, 1) as f32);
            // Brightness and level use different samples, so that they share no noise.
            let after = &decay[pulse.rise.start..];
            points.push([level(after, after.len().div_ceil(32)) - level(&before[1..], 2), level(before, 2)]);
        }
        points.retain(|point| (point[0] + point[1]).is_finite());
        let overall = Some(level(&levels, 1)).filter(|level| level.is_finite())?;
        let (light, light_error) = light_before_pulse(&points);
        let mut dark = overall - light.min(overall.max(0.0));
        let error = (f64::from(pulse.noise) / (quiet.len() as f64).sqrt()).hypot(light_error);
        // A counter's laser fires so often that decays last into the next pulse, and dim pixels do
        // not show that by their brightness.
        let tail = Tail::of(&self.mean[band * self.samples..][..self.samples], pulse.rise.end);
        if let Some(tail) = tail.filter(|_| are_counts(decays.map(|decay| &decay[quiet.clone()]))) {
            if overall <= tail.most_light + SIGNIFICANT * error {
                return Some(0.0);
            }
            dark = dark.min(tail.floor).max(0.0);
        }
        Some(if dark.abs() > (SIGNIFICANT * error).max(NEGLIGIBLE * f64::from(pulse.height)) { dark } else { 0.0 })
    }

    /// The samples that are dark in every band.
    pub fn shared_window(&self) -> Option<Range<usize>> {
        let windows = self.bands.iter().flatten().map(|(_, quiet)| quiet.clone());
        let shared = windows.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end));
        shared.filter(|window| !window.is_empty() && self.bands.iter().all(Option::is_some))
    }
}

/// The mean over `window` of every decay, band by band.
pub fn of_each_pixel(pixels: &Pixels, samples: usize, window: Range<usize>, progress: &dyn Progress) -> Result<Frame> {
    let bands = pixels.channels.cells() / samples;
    let early = pixels.observing((0..bands).flat_map(|band| window.clone().map(move |sample| band * samples + sample)));
    let measure = |task: &Task| {
        let mut levels = Vec::new();
        task.rows(|rows, _| levels.extend(rows.chunks_exact(window.len()).map(|before| level(before, 1) as f32)))?;
        Ok(levels)
    };
    let levels = Scan::of(&early).watched("Measuring baselines", progress).collect(measure)?.concat();
    let mut planes = vec![0.0; bands * pixels.count()];
    transpose(&levels, bands, &mut planes);
    Ok(Frame::over(&pixels.channels.modes[..pixels.channels.modes.len() - 1], &pixels.shape, planes))
}

/// The part of the mean level before the pulse that grows with brightness, and its standard error,
/// from points of brightness and level. It is the tail of an earlier pulse, and no offset.
fn light_before_pulse(points: &[[f64; 2]]) -> (f64, f64) {
    let count = points.len() as f64;
    let means = [0, 1].map(|axis| points.iter().map(|point| point[axis]).sum::<f64>() / count);
    let moment = |a: usize, b: usize| points.iter().map(|p| (p[a] - means[a]) * (p[b] - means[b])).sum::<f64>();
    let slope = moment(0, 1) / moment(0, 0);
    let error = ((moment(1, 1) - slope * moment(0, 1)).max(0.0) / (count - 2.0) / moment(0, 0)).sqrt();
    if count > 10.0 && slope > SIGNIFICANT * error { (slope * means[0], error * means[0]) } else { (0.0, 0.0) }
}
