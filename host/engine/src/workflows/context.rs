//! What all workflows share.

use std::sync::Arc;

use crate::backend::{Backend, Placement, Processor, Workload};
use crate::{Input, Layer, MapSink, Model, Progress, Result, Silent};

/// Where a workflow runs, and who watches it.
#[derive(Clone)]
pub struct Context<'a> {
    /// Seeds every random choice.
    pub seed: u64,
    /// Chooses where passes over pixels run.
    pub placement: Arc<dyn Placement>,
    /// Watches the work.
    pub progress: &'a dyn Progress,
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self { seed: 0, placement: Arc::new(Processor), progress: &Silent }
    }
}

/// Maps a model that was fitted to the input with this index. Gives the name of the back end.
pub fn map_abundances(
    model: &Model,
    (index, input): (usize, &Input),
    context: &Context,
    maps: &mut dyn MapSink,
) -> Result<String> {
    let pixels = input.pixels.observing(model.channels.observed.clone());
    let backend = context.placement.open(&pixels, Workload { passes: 1, rank: model.rank() })?;
    map_on(&*backend, model, (index, input), context.progress, maps).map(|()| backend.name())
}

/// The same, on a back end that holds the input already.
pub(super) fn map_on(
    backend: &dyn Backend,
    model: &Model,
    (index, input): (usize, &Input),
    progress: &dyn Progress,
    maps: &mut dyn MapSink,
) -> Result<()> {
    progress.stage("Mapping", Some(input.pixels.count() as u64));
    maps.open(index, input, &Layer::of_mixture(model.names()))?;
    backend.invert(&model.signatures(), model.rule(), &mut |block| {
        maps.push(block.pixels.clone(), &[block.abundance, block.residual])?;
        progress.step(block.pixels.len() as u64)
    })?;
    maps.close()
}
