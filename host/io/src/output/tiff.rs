//! The head of an uncompressed TIFF whose planes follow in one run.
//!
//! With every directory in front, each value's place is known beforehand, and planes can be filled
//! in any order. The `tiff` crate writes one plane after another, which would hold whole maps.

use fluomix_engine::Dtype;

const ASCII: u16 = 2;
const SHORT: u16 = 3;
const LONG: u16 = 4;
const LONG8: u16 = 16;

/// The size of a stack of grey planes.
#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub width: usize,
    pub height: usize,
    pub planes: usize,
    pub dtype: Dtype,
}

impl Stack {
    fn plane_bytes(self) -> u64 {
        (self.width * self.height * self.dtype.size()) as u64
    }

    /// All that precedes the first plane: classic TIFF if the file stays within 4 GB, else BigTIFF.
    pub fn head(self, description: &str) -> Vec<u8> {
        let classic = self.head_with(description, false);
        let end = classic.len() as u64 + self.planes as u64 * self.plane_bytes();
        if end <= u32::MAX.into() { classic } else { self.head_with(description, true) }
    }

    fn head_with(self, description: &str, big: bool) -> Vec<u8> {
        // The directories hold the head's length, which does not depend on what they hold.
        let length = self.encode(description, big, 0).len();
        self.encode(description, big, length as u64)
    }

    fn encode(self, description: &str, big: bool, first_plane: u64) -> Vec<u8> {
        let (offset, word) = if big { (LONG8, 8) } else { (LONG, 4) };
        let mut head = if cfg!(target_endian = "little") { b"II" } else { b"MM" }.to_vec();
        let version: &[u64] = if big { &[43, 8, 0] } else { &[42] };
        version.iter().for_each(|&part| put(&mut head, SHORT, part));
        let text_at = head.len() + word;
        let first_directory = (text_at + description.len() + 1).next_multiple_of(2);
        put(&mut head, offset, first_directory as u64);
        head.extend(description.bytes());
        head.resize(first_directory, 0);

        let sample_format = match self.dtype.name().as_bytes()[0] {
            b'u' => 1,
            b'i' => 2,
            _ => 3,
        };
        for plane in 0..self.planes {
            let mut entries = vec![
                (256, LONG, self.width as u64),
                (257, LONG, self.height as u64),
                (258, SHORT, 8 * self.dtype.size() as u64),
                (259, SHORT, 1), // no compression
                (262, SHORT, 1), // zero is black
                (270, ASCII, text_at as u64),
                (273, offset, first_plane + plane as u64 * self.plane_bytes()),
                (277, SHORT, 1), // samples a pixel
                (278, LONG, self.height as u64),
                (279, offset, self.plane_bytes()),
                (339, SHORT, sample_format),
            ];
            entries.retain(|&(_, kind, _)| kind != ASCII || plane == 0);
            put(&mut head, if big { LONG8 } else { SHORT }, entries.len() as u64);
            for (tag, kind, value) in entries {
                put(&mut head, SHORT, tag);
                put(&mut head, SHORT, kind.into());
                put(&mut head, offset, if kind == ASCII { description.len() as u64 + 1 } else { 1 });
                let end = head.len() + word;
                put(&mut head, if kind == ASCII { offset } else { kind }, value);
                head.resize(end, 0);
            }
            let next = if plane + 1 < self.planes { head.len() + word } else { 0 };
            put(&mut head, offset, next as u64);
        }
        head.resize(head.len().next_multiple_of(64), 0);
        head
    }
}

fn put(head: &mut Vec<u8>, kind: u16, value: u64) {
    match kind {
        SHORT => head.extend((value as u16).to_ne_bytes()),
        LONG => head.extend((value as u32).to_ne_bytes()),
        _ => head.extend(value.to_ne_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use ::tiff::decoder::{Decoder, DecodingResult};
    use ::tiff::tags::Tag;

    use super::*;

    #[test]
    fn the_tiff_crate_reads_both_variants() {
        let stack = Stack { width: 3, height: 2, planes: 2, dtype: Dtype::I16 };
        let values: Vec<i16> = (-6..6).collect();
        for big in [false, true] {
            let file = [&stack.head_with("a description", big)[..], bytemuck::cast_slice(&values)].concat();
            let mut decoder = Decoder::new(Cursor::new(file)).unwrap();
            assert_eq!(decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap(), "a description");
            decoder.next_image().unwrap();
            assert!(matches!(decoder.read_image().unwrap(), DecodingResult::I16(plane) if plane == values[6..]));
            assert!(!decoder.more_images());
        }
    }

    #[test]
    fn planes_past_four_gigabytes_keep_their_offsets() {
        let head = Stack { width: 1 << 15, height: 1 << 14, planes: 3, dtype: Dtype::F32 }.head("a description");
        let mut decoder = Decoder::new(Cursor::new(&head)).unwrap();
        decoder.seek_to_image(2).unwrap();
        assert_eq!(decoder.get_tag_u64(Tag::StripOffsets).unwrap(), head.len() as u64 + (1 << 32));
    }
}
