//! What TIFF needs beyond the decoder that it shares with the vendors' formats.

use std::path::Path;

use fluomix_engine::{Axis, AxisKind, Result};
use openreadout_tiff::TiffFile;
use serde::Deserialize;

use super::refusal;
use crate::read::limits;
use crate::read::source::damaged;

const IMAGE_DESCRIPTION: u16 = 270;

/// Checks that the chain of pages is whole, and gives the description of the first.
pub fn checked_description(path: &Path) -> Result<String> {
    let (file, _) = TiffFile::open(path).map_err(refusal)?;
    if let Some(problem) = file.problems.iter().find(|problem| problem.code != "bad_field") {
        return Err(damaged(format!("its list of pages breaks at byte {}", problem.offset)));
    }
    Ok(file.ifds.first().and_then(|page| page.text(IMAGE_DESCRIPTION)).unwrap_or_default().to_owned())
}

/// The axes that Python's tifffile records in a description, or else those of the `pages`.
pub fn shaped(description: &str, pages: Vec<Axis>) -> Result<Vec<Axis>> {
    #[derive(Deserialize)]
    struct Shaped {
        shape: Vec<usize>,
        #[serde(default)]
        axes: String,
        #[serde(default)]
        truncated: bool,
    }
    let Ok(Shaped { shape, axes: letters, truncated }) = serde_json::from_str(description) else { return Ok(pages) };
    if truncated {
        return Err(damaged("only its first page is listed"));
    }
    let (stated, actual) = (limits::product(shape.iter().copied()), limits::product(pages.iter().map(|axis| axis.len)));
    if stated.is_none() || stated != actual || shape.len() > limits::AXES {
        return Ok(pages);
    }
    let mut axes: Vec<_> = shape.iter().copied().map(Axis::unnamed).collect();
    for (axis, page_axis) in
        axes.iter_mut().rev().zip(pages.into_iter().rev()).take_while(|(axis, page_axis)| axis.len == page_axis.len)
    {
        *axis = page_axis;
    }
    for (axis, letter) in axes.iter_mut().zip(letters.chars()).filter(|_| letters.len() == shape.len()) {
        let kind = match letter {
            'T' => Some(AxisKind::Frame),
            'Z' => Some(AxisKind::Z),
            'Y' => Some(AxisKind::Y),
            'X' => Some(AxisKind::X),
            'C' | 'E' | 'S' => Some(AxisKind::Emission),
            'H' => Some(AxisKind::Time),
            _ => None,
        };
        if kind != axis.kind {
            *axis = Axis { kind, ..Axis::unnamed(axis.len) };
        }
    }
    Ok(axes)
}
