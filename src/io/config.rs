//! The default settings of a session.

use datafusion::common::parquet_config::DFParquetCompression;
use datafusion::prelude::SessionConfig;

/// The rows per batch. Scans are a tenth faster than with DataFusion's 8,192. It is just under a power of two, since
/// the allocator rounds a column of exactly 256 KiB up by a quarter.
const BATCH_SIZE: usize = 32_704;

pub(crate) fn default_config() -> SessionConfig {
    let mut config = SessionConfig::new().with_information_schema(true).with_batch_size(BATCH_SIZE);
    // Higher levels take much longer, and compress little better.
    config.options_mut().execution.parquet.compression = Some(DFParquetCompression::Zstd(1));
    config
}
