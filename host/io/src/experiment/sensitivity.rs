//! Cut-on wavelengths, exposure times, filters and the camera's efficiency, cell by cell
//! (section 3.2 of Dey et al. 2019).

use std::collections::HashMap;
use std::path::Path;

use fluomix_engine::corrections::Sensitivity;
use fluomix_engine::{Array, AxisKind, Curve, Error, Result, refuse_if};

use super::assemble::Slice;
use super::file::Numbers;
use crate::read::{curves, is_positive};

/// A curve that rises above this is in percent.
const LARGEST_FRACTION: f64 = 1.5;
/// Below this share of a curve's peak a band is blocked: dividing would give only noise.
const BLOCKED: f64 = 0.01;

/// Marks the array's cells that are absent or cut off, and gives the factors of the others.
pub fn calibrate(
    array: &mut Array,
    slices: &[Option<Slice>],
    quantum_efficiency: Option<&Path>,
) -> Result<Sensitivity> {
    let mut recorded = Vec::new();
    for slice in slices {
        recorded.push(match slice {
            Some(slice) if !slice.is_cut_off()? => Some(slice),
            _ => None,
        });
    }
    refuse_if!(recorded.iter().all(Option::is_none), "every band lies below its stack's cut_on_nm; give both in nm");
    let samples = array.axis(AxisKind::Time).map_or(1, |axis| axis.len);
    array.unrecorded.extend((0..slices.len() * samples).filter(|cell| recorded[cell / samples].is_none()));
    array.unrecorded.sort_unstable();
    array.unrecorded.dedup();

    let any = |has: fn(&Slice) -> bool| recorded.iter().flatten().any(|slice| has(slice));
    let each_cell = |wanted: bool, factor: &mut dyn FnMut(&Slice) -> Result<f64>| {
        let mut factors = Vec::new();
        for slice in recorded.iter().filter(|_| wanted) {
            factors.extend(std::iter::repeat_n(slice.map_or(Ok(0.0), &mut *factor)?, samples));
        }
        Result::Ok(factors)
    };
    let mut curves = Curves::default();
    Ok(Sensitivity {
        exposure_ms: each_cell(any(|slice| slice.entry.exposure_ms.is_some()), &mut |slice| slice.exposure_ms())?,
        transmission: each_cell(any(|slice| slice.entry.filter.is_some()), &mut |slice| {
            curves.share(slice.entry.filter.as_deref(), slice)
        })?,
        quantum_efficiency: each_cell(quantum_efficiency.is_some(), &mut |slice| {
            curves.share(quantum_efficiency, slice)
        })?,
    })
}

impl Slice<'_> {
    fn refusal(&self, message: impl Into<String>) -> Error {
        self.entry.blame(Error::input(message))
    }

    /// The slice's own among positive numbers given for its stack: one in all, or one an excitation.
    fn own(&self, key: &str, numbers: &Numbers) -> Result<f64> {
        let (numbers, (index, count)) = (numbers.as_slice(), self.excitation);
        if numbers.len() != 1 && numbers.len() != count {
            let given = numbers.len();
            return Err(self.refusal(format!("{key} has {given} values for {count} excitation(s); give one for each")));
        }
        let number = numbers[index % numbers.len()];
        if is_positive(&number) {
            Ok(number)
        } else {
            Err(self.refusal(format!("{key} must be above 0, not {number}")))
        }
    }

    fn wavelength(&self) -> Result<f64> {
        self.emission_nm
            .ok_or_else(|| self.refusal("cut_on_nm, filter and quantum_efficiency need its emission_nm; add it"))
    }

    fn is_cut_off(&self) -> Result<bool> {
        self.entry.cut_on_nm.as_ref().map_or(Ok(false), |nm| Ok(self.wavelength()? < self.own("cut_on_nm", nm)?))
    }

    fn exposure_ms(&self) -> Result<f64> {
        match &self.entry.exposure_ms {
            Some(ms) => self.own("exposure_ms", ms),
            None => Err(self.refusal("it has no exposure_ms, though other stacks do; give it for all or for none")),
        }
    }
}

/// Transmission and efficiency curves, as fractions, each read once.
#[derive(Default)]
struct Curves(HashMap<Box<Path>, Curve>);

impl Curves {
    /// The share of a slice's light that the curve in `path` lets through: all, without one.
    fn share(&mut self, path: Option<&Path>, slice: &Slice) -> Result<f64> {
        let Some(path) = path else { return Ok(1.0) };
        if !self.0.contains_key(path) {
            self.0.insert(path.into(), read_fractions(path).map_err(|error| error.in_file(path))?);
        }
        let (curve, nm) = (&self.0[path], slice.wavelength()?);
        curve.at(nm).map(|share| if share < BLOCKED * peak(curve) { 0.0 } else { share }).ok_or_else(|| {
            let (first, last) = (curve.coordinates[0], curve.coordinates[curve.coordinates.len() - 1]);
            let message =
                format!("it covers {first} to {last} nm, but not the band at {nm} nm; extend it, or set cut_on_nm");
            Error::input(message).in_file(path)
        })
    }
}

fn peak(curve: &Curve) -> f64 {
    curve.values.iter().copied().fold(f64::MIN, f64::max)
}

fn read_fractions(path: &Path) -> Result<Curve> {
    let mut curve = match <[Curve; 1]>::try_from(curves::read(path)?) {
        Ok([curve]) if curve.has_coordinates => curve,
        _ => return Err(Error::input("it must have two columns: the wavelength in nm, and a fraction or percentage")),
    };
    let peak = peak(&curve);
    refuse_if!(
        !(peak > 0.0 && peak <= 100.0 * LARGEST_FRACTION),
        "its highest value is {peak}; give fractions up to 1, or percentages"
    );
    if peak > LARGEST_FRACTION {
        curve.values.iter_mut().for_each(|value| *value /= 100.0);
    }
    Ok(curve)
}
