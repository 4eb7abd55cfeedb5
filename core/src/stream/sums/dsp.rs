//! The sums on the Cortex-M DSP extension, two samples an instruction.
//!
//! The intrinsics are unstable, and the loops need registers that inline assembly may not name, so
//! each is a whole function. `SMLALD` adds into 64 bits; `SMLAD` would overflow on the products of
//! a single pair at full scale.

use core::arch::naked_asm;

/// The body of a function that applies `$step` to each `\pair` of the `r1` samples at `r0`, 64
/// samples at a time where it can. A lone sample at either end is paired with `$filler`.
macro_rules! fold_pairs {
    (filler: $filler:literal, before: [$($before:literal),*], step: [$($step:literal),*], after: [$($after:literal),*]) => {
        naked_asm!(
            "push {{r4-r11, lr}}",
            $($before,)*
            "cmp r1, #0",
            "beq 7f",
            "tst r0, #2",
            "beq 2f",
            "ldrh r2, [r0], #2",
            concat!("movt r2, #", $filler),
            ".irp pair, r2", $($step,)* ".endr",
            "subs r1, #1",
            "2: subs r1, #64",
            "blo 4f",
            "3:",
            ".rept 4",
            "ldm r0!, {{r2-r9}}",
            ".irp pair, r2, r3, r4, r5, r6, r7, r8, r9", $($step,)* ".endr",
            ".endr",
            "subs r1, #64",
            "bhs 3b",
            "4: adds r1, #62",
            "bcc 6f",
            "5: ldr r2, [r0], #4",
            ".irp pair, r2", $($step,)* ".endr",
            "subs r1, #2",
            "bhs 5b",
            "6: tst r1, #1",
            "beq 7f",
            "ldrh r2, [r0]",
            concat!("movt r2, #", $filler),
            ".irp pair, r2", $($step,)* ".endr",
            "7:",
            $($after,)*
            "pop {{r4-r11, pc}}",
        )
    };
}

#[unsafe(naked)]
unsafe extern "C" fn fold_sum(samples: *const i16, len: usize) -> i32 {
    fold_pairs!(
        filler: 0,
        before: ["mov r10, #0", "mov r11, #0x00010001"],
        step: ["smlad r10, \\pair, r11, r10"],
        after: ["mov r0, r10"]
    )
}

#[unsafe(naked)]
unsafe extern "C" fn fold_squares(samples: *const i16, len: usize) -> i64 {
    fold_pairs!(
        filler: 0,
        before: ["mov r12, #0", "mov lr, #0"],
        step: ["smlald r12, lr, \\pair, \\pair"],
        after: ["mov r0, r12", "mov r1, lr"]
    )
}

#[unsafe(naked)]
unsafe extern "C" fn fold_both(samples: *const i16, len: usize, sum: &mut i32) -> i64 {
    fold_pairs!(
        filler: 0,
        before: ["push {{r2}}", "mov r10, #0", "mov r11, #0x00010001", "mov r12, #0", "mov lr, #0"],
        step: ["smlad r10, \\pair, r11, r10", "smlald r12, lr, \\pair, \\pair"],
        after: ["pop {{r2}}", "str r10, [r2]", "mov r0, r12", "mov r1, lr"]
    )
}

/// The largest in each half of a word. `SSUB16` sets the flags by which `SEL` picks.
#[unsafe(naked)]
unsafe extern "C" fn fold_largest(samples: *const i16, len: usize) -> u32 {
    fold_pairs!(
        filler: 0x8000,
        before: ["mov r12, #0x80008000"],
        step: ["ssub16 lr, \\pair, r12", "sel r12, \\pair, r12"],
        after: ["mov r0, r12"]
    )
}

#[unsafe(naked)]
unsafe extern "C" fn fold_products(samples: *const u32, weights: *const u32, len: usize) -> i64 {
    naked_asm!(
        "push {{r4-r10, lr}}",
        "mov r12, #0",
        "mov lr, #0",
        "subs r2, #64",
        "blo 3f",
        "2:",
        ".rept 8",
        "ldm r0!, {{r3-r6}}",
        "ldm r1!, {{r7-r10}}",
        "smlald r12, lr, r3, r7",
        "smlald r12, lr, r4, r8",
        "smlald r12, lr, r5, r9",
        "smlald r12, lr, r6, r10",
        ".endr",
        "subs r2, #64",
        "bhs 2b",
        "3: adds r2, #62",
        "bcc 5f",
        "4: ldr r3, [r0], #4",
        "ldr r7, [r1], #4",
        "smlald r12, lr, r3, r7",
        "subs r2, #2",
        "bhs 4b",
        "5: tst r2, #1",
        "beq 6f",
        "ldrh r3, [r0]",
        "ldrh r7, [r1]",
        "smlald r12, lr, r3, r7",
        "6: mov r0, r12",
        "mov r1, lr",
        "pop {{r4-r10, pc}}",
    )
}

/// Both slices must be aligned to four bytes.
#[inline(always)]
pub fn dot(samples: &[i16], weights: &[i16]) -> i64 {
    let (x, w) = (samples.as_ptr().cast::<u32>(), weights.as_ptr().cast::<u32>());
    assert!(x.is_aligned() && w.is_aligned() && samples.len() <= weights.len());
    // SAFETY: both slices are aligned, and hold that many values.
    unsafe { fold_products(x, w, samples.len()) }
}

#[inline(always)]
pub fn sum(samples: &[i16]) -> i32 {
    // SAFETY: the function reads only the slice.
    unsafe { fold_sum(samples.as_ptr(), samples.len()) }
}

#[inline(always)]
pub fn squares(samples: &[i16]) -> i64 {
    // SAFETY: the function reads only the slice.
    unsafe { fold_squares(samples.as_ptr(), samples.len()) }
}

#[inline(always)]
pub fn sum_and_squares(samples: &[i16]) -> (i32, i64) {
    let mut sum = 0;
    // SAFETY: the function reads only the slice.
    let squares = unsafe { fold_both(samples.as_ptr(), samples.len(), &mut sum) };
    (sum, squares)
}

#[inline(always)]
pub fn largest(samples: &[i16]) -> i16 {
    // SAFETY: the function reads only the slice.
    let halves = unsafe { fold_largest(samples.as_ptr(), samples.len()) };
    (halves as i16).max((halves >> 16) as i16)
}
