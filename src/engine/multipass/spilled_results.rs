//! The results of a window frame or a time series whose rows do not fit in memory.
//!
//! Rows go to buckets by their keys, together with their positions in the input. Each bucket is fitted in memory, and its
//! results are spilled in the order of those positions. A replayed batch then collects its results from all buckets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::compute::interleave;
use arrow::datatypes::UInt64Type;
use datafusion::common::Result;

use super::local::Batches;
use crate::common::helpers::locked;
use crate::common::spill::{SpillWriter, SpillableArray};
use crate::engine::fit_plan::ordered::not_gathered;
use crate::engine::transform::column::{Rows, Transform};

/// While batches are replayed, each partition holds one chunk of every bucket, so a chunk must be small.
const ROWS_PER_CHUNK: usize = 1024;

/// The low bits of a position, which hold the row's place in its partition. The others hold the partition.
pub(crate) const BITS_OF_ROW: u64 = 44;

pub(crate) fn position(partition: usize, row: usize) -> u64 {
    (partition as u64) << BITS_OF_ROW | row as u64
}

/// Adds a last array to each batch of a partition, which holds its rows' positions.
pub(super) fn with_positions(partition: usize, batches: Batches) -> Batches {
    let mut next = position(partition, 0);
    Box::new(batches.map(move |arrays| {
        let mut arrays = arrays?;
        let positions = next..next + arrays[0].len() as u64;
        next = positions.end;
        arrays.push(Arc::new(UInt64Array::from_iter_values(positions)));
        Ok(arrays)
    }))
}

/// The results of one bucket, in ascending order of position.
#[derive(Clone, Default)]
pub(crate) struct BucketResults(Vec<Chunk>);

#[derive(Clone)]
struct Chunk {
    /// The first and the last position.
    ends: [u64; 2],
    rows: usize,
    /// The positions and the results.
    arrays: [SpillableArray; 2],
}

impl BucketResults {
    pub(super) fn add(&mut self, positions: &ArrayRef, results: &ArrayRef, spill_writer: &SpillWriter) -> Result<()> {
        let all = positions.as_primitive::<UInt64Type>().values();
        for (first, own) in (0..).step_by(ROWS_PER_CHUNK).zip(all.chunks(ROWS_PER_CHUNK)) {
            let write = |array: &ArrayRef| spill_writer.write(&array.slice(first, own.len()));
            let arrays = [write(positions)?, write(results)?];
            self.0.push(Chunk { ends: [own[0], own[own.len() - 1]], rows: own.len(), arrays });
        }
        Ok(())
    }
}

/// A chunk that was read back, with its index in its bucket.
type Loaded = (usize, [ArrayRef; 2]);

/// The transform that finds each row's result among those of all buckets.
pub(super) struct SpilledResults {
    buckets: Vec<BucketResults>,
    /// The chunk that each partition has last read of each bucket. Its next batch most likely needs it too.
    latest: Mutex<HashMap<(usize, usize), Loaded>>,
}

impl SpilledResults {
    pub(super) fn new(buckets: Vec<BucketResults>) -> Self {
        Self { buckets, latest: Mutex::default() }
    }

    fn load(&self, partition: usize, bucket: usize, index: usize) -> Result<[ArrayRef; 2]> {
        if let Some((_, arrays)) = locked(&self.latest).get(&(partition, bucket)).filter(|(own, _)| *own == index) {
            return Ok(arrays.clone());
        }
        let Chunk { rows, arrays: [positions, results], .. } = &self.buckets[bucket].0[index];
        let arrays = [positions.load(*rows)?, results.load(*rows)?];
        locked(&self.latest).insert((partition, bucket), (index, arrays.clone()));
        Ok(arrays)
    }
}

impl Transform for SpilledResults {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let Some((partition, first_row)) = rows.gathered_at else { return not_gathered() };
        let (first, count) = (position(partition, first_row), rows.columns[0].len());
        let (end, mut sources, mut cells) = (first + count as u64, Vec::new(), vec![(0, 0); count]);
        for (bucket, BucketResults(chunks)) in self.buckets.iter().enumerate() {
            for index in
                chunks.partition_point(|own| own.ends[1] < first)..chunks.partition_point(|own| own.ends[0] < end)
            {
                let [positions, results] = self.load(partition, bucket, index)?;
                let positions = positions.as_primitive::<UInt64Type>().values();
                for row in positions.partition_point(|&own| own < first)..positions.partition_point(|&own| own < end) {
                    cells[(positions[row] - first) as usize] = (sources.len(), row);
                }
                sources.push(results);
            }
        }
        Ok(interleave(&sources.iter().map(Arc::as_ref).collect::<Vec<&dyn Array>>(), &cells)?)
    }
}
