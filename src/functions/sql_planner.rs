//! Reads a call's options as soon as the SQL planner has its arguments.
//!
//! At any later stage, `k = 3` would be checked as a comparison with a column `k`.

use datafusion::common::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawAggregateExpr, RawWindowExpr};

use crate::planner::call::Call;
use crate::planner::filter_windows::take_mark;

/// An `ExprPlanner` that recognises outlier calls among aggregate and window expressions, and parses their options.
#[derive(Debug)]
pub(crate) struct SqlPlanner;

impl ExprPlanner for SqlPlanner {
    fn plan_aggregate(&self, raw: RawAggregateExpr) -> Result<PlannerResult<RawAggregateExpr>> {
        let RawAggregateExpr { func, args, distinct, filter, order_by, null_treatment } = raw.clone();
        let aggregate = AggregateFunction::new_udf(func, args, distinct, filter, order_by, null_treatment);
        match Call::of_aggregate(&aggregate)? {
            Some(call) if !call.shape.function.is_aggregate() && !call.shape.is_scalar() => {
                Ok(PlannerResult::Planned(call.with_clauses([], raw.filter).into_scalar()))
            }
            Some(call) => call.with_clauses([], raw.filter).into_expr().map(PlannerResult::Planned),
            None => Ok(PlannerResult::Original(raw)),
        }
    }

    fn plan_window(&self, raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        let RawWindowExpr {
            func_def,
            mut args,
            partition_by,
            order_by,
            window_frame,
            filter,
            null_treatment,
            distinct,
        } = raw.clone();
        let is_in_filter = take_mark(&mut args);
        let params =
            WindowFunctionParams { args, partition_by, order_by, window_frame, filter, null_treatment, distinct };
        let mut window = WindowFunction { fun: func_def, params };
        if is_in_filter && let Some(call) = Call::of_row_expr(&window.clone().into())? {
            return Ok(PlannerResult::Planned(call.into_scalar()));
        }
        let Some(call) = Call::of_window(&window)? else { return Ok(PlannerResult::Original(raw)) };
        if call.shape.is_scalar() {
            return Ok(PlannerResult::Planned(call.with_clauses(raw.partition_by, None).into_scalar()));
        }
        (window.fun, window.params.args) = (call.udaf().into(), call.arguments);
        Ok(PlannerResult::Planned(window.into()))
    }
}
