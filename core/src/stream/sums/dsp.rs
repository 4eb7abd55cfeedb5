//! The sums on the Cortex-M DSP extension, two samples an instruction.
//!
//! The intrinsics are unstable, and the loops need registers that inline assembly may not name, so
//! each is a whole function. It takes pairs in unrolled blocks, then one at a time.

use core::arch::naked_asm;

use super::plain;

/// A function that runs `$block` for every `$pairs` pairs and `$single` for each one left, with
/// the count in `$count`.
macro_rules! over_pairs {
    ($count:literal, $pairs:literal, [$($before:literal),*], [$($block:literal),*], [$($single:literal),*], [$($after:literal),*]) => {
        naked_asm!(
            "push {{r4-r11, lr}}",
            $($before,)*
            concat!("subs ", $count, ", #", $pairs),
            "blo 3f",
            "2:",
            $($block,)*
            concat!("subs ", $count, ", #", $pairs),
            "bhs 2b",
            "3:",
            concat!("adds ", $count, ", #", $pairs),
            "beq 5f",
            "4:",
            $($single,)*
            concat!("subs ", $count, ", #1"),
            "bne 4b",
            "5:",
            $($after,)*
            "pop {{r4-r11, pc}}",
        )
    };
}

/// `SMLALD` adds into 64 bits. `SMLAD` would overflow on a single pair at full scale.
#[unsafe(naked)]
unsafe extern "C" fn dot_pairs(samples: *const u32, weights: *const u32, count: usize) -> i64 {
    over_pairs!(
        "r2",
        32,
        ["mov r12, #0", "mov lr, #0"],
        [
            ".rept 8",
            "ldm r0!, {{r3-r6}}",
            "ldm r1!, {{r7-r10}}",
            "smlald r12, lr, r3, r7",
            "smlald r12, lr, r4, r8",
            "smlald r12, lr, r5, r9",
            "smlald r12, lr, r6, r10",
            ".endr"
        ],
        ["ldr r3, [r0], #4", "ldr r7, [r1], #4", "smlald r12, lr, r3, r7"],
        ["mov r0, r12", "mov r1, lr"]
    )
}

#[unsafe(naked)]
unsafe extern "C" fn square_pairs(samples: *const u32, count: usize) -> i64 {
    over_pairs!(
        "r1",
        32,
        ["mov r12, #0", "mov lr, #0"],
        [
            ".rept 4",
            "ldm r0!, {{r2-r9}}",
            ".irp pair, r2, r3, r4, r5, r6, r7, r8, r9",
            "smlald r12, lr, \\pair, \\pair",
            ".endr",
            ".endr"
        ],
        ["ldr r2, [r0], #4", "smlald r12, lr, r2, r2"],
        ["mov r0, r12", "mov r1, lr"]
    )
}

#[unsafe(naked)]
unsafe extern "C" fn sum_pairs(samples: *const u32, count: usize) -> i32 {
    over_pairs!(
        "r1",
        32,
        ["mov r12, #0", "mov lr, #0x00010001"],
        [
            ".rept 4",
            "ldm r0!, {{r2-r9}}",
            ".irp pair, r2, r3, r4, r5, r6, r7, r8, r9",
            "smlad r12, \\pair, lr, r12",
            ".endr",
            ".endr"
        ],
        ["ldr r2, [r0], #4", "smlad r12, r2, lr, r12"],
        ["mov r0, r12"]
    )
}

/// The largest even sample and the largest odd one. `SSUB16` sets the flags by which `SEL` picks.
#[unsafe(naked)]
unsafe extern "C" fn largest_pair(samples: *const u32, count: usize) -> u32 {
    over_pairs!(
        "r1",
        32,
        ["mov r12, #0x80008000"],
        [
            ".rept 4",
            "ldm r0!, {{r2-r9}}",
            ".irp pair, r2, r3, r4, r5, r6, r7, r8, r9",
            "ssub16 lr, \\pair, r12",
            "sel r12, \\pair, r12",
            ".endr",
            ".endr"
        ],
        ["ldr r2, [r0], #4", "ssub16 lr, r2, r12", "sel r12, r2, r12"],
        ["mov r0, r12"]
    )
}

/// The aligned pairs, and the samples before and after them, or `absent` where there is none.
#[inline(always)]
fn split(samples: &[i16], absent: i16) -> (&[u32], [i16; 2]) {
    // SAFETY: any two `i16` make a valid `u32`.
    let (head, pairs, tail) = unsafe { samples.align_to() };
    (pairs, [head, tail].map(|end| end.first().copied().unwrap_or(absent)))
}

#[inline(always)]
pub fn dot(samples: &[i16], weights: &[i16]) -> i64 {
    let (x, w) = (samples.as_ptr().cast::<u32>(), weights.as_ptr().cast::<u32>());
    if !(x.is_aligned() && w.is_aligned() && samples.len() == weights.len()) {
        return plain::dot(samples, weights);
    }
    let even = samples.len() & !1;
    // SAFETY: both slices hold that many aligned pairs.
    plain::dot(&samples[even..], &weights[even..]) + unsafe { dot_pairs(x, w, even / 2) }
}

#[inline(always)]
pub fn squares(samples: &[i16]) -> i64 {
    let (pairs, ends) = split(samples, 0);
    // SAFETY: the function reads only `pairs`.
    plain::squares(&ends) + unsafe { square_pairs(pairs.as_ptr(), pairs.len()) }
}

#[inline(always)]
pub fn sum(samples: &[i16]) -> i32 {
    let (pairs, ends) = split(samples, 0);
    // SAFETY: the function reads only `pairs`.
    plain::sum(&ends) + unsafe { sum_pairs(pairs.as_ptr(), pairs.len()) }
}

#[inline(always)]
pub fn largest(samples: &[i16]) -> i16 {
    let (pairs, ends) = split(samples, i16::MIN);
    // SAFETY: the function reads only `pairs`.
    let pair = unsafe { largest_pair(pairs.as_ptr(), pairs.len()) };
    plain::largest(&[ends[0], ends[1], pair as i16, (pair >> 16) as i16])
}
