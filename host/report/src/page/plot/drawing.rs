//! Lays a [`Plot`] out as SVG shapes.

use askama::Template;
use fluomix_engine::numeric::quantile;

use super::scale::{Scale, Tick};
use super::series::Mark;
use super::{Plot, Series};
use crate::page::colour::{self, Key};

/// The points of a line this short are marked.
const MAX_MARKED: usize = 12;
/// A box of this many values or fewer shows them.
const MAX_IN_BOX: usize = 200;
/// The width of a character of a tick's label.
const CHARACTER: f64 = 6.8;

/// The shapes of one series.
struct Layer {
    colour: String,
    class: String,
    path: String,
    dots: Vec<([f64; 2], String)>,
}

#[derive(Template)]
#[template(path = "plot.html")]
pub(super) struct Drawing<'a> {
    plot: &'a Plot,
    size: [f64; 2],
    /// The left and right of the plotting area.
    across: [f64; 2],
    /// Its bottom and top.
    up: [f64; 2],
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    guides: Vec<Tick>,
    layers: Vec<Layer>,
    keys: Vec<Key>,
}

impl<'a> Drawing<'a> {
    pub fn new(plot: &'a Plot) -> Self {
        let size = if plot.small { [350.0, 240.0] } else { [530.0, 310.0] };
        let points = || plot.series.iter().flat_map(|series| &series.points);
        let bars = plot.series.iter().filter(|series| series.mark == Mark::Bars).count();

        let up = [size[1] - 44.0, 8.0];
        let heights = points().map(|point| point[1]).chain(plot.included_y.clone()).chain((bars > 0).then_some(0.0));
        let y = match plot.y_range {
            Some(range) => Scale::fixed(range, up, plot.log_y),
            None => Scale::fitted(heights, up, plot.log_y),
        };
        let y_ticks = y.ticks(30.0, false);

        let widest = y_ticks.iter().map(|tick| tick.label.len()).max().unwrap_or(0);
        let across = [(30.0 + CHARACTER * widest as f64).round(), size[0] - 14.0];
        let slots = plot.series.iter().filter(|series| matches!(series.mark, Mark::Bars | Mark::Box));
        let slots = slots.flat_map(|series| &series.points).map(|point| point[0] as usize + 1).max();
        let x = match slots.unwrap_or(0).max(plot.categories.len()) {
            0 => Scale::fitted(points().map(|point| point[0]), across, false),
            slots => Scale::fixed([-0.5, slots as f64 - 0.5], across, false),
        };
        let x_ticks = match plot.categories.is_empty() {
            true => x.ticks(48.0, points().all(|point| point[0].fract() == 0.0)),
            false => category_ticks(&plot.categories, &x, across[1] - across[0]),
        };

        let mut pen = Pen { x: &x, y: &y, floor: y.place(0.0).unwrap_or(up[0]), bars, bars_drawn: 0 };
        let layers: Vec<Layer> =
            plot.series.iter().enumerate().map(|(index, series)| pen.draw(series, index)).collect();
        let guide = |(value, label): &(f64, String)| Some(Tick { at: y.place(*value)?, label: label.clone() });
        let guides = plot.guides.iter().filter_map(guide).collect();
        Self { plot, size, across, up, x_ticks, y_ticks, guides, keys: keys(&plot.series, &layers), layers }
    }
}

/// Every name that has room. Long names are cut; of many short ones, some are skipped.
fn category_ticks(names: &[String], x: &Scale, width: f64) -> Vec<Tick> {
    let room = width / names.len() as f64 / CHARACTER;
    let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let every = ((longest.min(5) + 1) as f64 / room).ceil() as usize;
    let fits = (room * every as f64) as usize;
    let cut = |name: &str| match name.chars().count() > fits {
        true => name.chars().take(fits - 1).chain(['…']).collect(),
        false => name.to_owned(),
    };
    let shown = names.iter().enumerate().step_by(every);
    shown.filter_map(|(index, name)| Some(Tick { at: x.place(index as f64)?, label: cut(name) })).collect()
}

fn keys(series: &[Series], layers: &[Layer]) -> Vec<Key> {
    let mut keys: Vec<Key> = Vec::new();
    for (series, layer) in series.iter().zip(layers) {
        if !series.name.is_empty() && keys.iter().all(|key| key.name != series.name) {
            let symbol = match series.mark {
                Mark::Line if series.dashed => "dashed",
                Mark::Line => "line",
                Mark::Points => "point",
                Mark::Bars | Mark::Box => "bar",
            };
            keys.push(Key { name: series.name.clone(), colour: layer.colour.clone(), symbol });
        }
    }
    keys
}

struct Pen<'a> {
    x: &'a Scale,
    y: &'a Scale,
    /// Where bars start.
    floor: f64,
    bars: usize,
    bars_drawn: usize,
}

impl Pen<'_> {
    fn draw(&mut self, series: &Series, index: usize) -> Layer {
        let (class, path, dots) = match series.mark {
            Mark::Line => {
                let marked = series.points.len() <= MAX_MARKED && !series.faint && !series.dashed;
                ("line", self.line(&series.points), if marked { series.points.clone() } else { Vec::new() })
            }
            Mark::Points => ("points", String::new(), series.points.clone()),
            Mark::Bars => ("bars", self.bars(&series.points), Vec::new()),
            Mark::Box => ("box", self.quartiles(&series.points).unwrap_or_default(), scattered(&series.points)),
        };
        let modifiers = [(series.dashed, " dashed"), (series.faint, " faint")];
        let label = |index: usize| series.labels.get(index).cloned().unwrap_or_default();
        Layer {
            colour: colour::css(series.colour.unwrap_or(colour::rgb(index))),
            class: modifiers.iter().filter(|(on, _)| *on).fold(class.to_owned(), |class, (_, name)| class + name),
            path,
            dots: dots.iter().enumerate().filter_map(|(index, &dot)| Some((self.place(dot)?, label(index)))).collect(),
        }
    }

    fn place(&self, [x, y]: [f64; 2]) -> Option<[f64; 2]> {
        Some([self.x.place(x)?, self.y.place(y)?])
    }

    /// Each run starts with a stroke of no length, which shows a point between two gaps.
    fn line(&self, points: &[[f64; 2]]) -> String {
        let (mut path, mut joined) = (String::new(), false);
        for place in points.iter().map(|&point| self.place(point)) {
            if let Some([x, y]) = place {
                path += &if joined { format!("L{x} {y}") } else { format!("M{x} {y}h0") };
            }
            joined = place.is_some();
        }
        path
    }

    fn bars(&mut self, points: &[[f64; 2]]) -> String {
        let width = 0.8 / self.bars as f64;
        let offset = self.bars_drawn as f64 * width - 0.4;
        self.bars_drawn += 1;
        let bar = |&[x, y]: &[f64; 2]| {
            let ([left, top], right) = (self.place([x + offset, y])?, self.x.place(x + offset + 0.94 * width)?);
            Some(format!("M{left} {}V{top}H{right}V{0}Z", self.floor))
        };
        points.iter().filter_map(bar).collect()
    }

    fn quartiles(&self, points: &[[f64; 2]]) -> Option<String> {
        let mut heights: Vec<f64> = points.iter().filter_map(|point| self.y.place(point[1])).collect();
        heights.sort_by(f64::total_cmp);
        let [top, upper, median, lower, bottom] = [0.0, 0.25, 0.5, 0.75, 1.0].map(|q| quantile(&heights, q));
        let centre = points.first().filter(|_| !heights.is_empty())?[0];
        let [left, middle, right] = [self.x.place(centre - 0.25)?, self.x.place(centre)?, self.x.place(centre + 0.25)?];
        let whiskers = format!("M{middle} {top}V{upper:.1}M{middle} {lower:.1}V{bottom}");
        Some(format!("M{left} {upper:.1}H{right}V{lower:.1}H{left}ZM{left} {median:.1}H{right}{whiskers}"))
    }
}

/// The values of a box, spread sideways by the golden ratio so that few overlap.
fn scattered(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let shown = if points.len() <= MAX_IN_BOX { points } else { &[] };
    shown.iter().zip(0..).map(|(&[x, y], n)| [x + 0.36 * ((0.5 + 0.618_034 * f64::from(n)).fract() - 0.5), y]).collect()
}
