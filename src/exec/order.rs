//! Streams a plan's rows in partition order, while the partitions are computed concurrently.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::{StreamExt, stream};

/// The number of batches that a partition may buffer while it waits for its turn.
const BATCHES_AHEAD: usize = 8;

/// Starts all partitions at once, and drains them one after another.
pub(crate) fn in_order(plan: &Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
    let started: Vec<_> = execute_stream_partitioned(Arc::clone(plan), context)?.into_iter().map(ahead).collect();
    Ok(Box::pin(RecordBatchStreamAdapter::new(plan.schema(), stream::iter(started).flatten())))
}

fn ahead(mut batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let mut builder = RecordBatchReceiverStream::builder(batches.schema(), BATCHES_AHEAD);
    let sender = builder.tx();
    builder.spawn(async move {
        while let Some(batch) = batches.next().await {
            let has_failed = batch.is_err();
            if sender.send(batch).await.is_err() || has_failed {
                break;
            }
        }
        Ok(())
    });
    builder.build()
}
