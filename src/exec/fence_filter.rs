//! Hands the fences of a fitted flag to the Parquet scan, where only the flagged rows are wanted.
//!
//! The scan then skips the row groups and pages whose values all lie within the fences, and decodes the other columns only
//! for the rows beyond them. The query's own filter stays in place.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::datasource::physical_plan::ParquetSource;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::{ColumnarValue, Operator, Volatility, create_udf};
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, conjunction};
use datafusion_outliers_kernels::cancel::CancellationToken;

use super::calls::Calls;
use super::checked_scan::{check_all_scans, checkable_scan, unchecked};
use super::physical::Plan;
use crate::engine::fit_plan::fitted::FittedPlan;
use crate::engine::transform::column::{Inliers, Rows, Transform};

type Predicate = Arc<dyn PhysicalExpr>;

/// Where a larger share of the rows is flagged, picking them in the scan is slower than decoding all.
const MAX_SHARE_TO_PICK: f64 = 0.005;

/// Returns `input` with a filter for the rows outside the fences, if it is a Parquet scan and a required flag is of its
/// columns. `share` is that of the flagged rows, if the fit has counted them.
pub(crate) fn with_fence_filter(input: Plan, calls: &Calls, fitted: &FittedPlan, share: Option<f64>) -> Plan {
    filtered(&input, calls, fitted, share.is_none_or(|share| share <= MAX_SHARE_TO_PICK)).unwrap_or(input)
}

fn filtered(input: &Plan, calls: &Calls, fitted: &FittedPlan, picks_rows: bool) -> Option<Plan> {
    let (scan, inliers) = (checkable_scan(input)?, fitted.inliers_of(calls.required_flag?)?);
    let source = unchecked(scan.file_source());
    let parquet: &ParquetSource = source.downcast_ref()?;
    (source.filter().is_none() && scan.limit.is_none()).then_some(())?;
    let (mut flags, mut comparisons) = (Vec::new(), Vec::new());
    for Inliers { column, ends, flag } in inliers {
        let in_scan = calls.exprs[column].downcast_ref::<Column>()?.index();
        let column = &source.projection()?.as_ref().get(in_scan)?.expr;
        column.downcast_ref::<Column>().filter(|column| column.index() < scan.file_schema().fields().len())?;
        for (operator, end) in [(Operator::Lt, 0), (Operator::Gt, 1)] {
            let end = Arc::new(Literal::new(ScalarValue::try_from_array(&ends, end).ok()?));
            comparisons.push(Arc::new(BinaryExpr::new(Arc::clone(column), operator, end)) as Predicate);
        }
        flags.push(flag_of(column, ends.data_type(), flag));
    }
    // Statistics can only be held against comparisons. Those are ten times as slow as the flags, so they come second, and
    // see only the rows that the flags let through.
    let either = |a: Predicate, b: Predicate| Arc::new(BinaryExpr::new(a, Operator::Or, b)) as Predicate;
    let predicate = conjunction([flags, comparisons].into_iter().filter_map(|each| each.into_iter().reduce(either)));
    let mut scan = scan.clone();
    scan.file_source = Arc::new(parquet.with_predicate(predicate).with_pushdown_filters(picks_rows));
    check_all_scans(DataSourceExec::from_data_source(scan)).ok()
}

fn flag_of(column: &Predicate, data_type: &DataType, flag: Box<dyn Transform>) -> Predicate {
    const NAME: &str = "is_beyond_fences";
    let apply = move |arguments: &[ColumnarValue]| {
        let (columns, cancellation) = (ColumnarValue::values_to_arrays(arguments)?, CancellationToken::default());
        flag.apply(&Rows::new(&columns, &cancellation)).map(ColumnarValue::Array)
    };
    let udf = create_udf(NAME, vec![data_type.clone()], DataType::Boolean, Volatility::Immutable, Arc::new(apply));
    let field = Arc::new(Field::new(NAME, DataType::Boolean, false));
    Arc::new(ScalarFunctionExpr::new(NAME, Arc::new(udf), vec![Arc::clone(column)], field, Arc::default()))
}
