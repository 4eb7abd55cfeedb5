//! What the user is told of an input.

use serde::Serialize;

use super::Input;
use crate::Result;
use crate::array::Axis;
use crate::corrections::{self, Findings, Saturation};
use crate::jobs::Context;

/// An input's entry in summary.json.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The file, unless the values came from memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The array's shape, in stored order.
    pub shape: Vec<usize>,
    /// The names of its axes.
    pub axes: Vec<&'static str>,
    /// The type of its values.
    pub dtype: &'static str,
    /// The cells that hold no value in any pixel.
    pub missing_channels: usize,
    /// The corrected values that are missing in the other channels, for whatever reason.
    pub missing_values: u64,
    /// The level at which values were clipped, if any were.
    pub saturation: Option<f64>,
    /// The corrections that were applied, by name.
    pub corrections: Vec<&'static str>,
    /// The level that was taken from each band's decays, in stored units.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub baseline_levels: Vec<f64>,
    /// What the corrections found.
    #[serde(flatten)]
    pub findings: Findings,
}

impl Input {
    /// The summary. Counting the missing values takes a pass, unless the data are plain integers.
    pub fn summary(&self, context: &Context) -> Result<Summary> {
        let complete =
            !self.dtype.is_float() && self.findings.saturated_values == 0 && self.pixels.source.stored().is_some();
        Ok(self.summary_counted(if complete { 0 } else { corrections::count_missing(&self.pixels, context.progress)? }))
    }

    /// The summary, for a caller that has counted the missing values in the observed channels.
    pub fn summary_counted(&self, missing_values: u64) -> Summary {
        let mask = (self.findings.masked_pixels > 0).then_some("mask");
        Summary {
            file: self.file.as_ref().map(|file| file.display().to_string()),
            shape: self.frames.axes.iter().map(|axis| axis.len).collect(),
            axes: self.frames.axes.iter().map(Axis::name).collect(),
            dtype: self.dtype.name(),
            missing_channels: self.pixels.channels.cells() - self.pixels.channels.count(),
            missing_values,
            saturation: self.saturation(),
            corrections: self.corrections.names().into_iter().chain(mask).collect(),
            baseline_levels: self.corrections.baseline_levels.clone(),
            findings: self.findings.clone(),
        }
    }

    fn saturation(&self) -> Option<f64> {
        let level = match self.corrections.saturation {
            Saturation::Level(level) => Some(level),
            _ => self.corrections.clipping_level,
        };
        level.filter(|_| self.findings.saturated_values > 0)
    }

    /// What was measured, and what was done unasked.
    pub(super) fn notes(&self) -> Vec<String> {
        let (mut notes, findings) = (Vec::new(), &self.findings);
        if let Some(level) = self.saturation() {
            notes
                .push(format!("{} saturated values, at {level} or above, count as missing", findings.saturated_values));
        }
        if !self.corrections.baseline_levels.is_empty() {
            let levels: Vec<_> =
                self.corrections.baseline_levels.iter().map(|&level| (level as f32).to_string()).collect();
            notes.push(format!("subtracting a baseline of {} from the decays", levels.join(", ")));
        }
        if !findings.stack_shifts.is_empty() {
            let shifts: Vec<_> = findings.stack_shifts.iter().map(|by| format!("({:.2}, {:.2})", by.y, by.x)).collect();
            notes.push(format!("the stacks lie (y, x) = {} pixels from the first", shifts.join(", ")));
        }
        if let Some(jitter) = findings.jitter {
            notes.push(format!(
                "aligning decays that lie {:.2} ± {:.2} samples late; {} pixels could not be timed",
                jitter.mean_samples, jitter.spread_samples, jitter.untimed_pixels
            ));
        }
        let name = self.file.as_ref().map(|file| format!("{}: ", file.display())).unwrap_or_default();
        notes.into_iter().map(|note| format!("{name}{note}")).collect()
    }
}
