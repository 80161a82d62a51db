//! The planner rules of a cluster's client.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::exec::ClusterExec;
use super::resolve::Plan;
use crate::plan::scorer::Scorer;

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

impl PhysicalOptimizerRule for Distribute {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !plan.exists(|node| Ok(node.is::<DataSourceExec>()))? || plan.boundedness().is_unbounded() {
            return Ok(plan);
        }
        if stays_on_client(plan.as_ref()) {
            return plan.map_children(|child| self.optimize(child, config).map(Transformed::yes)).data();
        }
        Ok(Arc::new(ClusterExec::new(plan, self.scheduler.clone())))
    }

    fn name(&self) -> &str {
        NAME
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Ballista has `model = (SELECT ...)` planned as a join, which would copy the model for each row. Views share it.
#[derive(Debug)]
pub struct ShareModels;

impl AnalyzerRule for ShareModels {
    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let in_call = |expr: Expr| match &expr {
            Expr::ScalarFunction(call) if call.func.inner().is::<Scorer>() => expr.map_children(as_view),
            _ => Ok(Transformed::no(expr)),
        };
        let in_node = |node: LogicalPlan| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(in_call)?.update_data(|expr| name.restore(expr)))
            })
        };
        plan.transform_up_with_subqueries(in_node).data()
    }

    fn name(&self) -> &str {
        "share_outlier_models"
    }
}

fn as_view(argument: Expr) -> Result<Transformed<Expr>> {
    match &argument {
        Expr::ScalarSubquery(query) if query.subquery.schema().field(0).data_type().is_binary() => {
            let model = Expr::from(query.subquery.schema().qualified_field(0));
            let view = cast(model, DataType::BinaryView).alias("shared_model");
            let plan = LogicalPlanBuilder::from(Arc::clone(&query.subquery)).project([view])?.build()?;
            Ok(Transformed::yes(Expr::ScalarSubquery(query.with_plan(Arc::new(plan)))))
        }
        _ => Ok(Transformed::no(argument)),
    }
}
