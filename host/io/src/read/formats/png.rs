//! PNG, in which masks and label images are often drawn.

use fluomix_engine::{Array, Axis, AxisKind, Dtype, Result};
use png::{ColorType, Decoder};

use crate::memory::Buffer;
use crate::read::limits;
use crate::read::source::{ByteOrder, Source, damaged};

/// Palette indices are the values, as in TIFF. Transparency is left out.
pub fn read(source: &Source) -> Result<Array> {
    let mut reader = Decoder::new(std::io::Cursor::new(source.bytes())).read_info().map_err(damaged)?;
    let info = reader.info();
    let (height, width, bits) = (info.height as usize, info.width as usize, info.bit_depth as usize);
    let colours = if matches!(info.color_type, ColorType::Rgb | ColorType::Rgba) { 3 } else { 1 };
    let samples = info.color_type.samples();
    let dtype = if bits == 16 { Dtype::U16 } else { Dtype::U8 };
    limits::decoded_count(&[height, width, samples], dtype, source.bytes().len(), limits::COMPRESSION_RATIO)?;

    let row_bytes = (width * samples * bits).div_ceil(8);
    let mut packed = Buffer::zeroed(Dtype::U8, height * row_bytes, &source.memory)?;
    reader.next_frame(packed.bytes_mut()).map_err(damaged)?;
    let mut buffer = Buffer::zeroed(dtype, height * width * colours, &source.memory)?;
    let size = dtype.size();
    for (y, row) in packed.bytes_mut().chunks_exact(row_bytes).enumerate() {
        let out = buffer.piece_mut(y * width * colours * size, width * colours * size);
        for (x, pixel) in out.chunks_exact_mut(colours * size).enumerate() {
            let bit = x * samples * bits;
            if bits < 8 {
                pixel[0] = row[bit / 8] << (bit % 8) >> (8 - bits);
            } else {
                pixel.copy_from_slice(&row[bit / 8..][..colours * size]);
            }
        }
        ByteOrder::Big.make_native(out, size);
    }
    let mut axes = vec![Axis::new(AxisKind::Y, height), Axis::new(AxisKind::X, width)];
    axes.extend((colours > 1).then(|| Axis::new(AxisKind::Emission, colours)));
    Ok(Array::row_major(buffer, axes))
}
