//! Keeps the resident pages of mapped files under a limit, so that solvers need know nothing of it.

use std::fs::File;
use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::Serialize;

use super::scan::transpose;
use crate::pixels::{PixelSource, Stored};

/// Below this, the program and a solver's buffers leave no room for data.
const SMALLEST_LIMIT: u64 = 200_000_000;
/// Touching one value can map this much of a file: the page cache keeps runs of pages together.
const RUN_BYTES: u64 = 2 << 20;
/// What touching a value is taken to map on systems that do not tell the resident size.
const PAGE_BYTES: u64 = 16 << 10;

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
    let source = Arc::new(Limited { stored, limit, status: File::open("/proc/self/status").ok() });
    let mut all = LIMITED.lock().unwrap_or_else(PoisonError::into_inner);
    all.retain(|source| source.strong_count() > 0);
    all.push(Arc::downgrade(&source));
    source
}

/// Hides the stored values from back ends, so that every read is seen.
struct Limited {
    stored: Stored,
    limit: u64,
    /// Where Linux tells the resident size.
    status: Option<File>,
}

impl Limited {
    /// The bytes that may become resident between two checks. Half the limit is kept free for
    /// those of all threads, and for memory that is allocated later.
    fn allowance(&self) -> u64 {
        self.limit / 4 / (rayon::current_num_threads() as u64 + 1)
    }

    fn resident_bytes(&self) -> Option<u64> {
        #[cfg(unix)]
        {
            let mut text = [0; 4096];
            let len = std::os::unix::fs::FileExt::read_at(self.status.as_ref()?, &mut text, 0).ok()?;
            let text = String::from_utf8_lossy(&text[..len]);
            text.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok().map(|kib: u64| kib * 1024)
        }
        #[cfg(not(unix))]
        self.status.as_ref().and(None)
    }

    /// Accounts for a read of `values` that lie in `stretches` separate places.
    fn charge(&self, values: usize, stretches: usize) {
        static UNCHECKED: AtomicU64 = AtomicU64::new(0);
        let slack = if self.status.is_some() { RUN_BYTES } else { PAGE_BYTES };
        let bytes = (values * self.stored.values().dtype().size()) as u64 + stretches as u64 * slack;
        if UNCHECKED.fetch_add(bytes, Ordering::Relaxed) + bytes < self.allowance() {
            return;
        }
        UNCHECKED.store(0, Ordering::Relaxed);
        if self.resident_bytes().is_none_or(|resident| resident > self.limit / 2) {
            let all = LIMITED.lock().unwrap_or_else(PoisonError::into_inner);
            // Another thread may have made room meanwhile.
            if self.resident_bytes().is_none_or(|resident| resident > self.limit / 2) {
                all.iter().filter_map(Weak::upgrade).for_each(|source| source.evict());
            }
        }
    }

    /// Whether these cells of a pixel lie close together.
    fn is_compact(&self, cells: &[usize]) -> bool {
        let span = self.stored.cell_offset(cells[0]).abs_diff(self.stored.cell_offset(cells[cells.len() - 1]));
        ((span * self.stored.values().dtype().size()) as u64) < RUN_BYTES
    }
}

impl PixelSource for Limited {
    fn read_planes(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        let compact = self.is_compact(cells);
        let group = if compact { cells.len() } else { self.allowance().div_ceil(RUN_BYTES) as usize };
        for (cells, out) in cells.chunks(group).zip(out.chunks_mut(group * pixels.len())) {
            self.stored.read_planes(cells, pixels.clone(), out);
            self.charge(out.len(), if compact { 1 } else { cells.len() });
        }
    }

    fn read_rows(&self, cells: &[usize], pixels: Range<usize>, out: &mut [f32]) {
        if self.is_compact(cells) {
            self.stored.read_rows(cells, pixels, out);
            self.charge(out.len(), 1);
        } else {
            let mut planes = vec![0.0; out.len()];
            self.read_planes(cells, pixels.clone(), &mut planes);
            transpose(&planes, pixels.len(), out);
        }
    }

    fn evict(&self) {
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
