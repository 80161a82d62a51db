//! Fitting groups by hash partitioning. Rows are spilled to buckets by the hash of their keys, recursively, until each
//! bucket fits in memory or holds a single group.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, UInt32Array};
use arrow::compute::take;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion_outliers_kernels::stats::by_group::sort_by_group;
use rayon::prelude::*;

use super::local::{Batches, Local};
use super::state::PartialFitState;
use super::{consistency, multivariate, univariate};
use crate::common::spill::{SpillWriter, SpillableArray, to_bytes};
use crate::common::types::joined;
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::groups::comparable_key;

const BUCKETS: std::ops::RangeInclusive<usize> = 4..=64;
const ROWS_PER_WRITE: usize = 8192;
/// The smallest memory budget of a bucket, because a batch or two must always fit.
const MIN_BYTES: usize = 1 << 20;

/// One level of the recursive partitioning of a grouping's rows into buckets.
pub(crate) struct HashPartitioner<'a, 'b> {
    pub local: Local<'a>,
    pub grouping: GroupingId,
    pub chosen: &'b [Vec<usize>],
    /// The depth of the recursion. Each level uses different bits of the hashes.
    pub depth: u32,
    /// A heavy hitter: a hash that most of the rows may have. It gets a bucket of its own.
    pub apart: Option<u64>,
}

#[derive(Default)]
struct Bucket {
    waiting: Vec<Vec<ArrayRef>>,
    written: Vec<(usize, Vec<SpillableArray>)>,
    /// The state of the Boyer-Moore majority vote: the candidate hash and its lead.
    leader: (u64, u64),
    rows: u64,
}

impl Bucket {
    fn vote(&mut self, hash: u64, votes: u64) {
        let (leader, lead) = self.leader;
        self.leader = if hash == leader {
            (hash, lead + votes)
        } else if votes > lead {
            (hash, votes - lead)
        } else {
            (leader, lead - votes)
        };
        self.rows += votes;
    }

    fn write(&mut self, spill_writer: &SpillWriter) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        if let Some(first) = waiting.first() {
            let column = |index: usize| {
                spill_writer
                    .write(&joined(&waiting.iter().map(|arrays| Arc::clone(&arrays[index])).collect::<Vec<_>>())?)
            };
            self.written.push((
                waiting.iter().map(|arrays| arrays[0].len()).sum(),
                (0..first.len()).map(column).collect::<Result<_>>()?,
            ));
        }
        Ok(())
    }

    fn merge(mut self, other: Self) -> Self {
        let rows = self.rows + other.rows;
        self.vote(other.leader.0, other.leader.1);
        self.written.extend(other.written);
        Self { rows, ..self }
    }

    fn read(&self, parts: usize) -> Vec<Batches<'_>> {
        let load =
            |(rows, columns): &(usize, Vec<SpillableArray>)| columns.iter().map(|kept| kept.load(*rows)).collect();
        self.written
            .chunks(self.written.len().div_ceil(parts))
            .map(|batches| Box::new(batches.iter().map(load)) as _)
            .collect()
    }
}

impl HashPartitioner<'_, '_> {
    pub(crate) fn fit(&self) -> Result<Vec<PartialFitState>> {
        let Local { fit_plan, budget, rows, .. } = self.local;
        let a_bucket = (budget.bytes / rayon::current_num_threads()).max(MIN_BYTES);
        let wanted = rows.map_or(16, |rows| 2 * rows as usize * fit_plan.bytes_per_row() / a_bucket);
        let (count, spill_writer) = (wanted.clamp(*BUCKETS.start(), *BUCKETS.end()), self.local.spill_writer.another());
        let dealt = self
            .local
            .partitions()?
            .into_par_iter()
            .with_max_len(1)
            .map(|batches| self.deal(batches, count, &spill_writer));
        let merged = |all: Vec<Bucket>, more: Vec<Bucket>| {
            Ok(all.into_iter().zip(more).map(|(bucket, more)| bucket.merge(more)).collect())
        };
        let mut buckets = dealt.try_reduce_with(merged).transpose()?.unwrap_or_default();
        buckets.retain(|bucket| bucket.rows > 0);

        let mut shares = Vec::new();
        // Chunking limits the buckets in memory to one for each thread, even if waiting threads steal work.
        for (done, buckets) in
            (0..).step_by(rayon::current_num_threads()).zip(buckets.chunks(rayon::current_num_threads()))
        {
            self.refuse_if_hopeless(&shares, done, count)?;
            let in_memory: Vec<_> =
                buckets.par_iter().map(|bucket| self.in_memory(bucket, a_bucket)).collect::<Result<_>>()?;
            for (bucket, share) in buckets.iter().zip(in_memory) {
                match share {
                    Some(share) => shares.push(share),
                    None => shares.extend(self.in_parts(bucket)?),
                }
            }
        }
        Ok(shares)
    }

    /// Fails early if the `done` of `count` buckets show that the groups of all cannot fit. Many groups spread evenly.
    fn refuse_if_hopeless(&self, shares: &[PartialFitState], done: usize, count: usize) -> Result<()> {
        const MIN_BYTES_OF_KEYS: usize = 64 << 10;
        if shares.iter().map(|share| share.keys.len()).sum::<usize>() < MIN_BYTES_OF_KEYS {
            return Ok(());
        }
        let to_come = shares.iter().map(PartialFitState::size).sum::<usize>() / done * count.saturating_sub(done + 1);
        self.local
            .budget
            .reservation
            .new_empty()
            .try_grow(to_come / 10 * 9)
            .or_else(|_| self.local.fit_plan.refuse_for_groups())
    }

    /// Spills one partition's rows to `count + 1` buckets. The last is for the heavy hitter in `apart`.
    fn deal(&self, batches: Batches, count: usize, spill_writer: &SpillWriter) -> Result<Vec<Bucket>> {
        let (fit_plan, mut buckets) = (self.local.fit_plan, Vec::from_iter((0..=count).map(|_| Bucket::default())));
        for arrays in batches {
            let arrays = arrays?;
            let (rows, mut hashes) = (Vec::from_iter(0..arrays[0].len() as u32), vec![0; arrays[0].len()]);
            let keys: Vec<ArrayRef> =
                fit_plan.groupings[self.grouping].keys(&arrays).iter().map(comparable_key).collect::<Result<_>>()?;
            create_hashes(&keys, &RandomState::with_seed(0x6275_636b_6574), &mut hashes)?;
            let bucket_of = |&hash: &u64| {
                let own_bits = hash.rotate_left(7 * self.depth).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
                if self.apart == Some(hash) { count as u32 } else { ((own_bits * count as u64) >> 32) as u32 }
            };
            let (sorted, starts) =
                sort_by_group(&[(&rows, &hashes.iter().map(bucket_of).collect::<Vec<_>>())], count + 1);
            let positions = fit_plan.orders_groups_of(self.grouping).then_some(arrays.len() - 1);
            let is_used = Vec::from_iter(
                (0..arrays.len()).map(|index| fit_plan.uses(self.grouping, index) || positions == Some(index)),
            );
            for (number, bucket) in buckets.iter_mut().enumerate() {
                let own = UInt32Array::from(starts.of(number as u32, &sorted).to_vec());
                own.values().iter().for_each(|&row| bucket.vote(hashes[row as usize], 1));
                let part = |(index, array): (usize, &ArrayRef)| match is_used[index] {
                    true => Ok(take(array, &own, None)?),
                    false => Ok(Arc::new(NullArray::new(own.len())) as ArrayRef),
                };
                if !own.is_empty() {
                    bucket.waiting.push(arrays.iter().enumerate().map(part).collect::<Result<_>>()?);
                }
                if bucket.waiting.iter().map(|arrays| arrays[0].len()).sum::<usize>() >= ROWS_PER_WRITE
                    || bucket.waiting.len() > 256
                {
                    bucket.write(spill_writer)?;
                }
            }
        }
        buckets.iter_mut().try_for_each(|bucket| bucket.write(spill_writer))?;
        Ok(buckets)
    }

    /// Fits the groups of a bucket in memory. Returns `None` if that needs more than `most` bytes, or more than the
    /// memory pool grants.
    fn in_memory(&self, bucket: &Bucket, most: usize) -> Result<Option<PartialFitState>> {
        let Local { fit_plan, budget, .. } = self.local;
        let (mut accumulator, reservation) =
            (fit_plan.accumulator_of(Some(self.grouping))?, budget.reservation.new_empty());
        for arrays in bucket.read(1).into_iter().flatten() {
            budget.cancellation.check()?;
            accumulator.add(&arrays?)?;
            let size = accumulator.size(false);
            if (size > most || reservation.try_resize(size).is_err()) && size > MIN_BYTES {
                return Ok(None);
            }
        }
        let share =
            fit_plan.share_of(accumulator, self.grouping, self.chosen, self.local.spill_writer, budget.cancellation)?;
        drop(reservation);
        budget.reservation.try_grow(share.size()).or_else(|_| fit_plan.refuse_for_groups()).map(|()| Some(share))
    }

    fn in_parts(&self, bucket: &Bucket) -> Result<Vec<PartialFitState>> {
        let read = || Ok(bucket.read(rayon::current_num_threads()));
        let budget = self.local.budget;
        let local = Local { read: &read, rows: Some(bucket.rows), ..self.local };
        let (leader, lead) = bucket.leader;
        if lead < bucket.rows {
            return HashPartitioner {
                local,
                depth: self.depth + 1,
                apart: Some(leader),
                chosen: self.chosen,
                grouping: self.grouping,
            }
            .fit();
        }
        if local.fit_plan.orders_groups_of(self.grouping) {
            let share = self.in_memory(bucket, usize::MAX)?;
            return share.map_or_else(|| local.fit_plan.refuse_for_partition(bucket.rows), |share| Ok(vec![share]));
        }
        let (rows, first) = &bucket.written[0];
        let first: Vec<ArrayRef> = first.iter().map(|kept| Ok(kept.load(*rows)?.slice(0, 1))).collect::<Result<_>>()?;
        let keys: Vec<ArrayRef> =
            local.fit_plan.groupings[self.grouping].keys(&first).iter().map(comparable_key).collect::<Result<_>>()?;
        let mut share = PartialFitState { keys: to_bytes(&keys)?.into(), ..PartialFitState::default() };
        univariate::fit(local.fit_plan, Some(self.grouping), &local, budget, &mut share)?;
        multivariate::fit(local.fit_plan, Some(self.grouping), self.chosen, &local, budget, &mut share)?;
        consistency::fit(local.fit_plan, Some(self.grouping), &local, budget, &mut share)?;
        Ok(vec![share])
    }
}
