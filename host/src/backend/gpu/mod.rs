//! The pass as compute shaders.

use super::{Backend, Choice, Workload};
use crate::pixels::Pixels;
use crate::{Error, Result};

/// The GPU back end, or `None` where the choice falls on the CPU.
pub(super) fn open(_pixels: &Pixels, choice: Choice, _workload: Workload) -> Result<Option<Box<dyn Backend>>> {
    match choice {
        Choice::Gpu => Err(Error::input("this build has no GPU back end; use --backend cpu")),
        Choice::Auto | Choice::Cpu => Ok(None),
    }
}
