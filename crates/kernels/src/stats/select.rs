//! Order statistics of values in memory.

use std::ops::Range;

use crate::numeric::native::NativeNumeric;

/// Returns the values at `ranks`, which ascend and count from 0. Reorders `values`.
pub fn select<T: NativeNumeric>(values: &mut [T], ranks: &[u64]) -> Vec<T> {
    // Everything before `settled` is at most everything from there on.
    let mut settled = 0;
    let found = ranks.iter().map(|&rank| {
        let rank = rank as usize;
        if rank >= settled {
            values[settled..].select_nth_unstable_by(rank - settled, T::order);
            settled = rank + 1;
        }
        values[rank]
    });
    found.collect()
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
