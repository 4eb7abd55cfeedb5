//! A result's picture in a notebook, drawn as the reports are.

use fluomix_engine::{Axis, Shape};
use fluomix_io::output::{Preview, Summary};
use fluomix_report::page::{Map, Page, Plot, Series, axis_label};
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;
use serde::Deserialize;

use crate::call::{self, General, Watchers, from_json};

/// The longest side of a map. Notebooks store their pictures.
const SIDE: usize = 384;

#[derive(Deserialize)]
struct Contents {
    command: String,
    title: String,
    headlines: Vec<(String, String)>,
    warnings: Vec<String>,
    names: Vec<String>,
    plots: Vec<Curves>,
    map_axes: Vec<Axis>,
    map_unit: String,
}

/// A curve for each name.
#[derive(Deserialize)]
struct Curves {
    title: String,
    axis: Axis,
    values: Vec<Vec<Option<f64>>>,
}

/// The HTML of some `contents`, and of a float32 map for each of their names.
#[pyfunction]
pub fn page(py: Python, contents: &str, maps: Option<PyReadonlyArrayDyn<f32>>) -> PyResult<String> {
    let (contents, maps): (Contents, _) =
        (from_json(contents)?, maps.as_ref().map(|maps| maps.as_slice()).transpose()?);
    call::run(py, (&General::default(), &Watchers::default()), |_, _| {
        let Contents { command, title, headlines, warnings, names, plots, map_axes, map_unit } = contents;
        let mut summary = Summary::new(&command, &[], &(), 0);
        summary.set("seed", ());
        let mut page = Page::new(&title, &summary);
        headlines.iter().for_each(|(label, value)| page.headline(label, value));
        warnings.iter().for_each(|warning| page.warning(warning));
        for Curves { title, axis, values } in plots {
            let lines = names.iter().zip(&values).map(|(name, values)| {
                Series::line(name, &axis.coordinates(), values.iter().map(|value| value.unwrap_or(f64::NAN)))
            });
            let label = if axis.kind.is_some() { axis_label(&axis) } else { "channel".to_owned() };
            page.figure(Plot::new(&title, &label, "signal").with_all(lines).including_y(0.0));
        }
        if let Some(maps) = maps {
            let shape = Shape { axes: map_axes };
            let mut preview = Preview::new(&shape, &names);
            preview.push(0..shape.count(), maps);
            if preview.is_of_samples() {
                page.figure(Plot::of_samples("Samples", &map_unit, &preview, Series::points));
            } else {
                preview.reduce(SIDE);
                page.figures(names.iter().enumerate().map(|(at, name)| Map::new(name, &preview, at).unit(&map_unit)));
            }
        }
        Ok(page.to_string())
    })
}
