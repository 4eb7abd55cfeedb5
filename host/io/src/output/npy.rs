//! NumPy's NPY format, version 1.0.

use std::marker::PhantomData;

use fluomix_engine::{Dtype, Element, Error, Result};

use super::OutputFile;

/// Writes an array piece by piece, with its last axis fastest.
pub struct NpyWriter<T> {
    file: OutputFile,
    first_value: u64,
    expected: usize,
    written: usize,
    element: PhantomData<T>,
}

impl<T: Element> NpyWriter<T> {
    /// Writes the header.
    pub fn new(mut file: OutputFile, shape: &[usize]) -> Result<Self> {
        let header = header(T::DTYPE, shape);
        file.write(&header)?;
        Ok(Self {
            file,
            first_value: header.len() as u64,
            expected: shape.iter().product(),
            written: 0,
            element: PhantomData,
        })
    }

    /// Writes the next values. Each call is one write, so give it many.
    pub fn push(&mut self, values: &[T]) -> Result<()> {
        self.push_at(self.written, values)
    }

    /// Writes values from this index on, for a caller that makes them out of order.
    pub fn push_at(&mut self, index: usize, values: &[T]) -> Result<()> {
        self.written += values.len();
        self.file.write_at(self.first_value + (index * size_of::<T>()) as u64, bytemuck::cast_slice(values))
    }

    /// Checks that the values filled the shape.
    pub fn finish(self) -> Result<()> {
        if self.written != self.expected {
            return Err(Error::failed(format!("an array of {} values was given {}", self.expected, self.written)));
        }
        Ok(())
    }
}

pub(super) fn header(dtype: Dtype, shape: &[usize]) -> Vec<u8> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let endian = if cfg!(target_endian = "little") { '<' } else { '>' };
    let (kind, size) = (&dtype.name()[..1], dtype.size());
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let fields = format!("{{'descr': '{endian}{kind}{size}', 'fortran_order': False, 'shape': ({shape})}}");
    // The values start on a multiple of 64 bytes, so that they can be mapped.
    let prefix = MAGIC.len() + size_of::<u16>();
    let length = (prefix + fields.len() + 1).next_multiple_of(64) - prefix;
    let padded = format!("{fields:width$}\n", width = length - 1);
    [MAGIC, &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}
