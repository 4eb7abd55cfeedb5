//! The vector loops of the pass, for one instruction set `S` and one [`Mixing::width`] `N`.
//!
//! Everything is inlined and free of closures, so that it takes on the caller's instruction set.

use fearless_simd::prelude::*;

use super::{Mixing, Rule, Solution, Sums, Tile, admm, exact, pivoting};
use crate::prefetch;

/// [`super::solve`] with this one kernel.
#[inline(always)]
pub fn solve<'m, S: Simd, const N: usize>(
    simd: S,
    mixing: &Mixing,
    tile: &Tile,
    memory: &'m mut [f32],
) -> Solution<'m> {
    let mut solution = Solution::new(memory, mixing, tile.pixels.len());
    project::<S, N>(simd, mixing, tile, &mut solution);
    settle::<S, N>(simd, mixing, &mut solution);
    let value = |pixel, channel: usize| tile.planes[channel][tile.pixels.start + pixel];
    exact::settle_rest::<N>(mixing, tile.pixels.len(), &value, &mut solution);
    solution
}

/// [`super::accumulate`] with this one kernel.
#[inline(always)]
pub fn accumulate<S: Simd, const N: usize>(
    simd: S,
    mixing: &Mixing,
    tile: &Tile,
    solution: &Solution,
    sums: &mut Sums,
) {
    let (channels, rank) = (mixing.channels(), mixing.rank());
    // Two channels at a time hide the latency of the sums, where the registers allow it.
    let paired = if N <= 4 { channels - channels % 2 } else { 0 };
    for first in (0..paired).step_by(2) {
        accumulate_channels::<S, N, 2>(simd, mixing, tile, first, solution, sums);
    }
    for first in paired..channels {
        accumulate_channels::<S, N, 1>(simd, mixing, tile, first, solution, sums);
    }

    for r in 0..rank {
        let mut products = [S::f32s::splat(simd, 0.0); N];
        let mut total = S::f32s::splat(simd, 0.0);
        for at in (0..solution.stride).step_by(S::f32s::LEN) {
            let (own, all) = (load(simd, solution.abundance(r), at), load_rows::<S, N>(simd, solution, at));
            total += own;
            for q in 0..N {
                products[q] = own.mul_add(all[q], products[q]);
            }
        }
        sums.abundance[r] += f64::from(total.reduce_sum());
        for q in 0..rank {
            sums.abundance_gram[r * rank + q] += f64::from(products[q].reduce_sum());
        }
    }
}

#[inline(always)]
fn accumulate_channels<S: Simd, const N: usize, const GROUP: usize>(
    simd: S,
    mixing: &Mixing,
    tile: &Tile,
    first: usize,
    solution: &Solution,
    sums: &mut Sums,
) {
    let zero = S::f32s::splat(simd, 0.0);
    let (planes, signatures) = channel_group::<N, GROUP>(tile, mixing.signatures, first);
    let (mut products, mut squares) = ([[zero; N]; GROUP], [zero; GROUP]);
    let stride = tile.stride();
    for at in (0..stride).step_by(S::f32s::LEN) {
        let abundance = load_rows::<S, N>(simd, solution, at);
        for member in 0..GROUP {
            // This loop works from the cache, so memory is free to fetch the next tile.
            prefetch::later(planes[member].as_ptr().wrapping_add(stride + at));
            let residual = residual(simd, load(simd, planes[member], at), &signatures[member], &abundance);
            squares[member] = residual.mul_add(residual, squares[member]);
            for r in 0..N {
                products[member][r] = residual.mul_add(abundance[r], products[member][r]);
            }
        }
    }
    for member in 0..GROUP {
        *sums.squared_error += f64::from(squares[member].reduce_sum());
        for r in 0..N {
            if r < mixing.rank() {
                sums.residual_by_abundance[r * tile.planes.len() + first + member] +=
                    f64::from(products[member][r].reduce_sum());
            }
        }
    }
}

/// Fills the solution's rows with `Q'x`. A missing value makes its pixel's projections missing.
#[inline(always)]
pub(super) fn project<S: Simd, const N: usize>(simd: S, mixing: &Mixing, tile: &Tile, solution: &mut Solution) {
    let channels = mixing.channels();
    let grouped = channels - channels % 4;
    tile.reach_ahead();
    for first in (0..grouped).step_by(4) {
        project_channels::<S, N, 4>(simd, mixing, tile, first, solution);
    }
    for first in grouped..channels {
        project_channels::<S, N, 1>(simd, mixing, tile, first, solution);
    }
}

#[inline(always)]
fn project_channels<S: Simd, const N: usize, const GROUP: usize>(
    simd: S,
    mixing: &Mixing,
    tile: &Tile,
    first: usize,
    solution: &mut Solution,
) {
    let (planes, basis) = channel_group::<N, GROUP>(tile, mixing.basis, first);
    let mut following = planes;
    for member in 0..GROUP {
        following[member] = tile.plane((first + GROUP + member).min(tile.planes.len() - 1));
    }
    // A local copy, which the stores cannot alias, keeps its fields in registers.
    let solution = &mut Solution { rows: solution.rows, stride: tile.stride() };
    for at in (0..solution.stride / S::f32s::LEN).map(|vector| vector * S::f32s::LEN) {
        let mut projection = load_rows::<S, N>(simd, solution, at);
        for member in 0..GROUP {
            prefetch::soon(following[member].as_ptr().wrapping_add(at));
            let values = load(simd, planes[member], at);
            for r in 0..N {
                projection[r] = values.mul_add(basis[member][r], projection[r]);
            }
        }
        store_rows::<S, N>(&projection, solution, at);
    }
}

/// Replaces projections by abundances. The first is NaN in pixels that are left unsettled.
#[inline(always)]
pub(super) fn settle<S: Simd, const N: usize>(simd: S, mixing: &Mixing, solution: &mut Solution) {
    if !mixing.well_conditioned {
        return solution.rows[..solution.stride].fill(f32::NAN);
    }
    for at in (0..solution.stride).step_by(S::f32s::LEN) {
        let mut projection = load_rows::<S, N>(simd, solution, at);
        let complete = projection[0].is_finite();
        let mut unconstrained = [S::f32s::splat(simd, 0.0); N];
        for q in 0..N {
            projection[q] = complete.select(projection[q], S::f32s::splat(simd, 0.0));
            for r in 0..q + 1 {
                unconstrained[r] = projection[q].mul_add(mixing.upper_inverse[r][q], unconstrained[r]);
            }
        }
        let (mut abundance, settled) = match mixing.rule {
            Rule::Nnls => pivoting::solve(simd, mixing, &projection, unconstrained),
            Rule::Admm | Rule::AdmmSumToOne => admm::solve(simd, mixing, &unconstrained),
        };
        for r in 0..N {
            abundance[r] *= mixing.scale[r];
        }
        abundance[0] = (complete & settled).select(abundance[0], S::f32s::splat(simd, f32::NAN));
        store_rows::<S, N>(&abundance, solution, at);
    }
}

#[inline(always)]
pub(super) fn misfit<S: Simd, const N: usize>(
    simd: S,
    mixing: &Mixing,
    tile: &Tile,
    solution: &Solution,
    squared_error: &mut [f32],
) {
    let stride = tile.stride();
    let squared_error = &mut squared_error[..stride];
    squared_error.fill(0.0);
    for channel in 0..mixing.channels() {
        let ([plane], [signature]) = channel_group::<N, 1>(tile, mixing.signatures, channel);
        for at in (0..stride).step_by(S::f32s::LEN) {
            prefetch::later(plane.as_ptr().wrapping_add(stride + at));
            let residual = residual(simd, load(simd, plane, at), &signature, &load_rows::<S, N>(simd, solution, at));
            residual
                .mul_add(residual, load(simd, squared_error, at))
                .store_slice(&mut squared_error[at..at + S::f32s::LEN]);
        }
    }
}

/// `x - s'b` in one channel; zero where `x` is missing.
#[inline(always)]
fn residual<S: Simd, const N: usize>(
    simd: S,
    mut values: S::f32s,
    signature: &[f32; N],
    abundance: &[S::f32s; N],
) -> S::f32s {
    for r in 0..N {
        values = abundance[r].mul_add(-signature[r], values);
    }
    values.is_finite().select(values, S::f32s::splat(simd, 0.0))
}

/// The planes of the channels from `first` on, and their rows of `matrix`.
#[inline(always)]
fn channel_group<'a, const N: usize, const GROUP: usize>(
    tile: &Tile<'a>,
    matrix: &[f32],
    first: usize,
) -> ([&'a [f32]; GROUP], [[f32; N]; GROUP]) {
    let (mut planes, mut rows) = ([&[][..]; GROUP], [[0.0; N]; GROUP]);
    for member in 0..GROUP {
        (planes[member], rows[member]) = (tile.plane(first + member), matrix.as_chunks().0[first + member]);
    }
    (planes, rows)
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

#[inline(always)]
fn load_rows<S: Simd, const N: usize>(simd: S, solution: &Solution, at: usize) -> [S::f32s; N] {
    let mut vectors = [S::f32s::splat(simd, 0.0); N];
    for r in 0..N {
        vectors[r] = load(simd, solution.abundance(r), at);
    }
    vectors
}

#[inline(always)]
fn store_rows<S: Simd, const N: usize>(vectors: &[S::f32s; N], solution: &mut Solution, at: usize) {
    for r in 0..N {
        vectors[r].store_slice(&mut solution.rows[r * solution.stride..][..solution.stride][at..at + S::f32s::LEN]);
    }
}
