//! A model's signatures, as tables and as plots.

use fluomix_engine::{Axis, AxisKind, Channels, Model};
use fluomix_io::output::{Table, axis_heading};

use crate::page::{Plot, Series, axis_label};

/// A row a cell, empty where it was not observed. The bands' decays follow one another in time.
pub fn signature_table(model: &Model) -> Table {
    let (channels, cells) = (&model.channels, model.channels.cells());
    let axis = match &channels.modes[..] {
        [only] => only.clone(),
        [.., last] if last.kind == Some(AxisKind::Time) => Axis { len: cells, ..last.clone() },
        _ => Axis::unnamed(cells),
    };
    let mut columns = vec![vec![f64::NAN; cells]; model.rank()];
    for (column, component) in columns.iter_mut().zip(&model.components) {
        channels.observed.iter().zip(&component.signature).for_each(|(&cell, &value)| column[cell] = value);
    }
    let mut table = Table::curves(&axis, &model.names(), &columns);
    if axis.kind.is_none() {
        table.header[0] = "channel".into();
    }
    table
}

/// For each row of the signatures, where it lies along each mode.
pub fn channel_table(channels: &Channels) -> Table {
    let mut header = vec!["channel".to_owned()];
    let mut rows: Vec<Vec<f64>> = vec![Vec::new()];
    for mode in &channels.modes {
        header.push(axis_heading(mode));
        let coordinates = mode.coordinates();
        rows = rows.iter().flat_map(|row| coordinates.iter().map(move |&at| [&row[..], &[at]].concat())).collect();
    }
    let mut table = Table::new(&header);
    for (cell, row) in rows.into_iter().enumerate() {
        table.push(std::iter::once(cell.into()).chain(row.into_iter().map(Into::into)));
    }
    table
}

/// The signatures along their last mode, in a plot for each position of the modes before it.
pub fn signature_plots(model: &Model) -> Vec<Plot> {
    let channels = &model.channels;
    let Some((last, outer)) = channels.modes.split_last() else { return Vec::new() };
    let highest = model.signatures().max();
    let plot = |first: usize| {
        let place = outer.iter().filter_map(|mode| {
            let coordinate = mode.coordinates()[channels.position(first, mode.kind?)];
            Some(format!("{} {coordinate} {}", mode.name(), mode.unit().unwrap_or_default()))
        });
        let title = if outer.is_empty() { "Signatures".into() } else { place.collect::<Vec<_>>().join(", ") };
        let curves = model.components.iter().map(|component| {
            let value =
                |cell| channels.observed.binary_search(&cell).map_or(f64::NAN, |channel| component.signature[channel]);
            Series::line(&component.name, last.coordinates(), (first..first + last.len).map(value))
        });
        let plot =
            Plot::new(&title, &axis_label(last), "signal").including_y(0.0).including_y(highest).with_all(curves);
        if channels.cells() > 2 * last.len { plot.small() } else { plot }
    };
    (0..channels.cells()).step_by(last.len).map(plot).collect()
}
