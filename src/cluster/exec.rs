//! The client's operator for a part of a plan that runs on the cluster.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, SharedResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, displayable};
use futures::{StreamExt, TryFutureExt};
use tokio::sync::OnceCell;

use super::client::Client;
use super::counts::{receiving_counts, sending_counts};
use super::depth::is_too_deep;
use super::job::Job;
use super::plans::with_schema;
use super::portable::is_portable;
use super::resolve::resolve;
use super::scheduler_link::SchedulerLink;
use crate::common::notices::CallCounts;
use crate::exec::physical::Plan;

/// Puts a [`ClusterExec`] in place of each largest part of `plan` that can be sent.
pub(super) fn distribute(plan: Plan, scheduler: &SchedulerLink) -> Result<Plan> {
    let send = |plan: Plan| {
        Ok(match is_portable(&plan)? && !is_too_deep(&plan)? {
            true => Transformed::yes(Arc::new(ClusterExec::new(plan, scheduler.clone())) as Plan),
            false => Transformed::no(plan),
        })
    };
    plan.transform_down(send).data()
}

/// An operator that runs its plan on the cluster, and keeps that plan's partitions and order.
#[derive(Debug)]
struct ClusterExec {
    plan: Plan,
    scheduler: SchedulerLink,
    /// The run that all partitions share.
    run: Arc<OnceCell<SharedResult<Run>>>,
}

/// The last job of a plan, and the counters of its calls on the client.
#[derive(Debug)]
struct Run {
    job: Arc<Job>,
    counts: Vec<Arc<CallCounts>>,
}

impl Run {
    async fn of(plan: Plan, client: Client) -> Result<Self> {
        client.wait_for_executor().await?;
        let (plan, counts) = sending_counts(resolve(plan, &client).await?)?;
        Ok(Self { job: Job::run(&plan, &client).await?, counts })
    }
}

impl ClusterExec {
    fn new(plan: Plan, scheduler: SchedulerLink) -> Self {
        Self { plan, scheduler, run: Arc::default() }
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "ClusterExec: scheduler={}\n{}",
            self.scheduler.address,
            displayable(self.plan.as_ref()).indent(false)
        )
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.plan.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(Arc::clone(&self.plan), self.scheduler.clone())))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let client = Client { scheduler: self.scheduler.clone(), context };
        let (plan, run, schema) = (Arc::clone(&self.plan), Arc::clone(&self.run), self.schema());
        let batches = async move {
            let run = run.get_or_init(|| Run::of(plan, client).map_err(Arc::new)).await;
            let Run { job, counts } = run.as_ref().map_err(|error| DataFusionError::Shared(Arc::clone(error)))?;
            let batches = receiving_counts(job.partition(partition), counts.clone());
            // Serialising a plan loses the metadata of computed fields.
            Ok::<_, DataFusionError>(batches.map(move |batch| with_schema(batch?, &schema)))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}
