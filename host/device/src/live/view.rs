//! What the page shows, and its two answers: the model, and the pixels since a position.
//!
//! Nothing is queued for a page. One that stalls costs no memory, and gets the present on its return.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fluomix_engine::Result;
use fluomix_report::page::{axis_label, colour};
use serde_json::{Value, json};

use super::{Activity, Cell, Raster};
use crate::driver::Update;

/// Bounds how long an answer keeps the feed waiting.
const MAX_PIXELS_AN_ANSWER: u64 = 1 << 16;
const RATE_WINDOW: Duration = Duration::from_secs(1);

pub struct View {
    raster: Raster,
    source: String,
    activity: Activity,
    /// Counts the models, so that a page knows when to start afresh.
    generation: u64,
    /// Recent times, each with the pixels that had come by then.
    history: VecDeque<(Instant, u64)>,
    pub ended: bool,
    /// Whether a page has asked for pixels, and whether one has seen the end.
    pub watched: bool,
    pub seen_to_end: bool,
}

impl View {
    pub fn new(raster: Raster, source: String) -> Self {
        let (activity, history) = Default::default();
        Self { raster, source, activity, generation: 0, history, ended: false, watched: false, seen_to_end: false }
    }

    pub fn update(&mut self, updates: &[Update], activity: Activity) -> Result<()> {
        for update in updates {
            self.raster.apply(update)?;
            self.generation += u64::from(matches!(update, Update::Model(_)));
        }
        self.activity = activity;
        self.history.push_back((Instant::now(), self.raster.totals.pixels));
        self.history.drain(..self.history.partition_point(|(time, _)| time.elapsed() > RATE_WINDOW));
        Ok(())
    }

    /// All that stays the same until the model changes.
    pub fn model(&self) -> Value {
        let (model, channels) = (&self.raster.model, &self.raster.model.channels);
        let components = model.components.iter().enumerate().map(|(index, component)| {
            json!({ "name": component.name, "colour": colour::glowing(index), "signature": component.signature })
        });
        let classifier = model.classifier.iter().filter(|classifier| classifier.reads_abundance());
        let classes = classifier.flat_map(|classifier| classifier.classes.iter().enumerate());
        let line = channels.modes.last();
        json!({
            "generation": self.generation,
            "source": self.source,
            "width": self.raster.width,
            "height": self.raster.height,
            "components": components.collect::<Vec<_>>(),
            "classes": classes.map(|(index, name)| json!({ "name": name, "colour": colour::rgb(index) })).collect::<Vec<_>>(),
            "cells": channels.cells(),
            "observed": channels.observed,
            "line": line.map(|axis| json!({ "label": axis_label(axis), "coordinates": axis.coordinates() })),
        })
    }

    /// The length of a JSON header, the header, and for each pixel from position `since` on its
    /// abundances, residual, status and class, all as little-endian 32-bit values.
    ///
    /// A position counts frames and pixels together, so it lies at `position % area` in the image.
    pub fn pixels(&mut self, since: u64) -> Vec<u8> {
        let raster = &self.raster;
        let area = raster.area() as u64;
        let present = (raster.totals.frames - u64::from(raster.cursor > 0)) * area + raster.cursor as u64;
        let first = since.clamp(present.saturating_sub(area), present);
        let next = present.min(first + MAX_PIXELS_AN_ANSWER);
        let ended = self.ended && next == present;
        let header = json!({
            "generation": self.generation,
            "first": first,
            "next": next,
            "ended": ended,
            "rate": self.rate(),
            "totals": raster.totals,
            "activity": self.activity,
        });
        let header = header.to_string();
        let mut bytes = [&(header.len() as u32).to_le_bytes(), header.as_bytes()].concat();
        for position in first..next {
            let cell = raster.cells.get((position % area) as usize);
            let pixel = if let Some(Cell::Measured(pixel)) = cell { *pixel } else { Default::default() };
            let class = raster.class_of(&pixel).map_or(-1.0, |class| class as f32);
            let rest = [pixel.residual, Cell::status(cell).into(), class];
            bytes.extend(
                pixel.abundance[..raster.model.rank()].iter().chain(&rest).flat_map(|value| value.to_le_bytes()),
            );
        }
        (self.watched, self.seen_to_end) = (true, self.seen_to_end || ended);
        bytes
    }

    /// Pixels a second.
    fn rate(&self) -> f64 {
        let recent = self.history.iter().find(|(time, _)| time.elapsed() <= RATE_WINDOW);
        recent.map_or(0.0, |(time, pixels)| {
            (self.raster.totals.pixels - pixels) as f64 / time.elapsed().as_secs_f64().max(0.1)
        })
    }
}
