//! Keeps a panic in another crate's decoder from ending the program.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::source::damaged;
use crate::Result;

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `decode`, and turns a panic into the refusal of a damaged file, without the usual printout.
pub fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !GUARDED.get() {
                report(panic);
            }
        }));
    });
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
        assert!(matches!(outcome, Err(crate::Error::Input { .. })));
    }
}
