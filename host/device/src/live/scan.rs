//! A device as a feed.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use fluomix_engine::model::Model;
use fluomix_engine::{Error, Result};

use super::learning::{Learning, Step};
use super::recording::Writer;
use super::{Activity, Command, Feed, Learner};
use crate::driver::{Acquisition, Port, Update};

/// An acquisition whose every update is recorded before it is shown.
pub struct RecordedScan<P: Port> {
    /// The scan itself.
    pub acquisition: Acquisition<P>,
    /// The model last learned.
    pub learned: Option<Model>,
    /// What came of the last attempt to learn.
    pub outcome: String,
    writer: Writer,
    started: Duration,
    seed: u64,
    learning: Option<Learning>,
    switches_by_itself: bool,
    learned_is_unused: bool,
}

impl<P: Port> RecordedScan<P> {
    /// Records an acquisition that has not been polled yet. `seed` is for learning.
    pub fn new(acquisition: Acquisition<P>, file: File, seed: u64) -> Result<Self> {
        let (plan, model) = (acquisition.plan(), Arc::clone(acquisition.model()));
        Ok(Self {
            writer: Writer::new(file, plan.width, plan.height, &model)?,
            started: acquisition.link.port.elapsed(),
            acquisition,
            learned: None,
            outcome: String::new(),
            seed,
            learning: None,
            switches_by_itself: false,
            learned_is_unused: false,
        })
    }

    /// Learns a model, and switches to it as soon as it is ready.
    pub fn learn_and_switch(&mut self, learner: Learner, rank: usize) {
        self.command(Command::Learn(learner, rank));
        self.switches_by_itself = true;
    }

    /// Stops the scan, takes in the pixels still on their way, and closes the recording.
    pub fn finish(&mut self) -> Result<()> {
        self.acquisition.set_running(false);
        while self.acquisition.is_running() && self.acquisition.fault.is_none() {
            self.record()?;
        }
        if let Some(learning) = self.learning.take() {
            self.outcome = format!("The run ended before learning did. {}", learning.describe(&self.acquisition));
        }
        let file = self.writer.finish(self.elapsed())?;
        file.sync_all().map_err(|error| Error::failed(format!("cannot write the recording: {error}")))
    }

    fn elapsed(&self) -> Duration {
        self.acquisition.link.port.elapsed() - self.started
    }

    fn record(&mut self) -> Result<Vec<Update>> {
        let updates = self.acquisition.poll()?;
        self.writer.append(self.elapsed(), &updates)?;
        Ok(updates)
    }

    /// A failure to learn is reported, and the scan goes on.
    fn advance(&mut self, step: Result<Step>) {
        match step {
            Ok(Step::Continues(learning)) => self.learning = Some(learning),
            Ok(Step::Done(model)) => {
                self.outcome = format!("Learned a model of rank {}", model.rank());
                (self.learned, self.learned_is_unused) = (Some(*model), true);
                if std::mem::take(&mut self.switches_by_itself) {
                    self.command(Command::UseLearned);
                }
            }
            Err(error) => (self.outcome, self.learning) = (format!("Learning failed: {error}"), None),
        }
    }
}

impl<P: Port> Feed for RecordedScan<P> {
    fn poll(&mut self) -> Result<Option<Vec<Update>>> {
        if let Some(step) = self.learning.take().map(|learning| learning.step(&mut self.acquisition)) {
            self.advance(step);
        }
        let still_fitting = self.learning.as_ref().is_some_and(|learning| learning.has_its_pixels(&self.acquisition));
        if self.acquisition.is_finished() && !still_fitting {
            return Ok(None);
        }
        self.record().map(Some)
    }

    fn command(&mut self, command: Command) {
        match command {
            Command::Start | Command::Stop => self.acquisition.set_running(command == Command::Start),
            Command::Learn(learner, rank) => {
                let step = Learning::begin(learner, rank, self.seed, &mut self.acquisition).map(Step::Continues);
                self.advance(step);
            }
            Command::UseLearned => {
                if let Some(model) = self.learned.clone().filter(|_| std::mem::take(&mut self.learned_is_unused)) {
                    self.outcome = match self.acquisition.set_model(model) {
                        Ok(()) => format!("{}, and switched to it", self.outcome),
                        Err(error) => format!("Cannot use the learned model: {error}"),
                    };
                }
            }
        }
    }

    fn activity(&self) -> Activity {
        let progress = self.learning.as_ref().map(|learning| learning.describe(&self.acquisition));
        Activity {
            running: self.acquisition.is_running(),
            fault: self.acquisition.fault.as_ref().map(ToString::to_string),
            learning: Some(progress.unwrap_or_else(|| self.outcome.clone())),
            has_learned: self.learned_is_unused,
        }
    }
}
