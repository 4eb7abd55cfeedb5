//! Arrays into the library and out of it, without a copy either way.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use fluomix::array::{Array, Axis, Dtype, Element, Storage, Values};
use fluomix::jobs::Context;
use fluomix::jobs::input::{self, Input};
use fluomix::model::Model;
use fluomix::pixels::Shape;
use fluomix::{Error, Result, with_dtype};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Deserialize;

use crate::call::from_json;

/// A contiguous Python buffer, which stays alive and in place for as long as this does.
struct Lent(PyUntypedBuffer);

impl Storage for Lent {
    fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => bytemuck::cast_slice::<u64, u8>(&[]),
            // SAFETY: the buffer is contiguous and held. As with any NumPy routine that releases
            // the GIL, the user must not write to the array during the call.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }
}

/// The values of a C-contiguous buffer.
pub fn lend(object: &Bound<PyAny>) -> PyResult<Values> {
    use Dtype::*;
    let buffer = PyUntypedBuffer::get(object)?;
    let mut dtypes = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64].into_iter();
    let dtype = dtypes.find(|&dtype| with_dtype!(dtype, T => buffer.as_typed::<T>().is_ok()));
    let (dtype, bytes) = (dtype.filter(|_| buffer.is_c_contiguous()), 0..buffer.len_bytes());
    let values = dtype.and_then(|dtype| Values::view(Arc::new(Lent(buffer)), bytes, dtype));
    values.ok_or_else(|| PyValueError::new_err("the values must be contiguous, aligned real numbers"))
}

/// What a buffer's values mean.
#[derive(Deserialize)]
struct Layout {
    /// In the buffer's order.
    axes: Vec<Axis>,
    /// Where each of the user's axes lies among those.
    order: Vec<usize>,
    full_scale: Option<f64>,
}

/// An array that Python gives as a buffer and its layout.
pub struct Given(pub Array);

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (values, layout): (Bound<PyAny>, String) = object.extract()?;
        let Layout { axes, order, full_scale } = from_json(&layout)?;
        Ok(Self(Array { full_scale, ..Array::row_major(lend(&values)?, axes).permuted(&order) }))
    }
}

/// A job's input.
#[derive(FromPyObject)]
pub enum Source {
    File(PathBuf),
    Memory(Given),
}

impl Source {
    pub fn load(&self, options: &input::Options, context: &Context) -> Result<Input> {
        match self {
            Self::File(path) => input::load(path, options, context),
            Self::Memory(Given(array)) => input::from_array(array, options, context),
        }
    }

    pub fn load_for_model(&self, model: &Model, options: &input::Options, context: &Context) -> Result<Input> {
        match self {
            Self::File(path) => input::load_for_model(path, model, options, context),
            Self::Memory(Given(array)) => input::from_array_for_model(array, model, options, context),
        }
    }
}

/// Values that `numpy.asarray` takes over.
#[pyclass]
pub struct Memory {
    /// Words are aligned for every type.
    words: Vec<u64>,
    dtype: Dtype,
    shape: Vec<usize>,
}

impl Memory {
    fn zeroed(dtype: Dtype, shape: Vec<usize>) -> Result<Self> {
        let bytes = shape.iter().product::<usize>() * dtype.size();
        let words = bytemuck::try_zeroed_vec(bytes.div_ceil(size_of::<u64>()))
            .map_err(|()| Error::failed(format!("no memory for {} MB of results", bytes / 1_000_000)))?;
        Ok(Self { words, dtype, shape })
    }

    /// A row-major copy of an array.
    pub fn copy_of(array: &Array, context: &Context) -> Result<Self> {
        let (mut memory, mut done) = (Self::zeroed(array.values.dtype(), array.shape())?, 0);
        array.row_major_pieces(|piece| {
            memory.values::<u8>()[done..][..piece.len()].copy_from_slice(piece);
            done += piece.len();
            context.progress.step(1)
        })?;
        Ok(memory)
    }

    /// A copy of a list.
    pub fn list(values: &[f64]) -> Self {
        Self { words: bytemuck::cast_slice(values).to_vec(), dtype: Dtype::F64, shape: vec![values.len()] }
    }

    /// Room for `count` maps, which [`Self::put`] fills.
    pub fn maps(count: usize, shape: &Shape) -> Result<Self> {
        Self::zeroed(Dtype::F32, [count].into_iter().chain(shape.axes.iter().map(|axis| axis.len)).collect())
    }

    /// Sets these pixels of every map. `values` holds them map by map.
    pub fn put(&mut self, pixels: Range<usize>, values: &[f32]) {
        let plane = self.shape[1..].iter().product();
        for (map, values) in self.values::<f32>().chunks_exact_mut(plane).zip(values.chunks_exact(pixels.len())) {
            map[pixels.clone()].copy_from_slice(values);
        }
    }

    fn values<T: Element>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.words)
    }
}

#[pymethods]
impl Memory {
    #[getter]
    fn __array_interface__<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("shape", pyo3::types::PyTuple::new(py, &self.shape)?)?;
        interface
            .set_item("typestr", py.import("numpy")?.call_method1("dtype", (self.dtype.name(),))?.getattr("str")?)?;
        interface.set_item("data", (self.words.as_mut_ptr() as usize, false))?;
        Ok(interface)
    }
}
