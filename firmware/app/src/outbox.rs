//! Frames on their way to the host. Only whole frames are queued, in the order of their numbers.

use fluomix_core::protocol::{Encoder, MAX_PIXEL_BYTES, MAX_REPORT_BYTES, Report, frame_bytes};

const PIXELS_A_PACKET: usize = 20;
const PACKET_BYTES: usize = frame_bytes(24 + PIXELS_A_PACKET * MAX_PIXEL_BYTES);
const QUEUE_BYTES: usize = 8192;

pub struct Outbox {
    queue: [u8; QUEUE_BYTES],
    head: usize,
    len: usize,
    sequence: u16,
    /// The open packet of pixels, or else the last frame made.
    encoder: Encoder<MAX_REPORT_BYTES>,
    open_pixels: usize,
}

impl Outbox {
    pub fn new() -> Self {
        Self { queue: [0; _], head: 0, len: 0, sequence: 0, encoder: Encoder::default(), open_pixels: 0 }
    }

    /// Whether the link has taken everything but the open packet.
    pub fn is_idle(&self) -> bool {
        self.len == 0
    }

    pub fn has_room_for_report(&self) -> bool {
        QUEUE_BYTES - self.len >= PACKET_BYTES + MAX_REPORT_BYTES
    }

    /// Pixels leave room for a reply, so that the host is heard even when the link is full.
    pub fn has_room_for_pixel(&self) -> bool {
        QUEUE_BYTES - self.len >= 3 * PACKET_BYTES + MAX_REPORT_BYTES
    }

    pub fn has_open_packet(&self) -> bool {
        self.open_pixels > 0
    }

    /// Adds a pixel to the open packet, or to a new one that starts with `header`.
    #[inline]
    pub fn add_pixel(&mut self, header: impl FnOnce() -> Report, bytes: &[u8]) {
        if self.open_pixels == 0 {
            self.begin(&header());
        }
        self.encoder.extend(bytes);
        self.open_pixels += 1;
        if self.open_pixels == PIXELS_A_PACKET {
            self.close_packet();
        }
    }

    pub fn close_packet(&mut self) {
        if self.has_open_packet() {
            self.open_pixels = 0;
            self.enqueue();
        }
    }

    /// Queues a report, with `samples` as its tail, after all pixels so far.
    pub fn add_report(&mut self, report: &Report, samples: &[i16]) {
        self.close_packet();
        self.begin(report);
        samples.iter().for_each(|sample| self.encoder.extend(&sample.to_le_bytes()));
        self.enqueue();
    }

    /// Offers queued bytes to `send`, which says how many it took.
    pub fn drain(&mut self, send: impl FnOnce(&[u8]) -> usize) {
        if !self.is_idle() {
            let taken = send(&self.queue[self.head..QUEUE_BYTES.min(self.head + self.len)]);
            (self.head, self.len) = ((self.head + taken) % QUEUE_BYTES, self.len - taken);
        }
    }

    fn begin(&mut self, report: &Report) {
        self.sequence = self.sequence.wrapping_add(1);
        self.encoder.begin(self.sequence, report);
    }

    fn enqueue(&mut self) {
        let frame = self.encoder.finish();
        assert!(self.len + frame.len() <= QUEUE_BYTES, "callers check for room first");
        let tail = (self.head + self.len) % QUEUE_BYTES;
        let (before_wrap, after_wrap) = frame.split_at(frame.len().min(QUEUE_BYTES - tail));
        self.queue[tail..][..before_wrap.len()].copy_from_slice(before_wrap);
        self.queue[..after_wrap.len()].copy_from_slice(after_wrap);
        self.len += frame.len();
    }
}
