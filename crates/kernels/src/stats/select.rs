//! Order statistics of values in memory.

use std::ops::Range;

use crate::numeric::native::NativeNumeric;

/// Returns the values at `ranks`, which ascend and count from 0. Reorders `values`.
pub fn select<T: NativeNumeric>(values: &mut [T], ranks: &[u64]) -> Vec<T> {
    place(values, 0, ranks);
    ranks.iter().map(|&rank| values[rank as usize]).collect()
}

/// Moves the values at `ranks` to their sorted positions in `values`, whose first has the rank `first`. It starts with
/// the rank nearest to the middle, so that the parts shrink quickly however many ranks there are.
fn place<T: NativeNumeric>(values: &mut [T], first: u64, ranks: &[u64]) {
    let middle = first + values.len() as u64 / 2;
    let Some(&rank) = ranks.iter().min_by_key(|rank| rank.abs_diff(middle)) else { return };
    let (below, _, above) = values.select_nth_unstable_by((rank - first) as usize, T::order);
    place(below, first, &ranks[..ranks.partition_point(|&other| other < rank)]);
    place(above, rank + 1, &ranks[ranks.partition_point(|&other| other <= rank)..]);
}

/// Returns the median of at least one value, or the higher of the two middle values. Reorders `values`.
pub fn high_median<T: NativeNumeric>(values: &mut [T]) -> T {
    *values.select_nth_unstable_by(values.len() / 2, T::order).1
}

/// Returns the first index in `indices` for which `holds` is true, or the end of the range if there is none. `holds`
/// must be true for all later indices too. The search is quick if the result is near `guess`.
#[inline(always)]
pub fn first_from(guess: usize, indices: Range<usize>, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (indices.start, indices.end);
    let (mut probe, mut step) = (guess.min(high.saturating_sub(1)).max(low), 1);
    while low < high {
        if holds(probe) {
            high = probe;
            probe = probe.saturating_sub(step).max(low.midpoint(high));
        } else {
            low = probe + 1;
            probe = (probe + step).min(low.midpoint(high));
        }
        step = (2 * step).min(indices.end);
    }
    low
}
