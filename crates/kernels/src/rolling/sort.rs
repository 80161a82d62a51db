//! Fast parallel sorting of rows by a key.

use std::cmp::Ordering;
use std::ops::Range;

use crate::features::PARALLEL_VALUES;

/// Maps a float to an integer that sorts in the same order.
#[inline(always)]
pub fn sortable(value: f64) -> u64 {
    let bits = value.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

/// Sorts unstably on all threads. The standard library's sort is twice as fast as Rayon's, so each thread runs it on
/// one partition.
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Copy + Send + Sync) {
    in_shares(items, rayon::current_num_threads(), key, |share| share.sort_unstable_by_key(key));
}

/// Splits the items into `shares` partitions by key range, and calls `sort` on each.
fn in_shares<T: Send, K: Ord>(
    items: &mut [T],
    shares: usize,
    key: impl Fn(&T) -> K + Copy + Send + Sync,
    sort: impl Fn(&mut [T]) + Copy + Send + Sync,
) {
    if items.is_sorted_by_key(key) {
        return;
    }
    if shares == 1 || items.len() < PARALLEL_VALUES {
        return sort(items);
    }
    let (lower, _, upper) = items.select_nth_unstable_by_key(items.len() / shares * (shares / 2), key);
    rayon::join(|| in_shares(lower, shares / 2, key, sort), || in_shares(upper, shares.div_ceil(2), key, sort));
}

/// Sorts by all but the `ignored` lowest bits. Skipping those saves passes, which makes this twice as fast as a general
/// sort.
fn radix_sort(keys: &mut [u64], ignored: u32) {
    const BITS: usize = 9;
    if keys.len() < 4 << BITS {
        return keys.sort_unstable();
    }
    let digit = |key: u64, shift: u32| (key >> shift) as usize % (1 << BITS);
    let (mut scratch, mut is_in_scratch) = (vec![0; keys.len()], false);
    for shift in (ignored..u64::BITS).step_by(BITS) {
        let (from, to) = if is_in_scratch { (&*scratch, &mut *keys) } else { (&*keys, &mut *scratch) };
        let (mut places, mut start) = ([0u32; 1 << BITS], 0);
        from.iter().for_each(|&key| places[digit(key, shift)] += 1);
        if places.contains(&(from.len() as u32)) {
            continue;
        }
        places.iter_mut().for_each(|index| (*index, start) = (start, start + *index));
        for &key in from {
            let index = &mut places[digit(key, shift)];
            to[*index as usize] = key;
            *index += 1;
        }
        is_in_scratch = !is_in_scratch;
    }
    if is_in_scratch {
        keys.copy_from_slice(&scratch);
    }
}

/// A sorted permutation of row indices, with its ties.
pub struct Order {
    pub rows: Vec<u32>,
    /// The positions in `rows` of each run of two or more equal rows.
    pub ties: Vec<Range<usize>>,
}

impl Order {
    /// Sorts the rows by `keys`, and breaks ties by `compare`, which must be consistent with the keys.
    ///
    /// Bare integers sort twice as fast as pairs, so the lowest bits of each key are replaced by its row index.
    pub fn by(mut keys: Vec<u64>, threads: usize, compare: impl Fn(u32, u32) -> Ordering) -> Self {
        let row_bits = (keys.len() as u64).next_power_of_two() - 1;
        keys.iter_mut().zip(0..).for_each(|(key, row)| *key = *key & !row_bits | row);
        in_shares(&mut keys, threads, |&key| key, |share| radix_sort(share, row_bits.count_ones()));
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

    /// Returns the first row of each distinct value, in sorted order.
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
    fn any_number_of_threads_finds_the_order_and_the_ties() {
        for (threads, scale) in [(1, 1), (1, 1 << 20), (2, 1 << 47), (3, 1 << 30), (7, 999_999_937)] {
            // A step that shares no factor with the length visits every number once, and so every half twice.
            let halves: Vec<u64> = (0..100_000).map(|row| row * 7919 % 100_000 / 2).collect();
            let keys = halves.iter().map(|half| half * scale).collect();
            let order = Order::by(keys, threads, |a, b| halves[a as usize].cmp(&halves[b as usize]));
            assert!(order.rows.iter().map(|&row| halves[row as usize]).eq((0..100_000).map(|index| index / 2)));
            assert!(order.ties.into_iter().eq((0..50_000).map(|half| 2 * half..2 * half + 2)));
        }
    }
}
