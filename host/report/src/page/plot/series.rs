//! One set of values in a plot.

use std::borrow::Borrow;

use crate::page::colour;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Mark {
    #[default]
    Line,
    Points,
    Bars,
    Box,
}

/// Values and how they are drawn. One that is not finite leaves a gap.
///
/// The legend lists each name once, and leaves out an empty one.
#[derive(Clone, Default)]
pub struct Series {
    pub(super) name: String,
    pub(super) mark: Mark,
    pub(super) points: Vec<[f64; 2]>,
    pub(super) labels: Vec<String>,
    /// `None` for the palette's colour at its place in the plot.
    pub(super) colour: Option<[u8; 3]>,
    pub(super) dashed: bool,
    pub(super) faint: bool,
}

/// Numbers, or references to them.
pub trait Numbers: IntoIterator<Item: Borrow<f64>> {}

impl<T: IntoIterator<Item: Borrow<f64>>> Numbers for T {}

impl Series {
    /// A curve. The points of a short one are marked.
    pub fn line(name: &str, x: impl Numbers, y: impl Numbers) -> Self {
        let points = x.into_iter().zip(y).map(|(x, y)| [*x.borrow(), *y.borrow()]).collect();
        Self { name: name.to_owned(), points, ..Self::default() }
    }

    /// Separate points.
    pub fn points(name: &str, x: impl Numbers, y: impl Numbers) -> Self {
        Self { mark: Mark::Points, ..Self::line(name, x, y) }
    }

    /// A bar for each category. Several series of bars stand side by side.
    pub fn bars(name: &str, heights: impl Numbers) -> Self {
        Self { mark: Mark::Bars, ..Self::line(name, (0..).map(f64::from), heights) }
    }

    /// The quartiles and range of `values` over the category of this index, with the values if they are few.
    pub fn boxes(name: &str, category: usize, values: impl Numbers) -> Self {
        Self { mark: Mark::Box, ..Self::line(name, std::iter::repeat(category as f64), values) }
    }

    /// Uses the colour of the component or group of this index, instead of the next one.
    pub fn colour(self, index: usize) -> Self {
        Self { colour: Some(colour::rgb(index)), ..self }
    }

    /// Uses grey, for what belongs to no component or group.
    pub fn grey(self) -> Self {
        Self { colour: Some([0x6b, 0x72, 0x80]), ..self }
    }

    /// Dashes a line.
    pub fn dashed(self) -> Self {
        Self { dashed: true, ..self }
    }

    /// Draws it thin and pale, as one of many.
    pub fn faint(self) -> Self {
        Self { faint: true, ..self }
    }

    /// Names each point, for a reader who hovers over it.
    pub fn labels(self, labels: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { labels: labels.into_iter().map(|label| label.to_string()).collect(), ..self }
    }
}
