//! The jobs on data in this process. Each follows the command of its name, and keeps its maps in memory.

use std::path::PathBuf;

use fluomix::compare::RankTrial;
use fluomix::corrections::Corrections;
use fluomix::experiment::Experiment;
use fluomix::jobs::input::{self, Input};
use fluomix::jobs::{self, Context};
use fluomix::lifetime::{self as decays, Estimator};
use fluomix::model::{Method, Model};
use fluomix::nncp::Survey;
use fluomix::unmix::Inversion;
use fluomix::{Error, Result};
use pyo3::prelude::*;
use serde_json::json;

use crate::arrays::{Memory, Source};
use crate::call;
use crate::options::Keywords;
use crate::outcome::{Abundances, Outcome, Saver, describe, invert, summarise};

/// A file's values, and as JSON what they mean.
#[pyfunction]
pub fn read(py: Python, path: PathBuf, keywords: Keywords) -> PyResult<(Memory, String)> {
    let (read, general) = keywords.parse::<fluomix::read::Options>()?;
    call::run(py, general, |context, _| {
        let (array, has_corrections) = if Experiment::is_named_by(&path) {
            let Experiment { array, sensitivity, settings } = Experiment::read(&path, &read)?;
            (array, !sensitivity.names().is_empty() || settings != Default::default())
        } else {
            (fluomix::read::open(&path, &read)?, false)
        };
        // Unrecorded cells make floats of the values, and clipping is only seen in integers.
        let census = (!array.unrecorded.is_empty()).then(|| input::census(&array, &Default::default(), context));
        let meaning = json!({
            "axes": array.axes, "full_scale": array.full_scale, "unrecorded": array.unrecorded,
            "saturation": census.transpose()?.and_then(|census| census.saturation), "has_corrections": has_corrections,
        });
        Ok((Memory::copy_of(&array, context)?, meaning.to_string()))
    })
}

/// Decomposes an input. Without `with_maps`, nothing of it is kept.
#[pyfunction]
pub fn nncp(py: Python, source: Source, keywords: Keywords, with_maps: bool) -> PyResult<Outcome> {
    let (options, general) = keywords.parse::<jobs::nncp::Options>()?;
    call::run(py, general, |context, _| {
        options.settings.checked_solver()?;
        let input = source.load(&options.input, context)?;
        let references = options.references.load(&input.pixels.channels, context)?;
        let decomposition = jobs::nncp::Decomposition::new(&input, &options.settings, &references, context)?;
        let (model, backend, mut maps) = (&decomposition.fit.model, &decomposition.backend, Vec::new());
        if with_maps {
            let mut abundances = Abundances::new(model, &input.pixels.shape)?;
            backend.invert(&model.signatures(), model.rule(), &mut |block| abundances.put(&block, context))?;
            maps.push(abundances.finish());
        }
        let mut summary = summarise(&decomposition.fit, &backend.name());
        summary["library_matches"] = json!(decomposition.matches);
        summary["inputs"] = json!([describe(&input, decomposition.missing_values)]);
        let model = Some(model.to_json());
        let saver = Saver::new(general, move |folder, regions, context| {
            decomposition.save(folder, &options, regions.load(&input)?, context)
        });
        Ok(Outcome { summary: summary.to_string(), model, maps, saver: with_maps.then_some(saver) })
    })
}

/// The ranks that the automatic choice tries for an input, as JSON.
#[pyfunction]
pub fn rank_trials(py: Python, source: Source, keywords: Keywords) -> PyResult<String> {
    let (options, general) = keywords.parse::<jobs::nncp::Options>()?;
    call::run(py, general, |context, _| {
        let pixels = source.load(&options.input, context)?.pixels;
        fluomix::nncp::check(&pixels.channels, &options.settings)?;
        let survey = Survey::take(&pixels, 0, context.seed, context.progress)?;
        let evidence = fluomix::nncp::rank_evidence(&pixels.channels, &survey, &options.settings, context.progress)?;
        Ok(json!(evidence.iter().map(RankTrial::from).collect::<Vec<_>>()).to_string())
    })
}

/// Fits one model to pooled inputs.
#[pyfunction]
pub fn nmf(py: Python, sources: Vec<Source>, keywords: Keywords) -> PyResult<Outcome> {
    let (options, general) = keywords.parse::<jobs::nmf::Options>()?;
    call::run(py, general, |context, _| {
        let response = options.irf.as_deref().map(jobs::lifetime::read_response).transpose()?;
        let inputs = load_pool(&sources, &options.input, context)?;
        let references = options.references.load(&inputs[0].pixels.channels, context)?;
        let factorisation =
            jobs::nmf::Factorisation::new(inputs.clone(), &options.settings, &references, response.as_ref(), context)?;
        let (fit, model) = (&factorisation.fit, &factorisation.fit.model);
        let (mut maps, mut described, mut backend) = (Vec::new(), Vec::new(), String::new());
        for (input, &missing) in inputs.iter().zip(&fit.missing) {
            let mut pixels = input.pixels.clone();
            pixels.channels = model.channels.clone();
            let inversion = Inversion { model, pixels: &pixels, complete: missing == 0, noise: None };
            let (own, totals) = invert(inversion, context.backend, context)?;
            maps.push(own);
            described.push(describe(input, missing));
            backend = totals.backend;
        }
        let summary = json!({
            "rank": model.rank(), "relative_error": fit.relative_error, "converged": fit.converged, "backend": backend,
            "warnings": fit.warnings(), "rank_evidence": fit.evidence, "vertices": fit.vertices,
            "bands": factorisation.decays, "library_matches": factorisation.matches, "inputs": described,
        });
        let model = Some(model.to_json());
        let saver = Saver::new(general, move |folder, regions, context| {
            let regions = inputs.iter().map(|input| regions.load(input)).collect::<Result<_>>()?;
            factorisation.save(folder, &options, regions, context)
        });
        Ok(Outcome { summary: summary.to_string(), model, maps, saver: Some(saver) })
    })
}

fn load_pool(sources: &[Source], options: &input::Options, context: &Context) -> Result<Vec<Input>> {
    let file = |source: &Source| if let Source::File(path) = source { Some(path.clone()) } else { None };
    let files: Vec<_> = sources.iter().filter_map(file).collect();
    let (first, others) = sources.split_first().ok_or_else(|| Error::input("give at least one input"))?;
    if files.len() == sources.len() {
        return input::load_all(&files, options, context);
    } else if !files.is_empty() {
        return Err(Error::input("the inputs mix files and arrays; give all as the one or the other"));
    }
    let mut inputs = vec![first.load(options, context)?];
    // All decays are aligned with those of the first input.
    let reference_decay = inputs[0].corrections.reference_decay.clone();
    let aligned = (!reference_decay.is_empty()).then(|| Model {
        corrections: Corrections { reference_decay, ..Corrections::default() },
        ..Model::new(Method::Reference, inputs[0].pixels.channels.clone(), Vec::new())
    });
    for source in others {
        inputs.push(match &aligned {
            Some(model) => source.load_for_model(model, options, context)?,
            None => source.load(options, context)?,
        });
    }
    Ok(inputs)
}

/// The model that `unmix` is given or makes of spectra, and the input under it.
pub fn model_and_input(
    source: &Source,
    saved: Option<Model>,
    options: &jobs::unmix::Options,
    context: &Context,
) -> Result<(Model, Input)> {
    match saved {
        Some(model) => source.load_for_model(&model, &options.input, context).map(|input| (model, input)),
        None => {
            let input = source.load(&options.input, context)?;
            Ok((jobs::unmix::reference_model(&options.spectra, &input)?, input))
        }
    }
}

/// Maps known signatures.
#[pyfunction]
pub fn unmix(py: Python, source: Source, keywords: Keywords) -> PyResult<Outcome> {
    let (options, general) = keywords.parse::<jobs::unmix::Options>()?;
    call::run(py, general, |context, _| {
        let saved = options.model.as_deref().map(Model::load).transpose()?;
        let (mut model, input) = model_and_input(&source, saved, &options, context)?;
        let (aligned, pixels) = model.align(input.pixels.clone(), context.progress)?;
        let (noise, missing) = (options.settings.noise(&aligned, &input)?, input.summary(context)?.missing_values);
        let inversion = Inversion { model: &aligned, pixels: &pixels, complete: missing == 0, noise: noise.as_ref() };
        let (maps, totals) = invert(inversion, context.backend, context)?;
        totals.weigh(&mut model);
        let summary = json!({
            "rank": model.rank(), "relative_error": totals.relative_error(), "backend": totals.backend,
            "warnings": model.ambiguities(), "shares": totals.shares(&model), "inputs": [describe(&input, missing)],
        });
        let text = Some(model.to_json());
        let saver = Saver::new(general, move |folder, regions, context| {
            let mut unmixing = jobs::unmix::Unmixing::new(model.clone());
            unmixing.add(&input, &options.settings, &folder, regions.load(&input)?, context)?;
            unmixing.save(folder, &options, context)
        });
        Ok(Outcome { summary: summary.to_string(), model: text, maps: vec![maps], saver: Some(saver) })
    })
}

/// Maps each band's share and lifetime.
#[pyfunction]
pub fn lifetime(py: Python, source: Source, keywords: Keywords) -> PyResult<Outcome> {
    let (options, general) = keywords.parse::<jobs::lifetime::Options>()?;
    call::run(py, general, |context, _| {
        let response = jobs::lifetime::read_named_response(&options.irf, options.irf_var.clone())?;
        let input = source.load(&options.input, context)?;
        let described = describe(&input, input.summary(context)?.missing_values);
        let (pixels, names) = (input.pixels.clone(), decays::band_names(&input.pixels.channels));
        let fitted = jobs::lifetime::Lifetimes::new(input, &response, &options.settings, context)?;

        let (maps, mut totals) = (|count| Memory::maps(count, &pixels.shape), decays::Totals::new(&pixels.channels));
        let (mut lifetime, mut intensity, mut brightness) = (maps(names.len())?, maps(names.len())?, maps(1)?);
        Estimator::new(&fitted.deconvolution).run(&pixels, context.progress, |block| {
            totals.add(&block);
            lifetime.put(block.pixels.clone(), &block.lifetime_ns);
            intensity.put(block.pixels.clone(), &block.shares());
            brightness.put(block.pixels.clone(), &block.brightness());
            Ok(())
        })?;
        let (bands, warnings) = (totals.summaries(), fitted.deconvolution.warnings(&names, &fitted.decays));
        fluomix::lifetime::require_lifetime(&bands)?;
        let summary = json!({ "dt_ns": fitted.deconvolution.step_ns, "bands": bands, "warnings": warnings, "inputs": [described] });
        let maps = vec![[("lifetime", lifetime), ("intensity", intensity), ("brightness", brightness)].into()];
        let saver = Saver::new(general, move |folder, _, context| fitted.save(folder, &options, context));
        Ok(Outcome { summary: summary.to_string(), model: None, maps, saver: Some(saver) })
    })
}
