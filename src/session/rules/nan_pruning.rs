//! Keeps Parquet's statistics from hiding rows with NaN.
//!
//! In SQL, NaN lies beyond the infinities, so it passes `x > 10`. Statistics leave it out, and a scan that skips by
//! them would give other rows than the same data in any other format does.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::datasource::physical_plan::{FileScanConfig, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};

use crate::exec::physical::Plan;

type Predicate = Arc<dyn PhysicalExpr>;

pub(crate) fn keep_nan_rows(plan: Plan) -> Result<Plan> {
    let rewrite = |node: Plan| {
        let scan = node.downcast_ref::<DataSourceExec>().and_then(|scan| scan.data_source().downcast_ref());
        let Some(scan): Option<&FileScanConfig> = scan else { return Ok(Transformed::no(node)) };
        let source = scan.file_source().downcast_ref::<ParquetSource>();
        let Some((source, predicate)) = source.zip(scan.file_source().filter()) else {
            return Ok(Transformed::no(node));
        };
        let hidden = without_float_statistics(predicate, scan.file_source().table_schema().table_schema())?;
        if !hidden.transformed {
            return Ok(Transformed::no(node));
        }
        let mut scan = scan.clone();
        scan.file_source = Arc::new(source.with_predicate(hidden.data));
        Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as _))
    };
    plan.transform_up(rewrite).data()
}

/// Writes each float column that may be NaN in a passing row as `x * 1`, for which no statistics are consulted.
fn without_float_statistics(predicate: Predicate, schema: &Schema) -> Result<Transformed<Predicate>> {
    let comparisons: Vec<(String, Operator)> =
        split_conjunction(&predicate).into_iter().filter_map(comparison).collect();
    let is_bounded = |name: &str| {
        let has =
            |wanted: [Operator; 3]| comparisons.iter().any(|(own, operator)| own == name && wanted.contains(operator));
        has([Operator::Gt, Operator::GtEq, Operator::Eq]) && has([Operator::Lt, Operator::LtEq, Operator::Eq])
    };
    predicate.transform_up(|expr| {
        let column = expr.downcast_ref::<Column>().filter(|column| !is_bounded(column.name()));
        let field = column.and_then(|column| schema.field_with_name(column.name()).ok());
        Ok(match field.filter(|field| field.data_type().is_floating()) {
            Some(field) => {
                let one = Arc::new(Literal::new(ScalarValue::new_one(field.data_type())?));
                Transformed::yes(Arc::new(BinaryExpr::new(expr, Operator::Multiply, one)) as _)
            }
            None => Transformed::no(expr),
        })
    })
}

/// Returns the column's name and the operator, if `expr` compares a column with a float other than NaN.
fn comparison(expr: &Predicate) -> Option<(String, Operator)> {
    let binary = expr.downcast_ref::<BinaryExpr>()?;
    let is_number = match binary.right().downcast_ref::<Literal>()?.value() {
        ScalarValue::Float64(Some(number)) => !number.is_nan(),
        ScalarValue::Float32(Some(number)) => !number.is_nan(),
        _ => false,
    };
    is_number.then_some((binary.left().downcast_ref::<Column>()?.name().into(), *binary.op()))
}
