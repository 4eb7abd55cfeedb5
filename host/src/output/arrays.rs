//! Saves a whole [`Array`] as NPY or OME-TIFF, a piece at a time.

use super::ome::{Channel, Image};
use super::{OutputFile, npy};
use crate::array::{Array, AxisKind, Dtype, Element, volume};
use crate::pixels::Shape;
use crate::progress::Progress;
use crate::{Error, Result, with_dtype};

const PIECE_VALUES: usize = 1 << 18;

/// Saves the array with its axes in their listed order.
///
/// Unrecorded cells become NaN, which makes an array of whole numbers one of floats.
pub fn write_npy(mut file: OutputFile, array: &Array, progress: &dyn Progress) -> Result<()> {
    let mut order: Vec<usize> = (0..array.axes.len()).collect();
    let first_axis_fastest = order.iter().any(|&axis| array.strides[axis] != volume(&array.axes[axis + 1..]))
        && order.iter().all(|&axis| array.strides[axis] == volume(&array.axes[..axis]));
    if first_axis_fastest {
        order.reverse();
    }
    let dtype = saved_dtype(array);
    file.write(&npy::header(dtype, &array.shape(), first_axis_fastest))?;
    write_values(&mut file, array, &order, dtype, progress)
}

/// Saves the array with its axes, wavelengths and steps.
///
/// Unrecorded cells become NaN, as in [`write_npy`]. OME has no 64-bit integers, so those become floats.
pub fn write_ome_tiff(mut file: OutputFile, array: &Array, progress: &dyn Progress) -> Result<()> {
    use AxisKind::*;
    if array.axes.iter().any(|axis| axis.kind.is_none()) {
        return Err(Error::input("OME-TIFF needs to know what each axis is; name them with --axes, or save as .npy"));
    }
    if array.axis(Sample).is_some() {
        return Err(Error::input("OME-TIFF has no sample axis; save as .npy"));
    }
    let wavelengths = |kind| match array.axis(kind) {
        Some(axis) => (0..axis.len).map(|index| Some(axis.wavelengths_nm.as_ref()?[index])).collect(),
        None => vec![None],
    };
    let mut channels = Vec::new();
    for excitation_nm in wavelengths(Excitation) {
        let bands = wavelengths(Emission).into_iter();
        channels.extend(bands.map(|emission_nm| Channel { name: None, excitation_nm, emission_nm }));
    }
    let dtype = match saved_dtype(array) {
        Dtype::U64 | Dtype::I64 => Dtype::F64,
        dtype => dtype,
    };
    let shape = &Shape { axes: [Frame, Z, Y, X].iter().filter_map(|&kind| array.axis(kind).cloned()).collect() };
    let within_c = array.axis(Excitation).and(array.axis(Emission));
    file.write(&Image { name: "data", dtype, shape, channels, within_c, within_t: array.axis(Time) }.head())?;
    let position = |kind| array.axes.iter().position(|axis| axis.kind == Some(kind));
    let order: Vec<usize> = [Frame, Time, Z, Excitation, Emission, Y, X].into_iter().filter_map(position).collect();
    write_values(&mut file, array, &order, dtype, progress)
}

fn saved_dtype(array: &Array) -> Dtype {
    match array.values.dtype() {
        dtype if array.unrecorded.is_empty() || dtype.is_float() => dtype,
        dtype if dtype.size() <= 2 => Dtype::F32,
        _ => Dtype::F64,
    }
}

/// Writes the values with their axes in `order`, the last fastest, as their own type or as floats.
fn write_values(
    file: &mut OutputFile,
    array: &Array,
    order: &[usize],
    dtype: Dtype,
    progress: &dyn Progress,
) -> Result<()> {
    progress.stage("Writing", Some(array.values.len() as u64));
    let mut recorded =
        vec![true; array.axes.iter().filter(|axis| is_channel(axis.kind)).map(|axis| axis.len).product()];
    array.unrecorded.iter().for_each(|&cell| recorded[cell] = false);
    let mut walk = Walk { file, array, order, progress };
    with_dtype!(array.values.dtype(), T => match dtype {
        Dtype::F32 => walk.write(|value: T, cell| if recorded[cell] { value.to_f32() } else { f32::NAN }),
        Dtype::F64 => walk.write(|value: T, cell| if recorded[cell] { value.to_f64() } else { f64::NAN }),
        _ => walk.write(|value: T, _| value),
    })
}

fn is_channel(kind: Option<AxisKind>) -> bool {
    kind.is_some_and(AxisKind::is_channel)
}

struct Walk<'a> {
    file: &'a mut OutputFile,
    array: &'a Array,
    order: &'a [usize],
    progress: &'a dyn Progress,
}

impl Walk<'_> {
    /// Writes `convert(value, its cell of the channel grid)` for every value.
    fn write<T: Element, U: Element>(&mut self, convert: impl Fn(T, usize) -> U) -> Result<()> {
        let values = self.array.values.slice::<T>();
        let mut steps: Vec<_> = self.order.iter().map(|&axis| self.step(axis)).collect();
        let (run, stride, cell_stride) = steps.pop().unwrap_or((1, 0, 0));
        let mut piece = Vec::with_capacity(PIECE_VALUES);
        for first in (0..values.len()).step_by(run.max(1)) {
            let (mut rest, mut offset, mut cell) = (first / run, 0, 0);
            for &(len, stride, cell_stride) in steps.iter().rev() {
                (rest, offset, cell) = (rest / len, offset + rest % len * stride, cell + rest % len * cell_stride);
            }
            piece.extend((0..run).map(|index| convert(values[offset + index * stride], cell + index * cell_stride)));
            if piece.len() >= PIECE_VALUES || first + run == values.len() {
                self.file.write(bytemuck::cast_slice(&piece))?;
                self.progress.step(piece.len() as u64)?;
                piece.clear();
            }
        }
        Ok(())
    }

    /// An axis's length, and the distance between its neighbours in values and in cells.
    fn step(&self, index: usize) -> (usize, usize, usize) {
        let axis = &self.array.axes[index];
        let faster_modes = self.array.axes.iter().filter(|other| other.kind > axis.kind);
        let cell_stride = if is_channel(axis.kind) { faster_modes.map(|mode| mode.len).product() } else { 0 };
        (axis.len, self.array.strides[index], cell_stride)
    }
}
