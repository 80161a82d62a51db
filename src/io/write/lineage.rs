//! Finds which of a plan's columns come from Parquet files unchanged, row for row.

use std::sync::Arc;

use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::ObjectMeta;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;

use crate::exec::outlier_exec::OutlierExec;
use crate::exec::physical::UnaryExec;
use crate::io::read::split_scan::files_of;
use crate::session::rules::query_notices::TellNotices;

/// The Parquet files and columns that a plan's output comes from.
pub(crate) struct Lineage {
    pub files: Vec<ObjectMeta>,
    /// The name in the files of each of the plan's columns, or `None` if it is not taken from them unchanged.
    pub origins: Vec<Option<String>>,
}

/// Traces the plan's columns. Returns `None` unless the plan gives all rows of some files, in their order.
pub(crate) fn lineage(plan: &Arc<dyn ExecutionPlan>) -> Option<Lineage> {
    if let Some(scan) = plan.downcast_ref::<DataSourceExec>() {
        return of_scan(scan.data_source().downcast_ref()?);
    }
    let Lineage { files, mut origins } = lineage(plan.children().first()?)?;
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        origins = projection.expr().iter().map(|item| origins[column_index(&item.expr)?].clone()).collect();
    } else if plan.is::<OutlierExec>() || plan.is::<ScalarSubqueryExec>() || plan.is::<UnaryExec<TellNotices>>() {
        origins.resize(plan.schema().fields().len(), None);
    } else {
        return None;
    }
    Some(Lineage { files, origins })
}

fn of_scan(scan: &FileScanConfig) -> Option<Lineage> {
    let source = scan.file_source();
    let is_whole = source.filter().is_none() && scan.limit.is_none() && scan.output_ordering.is_empty();
    if !is_whole || source.file_type() != "parquet" || scan.object_store_url != ObjectStoreUrl::local_filesystem() {
        return None;
    }
    // The columns that come from folders' names stand after the files' own.
    let own = scan.file_schema().fields();
    let origins = source.projection()?.iter().map(|item| Some(own.get(column_index(&item.expr)?)?.name().clone()));
    Some(Lineage { files: files_of(scan).map(|file| file.object_meta.clone()).collect(), origins: origins.collect() })
}

fn column_index(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}
