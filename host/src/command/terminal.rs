//! Progress bars and notes on standard error, and Ctrl-C.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use fluomix::message::Message;
use fluomix::progress::Progress;
use fluomix::{Error, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::session::as_flag;

static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    bar: ProgressBar,
    quiet: bool,
}

impl Terminal {
    /// The first Ctrl-C lets the job stop and clean up; a second ends the process at once.
    pub fn new(quiet: bool) -> Result<Self> {
        ctrlc::set_handler(|| {
            if STOP_REQUESTED.swap(true, Ordering::Relaxed) {
                std::process::exit(1);
            }
        })
        .map_err(Error::failed)?;
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        Ok(Self { bar: bar.with_finish(ProgressFinish::AndClear), quiet })
    }
}

impl Progress for Terminal {
    fn stage(&self, name: &str, steps: Option<u64>) {
        let template = match steps {
            Some(_) => "{msg} [{bar:30}] {percent}%, {eta} left",
            None => "{msg} {spinner} step {pos}, {elapsed}",
        };
        self.bar.set_style(ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> "));
        self.bar.set_length(steps.unwrap_or(u64::MAX));
        self.bar.set_message(name.to_owned());
        self.bar.reset();
    }

    fn advance(&self, steps: u64) {
        self.bar.inc(steps);
    }

    fn note(&self, message: Message) {
        if !self.quiet {
            self.bar.suspend(|| tell(&message.spelled(as_flag)));
        }
    }

    fn cancelled(&self) -> bool {
        STOP_REQUESTED.load(Ordering::Relaxed)
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not end the job if nobody is reading.
pub fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
