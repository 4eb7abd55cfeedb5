//! One simplex for pooled inputs.

use super::context::{Context, map_abundances};
use crate::analysis::{self, MapSink};
use crate::methods::lifetime::{self, Response};
use crate::methods::nmf::{self, Diagnostics, Settings};
use crate::model::deconvolution::time_step_ns;
use crate::model::references::{References, name_components};
use crate::{Input, Pixels, Result};

/// A factorisation.
pub type Analysis = analysis::Analysis<Diagnostics>;

/// Fits and maps the inputs, and identifies the components as far as `references` and `response` allow.
pub fn run(
    inputs: &[Input],
    settings: &Settings,
    references: &References,
    response: Option<&Response>,
    context: &Context,
    maps: &mut dyn MapSink,
) -> Result<Analysis> {
    let settings = Settings { known: references.known.clone(), ..settings.clone() };
    let mut fit = nmf::fit(&pool(inputs, response.is_some())?, &settings, context.seed, context.progress)
        .map_err(|error| if let [only] = inputs { only.blame(error) } else { error })?;
    let (model, diagnostics) = (&mut fit.model, &mut fit.diagnostics);
    model.corrections = inputs[0].corrections.clone();
    diagnostics.matches = name_components(model, references);
    fit.warnings = diagnostics.warnings(model);
    if let Some(response) = response {
        let described =
            model.components.iter().map(|one| lifetime::describe(&one.signature, &model.channels, response));
        diagnostics.decays = described.collect::<Result<_>>()?;
    }
    for (index, input) in inputs.iter().enumerate() {
        fit.backend = Some(map_abundances(model, (index, input), context, maps)?);
        fit.inputs.push(input.described(diagnostics.missing[index]));
    }
    Ok(fit)
}

/// The pixels of inputs that can share a model. One that cannot, or lacks the `decays` needed, is named.
pub(super) fn pool(inputs: &[Input], decays: bool) -> Result<Vec<Pixels>> {
    let check = |input: &Input| {
        if decays {
            time_step_ns(&input.pixels.channels)?;
        }
        inputs[0].pixels.channels.check_pooling(&input.pixels.channels).map(|()| input.pixels.clone())
    };
    inputs.iter().map(|input| check(input).map_err(|error| input.blame(error))).collect()
}
