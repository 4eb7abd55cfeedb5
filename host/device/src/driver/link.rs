//! Requests and answers over a port that may lose, damage or repeat bytes.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use fluomix_core::protocol::{
    Answer, Encoder, Info, MAX_REQUEST_BYTES, Refusal, Report, ReportDecoder, Request, SEGMENTS_A_PART, Status,
    VERSION, WEIGHTS_A_PART,
};
use fluomix_core::stream;
use serde::Serialize;

use super::Port;

/// The least and the most time that a request waits for its answer before it is repeated.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(4));
const ATTEMPTS: usize = 16;

/// Why a request came to nothing.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The port has failed.
    #[error("the port is unplugged ({0})")]
    Unplugged(#[from] io::Error),
    /// Nothing answers.
    #[error("the device does not answer; check the port, or install the firmware with `fluomix device flash`")]
    Silent,
    /// The device speaks this other version of the protocol.
    #[error(
        "the device speaks protocol version {0}, and this fluomix version {VERSION}; \
         install this release's firmware with `fluomix device flash`"
    )]
    Version(u16),
    /// The device said no.
    #[error("the device refused a request: {0}")]
    Refused(Refusal),
    /// The answer belongs to another kind of request.
    #[error("the device gave an answer of the wrong kind")]
    Confused,
}

/// A [`Report::Pixels`] or [`Report::Decay`], with its tail.
pub type Data = (Report, Vec<u8>);

/// What has come over a link.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Traffic {
    /// All bytes.
    pub bytes: u64,
    /// Frames that failed their checks.
    pub damaged_packets: u64,
    /// Frames that the sequence numbers show to be missing, damaged ones included.
    pub missed_packets: u64,
}

/// A conversation with one device.
pub struct Link<P> {
    /// The way to the device.
    pub port: P,
    /// Pixels and decays that have come and await their reader.
    pub data: VecDeque<Data>,
    /// What has come so far.
    pub traffic: Traffic,
    decoder: ReportDecoder,
    sequence: u16,
    last_received: Option<u16>,
    /// The answer to request number `sequence`.
    answer: Option<Report>,
    /// Grows when repeats prove needless, or they would pile up before a slow device, such as an emulator.
    patience: Duration,
}

impl<P: Port> Link<P> {
    /// A link on which nothing has been said. [`Self::greet`] comes next.
    pub fn new(port: P) -> Self {
        // An answer meant for an earlier process may still be on its way.
        let sequence = std::process::id() as u16;
        let (data, traffic, decoder) = Default::default();
        Self { port, data, traffic, decoder, sequence, last_received: None, answer: None, patience: PATIENCE.0 }
    }

    /// Checks that the device speaks this version of the protocol. A scan is not disturbed.
    pub fn greet(&mut self) -> Result<(), Fault> {
        match self.exchange(&Request::Hello { version: VERSION })? {
            Report::Version { version: VERSION, .. } => Ok(()),
            Report::Version { version, .. } => Err(Fault::Version(version)),
            _ => Err(Fault::Confused),
        }
    }

    /// Has the device carry out a request, exactly once.
    pub fn call(&mut self, request: &Request) -> Result<Answer, Fault> {
        match self.exchange(request)? {
            Report::Reply { answer, .. } => answer.map_err(Fault::Refused),
            _ => Err(Fault::Confused),
        }
    }

    /// What the device is.
    pub fn info(&mut self) -> Result<Info, Fault> {
        let Answer::Info(info) = self.call(&Request::Info)? else { return Err(Fault::Confused) };
        Ok(info)
    }

    /// What the device is doing.
    pub fn status(&mut self) -> Result<Status, Fault> {
        let Answer::Status(status) = self.call(&Request::Status)? else { return Err(Fault::Confused) };
        Ok(status)
    }

    /// Sends a request until a report answers it.
    pub fn exchange(&mut self, request: &Request) -> Result<Report, Fault> {
        (self.sequence, self.answer) = (self.sequence.wrapping_add(1), None);
        let mut encoder = Encoder::<MAX_REQUEST_BYTES>::default();
        encoder.begin(self.sequence, request);
        let frame = encoder.finish();
        let start = self.port.elapsed();
        for _ in 0..ATTEMPTS {
            self.port.write(frame)?;
            let deadline = self.port.elapsed() + self.patience;
            while self.port.elapsed() < deadline {
                self.receive()?;
                if let Some(answer) = self.answer.take() {
                    if self.port.elapsed() - start < self.patience / 4 {
                        self.patience = (self.patience * 7 / 8).max(PATIENCE.0);
                    }
                    return Ok(answer);
                }
            }
        }
        Err(Fault::Silent)
    }

    /// Waits a few milliseconds at most, and takes in what has come.
    pub fn receive(&mut self) -> Result<(), Fault> {
        let bytes = self.port.read()?;
        self.traffic.bytes += bytes.len() as u64;
        let mut unread = &bytes[..];
        while let Some(packet) = self.decoder.next(&mut unread) {
            let Ok(packet) = packet else {
                self.traffic.damaged_packets += 1;
                continue;
            };
            let step = self.last_received.map_or(1, |last| packet.sequence.wrapping_sub(last).cast_signed());
            self.last_received = Some(packet.sequence);
            match packet.message {
                // The device may have restarted its numbers.
                Report::Version { .. } | Report::Reply { answer: Err(Refusal::NotGreeted), .. } => {}
                _ => self.traffic.missed_packets += u64::from(step.max(1).cast_unsigned() - 1),
            }
            match packet.message {
                Report::Pixels { .. } | Report::Decay { .. } => {
                    self.data.push_back((packet.message, packet.tail.to_vec()))
                }
                Report::Version { request, .. } | Report::Reply { request, .. } => {
                    if request == self.sequence {
                        self.answer = Some(packet.message);
                    } else {
                        self.patience = (self.patience * 2).min(PATIENCE.1);
                    }
                }
            }
        }
        Ok(())
    }
}

/// The requests that upload a model under the name `model`.
pub fn upload_requests(model: u8, kernel: &stream::Model) -> Vec<Request> {
    let weights: Vec<i16> =
        kernel.weights[..kernel.rank()].iter().flat_map(|weights| &weights.0[..kernel.samples()]).copied().collect();
    let mut requests = vec![Request::BeginModel { model, header: kernel.header.clone() }];
    for (part, offset) in weights.chunks(WEIGHTS_A_PART).zip((0..).step_by(WEIGHTS_A_PART)) {
        requests.push(Request::Weights { model, offset, values: part.iter().copied().collect() });
    }
    for (part, offset) in kernel.segments.chunks(SEGMENTS_A_PART).zip((0..).step_by(SEGMENTS_A_PART)) {
        requests.push(Request::Segments { model, offset, values: part.iter().copied().collect() });
    }
    requests.push(Request::CommitModel { model });
    requests
}
