//! The distributions that phantoms draw from.

pub use fluomix_core::random::Key;

use rand::Rng;
use rand_distr::StandardNormal;

pub trait Draws: Rng {
    #[inline(always)]
    fn normal(&mut self) -> f32 {
        self.sample(StandardNormal)
    }

    #[inline(always)]
    fn uniform(&mut self) -> f32 {
        self.random()
    }
}

impl Draws for Key {}
