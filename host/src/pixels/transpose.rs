//! Turns a few pixels' rows into runs for each cell, in vector registers.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

/// The number of pixels turned at a time: one cache line of each plane.
pub const BLOCK: usize = 16;

/// `rows` holds [`BLOCK`] rows as long as `columns`, whose length is a multiple of [`BLOCK`].
pub fn transpose(rows: &[f32], columns: &mut [[f32; BLOCK]]) {
    dispatch!(Level::new(), simd => squares(simd, rows, columns));
}

#[inline(always)]
fn squares<S: Simd>(simd: S, rows: &[f32], columns: &mut [[f32; BLOCK]]) {
    let width = columns.len();
    for (square, columns) in columns.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        let mut vectors = [f32x16::splat(simd, 0.0); BLOCK];
        for row in 0..BLOCK {
            vectors[row] = f32x16::from_slice(simd, &rows[row * width + square * BLOCK..][..BLOCK]);
        }
        // Each perfect shuffle moves one bit of an entry's row number into its column number.
        for _ in 0..BLOCK.ilog2() {
            let before = vectors;
            for row in 0..BLOCK / 2 {
                (vectors[2 * row], vectors[2 * row + 1]) = before[row].interleave(before[row + BLOCK / 2]);
            }
        }
        for column in 0..BLOCK {
            columns[column] = *vectors[column];
        }
    }
}
