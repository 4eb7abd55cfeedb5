//! Hints that memory will be read. They do nothing on processors other than x86-64.

/// Fetches the line at `address` into the nearest cache.
#[inline(always)]
pub fn soon<T>(address: *const T) {
    hint::<3>(address.cast());
}

/// Fetches the line at `address` into the second cache, which holds a whole tile.
#[inline(always)]
pub fn later<T>(address: *const T) {
    hint::<2>(address.cast());
}

#[inline(always)]
fn hint<const LOCALITY: i32>(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 processor has SSE.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<LOCALITY>(_address);
    }
}
