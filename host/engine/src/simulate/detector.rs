//! The noise that an instrument adds.

use super::random::{Draws, Key};

/// A camera's read noise, in photons.
const READ_NOISE: f32 = 4.0;
/// From this mean on, a count is drawn from a skewed normal law with Poisson's first three cumulants.
const MANY_PHOTONS: f32 = 12.0;

/// How light becomes numbers.
#[derive(Clone, Copy)]
pub enum Detector {
    /// Photon and read noise, in planes of `f32`.
    Camera,
    /// White noise, in rows of `f32`, or of `i16` if `whole`.
    Digitiser { noise: f32, whole: bool },
}

impl Detector {
    /// One reading of a signal.
    #[inline(always)]
    pub fn read(self, mean: f32, mut key: Key) -> f32 {
        let normal = key.normal();
        match self {
            Self::Digitiser { noise, whole: false } => mean + noise * normal,
            Self::Digitiser { noise, whole: true } => {
                f32::from((mean + noise * normal + 0.5_f32.copysign(mean + noise * normal)) as i16)
            }
            Self::Camera if mean < MANY_PHOTONS => photons(mean, key.uniform()) + READ_NOISE * normal,
            Self::Camera => {
                let variance = mean + READ_NOISE * READ_NOISE;
                mean + variance.sqrt() * normal + mean / (6.0 * variance) * (normal * normal - 1.0)
            }
        }
    }
}

/// The factor on a scene's light that gives a camera this power ratio, from the mean and the mean
/// square of the signal.
pub fn exposure(mean: f64, mean_square: f64, ratio: f64) -> f64 {
    let half = ratio * mean / (2.0 * mean_square);
    half + (half * half + ratio * f64::from(READ_NOISE * READ_NOISE) / mean_square).sqrt()
}

/// The quantile of Poisson's law.
#[inline(always)]
fn photons(mean: f32, quantile: f32) -> f32 {
    let mut mass = (-mean).exp();
    let (mut count, mut left) = (0.0, quantile - mass);
    while left > 0.0 && mass > 1e-9 {
        count += 1.0;
        mass *= mean / count;
        left -= mass;
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_camera_has_the_cumulants_of_photon_and_read_noise() {
        const DRAWS: usize = 400_000;
        for mean in [0.0, 0.7, 11.0, 13.0, 60.0] {
            let errors = (0..DRAWS).map(|index| f64::from(Detector::Camera.read(mean, Key::new(5).at(index)) - mean));
            let moment = |power| errors.clone().map(|error| error.powi(power)).sum::<f64>() / DRAWS as f64;
            let variance = f64::from(mean) + 16.0;
            for (power, expected) in [(1, 0.0), (2, variance), (3, mean.into())] {
                let tolerance = 0.0085 * variance.sqrt().powi(power);
                assert!((moment(power) - expected).abs() < tolerance, "moment {power} at {mean}");
            }
        }
    }
}
