//! An axis: its range, its ticks, and where a value lies on it.

use crate::page::number::{round_step, with_digits};

pub(super) struct Tick {
    pub at: f64,
    pub label: String,
}

pub(super) struct Scale {
    /// The ends, as logarithms on a logarithmic axis.
    range: [f64; 2],
    /// Where the ends are drawn.
    ends: [f64; 2],
    log: bool,
}

impl Scale {
    /// An axis over exactly this range.
    pub fn fixed(range: [f64; 2], ends: [f64; 2], log: bool) -> Self {
        Self { range: if log { range.map(f64::log10) } else { range }, ends, log }
    }

    /// An axis over the finite values, with a margin that does not cross zero.
    pub fn fitted(values: impl Iterator<Item = f64>, ends: [f64; 2], log: bool) -> Self {
        let values = values.map(|value| if log { value.log10() } else { value }).filter(|value| value.is_finite());
        let [low, high] = values.fold([f64::MAX, f64::MIN], |[low, high], value| [low.min(value), high.max(value)]);
        let margin = if high - low > 1e-9 * high.abs() { 0.04 * (high - low) } else { 0.1 * high.abs() };
        let range = if low > high || margin == 0.0 {
            [0.0, 1.0]
        } else {
            [if low >= 0.0 && !log { (low - margin).max(0.0) } else { low - margin }, high + margin]
        };
        Self { range, ends, log }
    }

    /// Where a value is drawn, to a tenth of a unit; `None` if it has no place.
    pub fn place(&self, value: f64) -> Option<f64> {
        let value = if self.log { value.log10() } else { value };
        let share = ((value - self.range[0]) / (self.range[1] - self.range[0])).clamp(0.0, 1.0);
        value.is_finite().then(|| (10.0 * (self.ends[0] + share * (self.ends[1] - self.ends[0]))).round() / 10.0)
    }

    /// Round values about `spacing` apart, and only whole ones if `whole`.
    pub fn ticks(&self, spacing: f64, whole: bool) -> Vec<Tick> {
        let count = (self.ends[1] - self.ends[0]).abs() / spacing;
        let multiples = |[low, high]: [f64; 2], least: f64| {
            let step = round_step((high - low) / count).max(least);
            ((low / step - 1e-9).ceil() as i64..=(high / step + 1e-9).floor() as i64).map(move |n| n as f64 * step)
        };
        let decades = self.range[1] - self.range[0];
        let plain_range = if self.log { self.range.map(|end| 10_f64.powf(end)) } else { self.range };
        let values: Vec<f64> = if !self.log || decades < 1.0 {
            multiples(plain_range, if whole { 1.0 } else { 0.0 }).collect()
        } else if decades < 2.5 {
            let powers = (self.range[0].floor() as i32..=self.range[1] as i32).map(|power| 10_f64.powi(power));
            let candidates = powers.flat_map(|power| [power, 2.0 * power, 5.0 * power]);
            candidates.filter(|value| (plain_range[0]..=plain_range[1]).contains(value)).collect()
        } else {
            multiples(self.range, 1.0).map(|power| 10_f64.powf(power)).collect()
        };
        let tick = |value| Some(Tick { at: self.place(value)?, label: with_digits(value, 10) });
        values.into_iter().filter_map(tick).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: &[f64], log: bool) -> Vec<String> {
        let scale = Scale::fitted(values.iter().copied(), [0.0, 300.0], log);
        scale.ticks(50.0, false).into_iter().map(|tick| tick.label).collect()
    }

    #[test]
    fn ticks_are_round_at_any_scale() {
        assert_eq!(labels(&[420.0, 720.0], false), ["500", "600", "700"]);
        assert_eq!(labels(&[0.0, 0.31], false), ["0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels(&[-1e-7, 1e-7], false), ["-1e-7", "-5e-8", "0", "5e-8", "1e-7"]);
        assert_eq!(labels(&[0.0, 0.001, 1.0], true), ["0.001", "0.01", "0.1", "1"]);
        assert_eq!(labels(&[0.02, 0.5], true), ["0.02", "0.05", "0.1", "0.2", "0.5"]);
    }

    #[test]
    fn constant_or_missing_values_still_give_an_axis() {
        for values in [&[][..], &[f64::NAN], &[0.0], &[3.0, 3.0], &[-1e300]] {
            assert!((2..12).contains(&labels(values, false).len()), "{values:?}");
        }
    }
}
