//! The corrections against plain formulas and known truth.

mod decays;
mod pointwise;
mod spatial;

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use super::*;
use crate::array::AxisKind::{self, Emission, Excitation, Time, X, Y};
use crate::pixels::{Channels, Layout, Pixels, transpose};
use crate::{Array, Axis, Result, Silent};

fn random(seed: u64) -> Pcg64 {
    Pcg64::seed_from_u64(seed)
}

fn noise(random: &mut Pcg64) -> f64 {
    random.sample(StandardNormal)
}

/// An array with the value of `at` at each position.
fn array<const N: usize>(axes: [(AxisKind, usize); N], mut at: impl FnMut([usize; N]) -> f64) -> Array {
    let position = |mut index: usize| {
        let mut position = [0; N];
        for axis in (0..N).rev() {
            (position[axis], index) = (index % axes[axis].1, index / axes[axis].1);
        }
        position
    };
    let values: Vec<_> =
        (0..axes.iter().map(|axis| axis.1).product()).map(|index| at(position(index)) as f32).collect();
    Array::row_major(values, axes.map(|(kind, len)| Axis::new(kind, len)).to_vec())
}

fn frame(image: &Array, data: &Array) -> Frame {
    Frame::new("frame", image, &data.axes).unwrap()
}

fn try_correct(array: &Array, mask: Option<&Frame>, corrections: Corrections) -> Result<Input> {
    correct(&Raw::new(array)?, mask, corrections, &Silent)
}

fn corrected(array: &Array, corrections: Corrections) -> Input {
    try_correct(array, None, corrections).unwrap()
}

fn refusal(array: &Array, corrections: Corrections) -> String {
    try_correct(array, None, corrections).err().expect("a refusal").to_string()
}

fn planes(pixels: &Pixels) -> Vec<f32> {
    let mut planes = Vec::new();
    pixels.read(Layout::Planes, 0..pixels.count(), &mut planes).unwrap();
    planes
}

fn rows(pixels: &Pixels) -> Vec<f32> {
    let mut rows = Vec::new();
    pixels.read(Layout::Rows, 0..pixels.count(), &mut rows).unwrap();
    rows
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let agree = (found - expected).abs() <= tolerance || !found.is_finite() && !expected.is_finite();
        assert!(agree, "value {index} is {found}, not {expected}");
    }
}

#[test]
fn any_piece_of_fully_corrected_data_has_the_bits_of_the_whole() {
    let mut random = random(1);
    let texture = spatial::Texture::new(&mut random, 2.5);
    let (height, width) = (41, 50);
    let data =
        array([(Excitation, 2), (Y, height), (X, width), (Emission, 2), (Time, 48)], |[stack, y, x, _, time]| {
            let light = 4.0 + texture.at(y as f64 - 1.4 * stack as f64, x as f64 + 2.3 * stack as f64);
            let decay = decays::decay(time as f64 - 20.0 - (y % 3) as f64 / 2.0, 6.0);
            let value = 7.0 + 100.0 * light * decay + noise(&mut random);
            if random.random_bool(1e-4) { f64::NAN } else { value }
        });
    let image = |at: fn([usize; 2]) -> f64| frame(&array([(Y, height), (X, width)], at), &data);
    let mask = image(|[y, x]| f64::from(y > 8 || x > 11));
    for (baseline, bin) in [(Baseline::Auto, 1), (Baseline::Pixel, 3)] {
        let corrections = Corrections {
            dark: Some(image(|[y, _]| y as f64 / 50.0)),
            flat: Some(image(|[_, x]| 1.0 + x as f64 / 500.0)),
            baseline,
            register: true,
            align: Align::Jitter,
            bin,
            threshold: Some(7000.0),
            ..Corrections::default()
        };

        let Input { pixels, findings, .. } = try_correct(&data, Some(&mask), corrections).unwrap();
        assert!(findings.dim_pixels > 0 && findings.dim_pixels < pixels.count() as u64 / 2, "{findings:?}");
        let whole = planes(&pixels);
        for _ in 0..60 {
            let start = random.random_range(0..pixels.count());
            let piece = start..(start + [1, 7, 130][start % 3]).min(pixels.count());
            let cells: Vec<_> =
                (0..pixels.channels.cells()).filter(|&cell| cell == 30 || random.random_bool(0.2)).collect();
            let expected: Vec<_> =
                cells.iter().flat_map(|cell| &whole[cell * pixels.count()..][piece.clone()]).copied().collect();
            let (mut found, mut turned) = (vec![0.0; expected.len()], vec![0.0; expected.len()]);
            pixels.source.read(Layout::Planes, &cells, piece.clone(), &mut found).unwrap();
            assert_close(&found, &expected, 0.0);
            pixels.source.read(Layout::Rows, &cells, piece, &mut found).unwrap();
            transpose(&found, cells.len(), &mut turned);
            assert_close(&turned, &expected, 0.0);
        }
    }
}
