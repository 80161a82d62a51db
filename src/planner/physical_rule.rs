//! The physical rule that replaces a window operator over outlier functions with `OutlierExec`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::any_value::AnyValue;
use super::udf::Aggregate;
use crate::common::helpers::index_or_insert;
use crate::exec::bind::{BoundCall, fit_plan_of};
use crate::exec::calls::Calls;
use crate::exec::config::OutlierOptions;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::rescan::scan_for_fit;
use crate::exec::signature::CallSignature;

/// The rule that inserts `OutlierExec`. It must run before the rules that would sort or merge the window operator's
/// input.
#[derive(Debug)]
pub(crate) struct SubstituteFits;

impl PhysicalOptimizerRule for SubstituteFits {
    fn name(&self) -> &str {
        "substitute_outlier_fits"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let options = OutlierOptions::of(config);
        plan.transform_up(|node| {
            if node.downcast_ref::<AggregateExec>().is_some_and(only_any_values) {
                return node.map_children(|input| one_row_per_group(input, &options));
            }
            let Some(window) = node.downcast_ref::<WindowAggExec>() else { return Ok(Transformed::no(node)) };
            let Some(ours) = window.window_expr().iter().map(our_call).collect::<Option<Vec<_>>>() else {
                return Ok(Transformed::no(node));
            };
            operator(bind(&ours, window.input())?, &node, &options)
        })
        .data()
    }
}

type Plan = Arc<dyn ExecutionPlan>;

/// Builds the `OutlierExec` that replaces `node`, with the same schema and input.
fn operator(calls: Calls, node: &Plan, options: &OutlierOptions) -> Result<Transformed<Plan>> {
    let input = Arc::clone(node.children()[0]);
    let fit_input = scan_for_fit(&input, &calls, options)?;
    Ok(Transformed::yes(Arc::new(OutlierExec::new(Arc::new(calls), node.schema(), input, fit_input)?)))
}

fn only_any_values(aggregate: &AggregateExec) -> bool {
    let all = aggregate.aggr_expr();
    !all.is_empty() && all.iter().all(|each| each.fun().inner().is::<AnyValue>())
}

/// Lets the fit below `AnyValue` aggregates emit only one row of each group, which is all that they need.
fn one_row_per_group(input: Plan, options: &OutlierOptions) -> Result<Transformed<Plan>> {
    match input.downcast_ref::<OutlierExec>().map(|fit| fit.calls.as_ref()) {
        Some(calls) if calls.fit_plan.has_only_aggregates() => {
            operator(Calls { gives_one_row_per_group: true, ..calls.clone() }, &input, options)
        }
        _ if input.is::<ProjectionExec>() => input.map_children(|input| one_row_per_group(input, options)),
        _ => Ok(Transformed::no(input)),
    }
}

fn our_call(window: &Arc<dyn WindowExpr>) -> Option<(&CallSignature, &AggregateFunctionExpr)> {
    let aggregate = window.as_any().downcast_ref::<PlainAggregateWindowExpr>()?.get_aggregate_expr();
    Some((Aggregate::shape_of(aggregate.fun()).filter(|shape| !shape.roles.is_empty())?, aggregate))
}

/// Gives the calls one list of expressions, so that each is evaluated once.
fn bind(ours: &[(&CallSignature, &AggregateFunctionExpr)], input: &Arc<dyn ExecutionPlan>) -> Result<Calls> {
    let (mut exprs, mut bound) = (Vec::new(), Vec::new());
    for (shape, aggregate) in ours {
        if input.boundedness().is_unbounded() {
            return shape.function.refuse("must see all rows, and this input never ends. Fit on a bounded part of it");
        }
        bound.push(BoundCall::new(shape, &aggregate.expressions(), input, |expr| index_of_expr(&mut exprs, expr))?);
    }
    Ok(Calls { fit_plan: fit_plan_of(&bound)?, exprs, bound, gives_one_row_per_group: false })
}

pub(crate) fn index_of_expr(exprs: &mut Vec<Arc<dyn PhysicalExpr>>, expr: &Arc<dyn PhysicalExpr>) -> usize {
    index_or_insert(exprs, Arc::clone(expr), |a, b| a == b && !is_volatile(a))
}
