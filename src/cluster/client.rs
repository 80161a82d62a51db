//! Sends a plan to the scheduler.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::codec::codec;
use super::scheduler_link::SchedulerLink;
use super::subqueries::WithValues;
use crate::common::message::message;
use crate::exec::checked_scan::{FileVersion, local_scan};
use crate::exec::observer::Observer;
use crate::exec::physical::Plan;

const CHECK_FOR_EXECUTOR_EVERY: Duration = Duration::from_millis(250);
/// An executor that is just starting needs no notice.
const CHECKS_BEFORE_NOTICE: u32 = 4;

/// A Ballista scheduler, and the context of the query whose plans are sent to it.
#[derive(Clone)]
pub(crate) struct Client {
    pub scheduler: SchedulerLink,
    pub context: Arc<TaskContext>,
}

impl Client {
    pub(crate) async fn wait_for_executor(&self) -> Result<()> {
        let mut checks = 0;
        while !self.scheduler.has_executor().await? {
            checks += 1;
            if checks == CHECKS_BEFORE_NOTICE {
                let address = &self.scheduler.address;
                let notice =
                    format!("Waiting for an executor. Start one with: outliers executor --scheduler {address}");
                Observer::of(&self.context).inspect(|observer| (observer.on_notice)(&notice));
            }
            tokio::time::sleep(CHECK_FOR_EXECUTOR_EVERY).await;
        }
        Ok(())
    }

    /// Runs `plan` as one Ballista job. The partitions arrive in the order in which their tasks ended.
    pub(crate) fn run(&self, plan: Plan) -> BoxStream<'static, Result<RecordBatch>> {
        let (Self { scheduler, context }, own) = (self.clone(), self.scheduler.clone());
        let batches = async move {
            let (config, codec) = (scheduler.configured(context.session_config().clone()), codec());
            let (url, ballista, id) = (scheduler.url(), config.ballista_config(), context.session_id());
            let job =
                execute_physical_plan::<WithValues>(url, &ballista, Arc::clone(&plan), codec.as_ref(), id, config);
            let batches = job.await;
            // The job has ended before its first row arrives, so this is the time to check that its files did not change.
            check_files(&plan).and(batches)
        };
        batches.try_flatten_stream().or_else(move |error| blamed(own.clone(), error).map(Err)).boxed()
    }
}

fn check_files(plan: &Plan) -> Result<()> {
    let files = local_scan(plan).into_iter().flat_map(|scan| &scan.file_groups).flat_map(|group| group.files());
    files.map(|file| FileVersion::of(&file.object_meta)).try_for_each(|version| version?.check())?;
    plan.children().into_iter().try_for_each(check_files)
}

/// Says who is at fault. Ballista passes on the errors of connections only as their debugging text.
async fn blamed(scheduler: SchedulerLink, error: DataFusionError) -> DataFusionError {
    const SIGNS_OF_LOSS: [&str; 7] =
        ["tonic::", "Status {", "Grpc", "h2 protocol", "FetchFailed", "Shuffle fetch", "executors were lost"];
    let mut cause = message(&error);
    if SIGNS_OF_LOSS.iter().any(|sign| cause.contains(sign)) {
        let lost = if scheduler.has_executor().await.is_ok() { "an executor" } else { "the scheduler" };
        cause = format!("{lost} stopped or cannot be reached. Run the query again");
    }
    exec_datafusion_err!("the cluster at {} did not finish the query: {cause}", scheduler.address)
}
