//! The board-independent application of the fluomix microcontroller.
//!
//! A binary implements [`Board`] and calls [`App::poll`] for ever. Nothing here blocks, allocates or
//! runs in an interrupt. The host links the same code for `fluomix live --simulate`.

#![cfg_attr(not(test), no_std)]

/// Logs through defmt where there is a logger.
macro_rules! log {
    ($level:ident, $text:literal $(, $value:expr)*) => {{
        #[cfg(feature = "defmt")]
        defmt::$level!($text $(, $value)*);
        #[cfg(not(feature = "defmt"))]
        let _ = ($(&$value,)*);
    }};
}

mod app;
mod board;
pub mod bus;
mod models;
mod outbox;
pub mod pattern;
mod scanner;

pub use app::{App, HOST_SILENCE_SECONDS, Memory};
pub use board::Board;
