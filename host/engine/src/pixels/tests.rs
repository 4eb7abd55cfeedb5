//! Every stored order of an array against plain indexing.

use std::sync::Arc;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::{Array, Axis, AxisKind};

#[test]
fn every_order_of_axes_gives_the_same_planes_and_rows() {
    let mut rng = Pcg64::seed_from_u64(0);
    for _ in 0..300 {
        let sorted = [AxisKind::Y, AxisKind::X, AxisKind::Excitation, AxisKind::Emission]
            .map(|kind| Axis::new(kind, rng.random_range(1..12)));
        let mut order = [0, 1, 2, 3];
        order.shuffle(&mut rng);
        let values: Vec<i16> = (0..crate::array::volume(&sorted)).map(|_| rng.random_range(-100..1000)).collect();
        let array = Array::row_major(values.clone(), order.map(|axis| sorted[axis].clone()).into());
        let (mut stored, mut channels, shape) = Stored::new(&array).unwrap();
        stored.saturation = 990.0;
        stored.scales = (0..channels.cells()).map(|cell| Scale { offset: cell as f32, gain: 0.5 }).collect();
        channels.observed.retain(|&cell| cell == 0 || rng.random_bool(0.8));

        let expected = |cell: usize, pixel: usize| {
            let index = [pixel / sorted[1].len, pixel % sorted[1].len, cell / sorted[3].len, cell % sorted[3].len];
            let value = values[order.iter().fold(0, |offset, &axis| offset * sorted[axis].len + index[axis])];
            (value < 990).then(|| (f32::from(value) - cell as f32) * 0.5)
        };
        let start = rng.random_range(0..shape.count());
        let range = start..rng.random_range(start..shape.count()) + 1;
        let pixels = Pixels { channels, shape, source: Arc::new(stored) };
        let (mut planes, mut rows) = (Vec::new(), Vec::new());
        pixels.read(Layout::Planes, range.clone(), &mut planes).unwrap();
        pixels.read(Layout::Rows, range.clone(), &mut rows).unwrap();
        for (channel, &cell) in pixels.channels.observed.iter().enumerate() {
            for (place, pixel) in range.clone().enumerate() {
                let found = [planes[channel * range.len() + place], rows[place * pixels.channels.count() + channel]];
                assert_eq!(
                    found.map(|value| value.is_finite().then_some(value)),
                    [expected(cell, pixel); 2],
                    "{order:?}"
                );
            }
        }
    }
}

#[test]
fn a_transpose_of_any_size_is_plain_indexing() {
    for (height, width) in (1..50).flat_map(|height| (1..50).map(move |width| (height, width))) {
        let rows: Vec<f32> = (0..height * width).map(|index| index as f32).collect();
        let mut columns = vec![-1.0; rows.len()];
        transpose(&rows, width, &mut columns);
        assert!((0..rows.len()).all(|at| columns[at] == rows[at % height * width + at / height]), "{height} x {width}");
    }
}
