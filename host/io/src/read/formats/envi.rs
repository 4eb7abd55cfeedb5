//! ENVI: raw values, and a text header in a second file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use fluomix_engine::{Array, Axis, AxisKind, Dtype, Element, Error, Result, refuse_if, with_dtype};
use itertools::Itertools;

use crate::memory::Buffer;
use crate::read::limits;
use crate::read::source::{ByteOrder, Source, damaged};

const DATA_EXTENSIONS: [&str; 9] = ["", "img", "dat", "raw", "bsq", "bil", "bip", "bin", "envi"];

/// The header beside a file of values: `cube.img.hdr` or `cube.hdr`.
pub fn header_of(data: &Path) -> Option<PathBuf> {
    let names = |extension| [data.with_added_extension(extension), data.with_extension(extension)];
    ["hdr", "HDR"].into_iter().flat_map(names).find(|header| header.is_file())
}

/// Reads a cube by either of its files.
pub fn open(path: &Path, source: &Source) -> Result<Array> {
    if let Some(header) = header_of(path).filter(|_| super::extension(path) != "hdr") {
        return read(Source::open(&header, &source.memory)?.bytes(), source);
    }
    let stem = path.with_extension("");
    let names = DATA_EXTENSIONS.iter().flat_map(|extension| [extension.to_string(), extension.to_uppercase()]);
    let data = names.map(|extension| stem.with_added_extension(extension)).find(|data| data.is_file());
    let data = data
        .ok_or_else(|| Error::input("no file of values lies beside this ENVI header; give that file's path instead"))?;
    read(source.bytes(), &Source::open(&data, &source.memory)?)
}

/// The cube as y, x and emission, in whatever order it is stored.
fn read(header: &[u8], data: &Source) -> Result<Array> {
    let header = Header::parse(header)?;
    let dtype = match header.required::<u32>("data type")? {
        1 => Dtype::U8,
        2 => Dtype::I16,
        3 => Dtype::I32,
        4 => Dtype::F32,
        5 => Dtype::F64,
        12 => Dtype::U16,
        13 => Dtype::U32,
        14 => Dtype::I64,
        15 => Dtype::U64,
        other => {
            return Err(Error::input(format!("ENVI data type {other} is not a real number; export real intensities")));
        }
    };
    let order = match header.number::<u32>("byte order")? {
        Some(0) => ByteOrder::Little,
        Some(1) => ByteOrder::Big,
        None if dtype.size() == 1 => ByteOrder::NATIVE,
        _ => return Err(Error::input("the ENVI header needs `byte order = 0` (little-endian) or `1`")),
    };
    refuse_if!(
        header.number::<u32>("file compression")?.is_some_and(|method| method != 0),
        "the ENVI values are compressed; unpack them and remove `file compression` from the header"
    );
    let shape = [header.required("lines")?, header.required("samples")?, header.required("bands")?];
    let count = limits::count(&shape, dtype)?;
    let values = data.values(header.number("header offset")?.unwrap_or(0), count, dtype, order)?;

    let emission = Axis { wavelengths_nm: header.wavelengths_nm(shape[2])?, ..Axis::new(AxisKind::Emission, shape[2]) };
    let (y, x) = (Axis::new(AxisKind::Y, shape[0]), Axis::new(AxisKind::X, shape[1]));
    let array = match header.text("interleave") {
        Some("bsq") => Array::row_major(values, vec![emission, y, x]).permuted(&[1, 2, 0]),
        Some("bil") => Array::row_major(values, vec![y, emission, x]).permuted(&[0, 2, 1]),
        Some("bip") => Array::row_major(values, vec![y, x, emission]),
        _ => return Err(Error::input("the ENVI header needs `interleave = bsq`, `bil` or `bip`")),
    };
    match header.number("data ignore value")? {
        Some(ignored) => with_dtype!(dtype, T => blank::<T>(array, ignored, data)),
        None => Ok(array),
    }
}

/// Turns the `ignored` value into NaN, in a float32 copy. An array without that value stays as it is.
fn blank<T: Element>(array: Array, ignored: f64, source: &Source) -> Result<Array> {
    const PIECE_VALUES: usize = 1 << 22;
    // A header spells a float32 with fewer digits than its exact value has.
    let is_ignored =
        |value: &T| if T::DTYPE == Dtype::F32 { value.to_f32() == ignored as f32 } else { value.to_f64() == ignored };
    let pieces = || array.values.slice::<T>().chunks(PIECE_VALUES).inspect(|_| array.values.evict());
    if !pieces().any(|piece| piece.iter().any(is_ignored)) {
        return Ok(array);
    }
    let mut buffer = Buffer::zeroed(Dtype::F32, array.values.len(), &source.memory)?;
    for (index, piece) in pieces().enumerate() {
        let out: &mut [f32] = bytemuck::cast_slice_mut(buffer.piece_mut(index * PIECE_VALUES * 4, piece.len() * 4));
        for (out, value) in out.iter_mut().zip(piece) {
            *out = if is_ignored(value) { f32::NAN } else { value.to_f32() };
        }
    }
    Ok(Array { values: buffer.into(), ..array })
}

/// The `key = value` lines, in lower case. A value in braces may span lines.
struct Header(HashMap<String, String>);

impl Header {
    fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > limits::TEXT_BYTES {
            return Err(damaged("its header is past the limit of 64 MiB"));
        }
        let text = encoding_rs::UTF_8.decode(bytes).0.to_lowercase();
        let mut lines =
            text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(';'));
        if !lines.next().is_some_and(|first| first.starts_with("envi")) {
            return Err(damaged("its header does not start with ENVI"));
        }
        let mut fields = HashMap::new();
        while let Some(line) = lines.next() {
            let Some((key, value)) = line.split_once('=') else { continue };
            let (mut value, mut last) = (value.trim().to_owned(), line);
            while value.starts_with('{') && !last.contains('}') {
                last = lines
                    .next()
                    .ok_or_else(|| damaged(format!("the braces of {:?} in its header never close", key.trim())))?;
                value.extend([" ", last]);
            }
            fields.insert(key.split_whitespace().join(" "), value.trim_matches(['{', '}', ' ']).to_owned());
            limits::parts(fields.len())?;
        }
        Ok(Self(fields))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            value.parse().map_err(|_| Error::input(format!("the ENVI header has {value:?} for `{key}`; correct it")))
        };
        self.text(key).map(parse).transpose()
    }

    fn required<T: FromStr>(&self, key: &str) -> Result<T> {
        self.number(key)?.ok_or_else(|| Error::input(format!("the ENVI header has no `{key}`; add it")))
    }

    fn wavelengths_nm(&self, bands: usize) -> Result<Option<Vec<f64>>> {
        let Some(list) = self.text("wavelength") else { return Ok(None) };
        let to_nm: fn(f64) -> f64 = match self.text("wavelength units") {
            None | Some("unknown" | "nanometers" | "nanometres" | "nm") => |nm| nm,
            Some("micrometers" | "micrometres" | "microns" | "um" | "µm") => |um| um * 1e3,
            Some("wavenumber") => |per_cm| 1e7 / per_cm,
            Some(_) => return Ok(None),
        };
        let nm = list
            .trim_end_matches(',')
            .split(',')
            .map(|value| value.trim().parse().ok().map(to_nm).filter(|nm| nm.is_finite()));
        let nm = nm.collect::<Option<Vec<f64>>>().filter(|nm| nm.len() == bands);
        nm.map(Some).ok_or_else(|| {
            Error::input(format!("the ENVI header's `wavelength` is not a list of {bands} numbers; correct it"))
        })
    }
}
