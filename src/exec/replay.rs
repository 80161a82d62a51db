//! Buffers the input's batches so that it is read only once: in memory while there is room, and then on disk.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::UInt32Type;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;

use crate::common::helpers::{index_or_insert, locked};
use crate::common::spill::{SpillWriter, SpillableArray, size_of_arrays};
use crate::engine::fit_plan::arguments::GroupIndices;
use crate::engine::multipass::local::Batches;

/// The buffered batches of every input partition.
pub(crate) struct Replay {
    partitions: Vec<Mutex<Vec<Batch>>>,
    is_spilled: AtomicBool,
    reservation: MemoryReservation,
    pub spill_writer: SpillWriter,
}

#[derive(Clone)]
struct Batch {
    rows: usize,
    /// The input's columns, then the other evaluated arrays, then the group indices.
    all: Vec<SpillableArray>,
    columns: usize,
    /// The indices in `all` of the arrays that were fitted. They are stored because evaluating `random()` again would
    /// give other values.
    arrays: Vec<usize>,
    groupings: usize,
    size: usize,
}

/// A batch read back from a [`Replay`]: the input's columns, the fit's input arrays and the rows' group indices.
pub(crate) struct Replayed {
    pub columns: Vec<ArrayRef>,
    pub arrays: Vec<ArrayRef>,
    pub numbers: GroupIndices,
    pub rows: usize,
}

impl Replay {
    pub(crate) fn new(partitions: usize, reservation: MemoryReservation, spill_writer: SpillWriter) -> Self {
        Self {
            partitions: (0..partitions).map(|_| Mutex::default()).collect(),
            is_spilled: false.into(),
            reservation,
            spill_writer,
        }
    }

    /// Returns the bytes of the batches that are in memory.
    pub(crate) fn size(&self) -> usize {
        self.reservation.size()
    }

    pub(crate) fn is_spilled(&self) -> bool {
        self.is_spilled.load(Ordering::Relaxed)
    }

    /// Buffers a batch, on disk if necessary. `has_room` says whether that many more bytes may be reserved.
    pub(crate) fn keep(
        &self,
        partition: usize,
        batch: &RecordBatch,
        arrays: &[ArrayRef],
        numbers: GroupIndices,
        has_room: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let mut all = batch.columns().to_vec();
        let arrays = arrays.iter().map(|array| index_or_insert(&mut all, Arc::clone(array), Arc::ptr_eq)).collect();
        let groupings = numbers.len();
        all.extend(numbers.into_iter().map(|numbers| Arc::new(UInt32Array::new(numbers, None)) as ArrayRef));
        let size = size_of_arrays(&all)?;
        let all = all.into_iter().map(SpillableArray::Memory).collect();
        let mut kept = Batch { rows: batch.num_rows(), all, columns: batch.num_columns(), arrays, groupings, size };
        if self.is_spilled() || !has_room(size) || self.reservation.try_grow(size).is_err() {
            self.spill()?;
            kept.spill(&self.spill_writer)?;
        }
        locked(&self.partitions[partition]).push(kept);
        Ok(())
    }

    /// Moves all batches to disk, and later ones too.
    pub(crate) fn spill(&self) -> Result<()> {
        self.is_spilled.store(true, Ordering::Relaxed);
        for partition in self.partitions.iter().take_while(|_| self.reservation.size() > 0) {
            for batch in locked(partition).iter_mut().rev().filter(|batch| batch.size > 0) {
                self.reservation.shrink(batch.spill(&self.spill_writer)?);
            }
        }
        Ok(())
    }

    /// Reads only the fit's input arrays, with one iterator for each partition. It can be called repeatedly.
    pub(crate) fn read_arrays(&self) -> Vec<Batches<'static>> {
        let load = |batch: Batch| batch.arrays.iter().map(|&index| batch.all[index].load(batch.rows)).collect();
        self.partitions.iter().map(|batches| Box::new(locked(batches).clone().into_iter().map(load)) as _).collect()
    }

    /// Removes and yields a partition's batches. Each batch releases its reservation as it is yielded.
    pub(crate) fn take(&self, partition: usize) -> impl Iterator<Item = Result<Replayed>> + use<> {
        let batches = std::mem::take(&mut *locked(&self.partitions[partition]));
        let reservation = self.reservation.split(batches.iter().map(|batch| batch.size).sum());
        batches.into_iter().map(move |Batch { rows, all, columns, arrays, groupings, size }| {
            reservation.shrink(size);
            let mut all: Vec<ArrayRef> = all.into_iter().map(|kept| kept.load(rows)).collect::<Result<_>>()?;
            let numbers = all[all.len() - groupings..]
                .iter()
                .map(|numbers| numbers.as_primitive::<UInt32Type>().values().clone())
                .collect();
            let arrays = arrays.into_iter().map(|index| Arc::clone(&all[index])).collect();
            all.truncate(columns);
            Ok(Replayed { columns: all, arrays, numbers, rows })
        })
    }
}

impl Batch {
    /// Writes the batch to disk, and returns the bytes that it held in memory.
    fn spill(&mut self, spill_writer: &SpillWriter) -> Result<usize> {
        for kept in &mut self.all {
            *kept = spill_writer.write(&kept.load(self.rows)?)?;
        }
        Ok(std::mem::take(&mut self.size))
    }
}
