//! Keeps a panic in another crate's decoder from ending the program.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use fluomix_engine::Result;

use super::source::damaged;

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread would become a refusal. A program's panic hook may then keep quiet.
pub fn is_decoding() -> bool {
    GUARDED.get()
}

/// Runs `decode`, and turns a panic into the refusal of a damaged file.
pub fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    GUARDED.set(outer);
    outcome.unwrap_or_else(|_| Err(damaged("its decoder gave up")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_an_input_error() {
        let outcome = super::guarded::<()>(|| panic!("index out of range"));
        assert!(matches!(outcome, Err(fluomix_engine::Error::Input { .. })));
    }
}
