//! Whole decays in single precision.

use crate::numeric::lane_dot;
use crate::pixels::Channels;

/// Rows of channels as rows of every cell, in `wide` if some were not observed. Those are NaN.
pub fn whole_decays<'a>(channels: &Channels, rows: &'a mut [f32], wide: &'a mut Vec<f32>) -> &'a mut [f32] {
    if channels.count() == channels.cells() {
        return rows;
    }
    *wide = vec![f32::NAN; rows.len() / channels.count() * channels.cells()];
    for (cells, row) in wide.chunks_exact_mut(channels.cells()).zip(rows.chunks_exact(channels.count())) {
        channels.observed.iter().zip(row).for_each(|(&cell, &value)| cells[cell] = value);
    }
    wide
}

/// The sum of products, in enough lanes for long decays.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    lane_dot::<f32, 32>(a, b)
}
