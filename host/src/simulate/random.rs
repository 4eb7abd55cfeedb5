//! Random numbers that are addressed by position, rather than drawn in turn.

use rand::{Rng, RngCore};
use rand_distr::StandardNormal;

/// The increment of SplitMix64 (Steele, Lea and Flood 2014).
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A stream of random numbers, and the root of a tree of independent ones.
#[derive(Clone, Copy)]
pub struct Key(u64);

#[inline(always)]
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl Key {
    pub fn new(seed: u64) -> Self {
        Self(mix(seed.wrapping_add(GOLDEN)))
    }

    /// The branch with this number.
    #[inline(always)]
    pub fn at(self, index: usize) -> Self {
        Self(mix(self.0 ^ (index as u64 + 1).wrapping_mul(GOLDEN)))
    }

    /// The branch for one purpose.
    pub fn named(self, purpose: &str) -> Self {
        purpose.bytes().fold(self.at(usize::MAX / 2), |key, byte| key.at(byte.into()))
    }

    #[inline(always)]
    pub fn normal(&mut self) -> f32 {
        self.sample(StandardNormal)
    }

    #[inline(always)]
    pub fn uniform(&mut self) -> f32 {
        self.random()
    }
}

impl RngCore for Key {
    #[inline(always)]
    fn next_u32(&mut self) -> u32 {
        (self.next_u64() >> 32) as u32
    }

    #[inline(always)]
    fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN);
        mix(self.0)
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        rand::rand_core::impls::fill_bytes_via_next(self, bytes);
    }
}
