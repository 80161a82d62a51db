//! The client's operator for all that runs on the cluster.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use ballista_scheduler::state::task_builder::restrict_plan_to_partitions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, SharedResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties, displayable,
};
use futures::{StreamExt, TryFutureExt};
use tokio::sync::OnceCell;

use super::client::Client;
use super::resolve::{Plan, resolve};
use crate::model::column::cast;
use crate::plan::exec::OutlierExec;

#[derive(Debug)]
pub struct ClusterExec {
    plan: Plan,
    scheduler: String,
    /// The plan with its fits done, which all partitions share.
    resolved: Arc<OnceCell<SharedResult<Plan>>>,
    properties: Arc<PlanProperties>,
}

/// Whether each partition is computed from its own rows alone, once the fits are done.
fn keeps_partitions(plan: &Plan) -> bool {
    let count = |node: &Plan| node.output_partitioning().partition_count();
    match plan.children()[..] {
        [] => true,
        [input, ..] if plan.is::<OutlierExec>() || plan.is::<ScalarSubqueryExec>() => keeps_partitions(input),
        [input] => !plan.is::<RepartitionExec>() && count(input) == count(plan) && keeps_partitions(input),
        ref inputs => plan.is::<UnionExec>() && inputs.iter().all(|input| keeps_partitions(input)),
    }
}

impl ClusterExec {
    /// Ballista does not say which partition a result is of. So where the order counts, each is a job of its own.
    pub fn new(plan: Plan, scheduler: String) -> Self {
        let partitions = if keeps_partitions(&plan) { plan.output_partitioning().partition_count() } else { 1 };
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(plan.schema()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Final,
            Boundedness::Bounded,
        ));
        Self { plan, scheduler, resolved: Arc::default(), properties }
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ClusterExec: scheduler={}\n{}", self.scheduler, displayable(self.plan.as_ref()).indent(false))
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        "ClusterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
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
        let (plan, resolved, schema) = (Arc::clone(&self.plan), Arc::clone(&self.resolved), self.schema());
        let is_split = self.properties.partitioning.partition_count() > 1;
        let batches = async move {
            let plan = resolved.get_or_init(|| resolve(plan, &client).map_err(Arc::new)).await;
            let plan = plan.clone().map_err(DataFusionError::Shared)?;
            Ok(client.run(if is_split { restrict_plan_to_partitions(plan, &[partition])? } else { plan }))
        };
        // Plans lose the metadata of computed fields on their way.
        let as_planned = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            let columns = columns.iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
            let rows = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns.collect::<Result<_>>()?, &rows)?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream().map(as_planned))))
    }
}
