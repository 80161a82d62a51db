//! Decides which plans can be sent to a cluster.
//!
//! Serialising a plan drops parts of some operators, such as a window's `FILTER`, and Ballista's scheduler rewrites
//! others, such as joins and unions. So only what is listed here is sent: a scan under a chain of operators that each
//! turn one partition into one partition. The scheduler leaves such a chain as it is, and divides it into stages
//! only at the shuffles that are added for its fits.

use std::sync::LazyLock;

use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{AggregateUDF, Operator, ScalarUDF};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NegativeExpr,
    NotExpr, TryCastExpr,
};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::{functions, functions_aggregate, functions_nested};

use super::plans::Expr;
use crate::exec::checked_scan::checkable_scan;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::physical::Plan;
use crate::functions::Log1p;
use crate::planner::any_value::AnyValue;
use crate::planner::model_functions::CombineModels;
use crate::planner::model_udf::ModelUdf;
use crate::session::{Checked, RowGroups};

/// Returns whether executors give the same rows for `plan` as this machine would, partition by partition.
pub(crate) fn is_portable(plan: &Plan) -> Result<bool> {
    let partitions = |node: &Plan| node.output_partitioning().partition_count();
    // A limit is serialised in 32 bits.
    if plan.fetch().is_some_and(|rows| u32::try_from(rows).is_err()) || partitions(plan) == 0 {
        return Ok(false);
    }
    let Some(input) = plan.children().first().copied() else {
        return Ok(plan.is::<DataSourceExec>()
            && checkable_scan(plan).is_some_and(is_portable_scan)
            && has_portable_exprs(plan)?);
    };
    if partitions(input) != partitions(plan) || !is_portable(input)? {
        return Ok(false);
    }
    if let Some(fit) = plan.downcast_ref::<OutlierExec>() {
        // A fit reads its input several times, and no task can hold all of its rows.
        let is_repeatable = !plan.exists(is_unrepeatable)?;
        // The scheduler removes a sort before a shuffle, unless its keys are still there to be asked for.
        let has_hidden_sort = input.output_ordering().is_none() && input.exists(|node| Ok(node.is::<SortExec>()))?;
        let keeps_order = !shuffles_rows(plan)? || !has_hidden_sort;
        let sends_own_scan =
            fit.calls.fit_plan.learns_nothing() || plan.children().get(1).map_or(Ok(true), |scan| is_portable(scan))?;
        return Ok(fit.calls.fit_plan.requires_in_memory().is_none()
            && keeps_order
            && is_repeatable
            && sends_own_scan
            && has_portable_exprs(plan)?);
    }
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        // Only the keys matter. A sort's other expression is a dynamic filter that only saves work.
        return Ok(sort.expr().iter().all(|key| is_portable_expr(&key.expr)));
    }
    let is_listed = match plan.downcast_ref::<AggregateExec>() {
        Some(aggregate) => {
            // After a shuffle the rows are in order again, but the aggregate does not know it, and would not keep it.
            *aggregate.mode() == AggregateMode::Partial
                && (plan.output_ordering().is_none() || !plan.exists(shuffles_rows)?)
                && aggregate.aggr_expr().iter().all(|each| is_portable_aggregate(each.fun()))
        }
        None => {
            plan.is::<FilterExec>()
                || plan.is::<ProjectionExec>()
                || plan.is::<CooperativeExec>()
                || plan.is::<LocalLimitExec>()
        }
    };
    Ok(is_listed && has_portable_exprs(plan)?)
}

fn shuffles_rows(node: &Plan) -> Result<bool> {
    Ok(node.downcast_ref::<OutlierExec>().is_some_and(|fit| fit.calls.fit_plan.needs_neighbours_by_key()))
}

fn is_unrepeatable(node: &Plan) -> Result<bool> {
    Ok(node.fetch().is_some() || node.is::<AggregateExec>() || any_expr(node, is_volatile)?)
}

fn any_expr(node: &Plan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let visit = &mut |expr: &Expr| Ok(if test(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(node.apply_expressions(visit)? == TreeNodeRecursion::Stop)
}

fn has_portable_exprs(node: &Plan) -> Result<bool> {
    Ok(!any_expr(node, |expr| !is_portable_expr(expr))?)
}

fn is_portable_scan(scan: &FileScanConfig) -> bool {
    let source = scan.file_source();
    let mut files = scan.file_groups.iter().flat_map(|group| group.files());
    // An Arrow stream would be taken for an Arrow file.
    matches!(source.file_type(), "parquet" | "arrow")
        && scan.expr_adapter_factory.is_none()
        && source.table_schema().virtual_columns().is_empty()
        && (scan.limit.is_none() || !scan.preserve_order)
        && files.all(|file| {
            file.extensions.len() == usize::from(file.extension::<RowGroups>().is_some())
                && file.partition_values.iter().all(is_portable_value)
        })
}

fn is_portable_expr(expr: &Expr) -> bool {
    let is_listed = if let Some(literal) = expr.downcast_ref::<Literal>() {
        is_portable_value(literal.value())
    } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        Operator::from_proto_name(&format!("{:?}", binary.op())).is_some()
    } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        cast.cast_options() == DEFAULT_CAST_OPTIONS
    } else if let Some(function) = expr.downcast_ref::<ScalarFunctionExpr>() {
        is_portable_function(function.fun())
    } else if expr.is::<ScalarSubqueryExpr>() {
        // A subquery is sent as its value, which is not known yet. Only half floats are changed by serialisation.
        expr.data_type(&arrow::datatypes::Schema::empty())
            .is_ok_and(|data_type| !data_type.to_string().contains("Float16"))
    } else {
        expr.is::<Column>()
            || expr.is::<CaseExpr>()
            || expr.is::<InListExpr>()
            || expr.is::<IsNullExpr>()
            || expr.is::<IsNotNullExpr>()
            || expr.is::<LikeExpr>()
            || expr.is::<NegativeExpr>()
            || expr.is::<NotExpr>()
            || expr.is::<TryCastExpr>()
    };
    is_listed && expr.children().into_iter().all(is_portable_expr)
}

fn is_portable_value(value: &ScalarValue) -> bool {
    let sent = datafusion_proto::protobuf::ScalarValue::try_from(value).ok();
    sent.and_then(|sent| ScalarValue::try_from(&sent).ok()).is_some_and(|received| received == *value)
}

/// Returns whether executors have the same function. A function is sent by name, so it must equal the executors' own.
/// One that holds a time zone does not.
fn is_portable_function(function: &ScalarUDF) -> bool {
    static KNOWN: LazyLock<Vec<std::sync::Arc<ScalarUDF>>> = LazyLock::new(|| {
        [functions::all_default_functions(), functions_nested::all_default_nested_functions()].concat()
    });
    let looks_at_plan =
        ["arrow_metadata", "arrow_field", "file_row_index", "input_file_name"].contains(&function.name());
    function.inner().is::<ModelUdf>()
        || function.inner().is::<CombineModels>()
        || function.inner().is::<Log1p>()
        || function.inner().is::<Checked>()
        || (!looks_at_plan && KNOWN.iter().any(|known| **known == *function))
}

fn is_portable_aggregate(function: &AggregateUDF) -> bool {
    function.inner().is::<AnyValue>()
        || functions_aggregate::all_default_aggregate_functions().iter().any(|known| **known == *function)
}
