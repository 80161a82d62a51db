//! Runs one pass of a fit as a Ballista job.

use std::sync::{Arc, LazyLock};

use arrow::array::{LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_outliers_kernels::cancel::{CancelOnDrop, CancellationToken};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::runtime::Handle;

use super::plans::properties_with;
use super::serialized_calls::SerializedCalls;
use crate::common::spill::SpillWriter;
use crate::common::threads::{blocking_pool, on_pool};
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::multipass::local::Local;
use crate::engine::multipass::pass::{MemoryBudget, Passes};
use crate::engine::multipass::wire::encoded;
use crate::exec::budget::{reservation_in, room_in};
use crate::exec::fit::blocking_iter;
use crate::exec::physical::{Plan, UnaryOperator};

/// The operator that runs a pass on the executors, for these calls. Each partition returns its result as bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PassTask(pub SerializedCalls, pub Work);

/// The kind of a pass: folding the rows into partial states for a serialised request, or fitting whole groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    Fold(ByteBuf),
    ByGroup { grouping: GroupingId, chosen: Vec<Vec<usize>> },
}

static ANSWERS: LazyLock<Arc<Schema>> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("answer", DataType::LargeBinary, false)])));

async fn answer(input: Plan, partition: usize, task: PassTask, context: Arc<TaskContext>) -> Result<RecordBatch> {
    let (guard, runtime) = (CancelOnDrop(CancellationToken::default()), Handle::current());
    let cancellation = guard.cancellation();
    // A task has one of its executor's cores.
    let answers = on_pool(blocking_pool(1)?, move || {
        let PassTask(serialized_calls, work) = task;
        let read = || {
            let _entered = runtime.enter();
            Ok(vec![blocking_iter(input.execute(partition, Arc::clone(&context))?, runtime.clone())])
        };
        let (fit_plan, spill_writer, reservation) = (
            serialized_calls.fit_plan()?,
            SpillWriter::new(&context.runtime_env(), Default::default()),
            reservation_in(&context),
        );
        let budget = MemoryBudget {
            bytes: room_in(context.memory_pool().as_ref()) / 2,
            reservation: &reservation,
            cancellation: &cancellation,
        };
        let local =
            Local { fit_plan: &fit_plan, read: &read, rows: None, spill_writer: &spill_writer, budget: &budget };
        match work {
            Work::Fold(pass) => local.fold(&pass),
            Work::ByGroup { grouping, chosen } => Ok(vec![encoded(&local.by_group(grouping, &chosen)?)?]),
        }
    });
    Ok(RecordBatch::try_new(Arc::clone(&ANSWERS), vec![Arc::new(LargeBinaryArray::from_iter_values(answers.await?))])?)
}

impl UnaryOperator for PassTask {
    const NAME: &'static str = "OutlierPassExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        properties_with(Arc::clone(&ANSWERS), input)
    }

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let answer = answer(Arc::clone(input), partition, self.clone(), context);
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&ANSWERS), futures::stream::once(answer))))
    }
}
