//! The damped Gauss-Newton step on the factors, under the bound that they stay non-negative.
//!
//! An active-set loop around conjugate gradients solves it. The matrix is never formed: it is
//! block diagonal but for terms of rank `R²`, so a product with it is cheap, and its diagonal
//! blocks are a good preconditioner.

use core::array::from_fn;

use super::{Curvature, Grid, Square, add_outer, add_scaled, channel_row, dot, product, times};
use crate::ldl::Ldl;

const ACTIVE_SET_ROUNDS: usize = 12;
/// Conjugate gradients stop at this share of the first residual's squared norm. The directions
/// that matter most, those that mix components, have small gradients, so it is strict.
const RESIDUAL_SHARE: f64 = 1e-9;

/// The working memory for one row of the factors.
#[derive(Clone, Copy, Debug)]
pub struct Row<const R: usize> {
    /// The entries that no step may change.
    pub locked: [bool; R],
    /// The sum of `f f'` over the rows `f` of the other mode that this row is observed with.
    pub(super) partner_gram: Square<R>,
    /// Minus half the gradient of the squared error.
    pub(super) descent: [f64; R],
    free: [bool; R],
    damping: [f64; R],
    preconditioner: Ldl<R>,
    step: [f64; R],
    residual: [f64; R],
    direction: [f64; R],
    /// The matrix times `direction`.
    image: [f64; R],
}

impl<const R: usize> Row<R> {
    /// A row with nothing locked.
    pub const FREE: Self = Self {
        locked: [false; R],
        partner_gram: [[0.0; R]; R],
        descent: [0.0; R],
        free: [false; R],
        damping: [0.0; R],
        preconditioner: Ldl::ZERO,
        step: [0.0; R],
        residual: [0.0; R],
        direction: [0.0; R],
        image: [0.0; R],
    };

    fn precondition(&self, vector: &[f64; R]) -> [f64; R] {
        self.preconditioner.solve(&from_fn(|r| if self.free[r] { vector[r] } else { 0.0 }))
    }
}

/// The quadratic model of the squared error around one set of factors.
#[derive(Debug)]
pub struct GaussNewton<'a, const R: usize> {
    grid: Grid<'a>,
    factors: &'a [[f64; R]],
    curvature: &'a Curvature<R>,
    rows: &'a mut [Row<R>],
}

impl<'a, const R: usize> GaussNewton<'a, R> {
    /// Builds the model from a pass at `factors`, whose columns have about unit norm in each mode.
    /// `rows` has one entry for each of their rows.
    pub fn new(
        grid: Grid<'a>,
        factors: &'a [[f64; R]],
        residual_by_abundance: &[f64],
        curvature: &'a Curvature<R>,
        rows: &'a mut [Row<R>],
    ) -> Self {
        for row in rows.iter_mut() {
            *row = Row { locked: row.locked, ..Row::FREE };
        }
        for (channel, cell) in grid.channels().enumerate() {
            let residual = channel_row(residual_by_abundance, channel);
            for mode in 0..2 {
                let (row, partner) = (&mut rows[cell.rows[mode]], &factors[cell.rows[1 - mode]]);
                add_outer(&mut row.partner_gram, cell.coverage, partner, partner);
                add_scaled(&mut row.descent, 1.0, &product(partner, &residual));
            }
        }
        Self { grid, factors, curvature, rows }
    }

    /// Writes the factors after one step to `moved`, and gives the fall in squared error that the
    /// model predicts. A `damping` near 1 is cautious, and one near 0 trusts the model fully.
    pub fn step(&mut self, damping: f64, moved: &mut [[f64; R]]) -> f64 {
        let abundance_gram = &self.curvature.abundance_gram;
        for (row, factor) in self.rows.iter_mut().zip(self.factors) {
            row.damping = from_fn(|r| damping * row.partner_gram[r][r] * abundance_gram[r][r]);
            row.free = from_fn(|r| !row.locked[r] && (factor[r] > 0.0 || row.descent[r] > 0.0));
            (row.step, row.residual) = ([0.0; R], row.descent);
        }
        let mut target = None;
        for _ in 0..ACTIVE_SET_ROUNDS {
            self.solve_free(&mut target);
            if !self.exchange() {
                break;
            }
        }
        let mut fall = 0.0;
        for ((row, factor), moved) in self.rows.iter().zip(self.factors).zip(moved) {
            *moved = from_fn(|r| (factor[r] + row.step[r]).max(0.0));
            fall += dot(&row.step, &from_fn(|r| row.descent[r] + row.residual[r] + row.damping[r] * row.step[r]));
        }
        fall
    }

    /// Holds at zero the entries that went below it, and frees those that want to rise from it.
    fn exchange(&mut self) -> bool {
        let mut changed = false;
        for (row, factor) in self.rows.iter_mut().zip(self.factors) {
            for r in (0..R).filter(|&r| !row.locked[r]) {
                let free = if row.free[r] { factor[r] + row.step[r] >= 0.0 } else { row.residual[r] > 0.0 };
                changed |= free != row.free[r];
                row.free[r] = free;
            }
            row.direction = from_fn(|r| if row.free[r] || row.locked[r] { 0.0 } else { -factor[r] - row.step[r] });
        }
        if changed {
            self.multiply();
            self.advance(1.0);
        }
        changed
    }

    /// Conjugate gradients on the free entries, from the current step.
    fn solve_free(&mut self, target: &mut Option<f64>) {
        for row in self.rows.iter_mut() {
            let mut block: Square<R> = from_fn(|r| product(&row.partner_gram[r], &self.curvature.abundance_gram[r]));
            (0..R).for_each(|r| block[r][r] += row.damping[r]);
            row.preconditioner = Ldl::new(&block, &mut row.free.clone());
            row.direction = [0.0; R];
        }
        let mut previous = f64::INFINITY;
        for _ in 0..20 + 6 * R * R {
            let mut size = 0.0;
            for row in self.rows.iter_mut() {
                row.image = row.precondition(&row.residual);
                size += dot(&row.image, &row.residual);
            }
            if size <= *target.get_or_insert(RESIDUAL_SHARE * size) {
                return;
            }
            for row in self.rows.iter_mut() {
                row.direction = from_fn(|r| row.image[r] + size / previous * row.direction[r]);
            }
            self.multiply();
            let curvature: f64 = self.rows.iter().map(|row| dot(&row.direction, &row.image)).sum();
            if curvature <= 0.0 {
                return;
            }
            self.advance(size / curvature);
            previous = size;
        }
    }

    fn advance(&mut self, length: f64) {
        for row in self.rows.iter_mut() {
            add_scaled(&mut row.step, length, &row.direction);
            add_scaled(&mut row.residual, -length, &row.image);
        }
    }

    /// Sets each row's `image` from all rows' `direction`.
    fn multiply(&mut self) {
        let (factors, abundance_gram) = (self.factors, &self.curvature.abundance_gram);
        let modes = self.grid.modes();
        let (mut overlap, mut cross) = ([[0.0; R]; R], [[[0.0; R]; R]; 2]);
        for mode in 0..2 {
            for (row, factor) in self.rows[modes[mode].clone()].iter().zip(&factors[modes[mode].clone()]) {
                add_outer(&mut cross[mode], 1.0, factor, &row.direction);
                (0..R).for_each(|r| {
                    add_scaled(&mut overlap[r], row.direction[r], &product(factor, &row.partner_gram[r]))
                });
            }
        }
        let absorbed = self.curvature.absorb(&overlap);
        for mode in 0..2 {
            let mut coupling: Square<R> = from_fn(|r| product(&cross[1 - mode][r], &abundance_gram[r]));
            // Rescaling a spectrum changes nothing, so rounding in the gradient could drive it far: hold it.
            (0..R).for_each(|r| coupling[r][r] += cross[mode][r][r] * abundance_gram[r][r]);
            for (row, factor) in self.rows[modes[mode].clone()].iter_mut().zip(&factors[modes[mode].clone()]) {
                row.image = from_fn(|r| {
                    let own = from_fn(|q| abundance_gram[r][q] * row.direction[q] - absorbed[r][q] * factor[q]);
                    dot(&row.partner_gram[r], &own) + dot(&coupling[r], factor) + row.damping[r] * row.direction[r]
                });
            }
        }
        // The coupling of the modes was summed over the whole grid: take out what is not observed.
        for cell in self.grid.cells().filter(|cell| cell.coverage < 1.0) {
            for mode in 0..2 {
                let (own, partner) = (cell.rows[mode], cell.rows[1 - mode]);
                let change = times(abundance_gram, &product(&factors[own], &self.rows[partner].direction));
                add_scaled(&mut self.rows[own].image, cell.coverage - 1.0, &product(&factors[partner], &change));
            }
        }
    }
}
