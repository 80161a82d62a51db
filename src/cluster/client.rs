//! Sending a plan to the scheduler.

use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::codec::codec;
use super::resolve::Plan;
use super::subqueries::WithValues;
use crate::session::message;

#[derive(Clone)]
pub struct Client {
    pub scheduler: String,
    pub context: Arc<TaskContext>,
}

impl Client {
    /// The partitions come in the order that their tasks ended in.
    pub fn run(&self, plan: Plan) -> BoxStream<'static, Result<RecordBatch>> {
        let (Self { scheduler, context }, own) = (self.clone(), self.scheduler.clone());
        let batches = async move {
            let (url, config) = (format!("http://{scheduler}"), context.session_config().clone());
            let (ballista, codec) = (config.ballista_config(), codec());
            execute_physical_plan::<WithValues>(url, &ballista, plan, codec.as_ref(), context.session_id(), config)
                .await
        };
        batches.try_flatten_stream().map_err(move |error| blamed(&own, &error)).boxed()
    }
}

fn blamed(scheduler: &str, error: &DataFusionError) -> DataFusionError {
    let cause = message(error);
    let is_lost = ["ConnectError", "GrpcConnectionError", "Timeout expired"].iter().any(|sign| cause.contains(sign));
    let hint = if is_lost { "the scheduler or an executor cannot be reached. " } else { "" };
    exec_datafusion_err!("the cluster at {scheduler} did not finish the query: {hint}{cause}")
}
