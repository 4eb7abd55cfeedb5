//! Exact sums over a pixel's samples. At full scale 1,024 products need 42 bits, and the samples
//! themselves 26.

#[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
mod dsp;
#[cfg(not(all(target_arch = "arm", target_os = "none", target_abi = "eabihf")))]
mod plain;

#[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
pub use dsp::*;
#[cfg(not(all(target_arch = "arm", target_os = "none", target_abi = "eabihf")))]
pub use plain::*;
