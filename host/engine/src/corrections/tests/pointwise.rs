//! Corrections that need no neighbours.

use super::*;
use crate::Element;
use crate::pixels::Scale;

fn counts<T: Element>(values: Vec<T>) -> Array {
    let axes = vec![Axis::new(X, values.len())];
    Array::row_major(values, axes)
}

fn through_json(corrections: &Corrections) -> Corrections {
    serde_json::from_str(&serde_json::to_string(corrections).unwrap()).unwrap()
}

fn clipped(array: &Array) -> (Option<f64>, u64) {
    let census = census(&Raw::new(array).unwrap(), Saturation::Auto, &Silent).unwrap();
    let Input { pixels, findings, .. } = corrected(array, Corrections::default());
    assert_eq!(findings.saturated_values, census.saturated);
    assert_eq!(pixels.count_missing(&Silent).unwrap(), census.saturated);
    (census.saturation, census.saturated)
}

#[test]
fn uncorrected_floats_stay_where_they_are() {
    let data = array([(Emission, 3), (Y, 4), (X, 5)], |[band, y, x]| (band + y * x) as f64);
    let pixels = corrected(&data, Corrections::default()).pixels;
    let planes = pixels.source.stored().unwrap().planes(&[0, 1, 2]).unwrap();
    assert_eq!(planes[0].as_ptr(), data.values.slice::<f32>().as_ptr());
}

#[test]
fn integers_are_missing_at_the_top_of_their_type_or_where_they_pile_up() {
    assert_eq!(clipped(&counts(vec![3_u8, 255, 254])), (Some(255.0), 1));
    assert_eq!(clipped(&counts(vec![3_i16, i16::MAX])), (Some(32767.0), 1));
    assert_eq!(clipped(&counts((0..4200).map(|value: u16| value.min(4095)).collect())), (Some(4095.0), 105));
    assert_eq!(clipped(&counts((0..4200).map(|value: u16| value.min(4095) << 4).collect())), (Some(65520.0), 105));
    assert_eq!(clipped(&Array { full_scale: Some(1000.0), ..counts(vec![1_u16, 1000]) }), (Some(1000.0), 1));
}

#[test]
fn honest_counts_are_kept() {
    assert_eq!(clipped(&counts(vec![65535_u32, 65535, 65535, 70_000])), (None, 0));
    assert_eq!(clipped(&counts((0..4 * 4096).map(|value: u16| value % 4096).collect())), (None, 0));
    assert_eq!(clipped(&counts(vec![7_u16, 255])), (None, 0));
    assert_eq!(clipped(&counts(vec![1_u8, 1, 1, 0])), (None, 0));
    // Frames that were added up pass the range that the file states.
    assert_eq!(clipped(&Array { full_scale: Some(4095.0), ..counts(vec![4095_u16, 9000]) }), (None, 0));
}

#[test]
fn a_clipping_level_once_seen_holds_for_a_single_value_but_not_for_a_wider_range() {
    let seen = corrected(&counts(vec![5_u16, 4095, 4095]), Corrections::default()).corrections;
    assert_eq!(corrected(&counts(vec![5_u16, 4095]), seen.clone()).findings.saturated_values, 1);
    assert_eq!(corrected(&counts(vec![5000_u16, 4095]), seen).findings.saturated_values, 0);
}

#[test]
fn every_saturation_setting_survives_json_and_reads_from_toml() {
    let settings = [
        ("'auto'", Saturation::Auto),
        ("'off'", Saturation::Off),
        ("4095", Saturation::Level(4095.0)),
        ("0.5", Saturation::Level(0.5)),
    ];
    for (text, saturation) in settings {
        let corrections = Corrections { saturation, ..Corrections::default() };
        assert_eq!(toml::from_str::<Corrections>(&format!("saturation = {text}")).unwrap(), corrections);
        assert_eq!(through_json(&corrections), corrections);
    }
}

#[test]
fn dark_flat_and_exposure_follow_their_formula() {
    let axes = [(Y, 4), (X, 5), (Emission, 3)];
    let light = |[y, x, band]: [usize; 3]| (1 + y + 2 * x + 7 * band) as f64;
    let dark = |[y, x, band]: [usize; 3]| (100 + y * x + band) as f64;
    let response = |x: usize| 0.8 + 0.1 * x as f64;
    let exposure_ms = vec![2.0, 5.0, 10.0];
    let data = array(axes, |at| dark(at) + light(at) * response(at[1]) * exposure_ms[at[2]]);
    let dark_frame = frame(&array(axes, dark), &data);
    // The target's brightness differs between bands, and must not enter the result.
    let target = frame(&array(axes, |at| dark(at) + response(at[1]) * 500.0 * (1 + at[2]) as f64), &data);
    let corrections = Corrections {
        flat: Some(flat_field(target, Some(&dark_frame)).unwrap()),
        dark: Some(dark_frame),
        sensitivity: Sensitivity { exposure_ms, ..Sensitivity::default() },
        ..Corrections::default()
    };
    let stored = through_json(&corrections);
    assert_eq!(stored, corrections);
    assert_close(&rows(&corrected(&data, stored).pixels), array(axes, light).values.slice(), 2e-5);
}

#[test]
fn a_map_of_gains_keeps_its_scale_and_loses_only_dead_pixels() {
    let data = array([(X, 3)], |_| 160.0);
    let gains = frame(&array([(X, 3)], |[x]| [0.5, 0.0, 1.0][x]), &data);
    let dark = Frame::constant(100.0);
    let flat = Some(flat_field(gains, Some(&dark)).unwrap());
    let pixels = corrected(&data, Corrections { dark: Some(dark), flat, ..Corrections::default() }).pixels;
    assert_close(&planes(&pixels), &[120.0, f32::NAN, 60.0], 0.0);
}

#[test]
fn frames_without_axis_names_are_matched_by_shape_or_refused() {
    let data = array([(Excitation, 4), (Emission, 4), (Y, 4), (X, 6)], |_| 0.0);
    let read = |shape: &[usize]| {
        let image =
            Array::row_major(vec![0_u8; shape.iter().product()], shape.iter().map(|&len| Axis::unnamed(len)).collect());
        Frame::new("dark frame", &image, &data.axes).map_err(|error| error.to_string())
    };
    assert_eq!(read(&[4, 6]), Ok(frame(&array([(Y, 4), (X, 6)], |_| 0.0), &data)));
    assert_eq!(read(&[4, 4, 4, 6]), Ok(frame(&data, &data)));
    assert!(read(&[4, 4, 6]).unwrap_err().contains("more than one way"));
    assert!(read(&[6, 4]).unwrap_err().contains("[6, 4]"));
    assert!(read(&[6]).is_err());
}

#[test]
fn repeated_dark_exposures_are_averaged() {
    let data = array([(Y, 2), (X, 3)], |_| 10.0);
    let dark = frame(&array([(AxisKind::Frame, 4), (Y, 2), (X, 3)], |[n, _, x]| (n + x) as f64), &data);
    let pixels = corrected(&data, Corrections { dark: Some(dark), ..Corrections::default() }).pixels;
    assert_close(&planes(&pixels), &[8.5, 7.5, 6.5, 8.5, 7.5, 6.5], 0.0);
}

#[test]
fn saved_corrections_refuse_data_that_they_do_not_fit() {
    let (data, other) =
        (array([(Emission, 2), (Y, 2), (X, 3)], |_| 1.0), array([(Emission, 4), (Y, 3), (X, 2)], |_| 1.0));
    let dark = Some(frame(&array([(Y, 2), (X, 3)], |_| 0.0), &data));
    let message = refusal(&other, Corrections { dark, ..Corrections::default() });
    assert!(message.contains("y 2 x x 3") && message.contains("y 3 x x 2"), "{message}");
    let sensitivity = Sensitivity { exposure_ms: vec![1.0, 2.0], ..Sensitivity::default() };
    assert!(refusal(&other, Corrections { sensitivity, ..Corrections::default() }).contains("exposure time"));
    let damaged = serde_json::from_str(r#"{"dark": {"modes": [], "places": [["x", 3]], "values": ""}}"#).unwrap();
    assert!(refusal(&data, damaged).contains("damaged"));
}

#[test]
fn the_threshold_spares_a_bright_pixel_with_missing_values() {
    let values = [[1.0, 1.0, 1.0], [2.0, f64::NAN, 2.0], [f64::NAN; 3], [3.0, 3.0, 3.0]];
    let data = array([(X, 4), (Emission, 3)], |[x, band]| values[x][band]);
    let with = |threshold| Corrections { threshold: Some(threshold), ..Corrections::default() };
    let Input { pixels, findings, .. } = corrected(&data, with(5.0));
    assert_close(&planes(&pixels)[..4], &[f32::NAN, 2.0, f32::NAN, 3.0], 0.0);
    assert_eq!(findings.dim_pixels, 1);
    assert!(refusal(&data, with(10.0)).contains("the brightest adds up to 9"));
}

#[test]
fn a_device_gets_offsets_and_gains_and_refuses_the_rest_by_name() {
    let data = array([(Y, 2), (X, 2), (Emission, 2), (Time, 2)], |_| 1.0);
    let channels = Channels { observed: vec![1, 2], ..Pixels::new(&data).unwrap().channels };
    let mut corrections = Corrections {
        dark: Some(Frame::constant(10.0)),
        baseline_levels: vec![1.0, 2.0],
        clipping_level: Some(2047.0),
        sensitivity: Sensitivity { exposure_ms: vec![2.0, 2.0, 4.0, 4.0], ..Sensitivity::default() },
        ..Corrections::default()
    };
    let scales = vec![Scale { offset: 11.0, gain: 0.5 }, Scale { offset: 12.0, gain: 0.25 }];
    let expected = Streaming { scales, saturation: Some(2047.0), pixel_baseline: None };
    assert_eq!(corrections.for_device(&channels).unwrap(), expected);
    corrections.flat = Some(frame(&array([(Y, 2), (X, 2)], |_| 1.0), &data));
    (corrections.bin, corrections.align) = (2, Align::Drift);
    let message = corrections.for_device(&channels).unwrap_err().to_string();
    assert!(message.contains("flat field, decay alignment, binning"), "{message}");
}
