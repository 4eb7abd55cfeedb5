//! A spectrum, filter curve or instrument response.

/// Values along a wavelength or time axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    /// The column's name. Without a header it is the file's name, and the column's number if there
    /// are several.
    pub name: String,
    /// Strictly rising, in nm or ns.
    pub coordinates: Vec<f64>,
    /// A finite value for each coordinate. There is at least one.
    pub values: Vec<f64>,
    /// False if the table has no coordinate column, so that `coordinates` count its rows from 0.
    pub has_coordinates: bool,
}

impl Curve {
    /// The value at a coordinate, by linear interpolation, or `None` outside the curve.
    pub fn at(&self, coordinate: f64) -> Option<f64> {
        let right = self.coordinates.partition_point(|&known| known < coordinate);
        if *self.coordinates.get(right)? == coordinate {
            return Some(self.values[right]);
        }
        let left = right.checked_sub(1)?;
        let share = (coordinate - self.coordinates[left]) / (self.coordinates[right] - self.coordinates[left]);
        Some(self.values[left] + share * (self.values[right] - self.values[left]))
    }

    /// The values [`at`](Self::at) these coordinates, with 0 outside the curve.
    pub fn resample(&self, coordinates: &[f64]) -> Vec<f64> {
        coordinates.iter().map(|&coordinate| self.at(coordinate).unwrap_or(0.0)).collect()
    }
}
