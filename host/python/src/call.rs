//! Runs a job without the GIL, while the calling thread watches for Ctrl-C and serves callbacks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use fluomix::jobs::Context;
use fluomix::progress::Progress;
use fluomix::{Error, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::options::General;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// What the command's main thread has.
const STACK_BYTES: usize = 8 << 20;

type Request = Box<dyn FnOnce(Python) -> PyResult<()> + Send>;

/// A job's line to the Python thread that started it.
pub struct Caller<'a> {
    requests: Sender<Request>,
    stopped: &'a AtomicBool,
}

impl Caller<'_> {
    /// Has the calling thread do `work`. An exception stops the job, and is raised in its place.
    pub fn ask<T: Send + 'static>(&self, work: impl FnOnce(Python) -> PyResult<T> + Send + 'static) -> Result<T> {
        let (reply, answer) = channel();
        let request = move |py: Python| work(py).map(|value| drop(reply.send(value)));
        self.requests.send(Box::new(request)).map_err(|_| Error::Interrupted)?;
        answer.recv().map_err(|_| Error::Interrupted)
    }
}

impl Progress for Caller<'_> {
    fn note(&self, message: &str) {
        let message = message.to_owned();
        let log = move |py: Python| {
            py.import("logging")?.call_method1("getLogger", ("fluomix",))?.call_method1("info", (message,)).map(drop)
        };
        let _ = self.requests.send(Box::new(log));
    }

    fn cancelled(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}

/// Runs `job` on threads of its own. A pool that outlived the call would hang in a forked process.
pub fn run<T: Send>(
    py: Python,
    general: General,
    job: impl FnOnce(&Context, &Caller) -> Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(general.threads.map_or(0, usize::from));
        let pool = pool.stack_size(STACK_BYTES).build().map_err(|error| exception(Error::failed(error)))?;
        let (stopped, (requests, inbox), mut outcome) = (AtomicBool::new(false), channel(), None);
        let (caller, slot) = (Caller { requests, stopped: &stopped }, &mut outcome);
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                let context = Context { seed: general.seed, backend: general.backend, progress: &caller };
                *slot = catch_unwind(AssertUnwindSafe(|| job(&context, &caller))).ok();
            });
            serve(inbox).inspect_err(|_| stopped.store(true, Relaxed))
        })?;
        outcome.unwrap_or_else(|| Err(Error::failed("a fault in fluomix; see standard error"))).map_err(exception)
    })
}

/// Serves requests until the job ends or Python raises.
fn serve(inbox: Receiver<Request>) -> PyResult<()> {
    loop {
        match inbox.recv_timeout(SIGNAL_INTERVAL) {
            Ok(request) => Python::attach(request)?,
            Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

/// The exception that stands for an error.
pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Input { .. } => PyValueError::new_err(error.to_string()),
        Error::Failed(message) => PyRuntimeError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// Parses what Python has written as JSON, or has carried.
pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(|error| PyValueError::new_err(error.to_string()))
}
