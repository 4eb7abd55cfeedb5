//! The report of `lifetime`: maps, the spread of lifetimes, and each band's fit.

use super::{Map, Page, Plot, Series, rounded};
use crate::lifetime::{BandSummary, MeanDecay};
use crate::output::{Preview, Summary, Table};
use crate::statistics::quantile;

/// Up to this many bands have a headline and large figures.
const FEW_BANDS: usize = 4;

/// What the report shows.
pub struct Findings<'a> {
    /// Each band's means.
    pub bands: &'a [BandSummary],
    /// Those means and the band's parameters.
    pub table: &'a Table,
    /// Each band's mean decay beside its fit.
    pub decays: &'a [Option<MeanDecay>],
    /// The time between samples.
    pub step_ns: f64,
    /// The lifetime, intensity and brightness maps.
    pub maps: [Preview; 3],
}

/// Lays out the page.
pub fn page(findings: &Findings, summary: &Summary) -> Page {
    let Findings { bands, maps: [lifetime, intensity, brightness], .. } = findings;
    let few = bands.len() <= FEW_BANDS;
    let mut page = Page::new("Lifetimes and intensities", summary);
    page.headline("Bands", bands.len());
    for band in bands.iter().filter(|_| few) {
        page.headline(&band.name, format!("{} ns", rounded(band.lifetime_ns.unwrap_or(f64::NAN))));
    }

    page.section("Lifetimes", "The mean arrival time of each pixel's deconvolved decay.");
    if lifetime.is_of_samples() {
        let samples: Vec<f64> = (0..lifetime.width).map(|index| (index * lifetime.step) as f64).collect();
        let series = bands
            .iter()
            .zip(&lifetime.planes)
            .map(|(band, plane)| Series::points(&band.name, &samples, plane.iter().map(|&value| f64::from(value))));
        page.figure(Plot::new("Lifetime by sample", "sample", "lifetime (ns)").with_all(series));
    } else {
        page.text("Grey pixels are excluded, or too dim for their lifetime to be measured. --bin pools the light of neighbours.");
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
    let decays = bands.iter().zip(findings.decays).filter_map(|(band, decay)| Some((band, decay.as_ref()?)));
    let plots = decays.map(|(band, decay)| decay_plot(&band.name, decay, findings.step_ns));
    page.figures(plots.map(|plot| if bands.len() > 2 { plot.small() } else { plot }));
    page.table("Winsorised means weighted by intensity, and the parameters that the data chose", findings.table);
    page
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
