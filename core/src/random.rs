//! Random numbers that can be addressed by position, as well as drawn in turn.

use rand_xoshiro::SplitMix64;
pub use rand_xoshiro::rand_core::RngCore;
use rand_xoshiro::rand_core::{self, SeedableRng};

/// The increment of SplitMix64 (Steele, Lea and Flood 2014).
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A stream of random numbers, and the root of a tree of independent ones.
#[derive(Clone, Copy)]
pub struct Key(pub u64);

impl Key {
    /// The root for a seed.
    #[inline(always)]
    pub fn new(seed: u64) -> Self {
        Self(Self(seed).next_u64())
    }

    /// The branch with this number.
    #[inline(always)]
    pub fn at(self, index: usize) -> Self {
        Self::new((self.0 ^ (index as u64 + 1).wrapping_mul(GOLDEN)).wrapping_sub(GOLDEN))
    }

    /// The branch for one purpose.
    pub fn named(self, purpose: &str) -> Self {
        purpose.bytes().fold(self.at(usize::MAX / 2), |key, byte| key.at(byte.into()))
    }
}

impl RngCore for Key {
    #[inline(always)]
    fn next_u32(&mut self) -> u32 {
        (self.next_u64() >> 32) as u32
    }

    #[inline(always)]
    fn next_u64(&mut self) -> u64 {
        let bits = SplitMix64::seed_from_u64(self.0).next_u64();
        self.0 = self.0.wrapping_add(GOLDEN);
        bits
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        rand_core::impls::fill_bytes_via_next(self, bytes);
    }
}
