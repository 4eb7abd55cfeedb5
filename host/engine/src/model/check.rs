//! What the parts of a stored model are checked with.

use crate::{Error, Result};

/// Fails with `fault` unless `sound`.
pub fn require(sound: bool, fault: &str) -> Result<()> {
    if sound { Ok(()) } else { Err(Error::input(format!("the model is not valid: {fault}; fit or export it again"))) }
}

/// Whether there are `len` values, each of which stays finite in single precision.
pub fn finite(values: &[f64], len: usize) -> bool {
    values.len() == len && values.iter().all(|&value| (value as f32).is_finite())
}
