//! From an image and a model to the features of its pixels.

use std::ops::Range;

use super::context::Context;
use crate::backend::Workload;
use crate::methods::lifetime::{BandBlock, Estimator};
use crate::model::{Features, Model};
use crate::{Pixels, Result};

/// Computes features for one image after another.
pub struct Extractor<'a> {
    /// For standard features: the estimator, and the lifetime that stands in where a band is too dim.
    standard: Option<(Estimator<'a>, Vec<f32>)>,
    /// Where the last image's pixels were solved.
    pub backend: String,
}

impl<'a> Extractor<'a> {
    /// Prepares what all images share.
    pub fn new(features: &'a Features) -> Self {
        let standard = match features {
            Features::Abundance => None,
            Features::Standard(deconvolution) => {
                let typical = deconvolution.bands.iter().map(|band| band.as_ref().map_or(0.0, |b| b.typical_lifetime));
                Some((Estimator::new(deconvolution), typical.map(|t| (t * deconvolution.step_ns) as f32).collect()))
            }
        };
        Self { standard, backend: "cpu".into() }
    }

    /// Hands `sink` the features of an image that is aligned with the model, in pixel order and
    /// pixel by pixel. They are NaN where a pixel is excluded or empty.
    pub fn run(
        &mut self,
        model: &Model,
        image: &Pixels,
        context: &Context,
        mut sink: impl FnMut(Range<usize>, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let progress = context.progress;
        if let Some((estimator, typical)) = &self.standard {
            return estimator.run(image, progress, |block| sink(block.pixels.clone(), &standard_rows(&block, typical)));
        }
        let backend = context.placement.open(image, Workload { passes: 1, rank: model.rank() })?;
        backend.invert(&model.signatures(), model.rule(), &mut |block| {
            let count = block.pixels.len();
            let fractions = (0..count).flat_map(|pixel| {
                let abundances = block.abundance[pixel..].iter().step_by(count);
                let total: f32 = abundances.clone().sum();
                abundances.map(move |abundance| abundance / total)
            });
            progress.step(count as u64)?;
            sink(block.pixels.clone(), &fractions.collect::<Vec<_>>())
        })?;
        self.backend = backend.name();
        Ok(())
    }
}

/// A pixel needs a lifetime in one band at least. The share of a dim band says that it is dim, and
/// its lifetime is taken to be the band's typical one.
fn standard_rows(block: &BandBlock, typical: &[f32]) -> Vec<f32> {
    let (count, shares) = (block.pixels.len(), block.shares());
    let mut rows = Vec::with_capacity(2 * shares.len());
    for pixel in 0..count {
        let lifetimes = block.lifetime_ns[pixel..].iter().step_by(count);
        let lit = lifetimes.clone().any(|lifetime| lifetime.is_finite());
        rows.extend(shares[pixel..].iter().step_by(count).map(|&share| if lit { share } else { f32::NAN }));
        rows.extend(lifetimes.zip(typical).map(|(&own, &typical)| if own.is_finite() { own } else { typical }));
    }
    rows
}
