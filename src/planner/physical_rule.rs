//! The physical rule that replaces a window operator over outlier functions with `OutlierExec`.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::any_value::AnyValue;
use super::udf::Aggregate;
use crate::exec::calls::Calls;
use crate::exec::config::OutlierOptions;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::rescan::{pages_for_fit, scan_for_fit};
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
            if let Some(aggregate) = node.downcast_ref::<AggregateExec>().filter(|aggregate| ignores_order(aggregate)) {
                let used = columns_used_by(aggregate)?;
                return node.map_children(|input| only_flags(input, used.clone(), &options));
            }
            if let Some(filter) = node.downcast_ref::<FilterExec>() {
                let conjuncts = split_conjunction(filter.predicate()).into_iter();
                let required: Vec<usize> =
                    conjuncts.filter_map(|part| Some(part.downcast_ref::<Column>()?.index())).collect();
                return node.map_children(|input| require_flag(input, required.clone(), &options));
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
fn operator(mut calls: Calls, node: &Plan, options: &OutlierOptions) -> Result<Transformed<Plan>> {
    let input = Arc::clone(node.children()[0]);
    calls.pages = pages_for_fit(&input, &calls, options)?.map(Arc::new);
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

/// Returns whether the aggregate reads raw rows, and gives the same for a column of flags in any order.
fn ignores_order(aggregate: &AggregateExec) -> bool {
    const FUNCTIONS: [&str; 7] = ["count", "sum", "avg", "min", "max", "bool_and", "bool_or"];
    matches!(aggregate.mode(), AggregateMode::Partial | AggregateMode::Single)
        && aggregate.aggr_expr().iter().all(|each| FUNCTIONS.contains(&each.fun().name()))
}

/// Returns the indices of the input columns that an operator's expressions read, or `None` if one of them is volatile.
fn columns_used_by(node: &dyn ExecutionPlan) -> Result<Option<BTreeSet<usize>>> {
    let (mut used, mut is_repeatable) = (BTreeSet::new(), true);
    node.apply_expressions(&mut |expr| {
        is_repeatable &= !is_volatile(expr);
        used.extend(collect_columns(expr).iter().map(Column::index));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(is_repeatable.then_some(used))
}

/// Lets a fit of one flag give its counts in place of its rows, if the flag is all of `plan` that is `used`.
fn only_flags(plan: Plan, used: Option<BTreeSet<usize>>, options: &OutlierOptions) -> Result<Transformed<Plan>> {
    let Some(used) = used else { return Ok(Transformed::no(plan)) };
    if let Some(calls) = plan.downcast_ref::<OutlierExec>().map(|fit| fit.calls.as_ref()) {
        let schema = plan.schema();
        let has_one_column = schema.fields().len() == 2 && schema.field(0).data_type().is_primitive();
        let is_its_column = calls.exprs.iter().all(|expr| expr.is::<Column>());
        if calls.pages.is_some()
            && calls.fit_plan.is_one_flag()
            && has_one_column
            && is_its_column
            && !used.contains(&0)
        {
            return operator(Calls { gives_only_flags: true, ..calls.clone() }, &plan, options);
        }
        return Ok(Transformed::no(plan));
    }
    let used_below = match plan.downcast_ref::<FilterExec>() {
        Some(filter) if filter.projection().is_none() && filter.fetch().is_none() => {
            columns_used_by(filter)?.map(|own| &own | &used)
        }
        None if plan.is::<ProjectionExec>() => columns_used_by(plan.as_ref())?,
        _ => None,
    };
    plan.map_children(|input| only_flags(input, used_below.clone(), options))
}

/// Tells a fit that rows are wanted only where one of its flags is true. `required` lists such columns of `plan`.
fn require_flag(plan: Plan, required: Vec<usize>, options: &OutlierOptions) -> Result<Transformed<Plan>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let below = |&index: &usize| Some(projection.expr()[index].expr.downcast_ref::<Column>()?.index());
        let required: Vec<usize> = required.iter().filter_map(below).collect();
        return plan.map_children(|input| require_flag(input, required.clone(), options));
    }
    let Some(fit) = plan.downcast_ref::<OutlierExec>() else { return Ok(Transformed::no(plan)) };
    let first_call = plan.schema().fields().len() - fit.calls.bound.len();
    match required.iter().find_map(|index| index.checked_sub(first_call)) {
        None => Ok(Transformed::no(plan)),
        required_flag => operator(Calls { required_flag, ..fit.calls.as_ref().clone() }, &plan, options),
    }
}

fn our_call(window: &Arc<dyn WindowExpr>) -> Option<(&CallSignature, &AggregateFunctionExpr)> {
    let aggregate = window.as_any().downcast_ref::<PlainAggregateWindowExpr>()?.get_aggregate_expr();
    Some((Aggregate::shape_of(aggregate.fun()).filter(|shape| !shape.roles.is_empty())?, aggregate))
}

fn bind(ours: &[(&CallSignature, &AggregateFunctionExpr)], input: &Arc<dyn ExecutionPlan>) -> Result<Calls> {
    if let Some((shape, _)) = ours.first().filter(|_| input.boundedness().is_unbounded()) {
        return shape.function.refuse("must see all rows, and this input never ends. Fit on a bounded part of it");
    }
    Calls::bind(ours.iter().map(|&(shape, aggregate)| (shape.clone(), aggregate.expressions())), input)
}
