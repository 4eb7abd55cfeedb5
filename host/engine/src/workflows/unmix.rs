//! Known signatures, applied to one input after another.

use super::context::Context;
use crate::analysis::{self, Layer, MapSink, Warning};
use crate::methods::unmix::{Inversion, Settings, Totals};
use crate::{Input, Model, Result};

/// An unmixing. The model has the weights that its components have in the inputs.
pub type Analysis = analysis::Analysis<Diagnostics>;

/// How much of the inputs the signatures explain.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    /// The sums over all inputs.
    pub totals: Totals,
    /// Each input's relative error, and each component's share of its signal.
    pub results: Vec<(f64, Vec<f64>)>,
    /// The pixels that have no value.
    pub excluded_pixels: u64,
}

/// A warning for each signature that the others nearly make up.
pub fn ambiguities(model: &Model) -> Vec<Warning> {
    model.ambiguous().into_iter().map(|name| Warning::Ambiguous { name }).collect()
}

/// An unmixing of no input yet. `doubts` are those about the signatures' origin.
pub fn begin(model: Model, doubts: Vec<Warning>) -> Analysis {
    let diagnostics = Diagnostics { totals: Totals::zero(model.rank()), results: Vec::new(), excluded_pixels: 0 };
    let warnings = [ambiguities(&model), doubts].concat();
    Analysis::new(model, diagnostics, warnings)
}

/// Maps one more input, which has been corrected for the model.
pub fn add(
    analysis: &mut Analysis,
    input: &Input,
    settings: &Settings,
    context: &Context,
    maps: &mut dyn MapSink,
) -> Result<()> {
    let aligned = analysis.model.align(input.pixels.clone(), context.progress);
    let (model, pixels) = aligned.map_err(|error| input.blame(error))?;
    let (noise, description) = (settings.noise(&model, &input.corrections)?, input.describe(context.progress)?);
    let mut layers = Layer::of_mixture(model.names());
    layers.extend(noise.as_ref().map(|_| (Layer::StandardError, model.names())));
    maps.open(analysis.inputs.len(), input, &layers)?;
    context.progress.stage("Unmixing", Some(pixels.count() as u64));
    let complete = description.missing_values == 0;
    let inversion = Inversion { model: &model, pixels: &pixels, complete, noise: noise.as_ref() };
    let totals = inversion.run(&*context.placement, &mut |block, errors| {
        let layers = [block.abundance, block.residual].into_iter().chain(errors);
        maps.push(block.pixels.clone(), &layers.collect::<Vec<_>>())?;
        context.progress.step(block.pixels.len() as u64)
    })?;
    maps.close()?;

    let diagnostics = &mut analysis.diagnostics;
    diagnostics.results.push((totals.relative_error(), totals.shares(&model)));
    diagnostics.excluded_pixels += pixels.count() as u64 - totals.pixels;
    diagnostics.totals.add(&totals);
    diagnostics.totals.weigh(&mut analysis.model);
    analysis.inputs.push(description);
    analysis.backend = Some(totals.backend);
    Ok(())
}
