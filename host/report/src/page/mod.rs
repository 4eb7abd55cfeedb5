//! The toolkit of report.html: one self-contained [`Page`] of headline figures, plots, maps and tables.

pub mod colour;
mod layout;
mod map;
mod number;
mod plot;

pub use layout::{Figure, Page};
pub use map::Map;
pub(crate) use number::with_digits;
pub use number::{percent, rounded};
pub use plot::{Plot, Series, axis_label};
