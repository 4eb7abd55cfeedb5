//! `fluomix lifetime`: each band's share of the intensity and its average lifetime.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Context;
use super::input::{self, Input};
use crate::array::{Array, AxisKind, Element};
use crate::lifetime::{self, BandSummary, Deconvolution, Estimator, MeanDecay, Response, Totals};
use crate::output::{self, Directory, Folder, MapWriter, Preview, Summary, Table};
use crate::read::{self, Format, curves};
use crate::{Error, Result, report, row, with_dtype};

/// The command's options.
#[derive(Clone, Debug, Serialize, clap::Args)]
#[group(skip)]
pub struct Options {
    /// An image of decays, or an experiment file
    #[arg(value_name = "INPUT")]
    #[serde(skip)]
    pub file: PathBuf,
    /// The instrument response: a table of time (ns) and counts, with one column or one a band, or a recording
    #[arg(long, value_name = "FILE", help_heading = "Deconvolution")]
    pub irf: PathBuf,
    /// The array or block that holds the response, in a file with several
    #[arg(long, value_name = "NAME", help_heading = "Deconvolution")]
    pub irf_var: Option<String>,
    /// What is fixed beforehand.
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: lifetime::Settings,
    /// How to read and correct the input.
    #[command(flatten)]
    #[serde(flatten)]
    pub input: input::Options,
    /// Where the results go.
    #[command(flatten)]
    #[serde(skip)]
    pub output: output::Options,
}

/// Runs the command.
pub fn run(options: &Options, context: &Context) -> Result<()> {
    let folder = Folder::create(&options.output)?;
    let response = read_named_response(&options.irf, options.irf_var.clone())?;
    let input = input::load(&options.file, &options.input, context)?;
    lifetime::time_step_ns(&input.pixels.channels).map_err(|error| error.in_file(&options.file))?;
    let fitted = Lifetimes::new(input, &response, &options.settings, context);
    fitted.map_err(|error| error.in_file(&options.irf))?.save(folder, options, context)
}

/// An input and the deconvolution that suits it.
pub struct Lifetimes {
    /// The parameters.
    pub deconvolution: Deconvolution,
    /// Each band's mean decay beside its fit.
    pub decays: Vec<Option<MeanDecay>>,
    input: Input,
}

/// One band's entry in summary.json.
#[derive(Serialize)]
struct BandEntry<'a> {
    #[serde(flatten)]
    means: &'a BandSummary,
    delay_ns: Option<f64>,
    period_ns: Option<f64>,
    background: Option<bool>,
    laguerre_order: Option<usize>,
    laguerre_stretch: Option<f64>,
}

impl Lifetimes {
    /// Chooses the parameters.
    pub fn new(input: Input, response: &Response, settings: &lifetime::Settings, context: &Context) -> Result<Self> {
        let images = std::slice::from_ref(&input.pixels);
        let (deconvolution, decays) = Deconvolution::fit(images, response, settings, context.progress)?;
        Ok(Self { deconvolution, decays, input })
    }

    /// Writes the whole output folder. `settings` go into the summary.
    pub fn save(&self, folder: Folder, settings: &impl Serialize, context: &Context) -> Result<()> {
        let names = lifetime::band_names(&self.input.pixels.channels);
        let (maps, bands) = self.write_maps(&folder, &names, context)?;
        lifetime::require_lifetime(&bands).map_err(|error| error.in_any(self.input.file.as_deref()))?;
        let entries = self.entries(&bands);
        let mut table = Table::new(["band", "share", "lifetime_ns", "delay_ns", "period_ns", "laguerre_order"]);
        for BandEntry { means, delay_ns, period_ns, laguerre_order, .. } in &entries {
            let order = laguerre_order.map(|order| order as f64);
            table.push(row![&means.name, means.share, means.lifetime_ns, *delay_ns, *period_ns, order]);
        }
        folder.table("bands.csv", &table)?;

        let warnings = self.deconvolution.warnings(&names, &self.decays);
        let mut summary = Summary::new("lifetime", &[], settings, context.seed);
        summary.set("inputs", [self.input.summary(context)?]);
        summary.set("backend", "cpu");
        summary.set("dt_ns", self.deconvolution.step_ns);
        summary.set("bands", entries);
        summary.set("warnings", &warnings);
        let step_ns = self.deconvolution.step_ns;
        let findings = report::lifetime::Findings { bands: &bands, table: &table, decays: &self.decays, step_ns, maps };
        let mut page = report::lifetime::page(&findings, &summary);
        warnings.iter().for_each(|warning| page.warning(warning));
        page.save(&folder)?;

        for band in &bands {
            let lifetime = band.lifetime_ns.map_or("no lifetime".to_owned(), |ns| format!("{ns:.3} ns"));
            context.progress.note(&format!("{}: {lifetime}, {:.1}% of the light", band.name, 100.0 * band.share));
        }
        warnings.iter().for_each(|warning| context.progress.note(&format!("warning: {warning}")));
        folder.commit(&summary, context.progress)
    }

    /// Writes the lifetime, intensity and brightness maps, and gives their previews and the bands' means.
    fn write_maps(
        &self,
        directory: &Directory,
        names: &[String],
        context: &Context,
    ) -> Result<([Preview; 3], Vec<BandSummary>)> {
        let pixels = &self.input.pixels;
        let create = |stem, names| MapWriter::create(directory, stem, &pixels.shape, names);
        let (mut lifetime, mut intensity) = (create("lifetime", names)?, create("intensity", names)?);
        let all_bands = ["all bands".to_owned()];
        let (mut brightness, mut totals) = (create("brightness", &all_bands)?, Totals::new(&pixels.channels));
        context.progress.stage("Deconvolving", Some(pixels.count() as u64));
        Estimator::new(&self.deconvolution).run(pixels, context.progress, |block| {
            totals.add(&block);
            lifetime.push(&block.lifetime_ns)?;
            intensity.push(&block.shares())?;
            brightness.push(&block.brightness())
        })?;
        Ok(([lifetime.finish()?, intensity.finish()?, brightness.finish()?], totals.summaries()))
    }

    fn entries<'a>(&self, bands: &'a [BandSummary]) -> Vec<BandEntry<'a>> {
        let step_ns = self.deconvolution.step_ns;
        let calibrations = self.deconvolution.bands.iter().map(Option::as_ref);
        let entries = bands.iter().zip(calibrations).map(|(means, band)| BandEntry {
            means,
            // A sum over samples gives the first of a decay twice its due, and so is half a sample early.
            delay_ns: band.map(|band| (band.setup.pulse.delay - 0.5) * step_ns),
            period_ns: band.and_then(|band| band.setup.pulse.period).map(|period| period as f64 * step_ns),
            background: band.map(|band| band.setup.background),
            laguerre_order: band.map(|band| band.order),
            laguerre_stretch: band.map(|band| band.stretch),
        });
        entries.collect()
    }
}

/// Reads an instrument response from a table, or from a recording or array.
pub fn read_response(path: &Path) -> Result<Response> {
    read_named_response(path, None)
}

/// The same, from the array of this name in a file with several.
pub fn read_named_response(path: &Path, var: Option<String>) -> Result<Response> {
    let options = read::Options { var, ..read::Options::default() };
    // Instruments export tables under many extensions, so all that is no array is read as one.
    let is_text = |contents: &read::Contents| contents.format == Format::Text;
    match read::contents(path, &options).ok().filter(|contents| !is_text(contents)) {
        None => Ok(Response { curves: curves::read(path)? }),
        Some(contents) if contents.needs_choice && options.var.is_none() => {
            Err(Error::input("the file holds several arrays; name the response with --irf-var").in_file(path))
        }
        Some(_) => response_of_array(&read::open(path, &options)?).map_err(|error| error.in_file(path)),
    }
}

/// Sums a recording over its pixels. A bare array runs through time along its longest axis.
fn response_of_array(array: &Array) -> Result<Response> {
    let find = |kind| array.axes.iter().position(|axis| axis.kind == Some(kind));
    let long: Vec<usize> = (0..array.axes.len()).filter(|&axis| array.axes[axis].len > 1).collect();
    let longest = long.iter().copied().max_by_key(|&axis| array.axes[axis].len);
    let (time, band) = match (find(AxisKind::Time), longest) {
        _ if array.values.is_empty() => return Err(Error::input("the instrument response is empty")),
        (Some(time), _) => (time, find(AxisKind::Emission)),
        (None, Some(time)) if long.len() <= 2 => (time, long.iter().copied().find(|&axis| axis != time)),
        _ => {
            let shape = array.shape();
            return Err(Error::input(format!(
                "an array of shape {shape:?} is no response; give a curve, or one a band"
            )));
        }
    };
    let position = |axis: usize, index: usize| index / array.strides[axis] % array.axes[axis].len;
    let mut sums = vec![vec![0.0; array.axes[time].len]; band.map_or(1, |band| array.axes[band].len)];
    with_dtype!(array.values.dtype(), T => for (index, value) in array.values.slice::<T>().iter().enumerate() {
        sums[band.map_or(0, |band| position(band, index))][position(time, index)] += value.to_f64();
    });
    // No response rises all the way: such a first curve lists the times of the others.
    let times = (sums.len() > 1 && sums[0].is_sorted_by(|a, b| a < b)).then(|| sums.remove(0));
    let mut response = Response::sampled(sums, array.axes[time].step);
    for (curve, times) in response.curves.iter_mut().zip(times.iter().cycle()) {
        (curve.coordinates, curve.has_coordinates) = (times.clone(), true);
    }
    Ok(response)
}
