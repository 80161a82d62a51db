//! Order statistics of values in memory.

use super::value::Value;

/// The values at `ranks`, which ascend and count from 0. Reorders `values`.
pub fn select<T: Value>(values: &mut [T], ranks: &[u64]) -> Vec<T> {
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

/// The middle one of at least one value, and the higher of two middle ones. Reorders them.
pub fn high_median<T: Value>(values: &mut [T]) -> T {
    *values.select_nth_unstable_by(values.len() / 2, T::order).1
}
