//! One pixel's weighted fit and standard errors.

use fluomix_core::nnls;
use nalgebra::{DMatrix, SMatrix};

use super::noise::Photons;
use crate::MAX_RANK;
use crate::numeric::{dot, normal_equations};

const MAX_REWEIGHTINGS: usize = 60;
/// Reweighting ends when a step is this small beside the abundances' standard errors.
const TOLERANCE: f64 = 1e-3;
/// The least variance of a channel beside the pixel's mean: one fitted as dark would outweigh all others.
const VARIANCE_FLOOR: f64 = 1e-3;
/// The weight of the equation that abundances sum to one, beside that of the data.
const SUM_WEIGHT: f64 = 1e7;

/// Calls a method with the smallest of a few array widths that holds the rank.
macro_rules! with_width {
    ($solver:ident.$method:ident($($argument:expr),*)) => {
        match $solver.rank {
            0..=3 => $solver.$method::<3>($($argument),*),
            4..=6 => $solver.$method::<6>($($argument),*),
            _ => $solver.$method::<MAX_RANK>($($argument),*),
        }
    };
}

/// A weighted fit. Entries beyond the rank mean nothing.
pub struct Estimate {
    pub abundances: [f64; MAX_RANK],
    pub standard_errors: [f64; MAX_RANK],
    /// The unweighted sum of squared residuals.
    pub misfit: f64,
}

/// Signatures, laid out channel by channel.
pub struct PixelSolver {
    rows: Vec<[f64; MAX_RANK]>,
    rank: usize,
    sum_to_one: bool,
}

fn padded<const R: usize>(values: [f64; R]) -> [f64; MAX_RANK] {
    std::array::from_fn(|r| values.get(r).copied().unwrap_or(0.0))
}

impl PixelSolver {
    pub fn new(signatures: &DMatrix<f64>, sum_to_one: bool) -> Self {
        let row = |channel: usize| std::array::from_fn(|r: usize| signatures.get((channel, r)).copied().unwrap_or(0.0));
        Self { rows: (0..signatures.nrows()).map(row).collect(), rank: signatures.ncols(), sum_to_one }
    }

    /// The standard errors of an unweighted fit to the observed channels, which have this noise.
    pub fn standard_errors(&self, levels: &[f64], observed: impl Fn(usize) -> bool) -> Vec<f64> {
        with_width!(self.unweighted_errors(levels, &observed))[..self.rank].to_vec()
    }

    /// The abundances under which these counts are most likely.
    ///
    /// Each round weights the channels by the variance of the last round's fit. Weights from the
    /// counts themselves would favour those that fell short, and bias every abundance low.
    pub fn most_likely(&self, values: &[f32], photons: &[Photons]) -> Estimate {
        with_width!(self.reweighted(values, photons))
    }

    fn unweighted_errors<const R: usize>(&self, levels: &[f64], observed: &dyn Fn(usize) -> bool) -> [f64; MAX_RANK] {
        let channels = || (0..self.rows.len()).filter(|&channel| observed(channel));
        let (gram, _) = normal_equations::<R>(channels().map(|at| (self.row(at), 1.0, 0.0)));
        let (spread, _) = normal_equations(channels().map(|at| (self.row(at), levels[at].powi(2), 0.0)));
        self.errors(gram, spread)
    }

    fn reweighted<const R: usize>(&self, values: &[f32], photons: &[Photons]) -> Estimate {
        let observed = || (0..values.len()).filter(|&at| values[at].is_finite()).map(|at| (at, f64::from(values[at])));
        let count = observed().count() as f64;
        let variance = |at: usize, signal: f64| photons[at].per_signal * signal.max(0.0) + photons[at].background;
        // A pixel without counts is given the variance of one.
        let one_photon = observed().map(|(at, _)| photons[at].per_signal.powi(2)).sum::<f64>() / count;
        let typical = observed().map(|(at, value)| variance(at, value)).sum::<f64>().max(one_photon) / count;

        let (mut abundances, mut gram) = ([0.0; R], [[0.0; R]; R]);
        for round in 0..MAX_REWEIGHTINGS {
            // The floor starts high, so that a channel that one round leaves dark does not rule the next.
            let floor = typical * VARIANCE_FLOOR.max(0.1_f64.powi(round as i32));
            let weight = |at: usize| variance(at, dot(&self.rows[at], &abundances)).max(floor).recip();
            let projection;
            (gram, projection) = normal_equations(observed().map(|(at, value)| (self.row(at), weight(at), value)));
            let weight = self.sum_weight(&gram);
            let target = nnls::solve(&self.constrained(gram), &projection.map(|value| value + weight));
            let step: [f64; R] = std::array::from_fn(|r| target[r] - abundances[r]);
            let length: f64 = (0..R).map(|r| step[r] * (0..R).map(|q| gram[r][q] * step[q]).sum::<f64>()).sum();
            if round >= 3 && length < TOLERANCE * TOLERANCE {
                abundances = target;
                break;
            }
            // Few counts can make full steps swing about the optimum.
            let share = if round < 6 { 1.0 } else { 0.5 };
            abundances = std::array::from_fn(|r| abundances[r] + share * step[r]);
        }
        let misfit = observed().map(|(at, value)| (value - dot(&self.rows[at], &abundances)).powi(2)).sum();
        Estimate { abundances: padded(abundances), standard_errors: self.errors(gram, gram), misfit }
    }

    /// The signatures' values in one channel.
    fn row<const R: usize>(&self, channel: usize) -> [f64; R] {
        std::array::from_fn(|r| self.rows[channel][r])
    }

    fn sum_weight<const R: usize>(&self, gram: &[[f64; R]; R]) -> f64 {
        if self.sum_to_one { SUM_WEIGHT * (0..R).map(|r| gram[r][r]).sum::<f64>() } else { 0.0 }
    }

    /// The Gram matrix with the equation of the sum, if there is one.
    fn constrained<const R: usize>(&self, mut gram: [[f64; R]; R]) -> [[f64; R]; R] {
        let weight = self.sum_weight(&gram);
        gram[..self.rank].iter_mut().flat_map(|row| &mut row[..self.rank]).for_each(|entry| *entry += weight);
        gram
    }

    /// The roots of the diagonal of `gram⁻¹ spread gram⁻¹`; NaN if the data do not fix the abundances.
    fn errors<const R: usize>(&self, gram: [[f64; R]; R], spread: [[f64; R]; R]) -> [f64; MAX_RANK] {
        const DEPENDENT: f64 = 1e-12;
        let mut gram = SMatrix::<f64, R, R>::from(self.constrained(gram));
        let absent: [bool; R] = std::array::from_fn(|r| gram[(r, r)] <= 0.0);
        (0..R).filter(|&r| absent[r]).for_each(|r| gram[(r, r)] = 1.0);
        let factor = gram.cholesky().filter(|l| (0..R).all(|r| l.l_dirty()[(r, r)].powi(2) > DEPENDENT * gram[(r, r)]));
        let Some(inverse) = factor.map(|factor| factor.inverse()) else { return [f64::NAN; MAX_RANK] };
        let covariance = inverse * SMatrix::from(spread) * inverse;
        padded::<R>(std::array::from_fn(|r| if absent[r] { f64::NAN } else { covariance[(r, r)].max(0.0).sqrt() }))
    }
}
