//! Sends a plan to the scheduler.

use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::codec::codec;
use super::subqueries::WithValues;
use crate::common::message::message;
use crate::exec::checked_scan::{FileVersion, local_scan};
use crate::exec::physical::Plan;

pub(crate) const MAX_MESSAGE_BYTES: u32 = 1 << 29;

/// The address of a Ballista scheduler, and the context of the query whose plans are sent to it.
#[derive(Clone)]
pub(crate) struct Client {
    pub scheduler: String,
    pub context: Arc<TaskContext>,
}

impl Client {
    /// Runs `plan` as one Ballista job. The partitions arrive in the order in which their tasks ended.
    pub(crate) fn run(&self, plan: Plan) -> BoxStream<'static, Result<RecordBatch>> {
        let (Self { scheduler, context }, own, sent) = (self.clone(), self.scheduler.clone(), Arc::clone(&plan));
        let batches = async move {
            let (url, config) = (format!("http://{scheduler}"), context.session_config().clone());
            let (ballista, codec) = (config.ballista_config(), codec());
            execute_physical_plan::<WithValues>(url, &ballista, plan, codec.as_ref(), context.session_id(), config)
                .await
        };
        let with_cluster = move |error: DataFusionError| blamed(&own, &error);
        let failed = with_cluster.clone();
        // The job has ended before its first row arrives, so this is the time to check that its files did not change.
        let checked = batches.map(move |batches| check_files(&sent).and(batches.map_err(failed)));
        checked.map_ok(|batches| batches.map_err(with_cluster)).try_flatten_stream().boxed()
    }
}

fn check_files(plan: &Plan) -> Result<()> {
    let files = local_scan(plan).into_iter().flat_map(|scan| &scan.file_groups).flat_map(|group| group.files());
    files.map(|file| FileVersion::of(&file.object_meta)).try_for_each(|version| version?.check())?;
    plan.children().into_iter().try_for_each(check_files)
}

fn blamed(scheduler: &str, error: &DataFusionError) -> DataFusionError {
    let cause = message(error);
    let is_lost = ["ConnectError", "GrpcConnectionError", "Timeout expired"].iter().any(|sign| cause.contains(sign));
    let hint = if is_lost { "the scheduler or an executor cannot be reached. " } else { "" };
    exec_datafusion_err!("the cluster at {scheduler} did not finish the query: {hint}{cause}")
}
