//! The work on one chunk of a distributed array, and the solver that asks Python for its passes.

use std::num::NonZeroUsize;
use std::sync::Arc;

use fluomix_engine::array::volume;
use fluomix_engine::backend::{Backend, BlockSink, Cpu, Processor, Rule, Sums};
use fluomix_engine::corrections::Saturation;
use fluomix_engine::methods::unmix::{Inversion, Noise};
use fluomix_engine::workflows::Context;
use fluomix_engine::workflows::nncp::{Remote, Subject};
use fluomix_engine::{Error, Layer, Model, Pixels, Progress, Result, Shape, Silent, Survey};
use fluomix_io::input::{self, Data};
use nalgebra::{DMatrix, DVector};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::arrays::{self, Labelled, Maps};
use crate::call::{self, Caller, General, Watchers, exception, from_json};
use crate::recipe::Recipe;

/// Works on one thread, as Dask runs a task on each.
fn task<T: Send>(py: Python, work: impl FnOnce(&Context) -> Result<T> + Send) -> PyResult<T> {
    let general = General { threads: Some(NonZeroUsize::MIN), ..General::default() };
    call::run(py, (&general, &Watchers::default()), |context, _| work(context))
}

/// The level at which a chunk's integers are clipped, if they are.
#[pyfunction]
pub fn clipping_level(py: Python, chunk: Labelled) -> PyResult<Option<f64>> {
    task(py, |context| Ok(input::census(&chunk.0, Saturation::Auto, &Default::default(), context.progress)?.saturation))
}

/// The cells in which some pixel of a chunk has a value.
#[pyfunction]
pub fn observed_cells(py: Python, chunk: Labelled, recipe: &str) -> PyResult<Vec<usize>> {
    let recipe: Recipe = from_json(recipe)?;
    task(py, |_| Ok(recipe.pixels(&chunk.0)?.without_empty_cells().map_or(Vec::new(), |seen| seen.channels.observed)))
}

/// Surveys the chunk whose pixels start at `origin`, among pixel axes of the lengths `whole`.
#[pyfunction]
pub fn survey_chunk(
    py: Python,
    chunk: Labelled,
    recipe: &str,
    origin: Vec<usize>,
    whole: Vec<usize>,
    seed: u64,
) -> PyResult<Vec<u8>> {
    let recipe: Recipe = from_json(recipe)?;
    task(py, |context| {
        let pixels = recipe.pixels(&chunk.0)?;
        encode(&Survey::take_part(&pixels, &numbering(&pixels.shape, &origin, &whole), seed, context.progress)?)
    })
}

/// Each pixel's number in a whole array of these lengths, for a box of it that starts at `origin`.
fn numbering(part: &Shape, origin: &[usize], whole: &[usize]) -> impl Fn(usize) -> usize + Sync {
    let axes: Vec<_> = (0..part.axes.len())
        .map(|axis| {
            let stride: usize = whole[axis + 1..].iter().product();
            (volume(&part.axes[axis + 1..]), part.axes[axis].len, origin[axis], stride)
        })
        .collect();
    move |pixel| axes.iter().map(|(inner, len, start, stride)| (start + pixel / inner % len) * stride).sum()
}

/// The survey of several chunks together.
#[pyfunction]
pub fn merge_surveys(py: Python, first: &[u8], others: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    task(py, |_| {
        let mut survey: Survey = decode(first)?;
        others.iter().try_for_each(|other| decode(other).map(|other| survey.merge(other)))?;
        encode(&survey)
    })
}

/// Runs the pass that `request` asks for. The sums come as one list, which adds to other chunks'.
#[pyfunction]
pub fn pass_chunk<'py>(
    py: Python<'py>,
    chunk: Labelled,
    recipe: &str,
    request: &[u8],
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let recipe: Recipe = from_json(recipe)?;
    task(py, |_| {
        let ((rule, signatures), channels): ((Rule, Vec<f64>), _) = (decode(request)?, recipe.channels.count());
        let signatures = DMatrix::from_vec(channels, signatures.len() / channels, signatures);
        let Sums { residual_by_abundance, abundance_gram, abundance, squared_error } =
            Cpu::new(&recipe.pixels(&chunk.0)?).pass(&signatures, rule)?;
        let parts = [residual_by_abundance.as_slice(), abundance_gram.as_slice(), abundance.as_slice()];
        Ok([&parts.concat()[..], &[squared_error]].concat())
    })
    .map(|list| PyArray1::from_vec(py, list))
}

/// Passes that a Python function runs: it takes a request, and gives the sum of [`pass_chunk`]'s lists.
struct Cluster {
    caller: Caller,
    run_pass: Arc<Py<PyAny>>,
}

impl Backend for Cluster {
    fn name(&self) -> String {
        "dask".into()
    }

    fn pass(&self, signatures: &DMatrix<f64>, rule: Rule) -> Result<Sums> {
        let (request, run_pass) = (encode(&(rule, signatures.as_slice()))?, self.run_pass.clone());
        let list = self.caller.ask(move |py| run_pass.bind(py).call1((request,))?.extract::<Vec<f64>>())?;
        let ((channels, rank), mut list) = (signatures.shape(), list.into_iter());
        Ok(Sums {
            residual_by_abundance: DMatrix::from_vec(channels, rank, list.by_ref().take(channels * rank).collect()),
            abundance_gram: DMatrix::from_vec(rank, rank, list.by_ref().take(rank * rank).collect()),
            abundance: DVector::from_vec(list.by_ref().take(rank).collect()),
            squared_error: list.sum(),
        })
    }

    fn invert(&self, _: &DMatrix<f64>, _: Rule, _: &mut BlockSink) -> Result<()> {
        Err(Error::failed("the maps of a Dask array are made chunk by chunk"))
    }
}

/// What is decomposed.
#[derive(FromPyObject)]
pub enum Source {
    /// A Dask array's recipe, its survey, and the function that runs its passes.
    Chunks(String, PyBackedBytes, Py<PyAny>),
    Here(#[pyo3(from_py_with = arrays::data)] Data),
}

impl Source {
    pub fn open(self, options: &input::Options, caller: &Caller, progress: &dyn Progress) -> Result<Subject> {
        match self {
            Self::Here(data) => Ok(Subject::Here(input::load(&data, options, progress)?.into())),
            Self::Chunks(recipe, survey, run_pass) => {
                let Recipe { channels, corrections } = serde_json::from_str(&recipe).map_err(Error::failed)?;
                let backend = Arc::new(Cluster { caller: caller.clone(), run_pass: run_pass.into() });
                Ok(Subject::Elsewhere(Remote { channels, corrections, survey: decode(&survey)?, backend }.into()))
            }
        }
    }
}

/// A chunk's maps, the sum of its squared residuals and that of its squared values.
#[pyfunction]
pub fn invert_chunk(
    py: Python,
    chunk: Labelled,
    recipe: &str,
    model: &str,
    poisson: bool,
) -> PyResult<(Maps, f64, f64)> {
    let (recipe, model): (Recipe, _) = (from_json(recipe)?, Model::from_json(model).map_err(exception)?);
    task(py, |context| {
        let pixels = recipe.pixels(&chunk.0)?;
        // Empty channels would give every pixel gaps. Leaving them out is faster, and gives the same.
        let seen = pixels.clone().without_empty_cells().and_then(|seen| model.align(seen, &Silent));
        let (model, pixels): (_, Pixels) = seen.or_else(|_| model.align(pixels, &Silent))?;
        let noise = match poisson {
            true => Some(Noise::poisson(&recipe.corrections, &model.channels)),
            false => model.noise.clone().map(Noise::Constant),
        };
        let complete = pixels.count_missing(context.progress)? == 0;
        let inversion = Inversion { model: &model, pixels: &pixels, complete, noise: noise.as_ref() };
        let mut layers = Layer::of_mixture(model.names());
        layers.extend(noise.as_ref().map(|_| (Layer::StandardError, model.names())));
        let mut maps = Maps::new(&pixels.shape, &layers)?;
        let totals = inversion.run(&Processor, &mut |block, errors| {
            maps.put(block.pixels.clone(), &[block.abundance, block.residual, errors.unwrap_or_default()]);
            Ok(())
        })?;
        Ok((maps, totals.squared_error, totals.squares))
    })
}

fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(Error::failed)
}

fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::failed(format!("{error}; do all workers run this release?")))
}
