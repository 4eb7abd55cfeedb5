//! Keeps the resident pages of mapped files under a limit, so that solvers need know nothing of it.

use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::Serialize;

use super::scan::transpose;
use crate::pixels::{PixelSource, Stored};

/// Below this, the program and a solver's buffers leave no room for data.
const SMALLEST_LIMIT: u64 = 200_000_000;
/// Touching one value can map this much of a file: Linux may keep runs of pages together.
const RUN_BYTES: usize = 2 << 20;
/// Where it keeps single pages, touching one maps this much.
const NEIGHBOURHOOD_BYTES: usize = 64 << 10;

/// The data under a limit. Resident memory belongs to the process, so all of them give way together.
static LIMITED: Mutex<Vec<Weak<Limited>>> = Mutex::new(Vec::new());

/// A limit on the resident memory of the process, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct MemoryLimit(u64);

impl MemoryLimit {
    /// The limit in bytes.
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for MemoryLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.strip_suffix('b').unwrap_or(unit);
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
        let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix);
        let (Ok(number), Some(power)) = (number.trim().parse::<f64>(), power) else {
            return Err("expected a size such as 500MB, 1GB or 1.5GiB".into());
        };
        let bytes = (number * base.powi(power as i32)) as u64;
        if bytes < SMALLEST_LIMIT {
            return Err(format!("the least that works is {}MB", SMALLEST_LIMIT / 1_000_000));
        }
        Ok(Self(bytes))
    }
}

/// Stored values as a source that keeps to the limit, if there is one.
pub fn limited(stored: Stored, limit: Option<MemoryLimit>) -> Arc<dyn PixelSource> {
    let Some(MemoryLimit(limit)) = limit else {
        return Arc::new(stored);
    };
    let runs = stored.values().bytes().len() / RUN_BYTES + 2;
    let touched = (0..runs).map(|_| AtomicBool::new(false)).collect();
    let source = Arc::new(Limited { stored, limit: limit as usize, touched });
    let mut all = LIMITED.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|source| source.strong_count() > 0);
    all.push(Arc::downgrade(&source));
    source
}

/// The resident size of the process, where the system tells it.
fn resident_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok().map(|kib: usize| kib * 1024)
}

/// Hides the stored values from back ends, so that every read is seen.
///
/// Pages are given back once half the limit is resident. The other half is for what all threads
/// read until the next look, and for memory that is allocated later.
struct Limited {
    stored: Stored,
    limit: usize,
    /// Which runs of the values were read since they were last given back.
    touched: Vec<AtomicBool>,
}

impl Limited {
    /// The bytes that may become resident between two looks at the resident size.
    fn allowance(&self) -> usize {
        self.limit / 4 / (rayon::current_num_threads() + 1)
    }

    /// The most that reading from the `first` to the `last` of these places can make resident,
    /// besides the values themselves.
    fn surroundings(&self, [first, last]: [usize; 2]) -> usize {
        let values = self.stored.values();
        let is_new = |&offset: &usize| {
            let run = (values.bytes().as_ptr() as usize % RUN_BYTES + offset * values.dtype().size()) / RUN_BYTES;
            !self.touched[run].load(Relaxed) && !self.touched[run].swap(true, Relaxed)
        };
        let runs = if cfg!(target_os = "linux") { [first, last].into_iter().filter(is_new).count() } else { 0 };
        NEIGHBOURHOOD_BYTES + runs * RUN_BYTES
    }

    /// Accounts for a read, and makes room if it is time to.
    fn charge(&self, cells: &[usize], pixels: &Range<usize>) {
        static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
        let [start, end] = [pixels.start, pixels.end - 1].map(|pixel| self.stored.pixel_offset(pixel));
        let around = |cells: &[usize]| {
            self.surroundings([
                self.stored.cell_offset(cells[0]) + start,
                self.stored.cell_offset(cells[cells.len() - 1]) + end,
            ])
        };
        let stretches = cells.chunks(if self.is_compact(cells) { cells.len() } else { 1 });
        let bytes =
            cells.len() * pixels.len() * self.stored.values().dtype().size() + stretches.map(around).sum::<usize>();
        if UNCHECKED.fetch_add(bytes, Relaxed) + bytes < self.allowance() {
            return;
        }
        UNCHECKED.store(0, Relaxed);
        // Under the lock, so that two threads do not both give back what one has read again.
        let all = LIMITED.lock().unwrap_or_else(PoisonError::into_inner);
        if resident_bytes().is_none_or(|resident| resident > self.limit / 2) {
            all.iter().filter_map(Weak::upgrade).for_each(|source| source.evict());
        }
    }

    /// Whether these cells of a pixel lie close together.
    fn is_compact(&self, cells: &[usize]) -> bool {
        let span = self.stored.cell_offset(cells[0]).abs_diff(self.stored.cell_offset(cells[cells.len() - 1]));
        span * self.stored.values().dtype().size() < RUN_BYTES
    }
}

impl PixelSource for Limited {
    fn read_planes(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        let group = if self.is_compact(cells) { cells.len() } else { self.allowance().div_ceil(RUN_BYTES) };
        for (cells, out) in cells.chunks(group).zip(out.chunks_mut(group * pixels.len())) {
            self.stored.read_planes(cells, pixels.clone(), out);
            self.charge(cells, &pixels);
        }
    }

    fn read_rows(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        if self.is_compact(cells) {
            self.stored.read_rows(cells, pixels.clone(), out);
            self.charge(cells, &pixels);
        } else {
            let mut planes = vec![0.0; out.len()];
            self.read_planes(cells, pixels.clone(), &mut planes);
            transpose(&planes, pixels.len(), out);
        }
    }

    fn lend_planes(&self, cells: &[usize], pixels: Range<usize>) -> Option<Vec<&[f32]>> {
        // A borrower touches all cells before it is heard from again.
        let at_once = rayon::current_num_threads() * cells.len() * (RUN_BYTES + pixels.len() * size_of::<f32>());
        let planes = self.stored.planes(cells).filter(|_| at_once <= self.limit / 8 * 3)?;
        self.charge(cells, &pixels);
        Some(planes)
    }

    fn evict(&self) {
        self.touched.iter().for_each(|touched| touched.store(false, Relaxed));
        self.stored.evict();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units_in_any_case() {
        let sizes = [("1GB", 1_000_000_000), ("1.5 gib", 3 << 29), ("500M", 500_000_000), ("300000000", 300_000_000)];
        for (text, bytes) in sizes {
            assert_eq!(text.parse(), Ok(MemoryLimit(bytes)));
        }
        for bad in ["", "GB", "1XB", "-1GB", "10MB", "nan"] {
            assert!(bad.parse::<MemoryLimit>().is_err(), "{bad}");
        }
    }
}
