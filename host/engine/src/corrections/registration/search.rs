//! Finds the shift between two stacks.
//!
//! Each excitation weights the fluorophores differently, so two stacks do not show the same picture,
//! and the peak of their correlation lies beside the true shift. But a stack's picture is a linear
//! mix of the other's bands. The shift is the one at which that regression leaves least unexplained.

use nalgebra::{SMatrix, SVector};
use rayon::prelude::*;

use super::picture::Picture;

/// The most pictures, each a group of bands, that stand for the reference stack.
pub const REFERENCE_PICTURES: usize = 6;
/// A constant and the reference pictures.
const TERMS: usize = REFERENCE_PICTURES + 1;
/// Pictures are halved until their shorter side is below this, and every shift is tried there.
const COARSE_SIDE: usize = 64;
/// About how many pixels judge a shift, in that search and when it is refined.
const SEARCH_PIXELS: usize = 1 << 11;
const REFINING_PIXELS: usize = 1 << 17;
/// Blurred noise explains a share of about this many over the number of pixels, at its luckiest.
const CHANCE_PIXELS: f64 = 800.0;

type Shift = [isize; 2];

/// The pictures of the stack that stays in place, from fine to coarse.
pub struct Reference(Vec<Vec<Picture>>);

fn pyramid(picture: Picture) -> Vec<Picture> {
    let halve = |finer: &Picture| (finer.height.min(finer.width) >= COARSE_SIDE).then(|| finer.blurred(2));
    std::iter::successors(Some(picture.blurred(1)), halve).collect()
}

impl Reference {
    pub fn new(pictures: Vec<Picture>) -> Self {
        Self(pictures.into_iter().map(pyramid).collect())
    }

    /// Where `picture` lies, down and across, up to a quarter of its shorter side away.
    pub fn locate(&self, picture: Picture) -> Option<[f64; 2]> {
        let pyramid = pyramid(picture);
        let coarsest = pyramid.len() - 1;
        let reach = |level: usize| (pyramid[level].height.min(pyramid[level].width) / 4) as isize;
        let (mut shift, mut around) = self.best(coarsest, &pyramid[coarsest], [0, 0], reach(coarsest), SEARCH_PIXELS);
        for level in (0..=coarsest).rev() {
            let mut centre = if level == coarsest { shift } else { shift.map(|by| 2 * by) };
            loop {
                (shift, around) = self.best(level, &pyramid[level], centre, 1, REFINING_PIXELS);
                if shift == centre {
                    break;
                }
                if shift.iter().any(|by| by.abs() > reach(level) + 1) {
                    return None;
                }
                centre = shift;
            }
        }
        let pixels = pyramid[0].values.iter().filter(|value| value.is_finite()).count();
        let convincing = 1.0 - around[4] > (CHANCE_PIXELS / pixels as f64).clamp(0.05, 0.8);
        let [down, across] = vertex(&around);
        convincing.then_some([shift[0] as f64 + down, shift[1] as f64 + across])
    }

    /// The best shift within `reach` of `centre`, and the misfit of all of them, row by row.
    fn best(&self, level: usize, picture: &Picture, centre: Shift, reach: isize, budget: usize) -> (Shift, Vec<f64>) {
        let steps: Vec<Shift> = (-reach..=reach).flat_map(|y| (-reach..=reach).map(move |x| [y, x])).collect();
        let moved = |step: &Shift| [centre[0] + step[0], centre[1] + step[1]];
        let misfits: Vec<f64> = steps.par_iter().map(|step| self.misfit(level, picture, moved(step), budget)).collect();
        // Of equals, the smallest step wins.
        let order = |index: usize| (misfits[index], steps[index][0].abs() + steps[index][1].abs());
        let best = (0..steps.len()).fold(0, |best, index| if order(index) < order(best) { index } else { best });
        (moved(&steps[best]), misfits)
    }

    /// The share of the shifted picture's variance that the reference pictures do not explain.
    fn misfit(&self, level: usize, picture: &Picture, [down, across]: Shift, budget: usize) -> f64 {
        let overlap = |by: isize, len: usize| 0_usize.saturating_add_signed(-by)..len.saturating_add_signed(-by.max(0));
        let row_step = picture.values.len().div_ceil(budget);
        let mut gram = SMatrix::<f64, TERMS, TERMS>::zeros();
        let (mut products, mut energy) = (SVector::<f64, TERMS>::zeros(), 0.0);
        for y in overlap(down, picture.height).filter(|y| y % row_step == 0) {
            for x in overlap(across, picture.width) {
                let at = y * picture.width + x;
                let target = f64::from(picture.values[at.wrapping_add_signed(down * picture.width as isize + across)]);
                let mut terms = [0.0; TERMS];
                terms[0] = 1.0;
                for (term, pyramid) in terms[1..].iter_mut().zip(&self.0) {
                    *term = pyramid[level].values[at].into();
                }
                if (terms.iter().sum::<f64>() + target).is_finite() {
                    for (column, &term) in gram.data.0.iter_mut().zip(&terms) {
                        column.iter_mut().zip(&terms).for_each(|(sum, other)| *sum += term * other);
                    }
                    products.data.0[0].iter_mut().zip(&terms).for_each(|(sum, term)| *sum += term * target);
                    energy += target * target;
                }
            }
        }
        let count = gram[0];
        let variance = energy - products[0] * products[0] / count;
        // The ridge stands in for pictures that are absent, blank or alike.
        let fit = (gram + SMatrix::identity() * (1e-9 * count)).cholesky().map(|factor| factor.solve(&products));
        match fit {
            Some(weights) if count > 4.0 * TERMS as f64 && variance > 1e-6 * count => {
                (energy - weights.dot(&products)) / variance
            }
            _ => 1.0,
        }
    }
}

/// The lowest point of the paraboloid through a 3 x 3 neighbourhood, from its middle.
fn vertex(around: &[f64]) -> [f64; 2] {
    let at = |y: usize, x: usize| around[3 * y + x];
    let slope = [(at(2, 1) - at(0, 1)) / 2.0, (at(1, 2) - at(1, 0)) / 2.0];
    let curve = [at(2, 1) + at(0, 1) - 2.0 * at(1, 1), at(1, 2) + at(1, 0) - 2.0 * at(1, 1)];
    let twist = (at(2, 2) + at(0, 0) - at(2, 0) - at(0, 2)) / 4.0;
    let determinant = curve[0] * curve[1] - twist * twist;
    [0, 1].map(|axis| {
        let step = (twist * slope[1 - axis] - curve[1 - axis] * slope[axis]) / determinant;
        if determinant > 0.0 { step.clamp(-1.0, 1.0) } else { 0.0 }
    })
}
