//! Merges partitions in partition order.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};

use crate::exec::order::in_order;
use crate::exec::physical::{Plan, UnaryExec, UnaryOperator};

pub(crate) const KEEP_ORDER: &str = "keep_input_order";

/// Replaces each `CoalescePartitionsExec` with an ordered merge. DataFusion merges batches in the order of their
/// arrival, so `LIMIT 5` could return any five rows.
pub(crate) fn keep_order(plan: Plan) -> Result<Plan> {
    let replace = |node: Plan| {
        let Some(merge) = node.downcast_ref::<CoalescePartitionsExec>() else { return Ok(Transformed::no(node)) };
        let ordered = UnaryExec::plan(InOrder, Arc::clone(merge.input()));
        Ok(Transformed::yes(match node.fetch() {
            Some(rows) => Arc::new(GlobalLimitExec::new(ordered, 0, Some(rows))),
            None => ordered,
        }))
    };
    plan.transform_up(replace).data()
}

#[derive(Clone, Debug)]
struct InOrder;

impl UnaryOperator for InOrder {
    const NAME: &'static str = "InOrderExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        Arc::clone(CoalescePartitionsExec::new(Arc::clone(input)).properties())
    }

    fn execute(&self, input: &Plan, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        in_order(input, context)
    }
}
