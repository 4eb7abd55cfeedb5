//! Frames: a sequence number, a postcard message, raw bytes and a CRC, COBS-encoded between zeros.

use core::marker::PhantomData;

use crc::{CRC_32_ISCSI, Crc, Digest};
use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
const CRC_BYTES: usize = 4;

/// The most bytes on the wire for `content` bytes of sequence number, message and tail.
pub const fn frame_bytes(content: usize) -> usize {
    let checked = content + CRC_BYTES;
    checked + checked / 254 + 3
}

/// Builds frames of up to `N` bytes.
///
/// Bytes are checksummed and stuffed as they arrive, so the pixel that ends a packet costs little
/// more than any other. Every method panics if the frame outgrows `N`.
pub struct Encoder<const N: usize> {
    bytes: [u8; N],
    len: usize,
    /// Where the COBS code of the current run belongs.
    code_at: usize,
    digest: Digest<'static, u32>,
}

impl<const N: usize> Default for Encoder<N> {
    fn default() -> Self {
        Self { bytes: [0; N], len: 0, code_at: 0, digest: CRC.digest() }
    }
}

impl<const N: usize> Encoder<N> {
    /// Starts a frame, and forgets the one before.
    pub fn begin(&mut self, sequence: u16, message: &impl Serialize) {
        // The leading zero ends any noise on the line; the first COBS code follows it.
        (self.len, self.code_at, self.digest) = (2, 1, CRC.digest());
        postcard::serialize_with_flavor(&(sequence, message), &mut *self).expect("messages have known lengths");
    }

    /// Adds raw bytes after the message.
    #[inline(always)]
    pub fn extend(&mut self, tail: &[u8]) {
        self.digest.update(tail);
        self.stuff(tail);
    }

    /// Ends the frame, and gives the bytes to send.
    pub fn finish(&mut self) -> &[u8] {
        self.stuff(&self.digest.clone().finalize().to_le_bytes());
        self.stuff(&[0]);
        &self.bytes[..self.len]
    }

    /// COBS: each zero, and the end of each run of 254 other bytes, gives the distance to the next.
    #[inline(always)]
    fn stuff(&mut self, bytes: &[u8]) {
        let (mut len, mut code_at) = (self.len, self.code_at);
        for &byte in bytes {
            self.bytes[len] = byte;
            if byte == 0 || len - code_at == 254 {
                len += usize::from(byte != 0);
                (self.bytes[code_at], code_at) = ((len - code_at) as u8, len);
            }
            len += 1;
        }
        (self.len, self.code_at) = (len, code_at);
    }
}

impl<const N: usize> Flavor for &mut Encoder<N> {
    type Output = ();

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.extend(bytes);
        Ok(())
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The content of an intact frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Packet<'a, T> {
    /// The sender's count of its frames.
    pub sequence: u16,
    /// What the frame says.
    pub message: T,
    /// The raw bytes after the message.
    pub tail: &'a [u8],
}

/// Why a frame was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// It is longer than any valid frame.
    TooLong,
    /// Its stuffing or its CRC is wrong.
    Corrupt,
    /// It is intact, but holds no message of this version.
    Unknown,
}

/// Finds frames of up to `N` bytes that hold a `T`, wherever the stream starts and however it is cut.
pub struct Decoder<T, const N: usize> {
    bytes: heapless::Vec<u8, N>,
    overflowed: bool,
    ended: bool,
    message: PhantomData<T>,
}

impl<T, const N: usize> Default for Decoder<T, N> {
    fn default() -> Self {
        Self { bytes: heapless::Vec::new(), overflowed: false, ended: false, message: PhantomData }
    }
}

impl<T: DeserializeOwned, const N: usize> Decoder<T, N> {
    /// Consumes `input` up to the end of the next frame, or gives `None` once it is used up.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Result<Packet<'_, T>, Damage>> {
        if self.ended {
            self.bytes.clear();
            (self.overflowed, self.ended) = (false, false);
        }
        while !self.ended {
            let end = input.iter().position(|&byte| byte == 0);
            self.overflowed |= self.bytes.extend_from_slice(&input[..end.unwrap_or(input.len())]).is_err();
            *input = end.map_or(&[], |end| &input[end + 1..]);
            end?;
            self.ended = self.overflowed || !self.bytes.is_empty();
        }
        Some(if self.overflowed { Err(Damage::TooLong) } else { open(&mut self.bytes) })
    }
}

fn open<T: DeserializeOwned>(frame: &mut [u8]) -> Result<Packet<'_, T>, Damage> {
    let len = cobs::decode_in_place(frame).map_err(|_| Damage::Corrupt)?;
    let (content, crc) = frame[..len].split_last_chunk::<CRC_BYTES>().ok_or(Damage::Corrupt)?;
    if CRC.checksum(content) != u32::from_le_bytes(*crc) {
        return Err(Damage::Corrupt);
    }
    let ((sequence, message), tail) = postcard::take_from_bytes(content).map_err(|_| Damage::Unknown)?;
    Ok(Packet { sequence, message, tail })
}
