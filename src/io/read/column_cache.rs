//! Parsed columns, kept so that a text file is parsed once: some in memory, and the rest in temporary files.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;

use crate::common::spill::{Kept, Spool};
use crate::exec::budget::limit_of;

const MOST_BYTES_IN_MEMORY: usize = 64 << 20;

pub struct Keeper {
    spool: Spool,
    pool: Arc<dyn MemoryPool>,
    pub reservation: Arc<MemoryReservation>,
}

impl Keeper {
    pub fn new(runtime: &RuntimeEnv) -> Self {
        let reservation = Arc::new(MemoryConsumer::new("parsed rows").register(&runtime.memory_pool));
        Self { spool: Spool::new(runtime, Default::default()), pool: Arc::clone(&runtime.memory_pool), reservation }
    }

    pub fn keep(&self, array: ArrayRef) -> Result<Kept> {
        let size = array.get_array_memory_size();
        // A table outlives its query, so it must leave most of the pool to others.
        let has_room = self.reservation.size() + size <= MOST_BYTES_IN_MEMORY
            && self.pool.reserved() + size <= limit_of(self.pool.as_ref()) / 8;
        if has_room && self.reservation.try_grow(size).is_ok() {
            Ok(Kept::Memory(array))
        } else {
            self.spool.write(&array)
        }
    }
}
