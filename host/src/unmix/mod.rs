//! Abundances of known signatures, with their standard errors.
//!
//! Plain least squares runs on a [`backend`]. Poisson weighting gives each pixel
//! its own normal equations, and runs on the processor.

mod noise;
mod pixel;
#[cfg(test)]
mod tests;

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

pub use noise::{Noise, Photons};

use crate::Result;
use crate::backend::tiles::{in_order, tile_pixels};
use crate::backend::{self, Choice, MapBlock, Workload};
use crate::model::Model;
use crate::pixels::{Pixels, ranges};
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

/// Sums over the pixels that are not excluded.
#[derive(Clone, Debug)]
pub struct Totals {
    /// Where the pixels were solved.
    pub backend: String,
    /// Their number.
    pub pixels: u64,
    /// The sum of the squared values.
    pub squares: f64,
    /// The sum of the squared residuals.
    pub squared_error: f64,
    /// The sum of each component's abundances.
    pub abundance: Vec<f64>,
    /// The sum of their squares.
    pub squared_abundance: Vec<f64>,
}

impl Totals {
    /// The totals of no pixels.
    pub fn zero(rank: usize) -> Self {
        let (abundance, squared_abundance) = (vec![0.0; rank], vec![0.0; rank]);
        Self { backend: "cpu".into(), pixels: 0, squares: 0.0, squared_error: 0.0, abundance, squared_abundance }
    }

    /// The norm of the residual over the norm of the data; zero for data that are all zero.
    pub fn relative_error(&self) -> f64 {
        if self.squares > 0.0 { (self.squared_error / self.squares).sqrt() } else { 0.0 }
    }

    /// Each component's share of the fitted signal, summed over channels and pixels.
    pub fn shares(&self, model: &Model) -> Vec<f64> {
        let areas = model.components.iter().map(|component| component.signature.iter().sum::<f64>());
        let signals: Vec<f64> = areas.zip(&self.abundance).map(|(area, abundance)| area * abundance).collect();
        signals.iter().map(|signal| signal / signals.iter().sum::<f64>()).collect()
    }

    /// Gives each component the weight that it has in these pixels.
    pub fn weigh(&self, model: &mut Model) {
        for (component, squares) in model.components.iter_mut().zip(&self.squared_abundance) {
            let squared_norm: f64 = component.signature.iter().map(|value| value * value).sum();
            component.weight = (squared_norm * squares / self.pixels.max(1) as f64).sqrt();
        }
    }

    /// Adds those of other pixels.
    pub fn add(&mut self, other: &Self) {
        self.backend.clone_from(&other.backend);
        self.pixels += other.pixels;
        self.squares += other.squares;
        self.squared_error += other.squared_error;
        self.abundance.iter_mut().zip(&other.abundance).for_each(|(sum, value)| *sum += value);
        self.squared_abundance.iter_mut().zip(&other.squared_abundance).for_each(|(sum, value)| *sum += value);
    }

    fn add_abundances(&mut self, block: &MapBlock) {
        self.pixels += block.residual.iter().filter(|residual| !residual.is_nan()).count() as u64;
        for (component, plane) in block.abundance.chunks_exact(block.pixels.len()).enumerate() {
            for abundance in plane.iter().filter(|value| !value.is_nan()).map(|&value| f64::from(value)) {
                self.abundance[component] += abundance;
                self.squared_abundance[component] += abundance * abundance;
            }
        }
    }
}

/// The results of consecutive pixels, component by component, and their sums.
struct Solved {
    pixels: Range<usize>,
    abundance: Vec<f32>,
    errors: Vec<f32>,
    residual: Vec<f32>,
    squares: f64,
    squared_error: f64,
}

impl Inversion<'_> {
    /// Solves every pixel, and hands the maps to `sink`.
    pub fn run(&self, choice: Choice, sink: &mut Sink) -> Result<Totals> {
        let (signatures, mut totals) = (self.model.signatures(), Totals::zero(self.model.rank()));
        let solver = PixelSolver::new(&signatures, self.model.sum_to_one);
        if let Some(Noise::Poisson(photons)) = self.noise {
            let solve = |pixels| self.solve_weighted(&solver, photons, pixels);
            in_order(self.pixels, solve, |Solved { pixels, abundance, errors, residual, squares, squared_error }| {
                let block = MapBlock { pixels, abundance: &abundance, residual: &residual };
                totals.add_abundances(&block);
                totals.squares += squares;
                totals.squared_error += squared_error;
                sink(&block, Some(&errors))
            })?;
            return Ok(totals);
        }

        let levels = self.noise.and_then(Noise::levels);
        let usual_errors = levels.map(|levels| solver.standard_errors(levels, |_| true));
        let gram = signatures.transpose() * &signatures;
        let backend = backend::open(self.pixels, choice, Workload { passes: 1, rank: self.model.rank() })?;
        let mut errors = Vec::new();
        backend.invert(&signatures, self.model.rule(), &mut |block| {
            totals.add_abundances(&block);
            errors.clear();
            for &error in usual_errors.iter().flatten() {
                errors.extend(block.residual.iter().map(|rms| if rms.is_nan() { f32::NAN } else { error as f32 }));
            }
            let (squares, squared_error) = match self.complete && !self.model.sum_to_one {
                true => squares_of_complete(&block, &gram, signatures.nrows()),
                false => self.inspect(&block, &solver, &mut errors),
            };
            totals.squares += squares;
            totals.squared_error += squared_error;
            sink(&block, levels.map(|_| &errors[..]))
        })?;
        totals.backend = backend.name();
        Ok(totals)
    }

    fn solve_weighted(&self, solver: &PixelSolver, photons: &[Photons], pixels: Range<usize>) -> Solved {
        let (count, channels, rank) = (pixels.len(), self.pixels.channels.count(), self.model.rank());
        let (mut abundance, mut errors) = (vec![f32::NAN; rank * count], vec![f32::NAN; rank * count]);
        let (mut residual, mut rows) = (vec![f32::NAN; count], Vec::new());
        let (mut squares, mut squared_error) = (0.0, 0.0);
        for tile in ranges(pixels.clone(), tile_pixels(channels)) {
            self.pixels.read_rows(tile.clone(), &mut rows);
            for (pixel, values) in (tile.start - pixels.start..).zip(rows.chunks_exact(channels)) {
                let (observed, own_squares) = observed_squares(values);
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
        }
        Solved { pixels, abundance, errors, residual, squares, squared_error }
    }

    /// Reads a solved block's values again, for their squares and those of the residual. Pixels with
    /// gaps get standard errors of their own.
    fn inspect(&self, block: &MapBlock, solver: &PixelSolver, errors: &mut [f32]) -> (f64, f64) {
        let (channels, levels) = (self.pixels.channels.count(), self.noise.and_then(Noise::levels));
        let tiles: Vec<_> = ranges(block.pixels.clone(), tile_pixels(channels)).collect();
        let inspect_tile = |rows: &mut Vec<f32>, tile: Range<usize>| -> Vec<_> {
            self.pixels.read_rows(tile, rows);
            let inspect_pixel = |values: &[f32]| {
                let (observed, squares) = observed_squares(values);
                let levels = levels.filter(|_| (1..channels).contains(&observed));
                (observed, squares, levels.map(|levels| solver.standard_errors(levels, |at| values[at].is_finite())))
            };
            rows.chunks_exact(channels).map(inspect_pixel).collect()
        };
        let inspected: Vec<_> = tiles.into_par_iter().map_init(Vec::new, inspect_tile).collect();
        let mut sums = (0.0, 0.0);
        for (pixel, (observed, squares, own_errors)) in inspected.into_iter().flatten().enumerate() {
            if observed > 0 {
                sums = (sums.0 + squares, sums.1 + observed as f64 * f64::from(block.residual[pixel]).powi(2));
            }
            for (component, error) in own_errors.into_iter().flatten().enumerate() {
                errors[component * block.pixels.len() + pixel] = error as f32;
            }
        }
        sums
    }
}

/// The number of finite values, and the sum of their squares.
fn observed_squares(values: &[f32]) -> (usize, f64) {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold((0, 0.0), |(count, sum), &value| (count + 1, sum + f64::from(value).powi(2)))
}

/// The squares of a block's values and of its residual. The residual of non-negative least squares
/// is orthogonal to the fit, so the values need not be read.
fn squares_of_complete(block: &MapBlock, gram: &DMatrix<f64>, channels: usize) -> (f64, f64) {
    let product = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    let planes: Vec<_> = block.abundance.chunks_exact(block.pixels.len()).collect();
    let pairs = (0..planes.len()).flat_map(|r| (0..=r).map(move |q| (r, q, if q == r { 1.0 } else { 2.0 })));
    let fitted: f64 = pairs.map(|(r, q, times)| times * gram[(r, q)] * product(planes[r], planes[q])).sum();
    let squared_error = channels as f64 * product(block.residual, block.residual);
    (fitted + squared_error, squared_error)
}
