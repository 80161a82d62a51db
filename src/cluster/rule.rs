//! The planner rule that says which part of a plan runs on the cluster.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::exec::ClusterExec;
use super::resolve::Plan;

pub const NAME: &str = "run_on_cluster";

#[derive(Debug)]
pub struct Distribute {
    pub scheduler: String,
}

/// What writes a result, or picks its first rows, must see the partitions in their order.
fn stays_on_client(plan: &dyn ExecutionPlan) -> bool {
    plan.is::<DataSinkExec>()
        || plan.is::<AnalyzeExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<GlobalLimitExec>()
        || (plan.is::<ProjectionExec>() && stays_on_client(plan.children()[0].as_ref()))
}

impl Distribute {
    fn divided(&self, plan: Plan) -> Result<Plan> {
        if !plan.exists(|node| Ok(node.is::<DataSourceExec>()))? || plan.boundedness().is_unbounded() {
            return Ok(plan);
        }
        let has_own_subqueries = plan.is::<ScalarSubqueryExec>() && stays_on_client(plan.children()[0].as_ref());
        if has_own_subqueries || stays_on_client(plan.as_ref()) {
            return plan.map_children(|child| self.divided(child).map(Transformed::yes)).data();
        }
        Ok(Arc::new(ClusterExec::new(plan, self.scheduler.clone())))
    }
}

impl PhysicalOptimizerRule for Distribute {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        self.divided(plan)
    }

    fn name(&self) -> &str {
        NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}
