//! Stratified cross-validation.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::examples::Examples;
use crate::model::Regression;
use crate::{Progress, Result};

const FOLDS: usize = 10;

crate::choice! {
    /// What is held out together.
    #[derive(Default)]
    pub enum Folds {
        /// Whole samples, which shows how a new sample would fare
        #[default]
        Sample,
        /// Single pixels, as Pande et al. do; it flatters, as every sample is also trained on
        Pixel,
    }
}

/// Each example's class, as predicted by a regression that has not seen its fold.
#[derive(Clone, Debug)]
pub struct Validation {
    /// Each example's fold.
    pub folds: Vec<usize>,
    /// Each example's predicted class.
    pub predicted: Vec<usize>,
    /// For each true class, the number of examples given each class.
    pub confusion: Vec<Vec<u64>>,
}

impl Validation {
    /// The share of examples that were given their class.
    pub fn accuracy(&self) -> f64 {
        self.confusion.iter().enumerate().map(|(class, row)| row[class]).sum::<u64>() as f64 / self.folds.len() as f64
    }

    /// That share within each class.
    pub fn recalls(&self) -> Vec<f64> {
        let recall = |(class, row): (usize, &Vec<u64>)| row[class] as f64 / row.iter().sum::<u64>() as f64;
        self.confusion.iter().enumerate().map(recall).collect()
    }

    /// The mean of the recalls, which a large class cannot dominate.
    pub fn balanced_accuracy(&self) -> f64 {
        self.recalls().iter().sum::<f64>() / self.confusion.len() as f64
    }
}

impl Examples {
    /// Refits `whole`, standardisation included, without each fold in turn. Every class needs two
    /// of whatever is held out.
    pub fn cross_validate(
        &self,
        whole: &Regression,
        by: Folds,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Validation> {
        let folds = self.deal(by, seed);
        let count = folds.iter().max().map_or(0, |last| last + 1);
        let (mut predicted, mut confusion) = (vec![0; folds.len()], vec![vec![0; self.classes]; self.classes]);
        progress.stage("Cross-validating", Some(count as u64));
        for fold in 0..count {
            let (held_out, rest): (Vec<_>, Vec<_>) = (0..folds.len()).partition(|&index| folds[index] == fold);
            // The optimum is unique, so the start carries nothing of the fold into the fit.
            let regression = Regression::fit(self, &rest, whole.l2_penalty, Some(whole), progress)?;
            for index in held_out {
                predicted[index] = regression.most_probable(self.row(index));
                confusion[self.pixels[index].class][predicted[index]] += 1;
            }
            progress.step(1)?;
        }
        Ok(Validation { folds, predicted, confusion })
    }

    /// Deals shuffled samples or pixels to the folds, one class after another.
    pub(super) fn deal(&self, by: Folds, seed: u64) -> Vec<usize> {
        let unit = |index: usize| if by == Folds::Sample { self.pixels[index].sample } else { index };
        let mut units: Vec<_> = (0..self.pixels.len()).map(|index| (unit(index), self.pixels[index].class)).collect();
        units.sort_unstable();
        units.dedup();
        let mut fold_of_unit = vec![0; units.last().map_or(0, |(last, _)| last + 1)];
        units.shuffle(&mut Pcg64::seed_from_u64(seed));
        units.sort_by_key(|&(_, class)| class);
        units.iter().enumerate().for_each(|(place, &(unit, _))| fold_of_unit[unit] = place % FOLDS);
        (0..self.pixels.len()).map(|index| fold_of_unit[unit(index)]).collect()
    }
}
