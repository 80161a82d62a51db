//! Hands the fences of a fitted flag to the Parquet scan, where only the flagged rows are wanted.
//!
//! The scan then skips the row groups and pages whose values all lie within the fences, and decodes the other columns only
//! for the rows beyond them. It may let more rows through than are flagged, such as those with NaN, since the query's own
//! filter stays in place.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::datasource::physical_plan::ParquetSource;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};

use super::calls::Calls;
use super::checked_scan::{check_all_scans, local_scan, unchecked};
use super::physical::Plan;
use crate::engine::fit_plan::fitted::FittedPlan;
use crate::engine::transform::column::Inliers;

type Predicate = Arc<dyn PhysicalExpr>;

/// Returns `input` with a filter for the rows outside the fences, if it is a Parquet scan and the flag is of its columns.
pub(crate) fn with_fence_filter(input: &Plan, calls: &Calls, fitted: &FittedPlan) -> Option<Plan> {
    let (scan, inliers) = (local_scan(input)?, fitted.inliers_of(calls.required_flag?)?);
    let source = unchecked(scan.file_source());
    let parquet: &ParquetSource = source.downcast_ref()?;
    (source.filter().is_none() && scan.limit.is_none()).then_some(())?;
    let either = |a: Predicate, b: Predicate| Arc::new(BinaryExpr::new(a, Operator::Or, b)) as Predicate;
    let outside = |Inliers { column, ends }| {
        let in_scan = calls.exprs[column].downcast_ref::<Column>()?.index();
        let column = &source.projection()?.as_ref().get(in_scan)?.expr;
        column.downcast_ref::<Column>().filter(|column| column.index() < scan.file_schema().fields().len())?;
        let beyond = |operator, end| {
            let end = Arc::new(Literal::new(ScalarValue::try_from_array(&ends, end).ok()?));
            Some(Arc::new(BinaryExpr::new(Arc::clone(column), operator, end)) as Predicate)
        };
        Some(either(beyond(Operator::Lt, 0)?, beyond(Operator::Gt, 1)?))
    };
    let predicate = inliers.into_iter().map(outside).collect::<Option<Vec<_>>>()?.into_iter().reduce(either)?;
    let mut scan = scan.clone();
    scan.file_source = Arc::new(parquet.with_predicate(predicate).with_pushdown_filters(true));
    check_all_scans(DataSourceExec::from_data_source(scan)).ok()
}
