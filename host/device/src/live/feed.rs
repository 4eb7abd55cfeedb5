//! The loop that joins a source of pixels to the page.

use fluomix_engine::{Progress, Result, choice, message};
use serde::Serialize;

use super::Server;
use crate::driver::Update;

choice! {
    /// Where signatures are learned.
    pub enum Learner {
        /// NNCP on the microcontroller, from a binned sample of a frame
        Device,
        /// SISAL on this computer, from the raw decays that the link has time for
        Host,
    }
}

/// What the user can ask for on the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Scan, or play.
    Start,
    /// Stop doing so.
    Stop,
    /// Learn a model of this rank.
    Learn(Learner, usize),
    /// Switch to the model last learned.
    UseLearned,
}

/// What a feed is doing, for the page.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Activity {
    /// Whether pixels are being asked for.
    pub running: bool,
    /// Why none can come at present.
    pub fault: Option<String>,
    /// How learning is going; `None` if the feed cannot learn.
    pub learning: Option<String>,
    /// Whether a learned model is waiting to be used.
    pub has_learned: bool,
}

/// A source of pixels.
pub trait Feed {
    /// Waits briefly, and gives what is new; `None` once there will be no more.
    fn poll(&mut self) -> Result<Option<Vec<Update>>>;

    /// Carries out a command, if it applies.
    fn command(&mut self, command: Command);

    /// What it is doing.
    fn activity(&self) -> Activity;
}

/// Shows a feed on a server's page, until it ends or the user interrupts it.
pub fn show(feed: &mut dyn Feed, server: &Server, progress: &dyn Progress) -> Result<()> {
    let mut was_down = false;
    while !progress.cancelled() {
        server.commands.try_iter().for_each(|command| feed.command(command));
        let Some(updates) = feed.poll()? else { break };
        let activity = feed.activity();
        match &activity.fault {
            Some(fault) if !was_down => progress.note(message!["Waiting for the device: {fault}"]),
            None if was_down => progress.note("The device is back".into()),
            _ => {}
        }
        was_down = activity.fault.is_some();
        server.view().update(&updates, activity)?;
    }
    Ok(())
}
