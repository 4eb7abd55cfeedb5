//! The ways to deal observations into groups of given sizes: all of them, or a seeded draw.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::{Progress, Result};

/// The most assignments that are enumerated.
pub const MAX_EXACT: usize = 1_000_000;
/// Draws from one stream of random numbers. It is fixed, so that threads change nothing.
const BATCH: usize = 256;

/// Whether there are few enough assignments to enumerate.
pub(super) fn are_few(sizes: &[usize]) -> bool {
    let within_group = sizes.iter().flat_map(|&size| 1..=size);
    let multinomial = within_group.zip(1..).fold(1.0, |count, (dealt, total)| count * f64::from(total) / dealt as f64);
    multinomial.round() <= MAX_EXACT as f64
}

/// The statistic of every assignment.
pub(super) fn all(sizes: &[usize], mut statistic: impl FnMut(&[usize]) -> f64) -> Vec<f64> {
    let mut groups = first(sizes);
    let mut statistics = vec![statistic(&groups)];
    // The next arrangement in lexicographic order.
    while let Some(pivot) = groups.windows(2).rposition(|pair| pair[0] < pair[1]) {
        groups[pivot + 1..].reverse();
        let successor = pivot + 1 + groups[pivot + 1..].partition_point(|&group| group <= groups[pivot]);
        groups.swap(pivot, successor);
        statistics.push(statistic(&groups));
    }
    statistics
}

/// The statistic of `count` random assignments.
pub(super) fn drawn(
    sizes: &[usize],
    count: usize,
    seed: u64,
    statistic: impl Fn(&[usize]) -> f64 + Sync,
    progress: &dyn Progress,
) -> Result<Vec<f64>> {
    progress.stage("Permuting", Some(count as u64));
    let mut statistics = vec![0.0; count];
    statistics.par_chunks_mut(BATCH).enumerate().try_for_each(|(batch, statistics)| {
        let mut random = Pcg64Mcg::seed_from_u64(seed ^ ((batch as u64) << 32));
        let mut groups = first(sizes);
        for value in statistics.iter_mut() {
            groups.shuffle(&mut random);
            *value = statistic(&groups);
        }
        progress.step(statistics.len() as u64)
    })?;
    Ok(statistics)
}

fn first(sizes: &[usize]) -> Vec<usize> {
    sizes.iter().enumerate().flat_map(|(group, &size)| std::iter::repeat_n(group, size)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_assignment_comes_once() {
        for (sizes, count) in [(&[10, 5][..], 3003), (&[2, 3, 4], 1260), (&[2, 2], 6)] {
            let mut seen = HashSet::new();
            assert_eq!(all(sizes, |groups| f64::from(seen.insert(groups.to_vec()))), vec![1.0; count]);
        }
        assert!(are_few(&[11, 11]) && !are_few(&[11, 12]) && !are_few(&[5000, 5000]));
    }
}
