//! Memory for decoded values, which moves to a temporary file when there are too many.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Mmap, MmapMut};

use super::{Dtype, Element, Storage, Values};
use crate::{Error, Result};

/// The bytes of a mapped file that sequential work touches before it gives them back.
pub const RESIDENT_BYTES: usize = 32 << 20;

static HEAP_LIMIT: AtomicUsize = AtomicUsize::new(u32::MAX as usize);
static HEAP_USED: AtomicUsize = AtomicUsize::new(0);

/// Sets how many bytes all [`Buffer`]s of this process may hold in memory together: 4 GiB at first.
/// A buffer that would pass the limit lies in a temporary file instead.
pub fn set_heap_limit(bytes: usize) {
    HEAP_LIMIT.store(bytes, Relaxed);
}

/// The limit of [`set_heap_limit`], which other large holders of values keep to as well.
pub fn heap_limit() -> usize {
    HEAP_LIMIT.load(Relaxed)
}

/// Values being written. They start as zeros, and become [`Values`] without a copy.
pub struct Buffer {
    map: MmapMut,
    dtype: Dtype,
    in_file: bool,
    written_since_eviction: usize,
}

impl Buffer {
    /// Room for `len` values.
    pub fn zeroed(dtype: Dtype, len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(dtype.size());
        let fits = |used: usize| used.checked_add(bytes).filter(|&total| total <= HEAP_LIMIT.load(Relaxed));
        if HEAP_USED.fetch_update(Relaxed, Relaxed, fits).is_err() {
            return Self::in_file(dtype, bytes);
        }
        let map = MmapMut::map_anon(bytes).map_err(|error| {
            HEAP_USED.fetch_sub(bytes, Relaxed);
            Error::failed(format!("no memory for {} MB of values ({error}); set --memory", bytes / 1_000_000))
        })?;
        Ok(Self { map, dtype, in_file: false, written_since_eviction: 0 })
    }

    fn in_file(dtype: Dtype, bytes: usize) -> Result<Self> {
        let map = tempfile::tempfile().and_then(|file| {
            reserve(&file, bytes as u64)?;
            // SAFETY: the file has no name, so nothing else can change it.
            unsafe { MmapMut::map_mut(&file) }
        });
        let map = map.map_err(|error| {
            Error::failed(format!(
                "no room for {} MB of values in {} ({error}); set TMPDIR to a folder on a larger disk",
                bytes / 1_000_000,
                std::env::temp_dir().display()
            ))
        })?;
        Ok(Self { map, dtype, in_file: true, written_since_eviction: 0 })
    }

    /// The values' type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The values' bytes.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map
    }

    /// The values.
    ///
    /// # Panics
    /// If `T` is not their type.
    pub fn slice_mut<T: Element>(&mut self) -> &mut [T] {
        assert_eq!(T::DTYPE, self.dtype);
        bytemuck::cast_slice_mut(&mut self.map)
    }

    /// The `len` bytes from `offset`, to be written. Filling a buffer through this call, piece by
    /// piece, keeps little of a temporary file in memory.
    pub fn piece_mut(&mut self, offset: usize, len: usize) -> &mut [u8] {
        self.count_writes(len);
        &mut self.map[offset..offset + len]
    }

    /// Says that writes to a stretch of `bytes` follow, and evicts when those have added up.
    pub fn count_writes(&mut self, bytes: usize) {
        self.written_since_eviction += bytes;
        if self.written_since_eviction > RESIDENT_BYTES {
            self.evict();
            self.written_since_eviction = bytes;
        }
    }

    /// Gives resident pages back to the system, if the values lie in a file.
    pub fn evict(&self) {
        #[cfg(unix)]
        if self.in_file {
            // SAFETY: the mapping is shared, so the file keeps what was written. It is only advice.
            let _ = unsafe { self.map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

/// Claims the disk space now: running out of it under a mapping would kill the process.
fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes.max(1)) {
        Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    file.set_len(bytes)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.in_file {
            HEAP_USED.fetch_sub(self.map.len(), Relaxed);
        }
    }
}

impl Storage for Buffer {
    fn bytes(&self) -> &[u8] {
        &self.map
    }

    fn evict(&self) {
        Buffer::evict(self);
    }
}

impl From<Buffer> for Values {
    fn from(buffer: Buffer) -> Self {
        buffer.evict();
        let (bytes, dtype) = (0..buffer.map.len(), buffer.dtype);
        Self::view(Arc::new(buffer), bytes, dtype).expect("mappings are aligned")
    }
}

impl Storage for Mmap {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn evict(&self) {
        // SAFETY: the mapping is read-only, so its pages come back from the file. It is only advice.
        #[cfg(unix)]
        let _ = unsafe { self.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_loses_nothing_in_memory_or_in_a_file() {
        for buffer in [Buffer::zeroed(Dtype::U32, 5000), Buffer::in_file(Dtype::U32, 20_000)] {
            let mut buffer = buffer.unwrap();
            buffer.slice_mut::<u32>()[4321] = 7;
            buffer.evict();
            let values = Values::from(buffer);
            values.evict();
            assert_eq!(values.len(), 5000);
            assert_eq!(values.slice::<u32>()[4320..4323], [0, 7, 0]);
        }
    }
}
