//! Between the data's channels and the solvers' grid, from which unobserved positions are left out.

use fluomix_core::nncp::Grid;
use nalgebra::{DMatrix, DVector};

use super::factors::Factors;
use crate::model::references::Known;
use crate::numeric::order_by;
use crate::{Axis, AxisKind, Channels, Component, Error, MAX_RANK, Refusal, Result, Sums, Survey, Warning, refuse_if};

/// A channel that nearly all pixels observe counts as complete, which makes the steps cheaper.
const NEARLY_COMPLETE: f64 = 0.99;

/// One mode of the grid.
pub struct Mode {
    pub axis: Axis,
    /// The positions along the axis that any channel observes.
    pub observed: Vec<usize>,
}

pub struct Problem<'a> {
    pub channels: &'a Channels,
    /// Where the two modes stand among those of `channels`; any other has one position.
    mode_indices: [usize; 2],
    pub modes: [Mode; 2],
    coverage: Vec<f64>,
    pub known: &'a [Known],
    /// The mode in which the known spectra are held.
    known_mode: usize,
    lit_pixels: usize,
    included_pixels: usize,
}

impl<'a> Problem<'a> {
    pub fn new(channels: &'a Channels, survey: &Survey, known: &'a [Known]) -> Result<Self> {
        let mode_indices = two_modes(channels)?;
        refuse_if!(survey.energy == 0.0, "every value is zero, so there is nothing to decompose");
        refuse_if!(
            !(1e-25..1e33).contains(&survey.energy),
            "the values are too large or too small for 32-bit arithmetic; rescale them to lie between 1e-9 and 1e12"
        );
        let position =
            |cell, mode: usize| channels.modes[mode_indices[mode]].kind.map_or(0, |kind| channels.position(cell, kind));
        let modes = [0, 1].map(|mode| {
            let axis = channels.modes[mode_indices[mode]].clone();
            let mut seen = vec![false; axis.len];
            channels.observed.iter().for_each(|&cell| seen[position(cell, mode)] = true);
            Mode { observed: (0..axis.len).filter(|&index| seen[index]).collect(), axis }
        });
        let mut coverage = vec![0.0; modes[0].observed.len() * modes[1].observed.len()];
        for (&cell, share) in channels.observed.iter().zip(survey.coverage()) {
            let [outer, inner] =
                [0, 1].map(|mode| modes[mode].observed.partition_point(|&index| index < position(cell, mode)));
            coverage[outer * modes[1].observed.len() + inner] =
                if share > NEARLY_COMPLETE { 1.0 } else { share.max(1e-6) };
        }
        let known_mode = usize::from(modes[1].axis.kind == Some(AxisKind::Emission));
        let (lit_pixels, included_pixels) = (survey.drawn().len(), survey.included_pixels);
        let problem = Self { channels, mode_indices, modes, coverage, known, known_mode, lit_pixels, included_pixels };
        if let Some(dark) = known.iter().find(|known| problem.known_spectrum(known).max() <= 0.0) {
            return Err(Error::input(format!("the known spectrum {} is zero in every observed band", dark.name)));
        }
        Ok(problem)
    }

    pub fn grid(&self) -> Grid<'_> {
        Grid { outer: self.modes[0].observed.len(), coverage: &self.coverage }
    }

    /// The ranks that the data could hold.
    pub fn ranks(&self) -> std::ops::RangeInclusive<usize> {
        self.known.len().max(1)..=MAX_RANK.min(self.lit_pixels).min((self.channels.count() - 1).max(1))
    }

    /// Whether the data put the model to any test at this rank. `R` signatures span a subspace with
    /// `R (M - R)` degrees of freedom; spectra that have as many can match it whatever it is.
    /// Data that test no model beyond rank 1 leave the choice to non-negativity alone.
    pub fn tests_rank(&self, rank: usize) -> bool {
        let untestable = (self.channels.count() + 2).saturating_sub(self.grid().modes()[1].end);
        rank < untestable || untestable <= 2 || !self.known.is_empty()
    }

    pub fn check_rank(&self, rank: usize) -> Result<()> {
        let (least, most) = self.ranks().into_inner();
        refuse_if!(rank < least, Refusal::RankBelowKnown { rank, known: self.known.len() });
        if rank > most {
            let (channels, pixels) = (self.channels.count(), self.lit_pixels);
            return Err(Error::input(Refusal::RankTooHigh { rank, channels, pixels, most }));
        }
        Ok(())
    }

    /// Whether this entry of the factors belongs to a known spectrum.
    pub fn is_locked(&self, position: usize, component: usize) -> bool {
        component < self.known.len() && self.grid().modes()[self.known_mode].contains(&position)
    }

    /// Puts the known spectra in their place.
    pub fn impose_known(&self, factors: &mut Factors) {
        let mut spectra = factors.mode(self.known_mode);
        for (component, known) in self.known.iter().enumerate() {
            spectra.set_column(component, &self.known_spectrum(known).normalize());
        }
        factors.set_mode(self.known_mode, &spectra);
    }

    fn known_spectrum(&self, known: &Known) -> DVector<f64> {
        let observed = &self.modes[self.known_mode].observed;
        DVector::from_iterator(observed.len(), observed.iter().map(|&band| known.emission[band]))
    }

    /// The components as a model holds them, by falling weight, from the pass that gave `sums`.
    pub fn components(&self, mut factors: Factors, sums: &Sums, sum_to_one: bool) -> Vec<Component> {
        let abundance = sums.abundance_gram.diagonal().map(|square| (square / self.included_pixels as f64).sqrt());
        let weights = abundance.component_mul(&factors.norms(0)).component_mul(&factors.norms(1));
        let totals = [0, 1].map(|mode| factors.mode(mode).row_sum_tr());
        factors.scale(0, &totals[0].map(f64::recip));
        factors.scale(1, &if sum_to_one { totals[0].clone() } else { totals[1].map(f64::recip) });
        let (signatures, spectra) = (factors.signatures(&self.grid()), [factors.mode(0), factors.mode(1)]);

        let component = |(place, r): (usize, usize)| Component {
            name: self.known.get(r).map_or_else(|| format!("Component {}", place + 1), |known| known.name.clone()),
            weight: weights[r],
            signature: signatures.column(r).iter().copied().collect(),
            factors: self.on_all_modes(&spectra, r),
        };
        order_by(factors.rank(), |r| -weights[r]).into_iter().enumerate().map(component).collect()
    }

    fn on_all_modes(&self, spectra: &[DMatrix<f64>; 2], component: usize) -> Vec<Vec<Option<f64>>> {
        let mut factors = vec![vec![Some(1.0)]; self.channels.modes.len()];
        for ((mode, spectra), index) in self.modes.iter().zip(spectra).zip(self.mode_indices) {
            factors[index] = vec![None; mode.axis.len];
            for (&position, &value) in mode.observed.iter().zip(spectra.column(component)) {
                factors[index][position] = Some(value);
            }
        }
        factors
    }

    /// What the pattern of missing data leaves undetermined.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for Mode { axis, observed } in &self.modes {
            let coordinates = axis.coordinates();
            let unseen = (0..axis.len).filter(|index| observed.binary_search(index).is_err());
            let positions: Vec<_> = unseen.map(|index| coordinates[index]).collect();
            if !positions.is_empty() {
                let unit = axis.unit().unwrap_or("(counted from 0)").into();
                warnings.push(Warning::NeverObserved { axis: axis.name().into(), positions, unit });
            }
            warnings.extend((observed.len() == 1).then(|| Warning::OnePosition { axis: axis.name().into() }));
        }
        warnings.extend((!self.is_connected()).then_some(Warning::Disconnected));
        warnings
    }

    /// Whether every position is tied to every other by a chain of observed channels.
    fn is_connected(&self) -> bool {
        let grid = self.grid();
        let mut reached = vec![false; grid.outer + grid.inner()];
        reached[0] = true;
        loop {
            let frontier: Vec<_> =
                grid.channels().filter(|cell| reached[cell.rows[0]] != reached[cell.rows[1]]).collect();
            if frontier.is_empty() {
                return reached.iter().all(|&reached| reached);
            }
            frontier.iter().flat_map(|cell| cell.rows).for_each(|position| reached[position] = true);
        }
    }
}

/// Which of the channels' modes are the two of the decomposition.
pub fn two_modes(channels: &Channels) -> Result<[usize; 2]> {
    let mut indices: Vec<_> = (0..channels.modes.len()).collect();
    if let (3, Some(single)) = (indices.len(), channels.modes.iter().position(|axis| axis.len == 1)) {
        indices.remove(single);
    }
    indices.try_into().map_err(|_| {
        let modes: Vec<_> = channels.modes.iter().map(|axis| format!("{} ({})", axis.name(), axis.len)).collect();
        Error::input(Refusal::NotTwoModes { modes: if modes.is_empty() { "none".into() } else { modes.join(", ") } })
    })
}
