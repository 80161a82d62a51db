//! Selection of the rows at given positions of the hash order, in several passes over data that is not in memory.
//!
//! Each pass takes the hashes that share a prefix with a wanted row, and counts them by their next few bits. Once few
//! distinct rows are likely to share each prefix, a last pass collects them and counts the copies of each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::hash_order::hashes;
use crate::features::FeatureMatrix;
use crate::numeric::native::NativeNumeric;
use crate::numeric::sum::running_totals;

const MAX_COUNTS: usize = 1 << 18;
const MIN_BITS_PER_PASS: u32 = 3;
/// The number of hash bits that index a table which rejects most rows before any binary search.
const SIEVE_BITS: u32 = 20;

/// The partial state of one pass.
#[derive(Serialize, Deserialize)]
pub struct HashSample {
    /// The first `known` bits of the wanted hashes, in ascending order.
    starts: Vec<u64>,
    known: u32,
    /// The number of further bits that this pass counts by, which is 0 in the last pass.
    bits: u32,
    counts: Vec<u64>,
    rows: BTreeMap<u64, Vec<(Vec<f64>, u64)>>,
    #[serde(skip)]
    sieve: Vec<bool>,
}

impl HashSample {
    pub fn add(&mut self, points: &FeatureMatrix) {
        let sieved = self.known.min(SIEVE_BITS);
        if self.sieve.is_empty() {
            self.sieve = vec![false; 1 << sieved];
            self.starts.iter().for_each(|start| self.sieve[(start >> (self.known - sieved)) as usize] = true);
        }
        let first = |hash: u64, bits: u32| hash.unbounded_shr(64 - bits);
        for (row, hash) in hashes(points).into_iter().enumerate() {
            if self.sieve[first(hash, sieved) as usize]
                && let Ok(cell) = self.starts.binary_search(&first(hash, self.known))
            {
                match self.bits {
                    0 => self.collect(hash, || points.row(row), 1),
                    bits => self.counts[cell << bits | first(hash << self.known, bits) as usize] += 1,
                }
            }
        }
    }

    fn collect<R: Iterator<Item = f64>>(&mut self, hash: u64, row: impl Fn() -> R, copies: u64) {
        let alike = self.rows.entry(hash).or_default();
        let order = |known: &[f64]| known.iter().zip(row()).map(|(a, b)| a.order(&b)).find(|order| order.is_ne());
        match alike.binary_search_by(|(known, _)| order(known).unwrap_or(std::cmp::Ordering::Equal)) {
            Ok(index) => alike[index].1 += copies,
            Err(index) => alike.insert(index, (row().collect(), copies)),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        for (hash, alike) in other.rows {
            alike.into_iter().for_each(|(row, copies)| self.collect(hash, || row.iter().copied(), copies));
        }
    }
}

/// Returns the rows at the positions `places` in the hash order of `count` rows. `pass` must add all rows to the state
/// that it is given. Returns `None` if a row is not found because the data changed between passes.
pub fn rows_at<E>(
    places: &[usize],
    count: u64,
    width: usize,
    pass: impl Fn(HashSample) -> Result<HashSample, E>,
) -> Result<Option<FeatureMatrix>, E> {
    // Each entry holds the known hash prefix of a wanted row, and its rank among the rows with that prefix.
    let (mut sought, mut known): (Vec<(u64, u64)>, _) = (places.iter().map(|&index| (0, index as u64)).collect(), 0);
    loop {
        let mut starts: Vec<u64> = sought.iter().map(|(start, _)| *start).collect();
        starts.sort_unstable();
        starts.dedup();
        let missing = count.max(1).ilog2().saturating_sub(known + 1);
        let bits = (MAX_COUNTS / starts.len()).max(1).ilog2().max(MIN_BITS_PER_PASS).min(missing);
        let counts = vec![0; if bits > 0 { starts.len() << bits } else { 0 }];
        let HashSample { starts, counts, rows, .. } =
            pass(HashSample { starts, known, bits, counts, rows: BTreeMap::new(), sieve: Vec::new() })?;
        if bits == 0 {
            let row = |&(start, mut before): &(u64, u64)| {
                let alike = rows.range(start.unbounded_shl(64 - known)..).flat_map(|(_, alike)| alike);
                alike
                    .into_iter()
                    .find(|(_, copies)| before.checked_sub(*copies).map(|rest| before = rest).is_none())
                    .map(|(row, _)| row)
            };
            let found: Option<Vec<&Vec<f64>>> = sought.iter().map(row).collect();
            return Ok(found.map(|rows| FeatureMatrix {
                columns: (0..width).map(|column| rows.iter().map(|row| row[column]).collect()).collect(),
            }));
        }
        let ends: Vec<u64> = running_totals(counts.iter().copied()).collect();
        let before = |cell: usize| cell.checked_sub(1).map_or(0, |last| ends[last]);
        for (start, rank) in &mut sought {
            let index = before(starts.partition_point(|other| other < start) << bits) + *rank;
            let cell = ends.partition_point(|&end| end <= index).min(ends.len() - 1);
            (*start, *rank) = (*start << bits | (cell % (1 << bits)) as u64, index - before(cell));
        }
        known += bits;
    }
}
