//! Whether a model fits the channels of new data.

use std::fmt;

use super::Model;
use crate::array::{Axis, AxisKind};
use crate::pixels::{Channels, Pixels};
use crate::progress::Progress;
use crate::{Error, Result};

/// Instruments round a band's centre in different ways.
const WAVELENGTH_TOLERANCE_NM: f64 = 0.51;
/// Lets a time step be typed with three digits.
const STEP_TOLERANCE: f64 = 2e-3;

impl Model {
    /// This model on the channels that both it and `data` observe.
    /// Data on other bands or with another time step are refused.
    pub fn restricted_to(&self, data: &Channels) -> Result<Self> {
        if !self.channels.same_grid(data) {
            return Err(Error::input(format!(
                "the model does not match the data\n  model: {}\n  data:  {data}\n\
                 use a model from the same instrument settings, or check --axes, --bands and --dt-ns",
                self.channels
            )));
        }
        let shared: Vec<usize> = (0..self.channels.count())
            .filter(|&channel| data.observed.binary_search(&self.channels.observed[channel]).is_ok())
            .collect();
        if shared.len() < self.rank().clamp(1, self.channels.count()) {
            return Err(Error::input(format!(
                "the data observe only {} of the model's {} channels, too few for its {} components",
                shared.len(),
                self.channels.count(),
                self.rank()
            )));
        }
        let mut model = self.clone();
        model.channels.observed = shared.iter().map(|&channel| self.channels.observed[channel]).collect();
        for values in model.components.iter_mut().map(|component| &mut component.signature).chain(&mut model.noise) {
            *values = shared.iter().map(|&channel| values[channel]).collect();
        }
        Ok(model)
    }

    /// The model and the pixels, each cut to the channels that both observe. Tells the user what
    /// was left out, and what could not be compared.
    pub fn align(&self, mut pixels: Pixels, progress: &dyn Progress) -> Result<(Self, Pixels)> {
        let model = self.restricted_to(&pixels.channels)?;
        if let (Some(step), None) = (time_step(&self.channels), time_step(&pixels.channels)) {
            progress.note(&format!("the data give no time step; the model's is {step} ns, which --dt-ns would check"));
        }
        let (shared, most) = (model.channels.count(), self.channels.count().max(pixels.channels.count()));
        if shared < most {
            progress.note(&format!("using the {shared} of {most} channels that both the model and the data observe"));
        }
        pixels.channels = model.channels.clone();
        Ok((model, pixels))
    }
}

fn time_step(channels: &Channels) -> Option<f64> {
    channels.mode(AxisKind::Time)?.step
}

impl Channels {
    /// Whether a cell means the same in both, as far as both know their wavelengths and time step.
    /// Decays that lie one after another match the same decays split into bands.
    pub fn same_grid(&self, other: &Self) -> bool {
        let both = [self, other];
        let timed = both.iter().all(|channels| channels.mode(AxisKind::Time).is_some());
        let lengths_agree = if timed && both.iter().any(|channels| channels.modes.len() == 1) {
            self.cells() == other.cells()
        } else {
            let [a, b] = both
                .map(|channels| channels.modes.iter().filter(|mode| mode.len > 1).map(|mode| (mode.kind, mode.len)));
            a.eq(b)
        };
        lengths_agree
            && self.modes.iter().all(|a| other.modes.iter().all(|b| a.kind != b.kind || same_calibration(a, b)))
    }
}

fn same_calibration(a: &Axis, b: &Axis) -> bool {
    let steps = a.step.zip(b.step);
    let wavelengths = a.wavelengths_nm.as_ref().zip(b.wavelengths_nm.as_ref());
    steps.is_none_or(|(a, b)| (a - b).abs() <= STEP_TOLERANCE * a)
        && wavelengths.is_none_or(|(a, b)| a.iter().zip(b).all(|(a, b)| (a - b).abs() <= WAVELENGTH_TOLERANCE_NM))
}

impl fmt::Display for Channels {
    /// As in `3 emission (390, 452, 550 nm) x 256 time (step 0.25 ns)`.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.modes.is_empty() {
            return f.write_str("one channel");
        }
        for (index, mode) in self.modes.iter().enumerate() {
            write!(f, "{}{} {}", if index == 0 { "" } else { " x " }, mode.len, mode.name())?;
            if let Some(wavelengths) = &mode.wavelengths_nm {
                let list: Vec<_> = wavelengths.iter().map(|nm| ((nm * 10.0).round() / 10.0).to_string()).collect();
                write!(f, " ({} nm)", list.join(", "))?;
            } else if let Some((step, unit)) = mode.step.zip(mode.unit()) {
                write!(f, " (step {} {unit})", step as f32)?;
            }
        }
        Ok(())
    }
}
