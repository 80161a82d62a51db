//! Sorting rows by a key, quickly.

use std::cmp::Ordering;

use rayon::prelude::*;

/// Bits that sort as the value does.
#[inline(always)]
pub fn sortable(value: f64) -> u64 {
    let bits = value.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

/// Rows in some order.
pub struct Order {
    pub rows: Vec<u32>,
    /// For each place, whether its row equals the one before.
    pub repeats: Vec<bool>,
}

impl Order {
    /// By `keys`, and among equal keys by `compare`, which must not contradict them.
    ///
    /// Bare integers sort twice as fast as pairs, so each key gives up its last bits to its row.
    pub fn by(mut keys: Vec<u64>, in_parallel: bool, compare: impl Fn(u32, u32) -> Ordering) -> Self {
        let row_bits = (keys.len() as u64).next_power_of_two() - 1;
        keys.iter_mut().zip(0..).for_each(|(key, row)| *key = *key & !row_bits | row);
        if in_parallel {
            keys.par_sort_unstable()
        } else {
            keys.sort_unstable()
        }
        let mut rows: Vec<u32> = keys.iter().map(|key| (key & row_bits) as u32).collect();
        let (mut repeats, mut first) = (vec![false; rows.len()], 0);
        for run in keys.chunk_by(|a, b| a ^ b <= row_bits) {
            if run.len() > 1 {
                rows[first..first + run.len()].sort_unstable_by(|&a, &b| compare(a, b));
                for place in first + 1..first + run.len() {
                    repeats[place] = compare(rows[place - 1], rows[place]).is_eq();
                }
            }
            first += run.len();
        }
        Self { rows, repeats }
    }
}
