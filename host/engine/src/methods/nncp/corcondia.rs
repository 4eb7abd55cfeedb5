//! The core consistency diagnostic (Bro and Kiers 2003): with the factors held, how far the best
//! Tucker core lies from the superdiagonal of ones that CP assumes.

use nalgebra::DMatrix;
use serde::Serialize;

use super::problem::Problem;
use super::state::State;
use crate::numeric::eigen;

/// Directions of the core whose eigenvalue is below this share of the largest are undetermined.
const UNDETERMINED: f64 = 1e-10;
/// So are those with less than this share of their signal in observed channels.
const UNOBSERVED: f64 = 5e-3;

/// A model's Tucker core and its score.
#[derive(Clone, Debug, Serialize)]
pub struct CoreConsistency {
    /// 100 for a perfectly trilinear model; near or below 0 for one with too many components.
    pub corcondia: f64,
    /// The core's entries that should be one.
    pub diagonal: Vec<f64>,
    /// The core's entries that should be zero, by falling size.
    pub off_diagonal: Vec<f64>,
    /// The share of the core that the data determine, and that is scored. Below one if the rank
    /// exceeds the number of excitations, or if stacks share few bands.
    pub determined: f64,
}

impl CoreConsistency {
    /// The core's departure from the superdiagonal is the least-squares fit of the residual on the
    /// observed channels, with unit-norm spectra and the scale in the abundances. Taking the fit
    /// of least norm leaves what the data do not determine at its ideal value.
    pub(super) fn new(problem: &Problem, state: &State) -> Self {
        let rank = state.factors.rank();
        let scale = state.factors.norms(0).component_mul(&state.factors.norms(1));
        let unit = state.factors.clone().normalised().expect("solvers keep every spectrum").entries;

        // Regress each channel's residual on the abundances, equilibrated so that dim ones count.
        let size =
            state.sums.abundance_gram.diagonal().map(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
        let whitening = whiten(state.sums.abundance_gram.component_mul(&(&size * size.transpose())), UNDETERMINED);
        let (inverse, abundance_rank) = (&whitening * whitening.transpose(), whitening.ncols());
        let regression = &state.sums.residual_by_abundance
            * inverse.component_mul(&(&size * size.component_div(&scale).transpose()));

        // The design has a row for each channel, so it is summed a block at a time.
        let cells: Vec<_> = problem.grid().channels().collect();
        let (mut normal, mut right) = (DMatrix::zeros(rank * rank, rank * rank), DMatrix::zeros(rank * rank, rank));
        for (block, cells) in cells.chunks(1024).enumerate() {
            let design = DMatrix::from_fn(rank * rank, cells.len(), |pair, cell| {
                unit[(pair / rank, cells[cell].rows[0])] * unit[(pair % rank, cells[cell].rows[1])]
            });
            right += &design * regression.rows(block * 1024, cells.len());
            normal += &design
                * DMatrix::from_fn(cells.len(), rank * rank, |cell, pair| cells[cell].coverage * design[(pair, cell)]);
        }
        let [outer, inner] =
            problem.grid().modes().map(|mode| unit.columns_range(mode.clone()) * unit.columns_range(mode).transpose());
        let complete = whiten(outer.kronecker(&inner), UNDETERMINED);
        let observed = &complete * whiten(complete.tr_mul(&normal) * &complete, UNOBSERVED);
        let departure = &observed * observed.tr_mul(&right);

        let (mut diagonal, mut off_diagonal) = (Vec::new(), Vec::new());
        for (index, &entry) in departure.iter().enumerate() {
            if index % (rank * rank + rank + 1) == 0 { diagonal.push(1.0 + entry) } else { off_diagonal.push(entry) }
        }
        off_diagonal.sort_by(|a: &f64, b| b.abs().total_cmp(&a.abs()));
        Self {
            corcondia: 100.0 * (1.0 - departure.norm_squared() / rank as f64),
            diagonal,
            off_diagonal,
            determined: (observed.ncols() * abundance_rank) as f64 / rank.pow(3) as f64,
        }
    }
}

/// Columns `W` with `W' gram W = I`, without eigenvectors below `floor` times the largest eigenvalue.
fn whiten(gram: DMatrix<f64>, floor: f64) -> DMatrix<f64> {
    let (values, vectors) = eigen(gram);
    let kept = values.partition_point(|&value| value > floor * values[0]);
    DMatrix::from_fn(values.len(), kept, |row, k| vectors[(row, k)] / values[k].sqrt())
}
