//! Binning and registration.

use super::*;

/// A random scene of unit variance that can be read between pixels.
pub struct Texture(Vec<[f64; 3]>);

impl Texture {
    /// Features are about `scale` pixels wide.
    pub fn new(random: &mut Pcg64, scale: f64) -> Self {
        let wave = |_| [0.7 * noise(random) / scale, 0.7 * noise(random) / scale, 100.0 * noise(random)];
        Self((0..24).map(wave).collect())
    }

    pub fn at(&self, y: f64, x: f64) -> f64 {
        self.0.iter().map(|[down, across, phase]| (down * y + across * x + phase).sin()).sum::<f64>() / 12_f64.sqrt()
    }
}

/// Two fluorophores in three stacks that weight them very differently, each stack shifted.
fn stacks(seed: u64, [height, width]: [usize; 2], scale: f64, shifts: [[f64; 2]; 3], spread: f64) -> Array {
    let mut random = random(seed);
    let textures = [(); 2].map(|()| Texture::new(&mut random, scale));
    let (excitation, emission) = ([[1.0, 1.0], [1.0, 0.2], [0.1, 1.0]], [[1.0, 0.1], [0.6, 0.6], [0.1, 1.0]]);
    let scenes = array([(Excitation, 3), (Emission, 2), (Y, height), (X, width)], |[stack, dye, y, x]| {
        4.0 + textures[dye].at(y as f64 - shifts[stack][0], x as f64 - shifts[stack][1])
    });
    let scenes = scenes.values.slice::<f32>();
    array([(Excitation, 3), (Emission, 3), (Y, height), (X, width)], |[stack, band, y, x]| {
        let amount = |dye: usize| f64::from(scenes[((stack * 2 + dye) * height + y) * width + x]);
        (0..2).map(|dye| excitation[stack][dye] * emission[band][dye] * amount(dye)).sum::<f64>()
            + spread * noise(&mut random)
    })
}

fn registering() -> Corrections {
    Corrections { register: true, ..Corrections::default() }
}

#[test]
fn shifts_are_found_to_a_tenth_of_a_pixel_though_the_stacks_differ() {
    let cases = [([48, 64], 2.0, 5.0), ([100, 70], 6.0, 5.0), ([150, 260], 1.5, 30.0), ([33, 300], 3.0, 5.0)];
    for (seed, (size, scale, reach)) in (0..).zip(cases.repeat(2)) {
        let mut random = random(seed);
        let mut shifts = [(); 3].map(|()| [(); 2].map(|()| random.random_range(-reach..reach)));
        shifts[0] = [0.0; 2];
        let found = corrected(&stacks(seed, size, scale, shifts, 0.1), registering()).findings.stack_shifts;
        for (found, [y, x]) in found.iter().zip(shifts) {
            assert!((found.y - y).abs().max((found.x - x).abs()) < 0.07, "{found:?} for {y}, {x} in {size:?}");
        }
    }
}

#[test]
fn registered_stacks_show_the_unshifted_scene_and_are_missing_beyond_their_edge() {
    let (height, width) = (40, 56);
    let moved = stacks(3, [height, width], 3.0, [[0.0; 2], [-3.0, 5.0], [1.6, -2.3]], 0.0);
    let still = stacks(3, [height, width], 3.0, [[0.0; 2]; 3], 0.0);
    let found = planes(&corrected(&moved, registering()).pixels);
    for (index, (found, expected)) in found.iter().zip(still.values.slice::<f32>()).enumerate() {
        let (stack, y, x) = (index / (3 * height * width), index / width % height, index % width);
        let covered = [true, y >= 3 && x < width - 5, y < height - 2 && x >= 2][stack];
        assert_eq!(found.is_finite(), covered, "stack {stack} at {y}, {x}");
        let inside = (5..height - 5).contains(&y) && (5..width - 5).contains(&x);
        let tolerance = [0.0, 0.0, if inside { 0.026 } else { 0.065 }][stack];
        let error = (found - expected).abs();
        assert!(!covered || error <= tolerance, "{found} for {expected} in stack {stack} at {y}, {x}");
    }
}

#[test]
fn registration_does_not_widen_a_gap() {
    let moved = stacks(4, [40, 40], 3.0, [[0.0; 2], [0.3, -0.4], [0.0; 2]], 0.0);
    let mut values = moved.values.slice::<f32>().to_vec();
    values[4 * 1600 + 820] = f32::NAN;
    let found = planes(&corrected(&Array::row_major(values, moved.axes), registering()).pixels);
    assert_eq!((0..found.len()).filter(|&index| found[index].is_nan()).collect::<Vec<_>>(), [4 * 1600 + 820]);
}

#[test]
fn stacks_of_noise_or_of_nothing_are_not_registered() {
    let mut random = random(5);
    for (side, spread) in [(24, 1.0), (64, 1.0), (200, 1.0), (64, 0.0)] {
        let data = array([(Excitation, 2), (Emission, 6), (Y, side), (X, side)], |_| 5.0 + spread * noise(&mut random));
        assert!(refusal(&data, registering()).contains("too little structure"));
    }
}

#[test]
fn bins_average_the_pixels_that_are_included() {
    let mut random = random(6);
    let (depth, height, width, side) = (2, 7, 11, 3);
    let data = array([(Emission, 2), (AxisKind::Z, depth), (Y, height), (X, width)], |[band, z, y, x]| {
        let (empty, clipped) = (y < 3 && x < 4, [band, z, y, x] == [1, 1, 4, 4]);
        if empty || clipped { f64::NAN } else { noise(&mut random) }
    });
    let values = data.values.slice::<f32>();
    let expected = array([(Emission, 2), (AxisKind::Z, depth), (Y, 3), (X, 4)], |[band, z, row, column]| {
        let places = (0..height * width).map(|pixel| (pixel / width, pixel % width));
        let inside = places.filter(|&(y, x)| (y / side, x / side) == (row, column) && !(y < 3 && x < 4));
        let inside: Vec<_> =
            inside.map(|(y, x)| f64::from(values[((band * depth + z) * height + y) * width + x])).collect();
        inside.iter().sum::<f64>() / inside.len() as f64
    });
    let pixels = corrected(&data, Corrections { bin: side, ..Corrections::default() }).pixels;
    assert_eq!(pixels.shape.axes, expected.axes[1..]);
    assert_close(&planes(&pixels), expected.values.slice(), 4e-7);
}
