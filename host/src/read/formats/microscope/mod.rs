//! TIFF, LSM, CZI, LIF and ND2, which the `openreadout` crates decode a plane at a time.

mod axes;

use std::path::Path;

use openreadout_core::model::ImageInfo;
use openreadout_core::{Dataset, FormatReader, PixelType, PlaneIndex};

use crate::array::{Array, Axis, Buffer, Dtype};
use crate::read::catalog::{Catalog, Part};
use crate::read::guard::guarded;
use crate::read::limits;
use crate::read::source::{ByteOrder, damaged};
use crate::{Error, Result};

pub fn catalog(reader: &dyn FormatReader, path: &Path) -> Result<Catalog<'static>> {
    guarded(|| {
        let mut dataset = reader.open(path).map_err(refusal)?;
        let file = dataset.info().map_err(refusal)?;
        // The decoders salvage what they can, but a stack that lacks planes gives wrong spectra.
        if let Some(loss) = file
            .notes
            .iter()
            .find(|note| ["appears truncated", "page(s) skipped"].iter().any(|sign| note.contains(sign)))
        {
            return Err(damaged(loss.trim_end_matches("; run `check`")));
        }
        limits::parts(file.images.len())?;
        let is_plain_tiff = file.notes.iter().any(|note| note == "TIFF sub-format: plain");
        let description = if is_plain_tiff { Some(first_description(&*dataset)?) } else { None };
        let layouts: Vec<_> = file.images.iter().map(|image| axes::of(image, description.as_deref())).collect();
        let parts = (file.images.iter().zip(&layouts).enumerate())
            .map(|(index, (image, axes))| Part {
                title: image.name.clone(),
                ..Part::new(index, axes.iter().map(|axis| axis.len).collect())
            })
            .collect();
        let members = dataset.member_files();
        let member_bytes: u64 =
            members.iter().filter_map(|member| member.metadata().ok()).map(|member| member.len()).sum();
        let stored = (file.size_bytes + member_bytes) as usize;
        Ok(Catalog::new(parts, move |part| {
            guarded(|| load(&mut *dataset, &file.images[part], layouts[part].clone(), stored))
        }))
    })
}

fn first_description(dataset: &dyn Dataset) -> Result<String> {
    let tags = dataset.vendor_metadata().map_err(refusal)?;
    Ok(tags["tiff"]["first_page"]["ImageDescription"].as_str().unwrap_or_default().to_owned())
}

fn refusal(error: openreadout_core::Error) -> Error {
    match error {
        openreadout_core::Error::Unsupported { feature, .. } => {
            Error::input(format!("fluomix cannot decode {feature}; export the image as OME-TIFF"))
        }
        openreadout_core::Error::Corrupt { detail, .. } => damaged(detail),
        other => damaged(other),
    }
}

fn load(dataset: &mut dyn Dataset, image: &ImageInfo, axes: Vec<Axis>, stored: usize) -> Result<Array> {
    let dtype = match image.pixel_type {
        PixelType::Uint8 => Dtype::U8,
        PixelType::Int8 => Dtype::I8,
        PixelType::Uint16 => Dtype::U16,
        PixelType::Int16 => Dtype::I16,
        PixelType::Uint32 => Dtype::U32,
        PixelType::Int32 => Dtype::I32,
        PixelType::Uint64 => Dtype::U64,
        PixelType::Int64 => Dtype::I64,
        PixelType::Float => Dtype::F32,
        PixelType::Double => Dtype::F64,
        _ => return Err(Error::input("its pixels are complex numbers; export real intensities")),
    };
    let sizes = [image.size_t, image.size_z, image.size_c, image.size_y, image.size_x, image.samples_per_pixel];
    let sizes = sizes.map(|len| len as usize);
    let count = limits::decoded_count(&sizes, dtype, stored, limits::COMPRESSION_RATIO)?;
    let plane_bytes = sizes[3..].iter().product::<usize>() * dtype.size();
    let planes = (0..image.size_t)
        .flat_map(|t| (0..image.size_z).flat_map(move |z| (0..image.size_c).map(move |c| PlaneIndex { c, z, t })));
    let mut buffer = Buffer::zeroed(dtype, count)?;
    let mut bits_used = 0;
    for (index, position) in planes.enumerate() {
        let plane = dataset.read_plane(image.index, position).map_err(refusal)?;
        if plane.pixel_type != image.pixel_type || plane.data.len() != plane_bytes {
            return Err(Error::input("its channels differ in type or size; export those of one kind as OME-TIFF"));
        }
        let piece = buffer.piece_mut(index * plane_bytes, plane_bytes);
        piece.copy_from_slice(&plane.data);
        ByteOrder::Little.make_native(piece, dtype.size());
        if dtype == Dtype::U16 {
            bits_used = bytemuck::cast_slice::<u8, u16>(piece).iter().fold(bits_used, |bits, value| bits | value);
        }
    }
    // Accumulated scans exceed the digitiser's range, which then says nothing about clipping.
    let bits = significant_bits(image)
        .filter(|&bits| dtype == Dtype::U16 && (8..16).contains(&bits) && bits_used >> bits == 0);
    Ok(Array { full_scale: bits.map(|bits| f64::from((1 << bits) - 1)), ..Array::row_major(buffer, axes) })
}

fn significant_bits(image: &ImageInfo) -> Option<u64> {
    ["significant_bits", "component_bit_count", "bits_significant"]
        .iter()
        .find_map(|&key| image.extra.get(key)?.as_u64())
}
