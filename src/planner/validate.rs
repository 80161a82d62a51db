//! Checks a plan as it was written, before unused expressions are removed and types are coerced.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, Result, plan_err};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{DdlStatement, Expr, ExprSchemable, LogicalPlan, WindowFrameBound, WindowFrameUnits};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use super::call::{Call, given};
use crate::catalog::settings::ArgValue;
use crate::common::types::plain_type;
use crate::engine::fit_plan::plan::FitPlan;
use crate::exec::bind::bind;

/// The analyzer rule that runs [`validate`]. It must come before type coercion.
#[derive(Debug)]
pub(crate) struct Validate;

impl AnalyzerRule for Validate {
    fn name(&self) -> &str {
        "validate_outlier_calls"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        validate(&plan).map(|()| plan)
    }
}

/// Rejects a plan that would otherwise run with a different meaning from the one written.
pub(crate) fn validate(plan: &LogicalPlan) -> Result<()> {
    let check_node = |node: &LogicalPlan| {
        refuse_table_without_columns(node)?;
        let mut input = None;
        node.apply_expressions(|root| {
            root.apply(|expr| {
                let call = match expr {
                    Expr::AggregateFunction(aggregate) => Call::of_aggregate(aggregate)?,
                    _ => Call::of_row_expr(expr)?,
                };
                let mut input = || Arc::clone(input.get_or_insert_with(|| Arc::new(merge_schema(&node.inputs()))));
                if let Expr::WindowFunction(window) = expr {
                    refuse_range_without_unit(&window.params, &input())?;
                }
                // A prepared statement comes here already lowered, with its parameters moved into columns.
                let call = call.filter(|call| call.shape.column.is_empty());
                call.map(|call| check_options(&call, &input())).transpose()?;
                Ok(TreeNodeRecursion::Continue)
            })
        })
    };
    plan.apply_with_subqueries(check_node).map(drop)
}

/// Checks the options against the columns' types now, because a call that is optimized away is never checked later.
pub(crate) fn check_options(call: &Call, input: &DFSchemaRef) -> Result<()> {
    let types: Result<Vec<DataType>> = call.arguments.iter().map(|argument| argument.get_type(input)).collect();
    // A parameter has no type yet. The call is checked again when it has its value.
    let Some(types) = types.ok().filter(|types| !types.contains(&DataType::Null)) else { return Ok(()) };
    let value = |index: usize| match given(&call.arguments[index])? {
        ArgValue::Later => {
            let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::clone(input)).build());
            let simplified =
                simplifier.coerce(call.arguments[index].clone(), input).and_then(|value| simplifier.simplify(value));
            simplified.map_or(Ok(ArgValue::Later), |value| given(&value))
        }
        known => Ok(known),
    };
    let (spec, arguments) = bind(&call.shape, &types, value, |index| index)?;
    if call.shape.is_scalar() { Ok(()) } else { FitPlan::default().add(spec, arguments) }
}

/// Rejects a `RANGE` offset without a unit on a time key. DataFusion would read `RANGE 3 PRECEDING` as three months.
fn refuse_range_without_unit(window: &WindowFunctionParams, input: &DFSchema) -> Result<()> {
    let frame = &window.window_frame;
    let is_temporal = |key: &Expr| key.get_type(input).is_ok_and(|data_type| plain_type(&data_type).is_temporal());
    if frame.units != WindowFrameUnits::Range || !window.order_by.first().is_some_and(|key| is_temporal(&key.expr)) {
        return Ok(());
    }
    for bound in [&frame.start_bound, &frame.end_bound] {
        let (offset, side) = match bound {
            WindowFrameBound::Preceding(offset) => (offset, "PRECEDING"),
            WindowFrameBound::Following(offset) => (offset, "FOLLOWING"),
            WindowFrameBound::CurrentRow => continue,
        };
        if offset.to_string().trim().parse::<f64>().is_ok_and(|distance| distance != 0.0) {
            return plan_err!(
                "RANGE {offset} {side} has no unit, but the window is ordered by a time. Write the distance as in \
                 INTERVAL '{offset} days' {side}, or count rows with ROWS {offset} {side}"
            );
        }
    }
    Ok(())
}

pub(crate) const NO_COLUMNS: &str = "the query has no columns, so its rows cannot be stored. Begin it with SELECT *";

fn refuse_table_without_columns(node: &LogicalPlan) -> Result<()> {
    let stored = match node {
        LogicalPlan::Copy(copy) => &copy.input,
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(create)) => &create.input,
        LogicalPlan::Ddl(DdlStatement::CreateView(create)) => &create.input,
        _ => return Ok(()),
    };
    if stored.schema().fields().is_empty() { plan_err!("{NO_COLUMNS}") } else { Ok(()) }
}
