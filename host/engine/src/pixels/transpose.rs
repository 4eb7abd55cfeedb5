//! Turns rows into columns, in vector registers.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};

/// The side of the squares that are turned at a time: one cache line.
pub const BLOCK: usize = 16;

/// Writes the columns of a matrix with rows of `width` to `out`, one after another.
pub fn transpose(rows: &[f32], width: usize, out: &mut [f32]) {
    let height = rows.len() / width;
    let [whole_rows, whole_columns] = [height, width].map(|len| len / BLOCK * BLOCK);
    dispatch!(Level::new(), simd => {
        for top in (0..whole_rows).step_by(BLOCK) {
            for left in (0..whole_columns).step_by(BLOCK) {
                square(simd, &rows[top * width + left..], width, &mut out[left * height + top..], height);
            }
        }
    });
    for column in if whole_rows == height { whole_columns } else { 0 }..width {
        for row in if column < whole_columns { whole_rows } else { 0 }..height {
            out[column * height + row] = rows[row * width + column];
        }
    }
}

#[inline(always)]
fn square<S: Simd>(simd: S, rows: &[f32], width: usize, out: &mut [f32], height: usize) {
    let mut vectors = [f32x16::splat(simd, 0.0); BLOCK];
    for row in 0..BLOCK {
        vectors[row] = f32x16::from_slice(simd, &rows[row * width..][..BLOCK]);
    }
    // Each perfect shuffle moves one bit of an entry's row number into its column number.
    for _ in 0..BLOCK.ilog2() {
        let before = vectors;
        for row in 0..BLOCK / 2 {
            (vectors[2 * row], vectors[2 * row + 1]) = before[row].interleave(before[row + BLOCK / 2]);
        }
    }
    for column in 0..BLOCK {
        out[column * height..][..BLOCK].copy_from_slice(&*vectors[column]);
    }
}
