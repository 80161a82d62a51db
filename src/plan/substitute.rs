//! The physical rule that puts our operator in place of a window operator over our functions.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::bind::{Bound, job_of};
use super::config::OutlierOptions;
use super::exec::{Calls, OutlierExec};
use super::rescan::scan_for_fit;
use super::shape::Shape;
use super::udf::Aggregate;
use crate::model::job::place_of;

/// Must run before the rules that would sort or merge the window operator's input.
#[derive(Debug)]
pub struct SubstituteFits;

impl PhysicalOptimizerRule for SubstituteFits {
    fn name(&self) -> &str {
        "substitute_outlier_fits"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            let Some(window) = node.downcast_ref::<WindowAggExec>() else { return Ok(Transformed::no(node)) };
            let Some(ours) = window.window_expr().iter().map(our_call).collect::<Option<Vec<_>>>() else {
                return Ok(Transformed::no(node));
            };
            let input = Arc::clone(window.input());
            let calls = bind(&ours, &input)?;
            let fit_input = scan_for_fit(&input, &calls, &OutlierOptions::of(config))?;
            Ok(Transformed::yes(Arc::new(OutlierExec::new(Arc::new(calls), node.schema(), input, fit_input)?)))
        })
        .data()
    }
}

fn our_call(window: &Arc<dyn WindowExpr>) -> Option<(&Shape, &AggregateFunctionExpr)> {
    let aggregate = window.as_any().downcast_ref::<PlainAggregateWindowExpr>()?.get_aggregate_expr();
    Some((Aggregate::shape_of(aggregate.fun()).filter(|shape| !shape.roles.is_empty())?, aggregate))
}

/// Gives the calls one list of expressions, so that each is evaluated once.
fn bind(ours: &[(&Shape, &AggregateFunctionExpr)], input: &Arc<dyn ExecutionPlan>) -> Result<Calls> {
    let (mut exprs, mut bound) = (Vec::new(), Vec::new());
    for (shape, aggregate) in ours {
        if input.boundedness().is_unbounded() {
            return shape.function.refuse("must see all rows, and this input never ends. Fit on a bounded part of it");
        }
        let place = |expr: &_| place_of(&mut exprs, Arc::clone(expr), |a, b| a == b && !is_volatile(a));
        bound.push(Bound::new(shape, &aggregate.expressions(), input, place)?);
    }
    Ok(Calls { job: job_of(&bound)?, exprs, bound })
}
