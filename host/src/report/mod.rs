//! report.html: one self-contained page of headline figures, plots, maps and tables.
//!
//! [`Page`] is the toolkit. Each command has a module that fills one.

pub mod classify;
pub mod compare;
pub mod lifetime;
pub mod nmf;
pub mod nncp;
pub mod unmix;

mod abundance;
pub(crate) mod colour;
mod map;
mod number;
mod page;
mod plot;

pub use map::Map;
pub use number::{percent, rounded};
pub use page::{Figure, Page};
pub use plot::{Plot, Series, axis_label};
