use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::Silent;
use crate::model::{Classifier, Features, Regression};

/// Samples of 40 pixels around `centre(sample)`, in three classes by turns.
fn examples(samples: usize, spread: f32, centre: impl Fn(usize) -> Vec<f32>) -> Examples {
    let (mut random, mut examples) = (Pcg64::seed_from_u64(2), Examples::new(3, centre(0).len()));
    for sample in 0..samples {
        let features: Vec<f32> =
            centre(sample).repeat(40).iter().map(|c| c + spread * random.random::<f32>()).collect();
        examples.add(sample, sample % 3, 0..40, &features, 1.0);
    }
    examples
}

fn fit(examples: &Examples, start: Option<&Regression>) -> Regression {
    Regression::fit(examples, &(0..examples.pixels.len()).collect::<Vec<_>>(), 1.0, start, &Silent).unwrap()
}

#[test]
fn separable_classes_and_constant_features_give_one_finite_optimum_from_any_start() {
    let mut examples = examples(6, 0.01, |sample| vec![(sample % 3) as f32, 0.0]);
    examples.features.iter_mut().skip(1).step_by(2).for_each(|value| *value = 0.1);
    let regression = fit(&examples, None);
    assert!((0..240).all(|index| regression.most_probable(examples.row(index)) == examples.pixels[index].class));
    let far = Regression { coefficients: vec![vec![9.0, -4.0], vec![-7.0, 3.0], vec![0.0, 8.0]], ..regression.clone() };
    let again = fit(&examples, Some(&far));
    for (a, b) in regression.coefficients.concat().iter().zip(again.coefficients.concat()) {
        assert!((a - b).abs() < 1e-11 && a.abs() < 6.0, "{a} against {b}");
    }
}

#[test]
fn only_folds_by_pixel_reward_recognising_a_sample() {
    // Each sample has a feature of its own, and nothing tells the classes apart.
    let examples = examples(12, 0.1, |sample| (0..12).map(|feature| f32::from(feature == sample)).collect());
    let whole = fit(&examples, None);
    let accuracy = |by| examples.cross_validate(&whole, by, 0, &Silent).unwrap().accuracy();
    assert!(accuracy(Folds::Pixel) > 0.99);
    assert!(accuracy(Folds::Sample) < 0.17);
}

#[test]
fn folds_by_pixel_are_stratified() {
    let examples = examples(9, 0.1, |_| vec![0.0]);
    let mut counts = [[0; 3]; 10];
    for (fold, pixel) in examples.deal(Folds::Pixel, 0).into_iter().zip(&examples.pixels) {
        counts[fold][pixel.class] += 1;
    }
    assert_eq!(counts, [[12; 3]; 10]);
}

#[test]
fn each_pixel_is_drawn_in_the_region_of_its_predicted_class() {
    let examples = examples(6, 1.5, |sample| vec![(sample % 3) as f32, f32::from(sample % 3 == 1), 0.0, 5.0]);
    let classes = ["a", "b", "c"].map(String::from).into();
    let classifier = Classifier { classes, regression: fit(&examples, None), features: Features::Abundance };
    let plane = Plane::new(&classifier, &examples);
    for index in 0..examples.pixels.len() {
        let [x, y] = plane.place(examples.row(index));
        let speck = [[x, y], [x + 1e-9, y], [x, y + 1e-9]];
        let holder = (0..3).find(|&class| !plane.region(class, &speck).is_empty());
        assert_eq!(holder, Some(classifier.regression.most_probable(examples.row(index))));
    }
}
