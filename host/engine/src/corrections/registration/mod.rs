//! Excitation stacks shifted onto the first: changing a filter cube moves the image.

mod picture;
mod search;

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::interpolation::{Kernel, add_weighted, clamp, fill_gaps};
use crate::pixels::{Layout, PixelSource, Pixels, split_at_multiples};
use crate::{AxisKind, Error, Progress, Result, message, refuse_if, setting};
use picture::Picture;

const LOBES: usize = 3;
/// Shifts this close to whole pixels are rounded, so that values move unchanged.
const SNAP: f64 = 0.05;
/// The fewest rows and columns in which a shift can be measured.
const SMALLEST_SIDE: usize = 16;

/// How far one excitation's image lies from the first's, in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct StackShift {
    /// Towards later rows.
    pub y: f64,
    /// Towards later columns.
    pub x: f64,
}

/// Measures the shift of each excitation's stack.
pub fn measure(pixels: &Pixels, progress: &dyn Progress) -> Result<Vec<StackShift>> {
    let Some(excitation) = pixels.channels.mode(AxisKind::Excitation) else {
        return Err(Error::input(message![
            "registration needs an excitation axis, and the data have none; leave out ",
            setting("register")
        ]));
    };
    refuse_if!(
        pixels.shape.len(AxisKind::Y).min(pixels.shape.len(AxisKind::X)) < SMALLEST_SIDE,
        message![
            "registration needs images of at least {SMALLEST_SIDE} x {SMALLEST_SIDE} pixels; leave out ",
            setting("register")
        ]
    );
    let per_stack = pixels.channels.cells() / excitation.len;
    let mut stacks = pixels.channels.observed.chunk_by(|a, b| a / per_stack == b / per_stack);
    let first = stacks.next().unwrap_or_default();
    let groups = first.chunks(first.len().div_ceil(search::REFERENCE_PICTURES));
    progress.stage("Registering the stacks", Some(excitation.len as u64));
    let reference = search::Reference::new(groups.map(|cells| Picture::of(pixels, cells)).collect::<Result<_>>()?);

    let mut shifts = vec![StackShift::default(); excitation.len];
    for cells in stacks {
        progress.step(1)?;
        let stack = cells[0] / per_stack;
        let [y, x] = reference.locate(Picture::of(pixels, cells)?).ok_or_else(|| {
            let nm = excitation.wavelengths_nm.as_ref();
            let name = nm.map_or_else(|| format!("stack {}", stack + 1), |nm| format!("the {} nm stack", nm[stack]));
            Error::input(message![
                "{name} shares too little structure with the first to be registered; leave out ",
                setting("register")
            ])
        })?;
        let snap = |shift: f64| if (shift - shift.round()).abs() < SNAP { shift.round() + 0.0 } else { shift };
        shifts[stack] = StackShift { y: snap(y), x: snap(x) };
    }
    Ok(shifts)
}

/// Undoes the shifts. Where a stack does not cover the first, its values are missing.
pub fn undo(pixels: Pixels, shifts: &[StackShift]) -> Pixels {
    if shifts.iter().all(|&shift| shift == StackShift::default()) {
        return pixels;
    }
    let (height, width) = (pixels.shape.len(AxisKind::Y), pixels.shape.len(AxisKind::X));
    let images = Images { source: pixels.source.clone(), height, width };
    let per_stack = pixels.channels.cells() / shifts.len();
    let down_and_across = |shift: StackShift| [shift.y, shift.x].map(|by| Kernel::new(by, LOBES));
    let kernels: Vec<_> = shifts.iter().map(|&by| (by != StackShift::default()).then(|| down_and_across(by))).collect();
    pixels.layer(Some(Layout::Planes), move |layout, cells, pixels, mut rest| {
        for cells in cells.chunk_by(|a, b| a / per_stack == b / per_stack) {
            let planes = rest.split_off_mut(..cells.len() * pixels.len()).expect("a plane for each cell");
            match &kernels[cells[0] / per_stack] {
                Some(kernels) => images.read_shifted(kernels, cells, pixels.clone(), planes)?,
                None => images.source.read(layout, cells, pixels.clone(), planes)?,
            }
        }
        Ok(())
    })
}

struct Images {
    source: Arc<dyn PixelSource>,
    height: usize,
    width: usize,
}

impl Images {
    /// Fills `out` with planes of one stack.
    fn read_shifted(
        &self,
        [down, across]: &[Kernel; 2],
        cells: &[usize],
        pixels: Range<usize>,
        out: &mut [f32],
    ) -> Result<()> {
        let (mut row, mut nearest, mut blend, mut padded) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let covered = |kernel: &Kernel, len: usize| {
            let bound = |at: usize| at.saturating_add_signed(-kernel.nearest).min(len);
            bound(0)..bound(len)
        };
        let (rows, columns) = (covered(down, self.height), covered(across, self.width));
        out.fill(f32::NAN);
        for part in split_at_multiples(pixels.clone(), self.width) {
            let (y, left) = (part.start / self.width % self.height, part.start % self.width);
            let xs = left.max(columns.start)..(left + part.len()).min(columns.end);
            if !rows.contains(&y) || xs.is_empty() {
                continue;
            }
            let image_start = part.start - left - y * self.width;
            let support = across.support(xs.clone(), self.width);
            blend.clear();
            blend.resize(cells.len() * support.len(), 0.0);
            for (shift, weight) in down.taps() {
                let start = image_start + clamp(y, shift, self.height) * self.width;
                let values = if shift == down.nearest { &mut nearest } else { &mut row };
                values.resize(blend.len(), 0.0);
                self.source.read(Layout::Planes, cells, start + support.start..start + support.end, values)?;
                add_weighted(&mut blend, values, weight);
            }
            // A value that is missing at the nearest position stays missing: its weight is never zero.
            fill_gaps(&mut blend, &nearest);
            for (line, plane) in blend.chunks_exact(support.len()).zip(out.chunks_exact_mut(pixels.len())) {
                let values = &mut plane[part.start - pixels.start + xs.start - left..][..xs.len()];
                across.apply(line, 1, xs.start as isize - support.start as isize, values, &mut padded);
            }
        }
        Ok(())
    }
}
