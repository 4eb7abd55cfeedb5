//! Each band's share of the intensity and its average lifetime.

use super::context::Context;
use super::nmf::pool;
use crate::analysis::{self, BandSummary, Layer, MapSink};
use crate::methods::lifetime::{self, Estimator, MeanDecay, Response, Settings, Totals};
use crate::model::Deconvolution;
use crate::{Error, Input, Refusal, Result};

/// The lifetimes of one input.
pub type Analysis = analysis::Analysis<Diagnostics, Deconvolution>;

/// What holds for each band over the whole input.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    /// Its means.
    pub bands: Vec<BandSummary>,
    /// Its mean decay beside its fit.
    pub decays: Vec<Option<MeanDecay>>,
}

/// Chooses the deconvolution that suits an input, and maps it.
pub fn run(
    input: &Input,
    response: &Response,
    settings: &Settings,
    context: &Context,
    maps: &mut dyn MapSink,
) -> Result<Analysis> {
    let images = pool(std::slice::from_ref(input), true)?;
    let (deconvolution, decays) = lifetime::fit(&images, response, settings, context.progress)?;
    let bands = map(&deconvolution, input, context, maps)?;
    if bands.iter().all(|band| band.lifetime_ns.is_none()) {
        return Err(input.blame(Error::input(Refusal::NoLifetime)));
    }
    let warnings = lifetime::warnings(&deconvolution, &decays, &input.pixels.channels);
    let analysis = Analysis::new(deconvolution, Diagnostics { bands, decays }, warnings);
    Ok(Analysis { inputs: vec![input.describe(context.progress)?], backend: Some("cpu".into()), ..analysis })
}

/// Makes the lifetime, intensity and brightness maps, and gives the bands' means.
pub fn map(
    deconvolution: &Deconvolution,
    input: &Input,
    context: &Context,
    maps: &mut dyn MapSink,
) -> Result<Vec<BandSummary>> {
    let (names, mut totals) = (input.pixels.channels.band_names(), Totals::new(&input.pixels.channels));
    let brightness = (Layer::Brightness, vec!["all bands".to_owned()]);
    maps.open(0, input, &[(Layer::Lifetime, names.clone()), (Layer::Intensity, names), brightness])?;
    context.progress.stage("Deconvolving", Some(input.pixels.count() as u64));
    Estimator::new(deconvolution).run(&input.pixels, context.progress, |block| {
        totals.add(&block);
        maps.push(block.pixels.clone(), &[&block.lifetime_ns, &block.shares(), &block.brightness()])
    })?;
    maps.close().map(|()| totals.summaries())
}
