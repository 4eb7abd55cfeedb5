//! A pixel in `3 + 2 rank` bytes: one exponent, a 16-bit mantissa a component, and the residual.
//!
//! Sharing the exponent keeps every abundance within 2^-15 of the pixel's largest, however dim the
//! pixel, so fractions survive the link.

use crate::stream::{MAX_RANK, Pixel};

/// The size of a pixel at the highest rank.
pub const MAX_PIXEL_BYTES: usize = pixel_bytes(MAX_RANK);

/// The biased exponents for which both a scale and its inverse are normal floats.
const EXPONENTS: (u32, u32) = (16, 254);
const SATURATED: u16 = 1 << 15;
const LARGEST_RESIDUAL: u32 = f32::MAX.to_bits() >> 16;

/// The size of a packed pixel.
pub const fn pixel_bytes(rank: usize) -> usize {
    3 + 2 * rank
}

/// Packs a pixel. The first [`pixel_bytes`] of the result are the ones to send.
#[inline]
pub fn pack(pixel: &Pixel, rank: usize) -> [u8; MAX_PIXEL_BYTES] {
    let largest = pixel.abundance.iter().fold(0.0, |largest, &b| b.max(largest));
    let exponent = (largest.abs().to_bits() >> 23).clamp(EXPONENTS.0, EXPONENTS.1);
    let scale = f32::from_bits((269 - exponent) << 23);
    let residual = ((pixel.residual.abs().to_bits() + 0x8000) >> 16).min(LARGEST_RESIDUAL) as u16;

    let mut bytes = [0; MAX_PIXEL_BYTES];
    bytes[0] = exponent as u8;
    for (pair, abundance) in bytes[1..].as_chunks_mut().0.iter_mut().zip(pixel.abundance) {
        *pair = ((abundance * scale + 0.5) as u16).to_le_bytes();
    }
    let flag = if pixel.saturated { SATURATED } else { 0 };
    bytes[1 + 2 * rank..][..2].copy_from_slice(&(residual | flag).to_le_bytes());
    bytes
}

/// The whole pixels in `bytes`. Any bytes give finite values that are not negative.
pub fn unpack(bytes: &[u8], rank: usize) -> impl ExactSizeIterator<Item = Pixel> {
    bytes.chunks_exact(pixel_bytes(rank)).map(move |bytes| {
        let scale = f32::from_bits((u32::from(bytes[0]).clamp(EXPONENTS.0, EXPONENTS.1) - 15) << 23);
        let word = |index: usize| u16::from_le_bytes([bytes[1 + 2 * index], bytes[2 + 2 * index]]);
        Pixel {
            abundance: core::array::from_fn(|r| if r < rank { f32::from(word(r)) * scale } else { 0.0 }),
            residual: f32::from_bits(u32::from(word(rank) & !SATURATED).min(LARGEST_RESIDUAL) << 16),
            saturated: word(rank) & SATURATED != 0,
        }
    })
}
