//! Rows in the order of their input, though partitions are computed at once.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::{StreamExt, stream};

/// How far a partition runs ahead while it waits for its turn.
const BATCHES_AHEAD: usize = 8;

/// All partitions start at once, and are drained one after another.
pub fn in_order(plan: &Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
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
