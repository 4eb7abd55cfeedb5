//! Shifts by a fraction of a sample.
//!
//! Linear interpolation blurs by an amount that depends on the shift, so shifted channels would no
//! longer share one scene, or shifted decays one pulse. A windowed sinc (Lanczos) hardly blurs.

use std::f64::consts::PI;
use std::ops::Range;

use fearless_simd::{Level, dispatch};

use crate::numeric::finite_mean;

/// Reads a signal at `position + shift`, for whole positions.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The whole shift that the first weight belongs to.
    first: isize,
    /// The whole shift that is closest.
    pub nearest: isize,
    weights: Vec<f32>,
}

impl Kernel {
    /// A kernel that reaches `lobes` samples to either side. A whole shift only moves values.
    pub fn new(shift: f64, lobes: usize) -> Self {
        let nearest = shift.round() as isize;
        if shift == shift.round() {
            return Self { first: nearest, nearest, weights: vec![1.0] };
        }
        let first = shift.floor() as isize + 1 - lobes as isize;
        let sinc = |x: f64| (PI * x).sin() / (PI * x);
        let distances = (first..).take(2 * lobes).map(|tap| tap as f64 - shift);
        let weights: Vec<_> = distances.map(|distance| sinc(distance) * sinc(distance / lobes as f64)).collect();
        let sum: f64 = weights.iter().sum();
        Self { first, nearest, weights: weights.iter().map(|weight| (weight / sum) as f32).collect() }
    }

    /// Each whole shift that contributes, with its weight.
    pub fn taps(&self) -> impl Iterator<Item = (isize, f32)> {
        (self.first..).zip(self.weights.iter().copied())
    }

    /// The samples, of `len` in all, that the values at `positions` draw on.
    pub fn support(&self, positions: Range<usize>, len: usize) -> Range<usize> {
        let last = self.first + self.weights.len() as isize - 1;
        clamp(positions.start, self.first, len)..clamp(positions.end - 1, last, len) + 1
    }

    /// Fills `out` with the shifted `signal`, from position `start` on. Beyond each end, the signal
    /// continues as the mean of the `edge` values there. Next to a missing value the nearest sample
    /// stands in, so gaps do not grow.
    pub fn apply(&self, signal: &[f32], edge: usize, start: isize, out: &mut [f32], padded: &mut Vec<f32>) {
        let (len, from) = (out.len() + self.weights.len() - 1, start + self.first);
        let before = (-from).clamp(0, len as isize) as usize;
        let inside = &signal[from.clamp(0, signal.len() as isize) as usize..];
        padded.clear();
        padded.resize(before, finite_mean(signal.iter().take(edge).copied()) as f32);
        padded.extend_from_slice(&inside[..inside.len().min(len - before)]);
        padded.resize(len, finite_mean(signal.iter().rev().take(edge).copied()) as f32);

        out.fill(0.0);
        dispatch!(Level::new(), _simd => {
            for (tap, &weight) in self.weights.iter().enumerate() {
                add_weighted(out, &padded[tap..], weight);
            }
            fill_gaps(out, &padded[(self.nearest - self.first) as usize..]);
        });
    }
}

/// `position + shift`, kept within `0..len`.
pub fn clamp(position: usize, shift: isize, len: usize) -> usize {
    position.saturating_add_signed(shift).min(len - 1)
}

/// Adds `weight` times `values` to `sums`.
#[inline(always)]
pub fn add_weighted(sums: &mut [f32], values: &[f32], weight: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += weight * value;
    }
}

/// Replaces the missing ones among `values` by their counterparts in `nearest`.
#[inline(always)]
pub fn fill_gaps(values: &mut [f32], nearest: &[f32]) {
    for (value, &nearest) in values.iter_mut().zip(nearest) {
        *value = if value.is_finite() { *value } else { nearest };
    }
}
