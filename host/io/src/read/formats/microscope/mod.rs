//! TIFF, LSM, CZI, LIF and ND2, which the `openreadout` crates decode a plane at a time.

mod axes;
mod tiff;

use std::path::Path;

use fluomix_engine::{Array, Axis, Dtype, Error, Result, refuse_if};
use itertools::iproduct;
use openreadout_core::model::ImageInfo;
use openreadout_core::{Dataset, FormatReader, PixelType, PlaneIndex};

use crate::memory::{Buffer, Memory};
use crate::read::catalog::{Catalog, Part};
use crate::read::guard::guarded;
use crate::read::limits;
use crate::read::source::{ByteOrder, damaged};

/// Words by which a decoder's notes admit to having salvaged a file.
const SIGNS_OF_LOSS: [&str; 4] = ["page(s) skipped", "appears truncated", "; recovered ", "rebuilt by scanning"];

pub fn catalog(reader: &dyn FormatReader, path: &Path, memory: &Memory) -> Result<Catalog<'static>> {
    guarded(|| {
        let mut dataset = reader.open(path).map_err(refusal)?;
        let file = dataset.info().map_err(refusal)?;
        let is_tiff = file.format.id == openreadout_tiff::FORMAT_ID;
        let description = if is_tiff { tiff::checked_description(path)? } else { String::new() };
        // A stack that lacks planes would give wrong spectra.
        if let Some(loss) = file.notes.iter().find(|note| SIGNS_OF_LOSS.iter().any(|sign| note.contains(sign))) {
            return Err(damaged(loss.split(';').next().unwrap_or(loss)));
        }
        limits::parts(file.images.len())?;
        let is_plain_tiff = file.notes.iter().any(|note| note == "TIFF sub-format: plain");

        let mut scenes = Vec::new();
        for images in file.images.chunk_by(|_, next| axes::continues_scan(next)) {
            let mut axes: Vec<_> =
                axes::of_scan(images).into_iter().chain(axes::of(&images[0], is_plain_tiff)).collect();
            if is_plain_tiff {
                axes = tiff::shaped(&description, axes)?;
            }
            axes::unname_repeats(&mut axes);
            let part = Part { title: images[0].name.clone(), ..Part::spanning(scenes.len(), &axes) };
            scenes.push((part, (images.to_vec(), axes)));
        }
        let companions = dataset.member_files();
        let sizes = companions.iter().filter_map(|member| member.metadata().ok()).map(|member| member.len());
        let stored = (file.size_bytes + sizes.sum::<u64>()) as usize;
        let memory = memory.clone();
        let catalog = Catalog::new(scenes, move |(images, axes)| {
            guarded(|| load(&mut *dataset, images, axes.clone(), stored, &memory))
        });
        Ok(Catalog { companions, ..catalog })
    })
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

fn load(
    dataset: &mut dyn Dataset,
    images: &[ImageInfo],
    axes: Vec<Axis>,
    stored: usize,
    memory: &Memory,
) -> Result<Array> {
    let image = &images[0];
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
    let ImageInfo { size_t, size_z, size_c, size_y, size_x, samples_per_pixel, .. } = *image;
    let sizes = [images.len() as u32, size_t, size_z, size_c, size_y, size_x, samples_per_pixel].map(|n| n as usize);
    let count = limits::decoded_count(&sizes, dtype, stored, limits::COMPRESSION_RATIO)?;
    let plane_bytes = sizes[4..].iter().product::<usize>() * dtype.size();
    let mut buffer = Buffer::zeroed(dtype, count, memory)?;
    let mut bits_used = 0;
    for (index, (scene, t, z, c)) in iproduct!(images, 0..size_t, 0..size_z, 0..size_c).enumerate() {
        let plane = dataset.read_plane(scene.index, PlaneIndex { c, z, t }).map_err(refusal)?;
        refuse_if!(
            plane.pixel_type != image.pixel_type || plane.data.len() != plane_bytes,
            "its channels differ in type or size; export those of one kind as OME-TIFF"
        );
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
    let full_scale = bits.map(|bits| f64::from((1 << bits) - 1));
    Ok(Array { full_scale, unrecorded: absent_channels(image), ..Array::row_major(buffer, axes) })
}

/// The channels that a CZI scene lacks, and that the decoder fills with zeros.
fn absent_channels(image: &ImageInfo) -> Vec<usize> {
    let channels = image.extra.get("absent_channels").and_then(|channels| channels.as_array());
    channels.into_iter().flatten().filter_map(|channel| Some(channel.as_u64()? as usize)).collect()
}

fn significant_bits(image: &ImageInfo) -> Option<u64> {
    ["significant_bits", "component_bit_count", "bits_significant"]
        .iter()
        .find_map(|&key| image.extra.get(key)?.as_u64())
}
