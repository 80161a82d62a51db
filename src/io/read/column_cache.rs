//! A cache of parsed columns, in memory or in temporary files, so that a text file is parsed only once.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;

use crate::common::helpers::locked;
use crate::common::spill::{SpillWriter, SpillableArray};
use crate::exec::budget::limit_of;

const MAX_BYTES_IN_MEMORY: usize = 64 << 20;

/// The store for parsed columns, which spills them to disk once its memory budget is used up.
pub(crate) struct ColumnCache {
    spill_writer: SpillWriter,
    pool: Arc<dyn MemoryPool>,
    pub reservation: Arc<MemoryReservation>,
    /// The bytes and the cells of all arrays that were kept.
    kept: Mutex<(usize, usize)>,
}

impl ColumnCache {
    pub(crate) fn new(runtime: &RuntimeEnv) -> Self {
        let reservation = Arc::new(MemoryConsumer::new("parsed rows").register(&runtime.memory_pool));
        Self {
            spill_writer: SpillWriter::new(runtime, Default::default()),
            pool: Arc::clone(&runtime.memory_pool),
            reservation,
            kept: Mutex::default(),
        }
    }

    pub(crate) fn mean_cell_bytes(&self) -> usize {
        let (bytes, cells) = *locked(&self.kept);
        bytes / cells.max(1)
    }

    pub(crate) fn keep(&self, array: ArrayRef) -> Result<SpillableArray> {
        let size = array.get_array_memory_size();
        {
            let mut kept = locked(&self.kept);
            *kept = (kept.0 + size, kept.1 + array.len());
        }
        // A table outlives its query, so it must leave most of the pool to others.
        let has_room = self.reservation.size() + size <= MAX_BYTES_IN_MEMORY
            && self.pool.reserved() + size <= limit_of(self.pool.as_ref()) / 8;
        if has_room && self.reservation.try_grow(size).is_ok() {
            Ok(SpillableArray::Memory(array))
        } else {
            self.spill_writer.write(&array)
        }
    }
}
