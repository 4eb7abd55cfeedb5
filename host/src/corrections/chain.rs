//! The corrections in their order, from an array to a solver's pixels.

use serde::Serialize;

use super::decay::{self, alignment, baseline};
use super::exclusion::Exclusion;
use super::memory::{MemoryLimit, limited};
use super::{Align, Baseline, Corrections, Frame, Jitter, Saturation, StackShift};
use super::{binning, registration, saturation, shading};
use crate::array::Array;
use crate::pixels::{Channels, Pixels, Scale, Shape, Stored};
use crate::progress::Progress;
use crate::{Error, Result};

/// One data set, and what holds for it alone.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    /// The values as read.
    pub array: &'a Array,
    /// Zero at the pixels to exclude.
    pub mask: Option<&'a Frame>,
    /// The limit that reading the values keeps to.
    pub memory: Option<MemoryLimit>,
}

/// What correcting one image has shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Findings {
    /// The stored values that were clipped, and are now missing.
    pub saturated_values: u64,
    /// The pixels that the mask excludes, before binning.
    pub masked_pixels: u64,
    /// The other pixels that the threshold excludes, after binning.
    pub dim_pixels: u64,
    /// Where each excitation's stack lay.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack_shifts: Vec<StackShift>,
    /// When the pulses came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jitter: Option<Jitter>,
}

/// A corrected image.
pub struct Corrected {
    /// Its pixels.
    pub pixels: Pixels,
    /// The corrections, with what they have learned of the instrument from this image.
    pub corrections: Corrections,
    /// What holds for this image alone.
    pub findings: Findings,
}

/// Measures what the corrections need, and gives pixels that apply them as they are read.
///
/// The order is mask, saturation, dark, baseline, sensitivity, flat, registration, alignment,
/// binning and threshold. No measurement sees a value under the mask.
pub fn correct(image: Image, mut corrections: Corrections, progress: &dyn Progress) -> Result<Corrected> {
    let mut base = Base::new(image, &corrections)?;
    let masked_pixels = base.mask.as_ref().map_or(0, |mask| mask.count(&base.shape));
    let mut findings = Findings { masked_pixels, ..Findings::default() };

    let known = corrections.clipping_level;
    if let Some(clipping) = saturation::find(image.array, &base.pixels(), corrections.saturation, known, progress)? {
        base.stored.saturation = clipping.level as f32;
        findings.saturated_values = clipping.count;
        if corrections.saturation == Saturation::Auto {
            corrections.clipping_level = Some(clipping.level);
        }
    }
    let own_baselines = measure_baseline(&mut base, &mut corrections, progress)?;

    base.set_scales(corrections.scales(&base.channels));
    let mut pixels = base.without_offsets(&corrections, own_baselines.as_ref());
    if let Some(flat) = corrections.flat.as_ref().filter(|flat| !flat.is_uniform()) {
        pixels = shading::divide(pixels, flat);
    }
    pixels = pixels.without_empty_cells()?;

    if corrections.register {
        findings.stack_shifts = registration::measure(&pixels, progress)?;
        pixels = registration::undo(pixels, &findings.stack_shifts);
        // Shifted stacks bring values in under the mask's edge.
        if let Some(mask) = &base.mask {
            pixels = mask.apply(pixels);
        }
    }
    if corrections.align != Align::Off {
        let jitter;
        (pixels, jitter) = alignment::align(pixels, corrections.align, &mut corrections.reference_decay, progress)?;
        findings.jitter = Some(jitter);
    }
    if corrections.bin > 1 {
        pixels = binning::bin(pixels, corrections.bin)?.without_empty_cells()?;
    }
    if let Some(threshold) = corrections.threshold {
        let dim = Exclusion::by_threshold(&pixels, threshold, progress)?;
        findings.dim_pixels = dim.count(&pixels.shape);
        pixels = dim.apply(pixels).without_empty_cells()?;
    }
    Ok(Corrected { pixels, corrections, findings })
}

/// The stored values and the mask: what every measurement, and the result, is built on.
struct Base {
    stored: Stored,
    channels: Channels,
    shape: Shape,
    mask: Option<Exclusion>,
    memory: Option<MemoryLimit>,
}

impl Base {
    fn new(image: Image, corrections: &Corrections) -> Result<Self> {
        let (stored, mut channels, shape) = Stored::new(image.array)?;
        corrections.validate(&channels)?;
        corrections.frames().try_for_each(|(name, frame)| frame.check_places(name, &shape))?;
        let scales = corrections.scales(&channels);
        channels.observed.retain(|&cell| (scales[cell].offset + scales[cell].gain).is_finite());
        if channels.observed.is_empty() {
            return Err(Error::input(
                "no channel is left: all are cut off, blocked by a filter or missing in the dark level",
            ));
        }
        let mask = image.mask.map(|mask| Exclusion::by_mask(mask, &shape)).transpose()?;
        Ok(Self { stored, channels, shape, mask, memory: image.memory })
    }

    /// Sets each cell's scale. Corrections along time read whole decays, so cells that are not
    /// observed are made to read as missing.
    fn set_scales(&mut self, scales: Vec<Scale>) {
        self.stored.scales.fill(Scale { offset: 0.0, gain: f32::NAN });
        for &cell in &self.channels.observed {
            self.stored.scales[cell] = scales[cell];
        }
    }

    fn pixels(&self) -> Pixels {
        let source = limited(self.stored.clone(), self.memory);
        let pixels = Pixels { channels: self.channels.clone(), shape: self.shape.clone(), source };
        self.mask.iter().fold(pixels, |pixels, mask| mask.apply(pixels))
    }

    /// The pixels less those offsets that differ from pixel to pixel. The scales hold the others.
    fn without_offsets(&self, corrections: &Corrections, own_baselines: Option<&Frame>) -> Pixels {
        let mut gains: Vec<_> = self.stored.scales.iter().map(|scale| scale.gain).collect();
        corrections.idle_cells.iter().for_each(|&cell| gains[cell] = 0.0);
        let frames = corrections.dark.iter().chain(own_baselines).filter(|frame| !frame.is_uniform());
        frames.fold(self.pixels(), |pixels, frame| shading::subtract(pixels, frame, &gains))
    }
}

/// Brings the baseline levels up to date with this image, and gives each pixel's own if it has one.
/// Both are in stored units, and on top of the dark level.
fn measure_baseline(base: &mut Base, corrections: &mut Corrections, progress: &dyn Progress) -> Result<Option<Frame>> {
    let earlier = std::mem::take(&mut corrections.baseline_levels);
    let earlier_window = corrections.baseline_window.take();
    corrections.idle_cells.clear();
    let samples = match (corrections.baseline, decay::samples(&base.channels)) {
        (Baseline::Pixel, None) => {
            return Err(Error::input("a baseline needs a time axis, and the data have none; leave out --baseline"));
        }
        (Baseline::Off, _) | (_, None) => return Ok(None),
        (_, Some(samples)) => samples,
    };
    base.set_scales(corrections.scales(&base.channels).into_iter().map(|scale| Scale { gain: 1.0, ..scale }).collect());
    let pixels = base.without_offsets(corrections, None);
    let survey = baseline::Survey::new(&pixels, samples);
    if corrections.baseline == Baseline::Pixel && pixels.count() > 1 {
        let window = survey.shared_window().or(earlier_window).ok_or_else(|| {
            Error::input("no clean samples come before the pulse to take a baseline from; give the level with --dark")
        })?;
        corrections.baseline_window = Some(window.clone());
        corrections.idle_cells = survey.idle_cells;
        return baseline::of_each_pixel(&pixels, samples, window, progress).map(Some);
    }
    let measured = survey.levels();
    let fallback = |band: usize| earlier.get(band * earlier.len() / measured.len()).copied().unwrap_or(0.0);
    let levels: Vec<_> = measured.iter().enumerate().map(|(band, level)| level.unwrap_or(fallback(band))).collect();
    if levels.iter().any(|&level| level != 0.0) {
        (corrections.baseline_levels, corrections.idle_cells) = (levels, survey.idle_cells);
    }
    Ok(None)
}
