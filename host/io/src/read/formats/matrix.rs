//! A text table of numbers as an array.

use fluomix_engine::{Array, Axis, AxisKind, Result};
use itertools::{Itertools, iproduct};

use crate::read::source::Source;
use crate::read::table::Table;

/// The rows and columns are y and x if the file `is_image`, as SPCImage's `.asc` exports are.
pub fn read(source: &Source, is_image: bool) -> Result<Array> {
    let table = Table::numeric(source.bytes())?;
    let (height, width) = (table.rows.len(), table.width());
    let cells = iproduct!(&table.rows, 0..width).map(|(row, column)| table.number(row, column));
    let values: Vec<_> = cells.map_ok(|number| number.unwrap_or(f64::NAN)).try_collect()?;
    let axis = |kind, len| if is_image { Axis::new(kind, len) } else { Axis::unnamed(len) };
    Ok(Array::row_major(values, vec![axis(AxisKind::Y, height), axis(AxisKind::X, width)]))
}
