//! Abundances of known signatures, with their standard errors.
//!
//! Plain least squares runs on a [`backend`](crate::backend). Poisson weighting gives each pixel
//! its own normal equations, and runs on the processor.

mod noise;
mod pixel;
#[cfg(test)]
mod tests;
mod totals;

pub use noise::{Noise, Photons, Settings};
pub use totals::Totals;

use nalgebra::DMatrix;

use crate::backend::{MapBlock, Placement, Workload};
use crate::numeric::{finite_squares, lane_dot};
use crate::pixels::{Task, tile_pixels};
use crate::{Model, Pixels, Result, Scan};
use pixel::{Estimate, PixelSolver};

/// One inversion.
#[derive(Clone, Copy)]
pub struct Inversion<'a> {
    /// The signatures, on the same channels as the pixels: see [`Model::align`].
    pub model: &'a Model,
    /// The data.
    pub pixels: &'a Pixels,
    /// Whether every value is known to be finite, which saves reading them twice.
    pub complete: bool,
    /// The noise, if it is known.
    pub noise: Option<&'a Noise>,
}

/// Takes each block, in pixel order, with the standard errors of its abundances if the noise is known.
pub type Sink<'a> = dyn FnMut(&MapBlock, Option<&[f32]>) -> Result<()> + 'a;

/// The results of consecutive pixels, component by component, and their sums.
struct Solved {
    abundance: Vec<f32>,
    errors: Vec<f32>,
    residual: Vec<f32>,
    /// Of the values, and of the residual.
    squares: (f64, f64),
}

impl Inversion<'_> {
    /// Solves every pixel, and hands the maps to `sink`.
    pub fn run(&self, placement: &dyn Placement, sink: &mut Sink) -> Result<Totals> {
        let (signatures, mut totals) = (self.model.signatures(), Totals::zero(self.model.rank()));
        let solver = PixelSolver::new(&signatures, self.model.sum_to_one);
        if let Some(Noise::Poisson(photons)) = self.noise {
            let solve = |task: &Task| self.solve_weighted(&solver, photons, task);
            Scan::of(self.pixels).run(solve, |task, Solved { abundance, errors, residual, squares }| {
                let block = MapBlock { pixels: task.pixels.clone(), abundance: &abundance, residual: &residual };
                totals.add_block(&block, squares);
                sink(&block, Some(&errors))
            })?;
            return Ok(totals);
        }

        let levels = self.noise.and_then(Noise::levels);
        let usual_errors = levels.map(|levels| solver.standard_errors(levels, |_| true));
        let gram = signatures.transpose() * &signatures;
        let backend = placement.open(self.pixels, Workload { passes: 1, rank: self.model.rank() })?;
        let mut errors = Vec::new();
        backend.invert(&signatures, self.model.rule(), &mut |block| {
            errors.clear();
            for &error in usual_errors.iter().flatten() {
                errors.extend(block.residual.iter().map(|rms| if rms.is_nan() { f32::NAN } else { error as f32 }));
            }
            let squares = match self.complete && !self.model.sum_to_one {
                true => squares_of_complete(&block, &gram, signatures.nrows()),
                false => self.inspect(&block, &solver, &mut errors)?,
            };
            totals.add_block(&block, squares);
            sink(&block, levels.map(|_| &errors[..]))
        })?;
        totals.backend = backend.name();
        Ok(totals)
    }

    fn solve_weighted(&self, solver: &PixelSolver, photons: &[Photons], task: &Task) -> Result<Solved> {
        let (count, channels, rank) = (task.pixels.len(), self.pixels.channels.count(), self.model.rank());
        let (mut abundance, mut errors) = (vec![f32::NAN; rank * count], vec![f32::NAN; rank * count]);
        let (mut residual, mut squares, mut squared_error) = (vec![f32::NAN; count], 0.0, 0.0);
        task.rows(|rows, tile| {
            for (pixel, values) in (tile.start - task.pixels.start..).zip(rows.chunks_exact(channels)) {
                let (observed, own_squares) = finite_squares(values);
                if observed == 0 {
                    continue;
                }
                let Estimate { abundances, standard_errors, misfit } = solver.most_likely(values, photons);
                for component in 0..rank {
                    abundance[component * count + pixel] = abundances[component] as f32;
                    errors[component * count + pixel] = standard_errors[component] as f32;
                }
                residual[pixel] = (misfit / observed as f64).sqrt() as f32;
                squares += own_squares;
                squared_error += misfit;
            }
        })?;
        Ok(Solved { abundance, errors, residual, squares: (squares, squared_error) })
    }

    /// Reads a solved block's values again, for their squares and those of the residual. Pixels with
    /// gaps get standard errors of their own.
    fn inspect(&self, block: &MapBlock, solver: &PixelSolver, errors: &mut [f32]) -> Result<(f64, f64)> {
        let (channels, levels) = (self.pixels.channels.count(), self.noise.and_then(Noise::levels));

        let inspect_pixel = |values: &[f32]| {
            let (observed, squares) = finite_squares(values);
            let levels = levels.filter(|_| (1..channels).contains(&observed));
            (observed, squares, levels.map(|levels| solver.standard_errors(levels, |at| values[at].is_finite())))
        };
        let inspect_task = |task: &Task| {
            let mut found = Vec::new();
            task.rows(|rows, _| found.extend(rows.chunks_exact(channels).map(inspect_pixel))).map(|()| found)
        };
        let scan = Scan::of(self.pixels).within(block.pixels.clone()).tasks_of(tile_pixels(channels));
        let inspected = scan.collect(inspect_task)?;
        let mut sums = (0.0, 0.0);
        for (pixel, (observed, squares, own_errors)) in inspected.into_iter().flatten().enumerate() {
            if observed > 0 {
                sums = (sums.0 + squares, sums.1 + observed as f64 * f64::from(block.residual[pixel]).powi(2));
            }
            for (component, error) in own_errors.into_iter().flatten().enumerate() {
                errors[component * block.pixels.len() + pixel] = error as f32;
            }
        }
        Ok(sums)
    }
}

/// The squares of a block's values and of its residual. The residual of non-negative least squares
/// is orthogonal to the fit, so the values need not be read.
fn squares_of_complete(block: &MapBlock, gram: &DMatrix<f64>, channels: usize) -> (f64, f64) {
    let product = lane_dot::<f64, 4>;
    let planes: Vec<_> = block.abundance.chunks_exact(block.pixels.len()).collect();
    let pairs = (0..planes.len()).flat_map(|r| (0..=r).map(move |q| (r, q, if q == r { 1.0 } else { 2.0 })));
    let fitted: f64 = pairs.map(|(r, q, times)| times * gram[(r, q)] * product(planes[r], planes[q])).sum();
    let squared_error = channels as f64 * product(block.residual, block.residual);
    (fitted + squared_error, squared_error)
}
