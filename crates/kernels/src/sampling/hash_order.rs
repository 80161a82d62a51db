//! An order of rows that looks random, but follows from their values alone.
//!
//! Samples and sums taken in this order do not depend on the order of the input. Equal rows are adjacent in it, so a
//! sample of its positions draws them in proportion to their number.

use rayon::prelude::*;

use crate::features::FeatureMatrix;
use crate::rolling::sort::Order;
use crate::simd::vectorised;

/// The rows of a matrix, ordered by the hashes of their values and then by the values themselves.
pub struct HashOrder<'a> {
    points: &'a FeatureMatrix,
    hashes: Vec<u64>,
}

impl<'a> HashOrder<'a> {
    pub fn new(points: &'a FeatureMatrix) -> Self {
        Self { points, hashes: hashes(points) }
    }

    pub fn order(&self) -> Order {
        Order::by(self.hashes.clone(), rayon::current_num_threads(), |a, b| self.points.compare(a, b))
    }

    /// Returns the indices of the rows at the given positions. Only the hash buckets that hold them are sorted.
    pub fn at(&self, places: &[usize]) -> Vec<u32> {
        let bits = (8 * places.len()).max(1 << 16).min(self.hashes.len()).max(2).ilog2();
        let bucket_of = |hash: u64| (hash >> (u64::BITS - bits)) as usize;
        let mut ends = vec![0u32; 1 << bits];
        self.hashes.iter().for_each(|&hash| ends[bucket_of(hash)] += 1);
        (1..ends.len()).for_each(|bucket| ends[bucket] += ends[bucket - 1]);
        let buckets: Vec<usize> =
            places.iter().map(|&index| ends.partition_point(|&end| end as usize <= index)).collect();
        let mut is_wanted = vec![false; ends.len()];
        buckets.iter().for_each(|&bucket| is_wanted[bucket] = true);

        let wanted =
            self.hashes.par_iter().enumerate().with_min_len(1 << 16).filter(|(_, hash)| is_wanted[bucket_of(**hash)]);
        let mut rows: Vec<(u64, u32)> = wanted.map(|(row, &hash)| (hash, row as u32)).collect();
        rows.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| self.points.compare(a.1, b.1)));
        // From here on, `ends` holds the number of rows in unwanted buckets up to each bucket.
        let (mut start, mut skipped) = (0, 0);
        for (end, is_wanted) in ends.iter_mut().zip(is_wanted) {
            skipped += if is_wanted { 0 } else { *end - start };
            (start, *end) = (*end, skipped);
        }
        places.iter().zip(buckets).map(|(index, bucket)| rows[index - ends[bucket] as usize].1).collect()
    }
}

pub fn hashes(points: &FeatureMatrix) -> Vec<u64> {
    const BLOCK: usize = 2048;
    let mut hashes = vec![0u64; points.len()];
    hashes.par_chunks_mut(BLOCK).enumerate().for_each(|(block, hashes)| {
        vectorised(
            #[inline(always)]
            move || {
                for column in &points.columns {
                    hashes
                        .iter_mut()
                        .zip(&column[block * BLOCK..])
                        .for_each(|(hash, value)| *hash = mixed(*hash ^ value.to_bits()));
                }
            },
        );
    });
    hashes
}

/// Returns at most `most` positions, evenly spread over `0..count`.
pub fn spread(most: usize, count: usize) -> Vec<usize> {
    let size = most.min(count);
    (0..size).map(|index| (2 * index + 1) * count / (2 * size)).collect()
}

/// Mixes the bits with the finaliser of SplitMix64.
#[inline(always)]
fn mixed(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_places_hold_the_rows_that_a_full_sort_puts_there() {
        let points = FeatureMatrix { columns: vec![(0..5000).map(|row| f64::from(row % 700).max(200.0)).collect()] };
        let hash_order = HashOrder::new(&points);
        let mut sorted: Vec<u32> = (0..5000).collect();
        sorted.sort_by_key(|&row| hash_order.hashes[row as usize]);
        let places = [4999, 0, 17, 17, 2500];
        assert_eq!(
            points.select(&hash_order.at(&places)).columns,
            points.select(&places.map(|index| sorted[index])).columns
        );
    }
}
