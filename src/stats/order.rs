//! Sorting rows by a key, quickly.

use std::cmp::Ordering;
use std::ops::Range;

use super::points::PARALLEL_VALUES;

/// Bits that sort as the value does.
#[inline(always)]
pub fn sortable(value: f64) -> u64 {
    let bits = value.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

/// Unstable, on all threads. The standard library's sort is twice as fast as Rayon's, so each thread gets a share.
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Copy + Send + Sync) {
    sort_in_shares(items, rayon::current_num_threads(), key);
}

fn sort_in_shares<T: Send, K: Ord>(items: &mut [T], shares: usize, key: impl Fn(&T) -> K + Copy + Send + Sync) {
    if shares == 1 || items.len() < PARALLEL_VALUES || items.is_sorted_by_key(key) {
        return items.sort_unstable_by_key(key);
    }
    let (lower, _, upper) = items.select_nth_unstable_by_key(items.len() / shares * (shares / 2), key);
    rayon::join(|| sort_in_shares(lower, shares / 2, key), || sort_in_shares(upper, shares.div_ceil(2), key));
}

/// Rows in some order.
pub struct Order {
    pub rows: Vec<u32>,
    /// The places of each run of two or more equal rows.
    pub ties: Vec<Range<usize>>,
}

impl Order {
    /// By `keys`, and among equal keys by `compare`, which must not contradict them.
    ///
    /// Bare integers sort twice as fast as pairs, so each key gives up its last bits to its row.
    pub fn by(mut keys: Vec<u64>, threads: usize, compare: impl Fn(u32, u32) -> Ordering) -> Self {
        let row_bits = (keys.len() as u64).next_power_of_two() - 1;
        keys.iter_mut().zip(0..).for_each(|(key, row)| *key = *key & !row_bits | row);
        sort_in_shares(&mut keys, threads, |&key| key);
        let mut rows: Vec<u32> = keys.iter().map(|key| (key & row_bits) as u32).collect();
        let (mut ties, mut first) = (Vec::new(), 0);
        let is_alike = |pair: &[u64]| pair[0] ^ pair[1] <= row_bits;
        while let Some(alone) = keys[first..].windows(2).position(is_alike) {
            first += alone;
            let length = 1 + keys[first..].windows(2).take_while(|pair| is_alike(pair)).count();
            let alike = &mut rows[first..first + length];
            alike.sort_unstable_by(|&a, &b| compare(a, b));
            for equal in alike.chunk_by(|&a, &b| compare(a, b).is_eq()) {
                ties.extend((equal.len() > 1).then(|| first..first + equal.len()));
                first += equal.len();
            }
        }
        Self { rows, ties }
    }

    /// The first row of each value, in order.
    pub fn firsts(&self) -> Vec<u32> {
        let (mut firsts, mut next) = (Vec::new(), 0);
        for ties in &self.ties {
            firsts.extend(&self.rows[next..=ties.start]);
            next = ties.end;
        }
        firsts.extend(&self.rows[next..]);
        firsts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_threads_sorts() {
        for threads in [1, 2, 3, 7] {
            // A step that shares no factor with the length visits every number once.
            let mut numbers: Vec<u64> = (0..100_000).map(|place| place * 7919 % 100_000).collect();
            sort_in_shares(&mut numbers, threads, |&number| number);
            assert!(numbers.into_iter().eq(0..100_000));
        }
    }
}
