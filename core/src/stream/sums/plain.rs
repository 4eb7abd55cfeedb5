//! The sums in plain Rust, for the host and as the reference for the assembly.

#[inline]
pub fn dot(samples: &[i16], weights: &[i16]) -> i64 {
    samples.iter().zip(weights).map(|(&x, &w)| i64::from(i32::from(x) * i32::from(w))).sum()
}

#[inline]
pub fn sum(samples: &[i16]) -> i32 {
    samples.iter().map(|&x| i32::from(x)).sum()
}

#[inline]
pub fn squares(samples: &[i16]) -> i64 {
    dot(samples, samples)
}

#[inline]
pub fn sum_and_squares(samples: &[i16]) -> (i32, i64) {
    (sum(samples), squares(samples))
}

#[inline]
pub fn largest(samples: &[i16]) -> i16 {
    samples.iter().fold(i16::MIN, |largest, &x| largest.max(x))
}
