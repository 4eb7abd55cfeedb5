//! Inversion of pixels whose channels lie side by side, as decays do, in one read of the stored
//! values. Here the SIMD lanes run over channels.

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::kernel::load;
use super::{LANES, Mixing, Solution, settle, vectorized};
use crate::prefetch;

/// Components projected in one sweep over a record.
const BLOCK: usize = 4;
/// A squared error below this share of the signal's would drown in the rounding of the shortcut.
const SHORTCUT_FLOOR: f32 = 1e-4;
/// How far ahead of the sweep memory is fetched.
const PREFETCH_BYTES: usize = 4096;

/// Consecutive pixels in their stored type.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant is its type")]
pub enum Records<'a> {
    U8(&'a [u8]),
    U16(&'a [u16]),
    I16(&'a [i16]),
    F32(&'a [f32]),
}

/// How stored values become measurements, and the basis laid out for sweeps over channels.
#[derive(Debug)]
pub struct Calibration<'a> {
    /// For each [`LANES`] channels and [`BLOCK`] components: offsets, gains and basis columns.
    table: &'a [[[f32; LANES]; 2 + BLOCK]],
    channels: usize,
    saturation: f32,
}

impl<'a> Calibration<'a> {
    /// The number of values of memory that [`Self::new`] needs.
    pub const fn memory(channels: usize, rank: usize) -> usize {
        rank.div_ceil(BLOCK) * (2 + BLOCK) * channels.next_multiple_of(LANES)
    }

    /// A measurement is `(stored - offset) * gain`, with the two from `scale(channel)`, and is
    /// missing from a stored value of `saturation` up.
    pub fn new(mixing: &Mixing, scale: impl Fn(usize) -> (f32, f32), saturation: f32, memory: &'a mut [f32]) -> Self {
        let (channels, rank) = (mixing.channels(), mixing.rank());
        let memory = &mut memory[..Self::memory(channels, rank)];
        memory.fill(0.0);
        let table = memory.as_chunks_mut::<LANES>().0.as_chunks_mut().0;
        for (block, groups) in table.chunks_exact_mut(channels.div_ceil(LANES)).enumerate() {
            for (channel, basis) in mixing.basis.chunks_exact(mixing.width()).enumerate() {
                let (group, lane): (&mut [_; 2 + BLOCK], _) = (&mut groups[channel / LANES], channel % LANES);
                (group[0][lane], group[1][lane]) = scale(channel);
                for (column, &entry) in group[2..].iter_mut().zip(&basis[block * BLOCK..]) {
                    column[lane] = entry;
                }
            }
        }
        Self { table, channels, saturation }
    }

    fn measurement(&self, stored: f32, channel: usize) -> f32 {
        let (group, lane) = (&self.table[channel / LANES], channel % LANES);
        if stored < self.saturation { (stored - group[0][lane]) * group[1][lane] } else { f32::NAN }
    }
}

/// Finds each record's abundances, and writes its `|x - S b|²` to `squared_error`.
/// `memory` holds at least twice [`Solution::memory`] values.
pub fn invert_records<'m>(
    level: Level,
    mixing: &Mixing,
    calibration: &Calibration,
    records: Records,
    memory: &'m mut [f32],
    squared_error: &mut [f32],
) -> Solution<'m> {
    match records {
        Records::U8(values) => invert(level, mixing, calibration, values, memory, squared_error),
        Records::U16(values) => invert(level, mixing, calibration, values, memory, squared_error),
        Records::I16(values) => invert(level, mixing, calibration, values, memory, squared_error),
        Records::F32(values) => invert(level, mixing, calibration, values, memory, squared_error),
    }
}

fn invert<'m, T: Copy + Default + Into<f32>>(
    level: Level,
    mixing: &Mixing,
    calibration: &Calibration,
    values: &[T],
    memory: &'m mut [f32],
    squared_error: &mut [f32],
) -> Solution<'m> {
    let (channels, rank) = (calibration.channels, mixing.rank());
    let pixels = values.len() / channels;
    let (memory, spare) = memory.split_at_mut(Solution::memory(rank, pixels));
    let mut solution = Solution::new(memory, mixing, pixels);
    vectorized!(level, simd => project(simd, calibration, rank, values, &mut solution, squared_error));
    let projection = &mut spare[..solution.rows.len()];
    projection.copy_from_slice(solution.rows);
    let value =
        |pixel: usize, channel: usize| calibration.measurement(values[pixel * channels + channel].into(), channel);
    settle(level, mixing, pixels, &value, &mut solution);

    for pixel in 0..pixels {
        let abundance = |r: usize| solution.rows[r * solution.stride + pixel];
        // |x - S b|² = |x|² - |z|² + |z - U c|², which needs no second read.
        let energy = squared_error[pixel];
        let mut error = energy;
        for r in 0..rank {
            let fitted: f32 = (r..rank).map(|q| mixing.upper[r][q] * (abundance(q) / mixing.scale[q])).sum();
            error += fitted * (fitted - 2.0 * projection[r * solution.stride + pixel]);
        }
        if !(mixing.well_conditioned && error.is_finite() && error >= SHORTCUT_FLOOR * energy) {
            let residuals = mixing.signatures.chunks_exact(mixing.width()).enumerate();
            let residuals = residuals.map(|(channel, signature)| {
                (0..rank).fold(value(pixel, channel), |x, r| x - signature[r] * abundance(r))
            });
            error = residuals.filter(|residual| residual.is_finite()).map(|residual| residual * residual).sum();
        }
        squared_error[pixel] = error;
    }
    solution
}

/// Writes `Q'x` to the solution and `|x|²` to `energy`; NaN where a value is missing.
#[inline(always)]
fn project<S: Simd, T: Copy + Default + Into<f32>>(
    simd: S,
    calibration: &Calibration,
    rank: usize,
    values: &[T],
    solution: &mut Solution,
    energy: &mut [f32],
) {
    let channels = calibration.channels;
    let pixels = values.len() / channels;
    for first in (0..pixels).step_by(2) {
        // Two records share each load of the table. An odd last one pairs with itself.
        let pair = [first, (first + 1).min(pixels - 1)];
        let records = [
            values[pair[0] * channels..][..channels].as_chunks::<LANES>(),
            values[pair[1] * channels..][..channels].as_chunks(),
        ];
        for (block, groups) in calibration.table.chunks_exact(channels.div_ceil(LANES)).enumerate() {
            let mut sweeps = [Sweep::new(simd), Sweep::new(simd)];
            for (group, (one, other)) in groups.iter().zip(records[0].0.iter().zip(records[1].0)) {
                sweeps[0].add(simd, group, one);
                sweeps[1].add(simd, group, other);
            }
            for member in 0..2 {
                let (sweep, (whole, rest)) = (&mut sweeps[member], records[member]);
                if !rest.is_empty() {
                    let mut padded = [T::default(); LANES];
                    padded[..rest.len()].copy_from_slice(rest);
                    sweep.add(simd, &groups[whole.len()], &padded);
                }
                let poison = if sweep.largest.reduce_max() < calibration.saturation { 0.0 } else { f32::NAN };
                energy[pair[member]] = sweep.energy.reduce_sum() + poison;
                for r in 0..BLOCK {
                    if block * BLOCK + r < rank {
                        solution.rows[(block * BLOCK + r) * solution.stride + pair[member]] =
                            sweep.projection[r].reduce_sum() + poison;
                    }
                }
            }
        }
    }
}

/// The running sums over one record.
struct Sweep<S: Simd> {
    projection: [S::f32s; BLOCK],
    energy: S::f32s,
    largest: S::f32s,
}

impl<S: Simd> Sweep<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = S::f32s::splat(simd, 0.0);
        Self { projection: [zero; BLOCK], energy: zero, largest: S::f32s::splat(simd, f32::NEG_INFINITY) }
    }

    #[inline(always)]
    fn add<T: Copy + Into<f32>>(&mut self, simd: S, group: &[[f32; LANES]; 2 + BLOCK], stored: &[T; LANES]) {
        prefetch::later(stored.as_ptr().wrapping_byte_add(PREFETCH_BYTES));
        let mut widened = [0.0; LANES];
        for lane in 0..LANES {
            widened[lane] = stored[lane].into();
        }
        for at in (0..LANES).step_by(S::f32s::LEN) {
            let stored = load(simd, &widened, at);
            let values = (stored - load(simd, &group[0], at)) * load(simd, &group[1], at);
            self.largest = self.largest.max(stored);
            self.energy = values.mul_add(values, self.energy);
            for r in 0..BLOCK {
                self.projection[r] = values.mul_add(load(simd, &group[2 + r], at), self.projection[r]);
            }
        }
    }
}
