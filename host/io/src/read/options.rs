//! What the user says about an input that the file does not.

use std::num::NonZeroUsize;
use std::str::FromStr;

use fluomix_engine::array::{Array, Axis, AxisKind};
use fluomix_engine::message::setting;
use fluomix_engine::{Error, Result, message};
use serde::Serialize;

use crate::memory::Memory;

/// How to read an input. Whatever is set here overrides the file.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Options {
    /// The axes in stored order, which is MATLAB order for MAT files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub axes: Vec<AxisKind>,
    /// One of a file's arrays: a variable, a data set, an SDT block or a scene.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub var: Option<String>,
    /// The bands whose decays the time axis holds, one after another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bands: Option<usize>,
    /// The time step of the decays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dt_ns: Option<f64>,
    /// The emission wavelengths.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emission_nm: Option<Wavelengths>,
    /// The excitation wavelengths.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excitation_nm: Option<Wavelengths>,
    /// The size of a pixel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pixel_um: Option<f64>,
    /// Whether the frames of a PTU file stay apart instead of being added up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_frames: bool,
    /// The job's memory.
    #[serde(skip_serializing_if = "Memory::is_unlimited")]
    pub memory: Memory,
}

/// The wavelengths of a spectral axis.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Wavelengths {
    /// One for each position, in nm.
    Listed(Vec<f64>),
    /// The name of another array in the same file.
    Variable(String),
}

impl From<Vec<f64>> for Wavelengths {
    fn from(nm: Vec<f64>) -> Self {
        Self::Listed(nm)
    }
}

impl FromStr for Wavelengths {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write a list such as 488,514,561, or FIRST:STEP:LAST such as 470:10:720";
        const MOST_STEPS: f64 = 1e6;
        if text.starts_with(|first: char| first.is_alphabetic() || first == '/') {
            return Ok(Self::Variable(text.to_owned()));
        }
        let mut nm = Vec::new();
        for item in text.split(',') {
            let numbers: Result<Vec<f64>, _> = item.split(':').map(|number| number.trim().parse()).collect();
            match numbers.map_err(|_| FORM)?[..] {
                [single] => nm.push(single),
                [first, step, last] if (0.0..MOST_STEPS).contains(&((last - first) / step)) => {
                    let steps = ((last - first) / step + 1e-9) as usize;
                    nm.extend((0..=steps).map(|index| first + index as f64 * step));
                }
                _ => return Err(FORM),
            }
        }
        Ok(Self::Listed(nm))
    }
}

impl Options {
    /// Names and calibrates the axes of an array. No value is copied.
    pub fn apply(&self, mut array: Array) -> Result<Array> {
        if !self.axes.is_empty() {
            name_axes(&mut array, &self.axes)?;
        }
        if let Some(bands) = self.bands {
            split_bands(&mut array, bands)?;
        }
        for (kind, wavelengths) in
            [(AxisKind::Emission, &self.emission_nm), (AxisKind::Excitation, &self.excitation_nm)]
        {
            if let Some(wavelengths) = wavelengths {
                set_wavelengths(&mut array, kind, wavelengths)?;
            }
        }
        let steps = [
            (AxisKind::Time, self.dt_ns, "dt_ns"),
            (AxisKind::Y, self.pixel_um, "pixel_um"),
            (AxisKind::X, self.pixel_um, "pixel_um"),
        ];
        for (kind, step, name) in steps {
            let Some(step) = step else { continue };
            Error::unless(step > 0.0 && step.is_finite(), name, step, "above 0")?;
            let axis = find(&array, kind, name)?;
            array.axes[axis].step = Some(step);
        }
        Ok(array)
    }
}

fn describe(array: &Array) -> String {
    let names: Vec<_> = array.axes.iter().map(Axis::name).collect();
    format!("the array has shape {:?} and axes {}", array.shape(), names.join(","))
}

fn find(array: &Array, kind: AxisKind, name: &'static str) -> Result<usize> {
    let axis = array.axes.iter().position(|axis| axis.kind == Some(kind));
    axis.ok_or_else(|| {
        Error::input(message![
            setting(name),
            " needs an axis named {kind}, but ",
            describe(array),
            "; name it with ",
            setting("axes")
        ])
    })
}

/// Takes a name for every axis, or for every axis longer than 1.
fn name_axes(array: &mut Array, names: &[AxisKind]) -> Result<()> {
    if let Some(index) = (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
        return Err(Error::input(message![
            setting("axes"),
            format!(" has {} twice; give each axis a name of its own", names[index])
        ]));
    }
    let mut named: Vec<_> = (0..array.axes.len()).collect();
    if names.len() != named.len() {
        named.retain(|&index| array.axes[index].len > 1);
    }
    if names.len() != named.len() {
        return Err(Error::input(message![
            setting("axes"),
            format!(" has {} names, but {}; give one for each axis", names.len(), describe(array))
        ]));
    }
    if !array.unrecorded.is_empty()
        && named.iter().zip(names).any(|(&index, &name)| array.axes[index].kind != Some(name))
    {
        return Err(Error::input(message![
            format!("{}, which its unrecorded slices fix; leave out ", describe(array)),
            setting("axes")
        ]));
    }
    for (index, axis) in array.axes.iter_mut().enumerate() {
        let kind = match named.iter().position(|&named| named == index) {
            Some(place) => Some(names[place]),
            None => axis.kind.filter(|kind| !names.contains(kind)),
        };
        // A calibration in other units says nothing about the axis as it is now meant.
        if kind.map(AxisKind::unit) != axis.kind.map(AxisKind::unit) {
            *axis = Axis::unnamed(axis.len);
        }
        axis.kind = kind;
    }
    Ok(())
}

fn split_bands(array: &mut Array, bands: usize) -> Result<()> {
    let bands =
        NonZeroUsize::new(bands).ok_or_else(|| Error::input(message![setting("bands"), " must be at least 1"]))?.get();
    match array.axes.iter().position(|axis| axis.kind == Some(AxisKind::Emission)) {
        Some(emission) if array.axes[emission].len == bands => return Ok(()),
        Some(emission) if array.axes[emission].len == 1 => {
            array.axes.remove(emission);
            array.strides.remove(emission);
        }
        Some(_) => {
            return Err(Error::input(message![
                format!("{}, so its bands are apart already; leave out ", describe(array)),
                setting("bands")
            ]));
        }
        None => {}
    }
    let time = find(array, AxisKind::Time, "bands")?;
    let samples = array.axes[time].len;
    if !samples.is_multiple_of(bands) {
        return Err(Error::input(message![
            "{samples} time samples do not split into {bands} equal decays; check ",
            setting("bands")
        ]));
    }
    array.axes[time].len = samples / bands;
    array.axes.insert(time, Axis::new(AxisKind::Emission, bands));
    array.strides.insert(time, array.strides[time] * (samples / bands));
    Ok(())
}

/// The setting that gives the wavelengths of a spectral axis.
pub(crate) fn wavelength_setting(kind: AxisKind) -> &'static str {
    if kind == AxisKind::Excitation { "excitation_nm" } else { "emission_nm" }
}

fn set_wavelengths(array: &mut Array, kind: AxisKind, wavelengths: &Wavelengths) -> Result<()> {
    let name = wavelength_setting(kind);
    let nm = match wavelengths {
        Wavelengths::Listed(nm) => nm,
        Wavelengths::Variable(variable) => {
            return Err(Error::input(message![
                setting(name),
                " cannot look up {variable:?} in this input; list the wavelengths"
            ]));
        }
    };
    if let Some(bad) = nm.iter().find(|&&nm| !(nm > 0.0 && nm.is_finite())) {
        return Err(Error::input(message![setting(name), " holds {bad}; wavelengths must be above 0"]));
    }
    // Giving wavelengths to the one axis without a name says what it is.
    let unnamed: Vec<_> = (0..array.axes.len()).filter(|&index| array.axes[index].kind.is_none()).collect();
    let index = match unnamed[..] {
        [only] if array.axis(kind).is_none() => only,
        _ => find(array, kind, name)?,
    };
    if nm.len() != array.axes[index].len {
        return Err(Error::input(message![
            setting(name),
            format!(" gives {} wavelengths, but {}; give one for each position", nm.len(), describe(array))
        ]));
    }
    array.axes[index] = Axis::spectral(kind, nm.clone());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::AxisKind::{Emission, Time, X, Y, Z};
    use super::*;

    #[test]
    fn wavelengths_take_lists_ranges_and_names() {
        assert_eq!("488, 500:10:525".parse(), Ok(Wavelengths::from(vec![488.0, 500.0, 510.0, 520.0])));
        assert_eq!("520:-10:500".parse(), Ok(Wavelengths::from(vec![520.0, 510.0, 500.0])));
        assert_eq!("EmAx".parse(), Ok(Wavelengths::Variable("EmAx".into())));
        for bad in ["500:0:600", "600:10:500", "500:600", "1:1e-9:2", ""] {
            assert!(bad.parse::<Wavelengths>().is_err(), "{bad}");
        }
    }

    #[test]
    fn bands_split_a_time_axis_in_any_stored_order() {
        let array = Array::column_major((0..12).collect::<Vec<u8>>(), vec![Axis::unnamed(2), Axis::unnamed(6)]);
        let split = Options { axes: vec![X, Time], bands: Some(2), ..Options::default() }.apply(array.clone()).unwrap();
        assert_eq!(split.axes, [Axis::new(X, 2), Axis::new(Emission, 2), Axis::new(Time, 3)]);
        assert_eq!(split.strides, [1, 6, 2]);
    }

    #[test]
    fn renaming_an_axis_drops_a_calibration_in_other_units() {
        let axes = [Z, Y, X].map(|kind| Axis::stepped(kind, 2, 0.5)).to_vec();
        let options = Options { axes: vec![Time, X, Y], ..Options::default() };
        let renamed = options.apply(Array::row_major(vec![0_u8; 8], axes)).unwrap();
        assert_eq!(renamed.axes, [Axis::new(Time, 2), Axis::stepped(X, 2, 0.5), Axis::stepped(Y, 2, 0.5)]);
    }
}
