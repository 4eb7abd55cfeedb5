//! Lays pixels out for the shaders, in their stored type where that is possible.
//!
//! A *quad* is four consecutive channels, a *band*, of one pixel. A tile holds the first band of
//! each of its pixels, then the second, and so on. Zeros pad the last band and the last tile.

use std::ops::Range;

use bytemuck::Pod;
use fluomix_engine::pixels::{Layout, Pixels, Scale, Stored};
use fluomix_engine::{Dtype, Result, with_dtype};
use rayon::prelude::*;

/// The pixels of a tile, and the threads of a workgroup.
pub const TILE: usize = 64;
/// What one thread packs at a time: enough for long reads, and little enough for its cache.
const TASK_BYTES: usize = 256 << 10;
/// The types that the shaders widen.
pub const WIDENED: [Dtype; 4] = [Dtype::U8, Dtype::U16, Dtype::I16, Dtype::F32];

/// Pixels, and how they are packed.
pub struct Packing {
    pub pixels: Pixels,
    /// `None` if corrected `f32` values are packed in place of the stored ones.
    stored_as: Option<Dtype>,
}

impl Packing {
    pub fn new(pixels: &Pixels) -> Self {
        // The shaders would take the zeros of the padding for clipped, were the level not above them.
        let stored = pixels.source.stored().filter(|stored| stored.saturation > 0.0);
        let stored_as = stored.map(|stored| stored.values().dtype()).filter(|dtype| WIDENED.contains(dtype));
        Self { pixels: pixels.clone(), stored_as }
    }

    pub fn dtype(&self) -> Dtype {
        self.stored_as.unwrap_or(Dtype::F32)
    }

    /// The packed size of this many pixels.
    pub fn bytes(&self, pixels: usize) -> usize {
        pixels.next_multiple_of(TILE) * self.pixels.channels.count().next_multiple_of(4) * self.dtype().size()
    }

    /// What the shaders apply to a channel's packed values.
    pub fn scale(&self, channel: usize) -> Scale {
        self.stored().map_or(Scale::IDENTITY, |stored| stored.scales[self.pixels.channels.observed[channel]])
    }

    /// Packed values at or above this are missing.
    pub fn saturation(&self) -> f32 {
        self.stored().map_or(f32::MAX, |stored| stored.saturation.min(f32::MAX))
    }

    /// Replaces the contents of `out` with the tiles of these pixels.
    pub fn pack(&self, pixels: Range<usize>, out: &mut Vec<u32>) -> Result<()> {
        out.resize(self.bytes(pixels.len()) / 4, 0);
        let chunk = self.pixels.source.grain().chunk;
        let task = (TASK_BYTES.div_ceil(self.bytes(TILE)) * TILE).max(chunk.next_multiple_of(TILE));
        out.par_chunks_mut(self.bytes(task) / 4).enumerate().try_for_each_init(Vec::new, |planes, (index, out)| {
            let start = pixels.start + index * task;
            self.pack_task(start..pixels.end.min(start + task), planes, out)
        })
    }

    fn stored(&self) -> Option<&Stored> {
        self.stored_as.and(self.pixels.source.stored())
    }

    fn pack_task(&self, pixels: Range<usize>, planes: &mut Vec<f32>, out: &mut [u32]) -> Result<()> {
        let Some(stored) = self.stored() else {
            self.pixels.read(Layout::Planes, pixels.clone(), planes)?;
            let channels: Vec<_> = (0..planes.len()).step_by(pixels.len()).collect();
            gather(planes, &channels, &Vec::from_iter(0..pixels.len()), out);
            return Ok(());
        };
        let channels: Vec<_> = self.pixels.channels.observed.iter().map(|&cell| stored.cell_offset(cell)).collect();
        let places: Vec<_> = pixels.map(|pixel| stored.pixel_offset(pixel)).collect();
        with_dtype!(self.dtype(), T => gather(stored.values().slice::<T>(), &channels, &places, out));
        Ok(())
    }
}

/// Fills tiles with `values[channel + place]`, for each of these channels' and pixels' offsets.
fn gather<T: Pod>(values: &[T], channels: &[usize], places: &[usize], out: &mut [u32]) {
    let rows = bytemuck::cast_slice_mut::<_, [T; 4]>(out).as_chunks_mut::<TILE>().0;
    let bands = channels.len().div_ceil(4);
    for (band, channels) in channels.chunks(4).enumerate() {
        for (tile, places) in places.chunks(TILE).enumerate() {
            let row = &mut rows[tile * bands + band];
            if channels.len() < 4 || places.len() < TILE {
                row.fill([T::zeroed(); 4]);
            }
            for (lane, &channel) in channels.iter().enumerate() {
                let values = &values[channel..];
                row.iter_mut().zip(places).for_each(|(quad, &place)| quad[lane] = values[place]);
            }
        }
    }
}
