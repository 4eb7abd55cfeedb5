//! The outputs of `lifetime`: maps, the spread of lifetimes, and each band's fit.

use fluomix_engine::analysis::{BandSummary, Layer};
use fluomix_engine::methods::lifetime::MeanDecay;
use fluomix_engine::numeric::quantile;
use fluomix_engine::workflows::lifetime::Analysis;
use fluomix_engine::{Result, setting};
use fluomix_io::output::{Directory, MapFiles, Preview, Summary, Table};
use fluomix_io::row;
use serde::Serialize;

use crate::page::{Map, Page, Plot, Series, rounded};
use crate::render::{Render, Results};

/// Up to this many bands have a headline and large figures.
const FEW_BANDS: usize = 4;

impl Render for Analysis {
    fn findings(&self, summary: &mut Summary) {
        summary.set("dt_ns", self.model.step_ns);
        summary.set("bands", entries(self));
    }

    fn write(&self, directory: &Directory, _: &MapFiles) -> Result<()> {
        directory.table("bands.csv", &band_table(self))
    }

    fn page(&self, results: &Results) -> Page {
        let (bands, maps) = (&self.bands, &results.maps.shown[0]);
        let [lifetime, intensity, brightness] =
            [Layer::Lifetime, Layer::Intensity, Layer::Brightness].map(|layer| &maps[layer]);
        let few = bands.len() <= FEW_BANDS;
        let mut page = Page::new("Lifetimes and intensities", results.summary);
        page.headline("Bands", bands.len());
        for band in bands.iter().filter(|_| few) {
            page.headline(&band.name, format!("{} ns", rounded(band.lifetime_ns.unwrap_or(f64::NAN))));
        }

        page.section("Lifetimes", "The mean arrival time of each pixel's deconvolved decay.");
        if lifetime.is_of_samples() {
            page.figure(Plot::of_samples("Lifetime by sample", "lifetime (ns)", lifetime, Series::points));
        } else {
            let bin = setting("bin").spelled(results.spelling);
            page.text(&format!("Grey pixels are excluded, or too dim for their lifetime to be measured. {bin} pools the light of neighbours."));
            let maps = |preview| {
                let maps = bands.iter().enumerate().map(move |(index, band)| Map::new(&band.name, preview, index));
                maps.map(|map| if few { map } else { map.small() })
            };
            page.figures(maps(lifetime).map(|map| map.unit("ns")));
            page.figure(histogram(lifetime));
            page.section("Intensities", "Each pixel's signal summed over time and bands, and each band's share of it.");
            page.figure(Map::new("Brightness", brightness, 0).zero_based().gradient(colorous::MAGMA));
            page.figures(maps(intensity).filter(|_| bands.len() > 1));
        }

        page.section(
            "Fit",
            "Each band's mean decay. Where the fit leaves it, the instrument response does not suit the data.",
        );
        let decays = bands.iter().zip(&self.decays).filter_map(|(band, decay)| Some((band, decay.as_ref()?)));
        let plots = decays.map(|(band, decay)| decay_plot(&band.name, decay, self.model.step_ns));
        page.figures(plots.map(|plot| if bands.len() > 2 { plot.small() } else { plot }));
        page.table("Winsorised means weighted by intensity, and the parameters that the data chose", &band_table(self));
        page
    }

    fn outcome(&self) -> Vec<String> {
        let line = |band: &BandSummary| {
            let lifetime = band.lifetime_ns.map_or("no lifetime".to_owned(), |ns| format!("{ns:.3} ns"));
            format!("{}: {lifetime}, {:.1}% of the light", band.name, 100.0 * band.share)
        };
        self.bands.iter().map(line).collect()
    }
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

fn entries(analysis: &Analysis) -> Vec<BandEntry<'_>> {
    let step_ns = analysis.model.step_ns;
    let calibrations = analysis.model.bands.iter().map(Option::as_ref);
    let entries = analysis.bands.iter().zip(calibrations).map(|(means, band)| BandEntry {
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

fn band_table(analysis: &Analysis) -> Table {
    let mut table = Table::new(["band", "share", "lifetime_ns", "delay_ns", "period_ns", "laguerre_order"]);
    for BandEntry { means, delay_ns, period_ns, laguerre_order, .. } in entries(analysis) {
        let order = laguerre_order.map(|order| order as f64);
        table.push(row![&means.name, means.share, means.lifetime_ns, delay_ns, period_ns, order]);
    }
    table
}

fn decay_plot(name: &str, decay: &MeanDecay, step_ns: f64) -> Plot {
    const SHOWN_DEPTH: f64 = 1e-3;
    let peak = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let times: Vec<f64> = (0..decay.measured.len()).map(|sample| sample as f64 * step_ns).collect();
    let top = peak(&decay.fitted);
    let shown = |values: &[f64], scale: f64| -> Vec<f64> {
        values.iter().map(|value| value * scale).map(|v| if v > SHOWN_DEPTH * top { v } else { f64::NAN }).collect()
    };
    Plot::new(name, "time (ns)", "mean signal")
        .with(Series::line("response", &times, shown(&decay.response, top / peak(&decay.response))).grey())
        .with(Series::line("measured", &times, shown(&decay.measured, 1.0)).colour(0))
        .with(Series::line("fit", &times, shown(&decay.fitted, 1.0)).colour(1).dashed())
        .log_y()
}

fn histogram(lifetime: &Preview) -> Plot {
    const BINS: usize = 60;
    let finite =
        |plane: &[f32]| plane.iter().filter(|value| value.is_finite()).map(|&v| f64::from(v)).collect::<Vec<_>>();
    let planes: Vec<_> = lifetime.planes.iter().map(|plane| finite(plane)).collect();
    let mut sorted = planes.concat();
    sorted.sort_unstable_by(f64::total_cmp);
    let plot = Plot::new("Spread of lifetimes", "lifetime (ns)", "pixels shown").including_y(0.0);
    if sorted.is_empty() {
        return plot;
    }
    let low = 0.95 * quantile(&sorted, 0.005);
    let width = (1.05 * quantile(&sorted, 0.995) - low) / BINS as f64;
    plot.with_all(lifetime.names.iter().zip(&planes).map(|(name, values)| {
        let mut counts = [0.0; BINS];
        let bins = values.iter().map(|value| (value - low) / width).filter(|bin| (0.0..BINS as f64).contains(bin));
        bins.for_each(|bin| counts[bin as usize] += 1.0);
        Series::line(name, (0..BINS).map(|bin| low + (bin as f64 + 0.5) * width), counts)
    }))
}
