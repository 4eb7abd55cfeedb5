//! Multispectral FLIM phantoms after Pande et al. 2012. The decays are invented around its lifetimes.

use nalgebra::DMatrix;

use super::random::{Draws, Key};
use super::scene::{Painter, Scene};
use super::texture::{Texture, textured};
use super::{Settings, Specimen};
use crate::{Axis, AxisKind, Channels};

const BANDS_NM: [f64; 3] = [390.0, 452.0, 550.0];
const STEP_NS: f64 = 0.25;

/// A fluorophore that decays alike in every band.
struct Fluorophore {
    name: String,
    band_shares: [f64; 3],
    lifetime_ns: f64,
}

/// The paper's three fluorophores, then others spread evenly over band shares and lifetimes.
fn fluorophore(index: usize) -> Fluorophore {
    const KNOWN: [(&str, [f64; 3], f64); 5] = [
        ("collagen", [0.70, 0.26, 0.04], 7.1),
        ("lipids", [0.38, 0.42, 0.20], 10.8),
        ("elastin", [0.42, 0.45, 0.13], 2.6),
        ("NADH", [0.08, 0.62, 0.30], 0.9),
        ("FAD", [0.02, 0.13, 0.85], 4.0),
    ];
    if let Some(&(name, band_shares, lifetime_ns)) = KNOWN.get(index) {
        return Fluorophore { name: name.into(), band_shares, lifetime_ns };
    }
    let spread = |prime: f64| (index as f64 * prime.sqrt()).fract();
    let shares = [2.0, 3.0, 7.0].map(|prime| 0.02 + spread(prime).powi(2));
    Fluorophore {
        name: format!("fluorophore {}", index + 1),
        band_shares: shares.map(|share| share / shares.iter().sum::<f64>()),
        lifetime_ns: 0.5 * 30_f64.powf(spread(5.0)),
    }
}

/// A laser pulse of 1 ns at half height, 3 ns into the record.
fn pulse(samples: usize) -> Vec<f64> {
    (0..samples).map(|sample| 0.5_f64.powf((2.0 * (sample as f64 * STEP_NS - 3.0)).powi(2))).collect()
}

/// The response to `pulse` of a slow and a fast exponential around the lifetime, with unit sum.
fn decay(pulse: &[f64], lifetime_ns: f64) -> Vec<f64> {
    let survival = [1.25, 0.35].map(|factor| (-STEP_NS / (factor * lifetime_ns)).exp());
    let excite = |[slow, fast]: &mut [f64; 2], light: &f64| {
        (*slow, *fast) = (*slow * survival[0] + light, *fast * survival[1] + light);
        Some(*slow + 0.6 * *fast)
    };
    let decay: Vec<f64> = pulse.iter().scan([0.0; 2], excite).collect();
    let sum: f64 = decay.iter().sum();
    decay.iter().map(|value| value / sum).collect()
}

/// A cube whose signatures have unit sum.
fn cube(key: Key, size: [usize; 2], pulse: &[f64], rank: usize, painter: Painter) -> Scene {
    let fluorophores: Vec<_> = (0..rank).map(fluorophore).collect();
    let shares = DMatrix::from_iterator(3, rank, fluorophores.iter().flat_map(|one| one.band_shares));
    let decays =
        DMatrix::from_iterator(pulse.len(), rank, fluorophores.iter().flat_map(|one| decay(pulse, one.lifetime_ns)));
    let channels = Channels::complete(vec![
        Axis::spectral(AxisKind::Emission, BANDS_NM.to_vec()),
        Axis::stepped(AxisKind::Time, pulse.len(), STEP_NS),
    ]);
    Scene::new(key, size, channels, fluorophores.into_iter().map(|one| one.name).collect(), [shares, decays], painter)
}

/// Scales `pixel` to this sum.
fn scale_to(pixel: &mut [f32], total: f32) {
    let scale = total / pixel.iter().sum::<f32>().max(f32::MIN_POSITIVE);
    pixel.iter_mut().for_each(|value| *value *= scale);
}

/// Section 3.1 of the paper: uniform draws scaled to sum to one, without the purest.
pub fn artery(key: Key, settings: &Settings) -> Scene {
    let (rank, draws) = (settings.rank.unwrap_or(3), key.named("fractions"));
    // Two end-members are found only from pure pixels.
    let purity = if rank < 3 { f32::INFINITY } else { 0.7 };
    let painter = Box::new(move |y: usize, x: usize, out: &mut [f32]| {
        for (pixel, x) in out.chunks_exact_mut(rank).zip(x..) {
            let mut key = draws.at(y).at(x);
            loop {
                pixel.fill_with(|| key.uniform());
                scale_to(pixel, 1.0);
                if pixel.iter().all(|&fraction| fraction <= purity) {
                    break;
                }
            }
        }
    });
    let pulse = pulse(170);
    let scene = cube(key, settings.size.unwrap_or([100, 100]), &pulse, rank, painter);
    scene.digitised(pulse, settings.snr_db.unwrap_or(15.0), None)
}

/// A class of plaque, with the paper's fractions of collagen, lipids and elastin.
struct Plaque {
    name: &'static str,
    mean: [f32; 3],
    spread: [f32; 3],
}

const PLAQUES: [Plaque; 3] = [
    Plaque { name: "HC", mean: [0.61, 0.25, 0.17], spread: [0.04, 0.04, 0.02] },
    Plaque { name: "HL", mean: [0.33, 0.57, 0.10], spread: [0.09, 0.09, 0.05] },
    Plaque { name: "LCL", mean: [0.41, 0.21, 0.40], spread: [0.02, 0.03, 0.02] },
];

/// Labelled cubes of `i16`, the classes in the paper's proportion of 4 to 4 to 13.
pub fn plaques(key: Key, settings: &Settings) -> Vec<Specimen> {
    const COUNTS: f32 = 5e4;
    let count = settings.specimens.unwrap_or(21);
    let mut made = [0; 3];
    let specimen = |index: usize| {
        let class = (index * 21 / count / 4).min(2);
        let (key, plaque) = (key.at(index), &PLAQUES[class]);
        let mut variation = key.named("specimen");
        let (centre, textures) = (plaque.mean.map(|mean| mean + 0.03 * variation.normal()), key.named("texture"));
        let fractions = textured(key, 3, 3.0, move |k, _, texture| (centre[k] + plaque.spread[k] * texture).max(0.0));
        let painter = Box::new(move |y: usize, x: usize, out: &mut [f32]| {
            fractions(y, x, out);
            for (pixel, value) in out.chunks_exact_mut(3).zip(Texture::new(textures.at(3), 8.0).row(y, x)) {
                scale_to(pixel, (0.25 * value).exp());
            }
        });
        let pulse = pulse(256);
        let scene = cube(key, settings.size.unwrap_or([60, 60]), &pulse, 3, painter);
        made[class] += 1;
        Specimen {
            name: format!("{}{}", plaque.name, made[class] - 1),
            label: Some(plaque.name),
            scene: scene.digitised(pulse, settings.snr_db.unwrap_or(20.0), Some(COUNTS)),
        }
    };
    (0..count).map(specimen).collect()
}
