//! The alternating step: with the abundances held, each row of the factors is a small NNLS problem.

use core::array::from_fn;

use super::{Grid, Row, Square, add_outer, add_scaled, channel_row, product, times};
use crate::nnls;

/// Refits the inner mode, then the outer one, `sweeps` times. Entries that [`Row::locked`] marks
/// stay as they are.
///
/// `residual_by_abundance` and `abundance_gram` come from a pass at `factors`; the first is used up.
pub fn alternate<const R: usize>(
    grid: &Grid,
    factors: &mut [[f64; R]],
    residual_by_abundance: &mut [f64],
    abundance_gram: &[f64],
    sweeps: usize,
    rows: &mut [Row<R>],
) {
    let abundance_gram: Square<R> = from_fn(|r| channel_row(abundance_gram, r));
    // Adding the model back gives the sum of `x b'`, which no longer depends on the factors.
    let channels = residual_by_abundance.len() / R;
    for (channel, cell) in grid.channels().enumerate() {
        let fitted = times(&abundance_gram, &product(&factors[cell.rows[0]], &factors[cell.rows[1]]));
        for r in 0..R {
            residual_by_abundance[r * channels + channel] += cell.coverage * fitted[r];
        }
    }

    for mode in (0..2 * sweeps).map(|half| 1 - half % 2) {
        let own = grid.modes()[mode].clone();
        for row in &mut rows[own.clone()] {
            (row.partner_gram, row.descent) = ([[0.0; R]; R], [0.0; R]);
        }
        for (channel, cell) in grid.channels().enumerate() {
            let (row, partner) = (&mut rows[cell.rows[mode]], &factors[cell.rows[1 - mode]]);
            add_outer(&mut row.partner_gram, cell.coverage, partner, partner);
            add_scaled(&mut row.descent, 1.0, &product(partner, &channel_row(residual_by_abundance, channel)));
        }
        for (row, factor) in rows[own.clone()].iter().zip(&mut factors[own]) {
            let gram: Square<R> = from_fn(|r| product(&row.partner_gram[r], &abundance_gram[r]));
            // A component that no pixel holds has nothing to learn from, and may yet come back.
            let held: [bool; R] = from_fn(|r| row.locked[r] || abundance_gram[r][r] <= 0.0);
            let explained = times(&gram, &from_fn(|r| if held[r] { factor[r] } else { 0.0 }));
            let free_gram = from_fn(|r| from_fn(|q| if held[r] || held[q] { 0.0 } else { gram[r][q] }));
            let solved: [f64; R] = nnls::solve(&free_gram, &from_fn(|r| row.descent[r] - explained[r]));
            *factor = from_fn(|r| if held[r] { factor[r] } else { solved[r] });
        }
    }
}
