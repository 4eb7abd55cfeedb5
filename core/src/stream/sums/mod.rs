//! Exact sums over a pixel's samples. At full scale 1,024 products need 41 bits, and the samples
//! themselves 26.

#[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
mod dsp;

#[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
pub use dsp::{dot, largest, squares, sum};
#[cfg(not(all(target_arch = "arm", target_os = "none", target_abi = "eabihf")))]
pub use plain::{dot, largest, squares, sum};

mod plain {
    #[inline]
    pub fn dot(samples: &[i16], weights: &[i16]) -> i64 {
        samples.iter().zip(weights).map(|(&x, &w)| i64::from(i32::from(x) * i32::from(w))).sum()
    }

    #[inline]
    pub fn squares(samples: &[i16]) -> i64 {
        dot(samples, samples)
    }

    #[inline]
    pub fn sum(samples: &[i16]) -> i32 {
        samples.iter().map(|&x| i32::from(x)).sum()
    }

    #[inline]
    pub fn largest(samples: &[i16]) -> i16 {
        samples.iter().fold(i16::MIN, |largest, &x| largest.max(x))
    }
}
