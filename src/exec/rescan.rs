//! Chooses between buffering the input and reading it twice, and builds the narrow scan that the fit reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};

use super::budget::share_of;
use super::calls::Calls;
use super::config::{Lowering, OutlierOptions};
use super::pages::PageScan;

type Plan = Arc<dyn ExecutionPlan>;
type Exprs = Vec<Arc<dyn PhysicalExpr>>;

/// The row count up to which buffering narrow rows is faster than reading them again. The lower limit below applies to
/// groups, whose keys would be buffered too, and to aggregates, whose second read ends early.
const MAX_ROWS_KEPT: usize = 50_000_000;
const MAX_GROUPED_ROWS_KEPT: usize = 4_000_000;
/// With fewer rows, reading the footers again takes longer than fitting on pages saves.
pub(crate) const MIN_ROWS_FOR_PAGES: u64 = 100_000;

/// Returns a plan whose columns are the calls' expressions, or `None` if the input is to be buffered and replayed.
pub(crate) fn scan_for_fit(input: &Plan, calls: &Calls, options: &OutlierOptions) -> Result<Option<Plan>> {
    let (fit_plan, lowering) = (&calls.fit_plan, options.lowering);
    if fit_plan.learns_nothing() && lowering != Lowering::Replay {
        return Ok(Some(Arc::new(project(calls.exprs.clone(), Arc::new(EmptyExec::new(input.schema())))?)));
    }
    let wanted = match lowering {
        _ if fit_plan.has_ordered_calls() => false,
        Lowering::Replay => false,
        Lowering::Rescan => true,
        Lowering::Auto | Lowering::Pages => {
            let rows = most_rows(input.as_ref())?.unwrap_or(0);
            let widths = input
                .schema()
                .fields()
                .iter()
                .map(|field| field.data_type().primitive_width().unwrap_or(32))
                .sum::<usize>();
            let is_too_large =
                rows.saturating_mul(fit_plan.bytes_per_row().max(widths)) > share_of(options.memory_limit);
            let is_wide = columns_of(&calls.exprs).len() < input.schema().fields().len();
            let is_long = rows
                > if fit_plan.has_groups() || calls.gives_one_row_per_group {
                    MAX_GROUPED_ROWS_KEPT
                } else {
                    MAX_ROWS_KEPT
                };
            // A detector's fit has scored every row, and only a replay can tell which row is which.
            if !fit_plan.detector_inputs.is_empty() {
                is_too_large && fit_plan.requires_in_memory().is_none()
            } else {
                is_too_large || is_wide || (is_long && !fit_plan.shares_batches())
            }
        }
    };
    if wanted { narrowed(input, calls.exprs.clone(), lowering) } else { Ok(None) }
}

/// Returns the Parquet columns that the calls' expressions are, if the calls can be fitted on their pages.
pub(crate) fn pages_for_fit(input: &Plan, calls: &Calls, options: &OutlierOptions) -> Result<Option<PageScan>> {
    let is_wanted = match options.lowering {
        Lowering::Auto => most_rows(input.as_ref())?.is_none_or(|rows| rows as u64 >= MIN_ROWS_FOR_PAGES),
        lowering => lowering == Lowering::Pages,
    };
    if !is_wanted || !calls.fit_plan.can_fit_on_pages() {
        return Ok(None);
    }
    Ok(narrowed(input, calls.exprs.clone(), options.lowering)?.and_then(|scan| PageScan::of(&scan)))
}

/// Returns the most rows that `plan` can give according to its statistics. A filter counts with all of its input rows,
/// because its selectivity is only a guess.
pub(crate) fn most_rows(plan: &dyn ExecutionPlan) -> Result<Option<usize>> {
    match plan.children()[..] {
        [input] if plan.is::<FilterExec>() || plan.is::<ProjectionExec>() => most_rows(input.as_ref()),
        _ => Ok(StatisticsContext::new().compute(plan, &StatisticsArgs::new())?.num_rows.get_value().copied()),
    }
}

/// Builds a separate plan that evaluates `exprs` over the rows of `plan`, and reads only the columns that it needs.
/// Returns `None` unless `plan` is known to give the same rows each time.
fn narrowed(plan: &Plan, exprs: Exprs, lowering: Lowering) -> Result<Option<Plan>> {
    if exprs.iter().any(is_volatile) {
        return Ok(None);
    }
    if let Some(scan) = plan.downcast_ref::<DataSourceExec>() {
        if !can_scan_again(scan, lowering) {
            return Ok(None);
        }
        // The scan needs a new operator, because all executions of one operator share its queue of files.
        let scan = Arc::new(DataSourceExec::new(Arc::clone(scan.data_source())));
        let (columns, of_columns) = over_needed_columns(exprs.clone(), plan)?;
        if let Some(whole) = scan.try_swapping_with_projection(&project(exprs, scan.clone())?)? {
            return Ok(Some(whole));
        }
        let columns = project(columns, scan.clone())?;
        let narrow = scan.try_swapping_with_projection(&columns)?.unwrap_or(Arc::new(columns));
        return Ok(Some(Arc::new(project(of_columns, narrow)?)));
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let exprs = with_columns_replaced(exprs, |column| Arc::clone(&projection.expr()[column.index()].expr))?;
        return narrowed(projection.input(), exprs, lowering);
    }
    let Some(filter) =
        plan.downcast_ref::<FilterExec>().filter(|filter| filter.projection().is_none() && filter.fetch().is_none())
    else {
        return Ok(None);
    };
    let with_predicate: Exprs = [Arc::clone(filter.predicate())].into_iter().chain(exprs).collect();
    if with_predicate.iter().any(is_volatile) {
        return Ok(None);
    }
    // The expressions stay above the filter, which may be what keeps them from failing.
    let (columns, mut exprs) = over_needed_columns(with_predicate, filter.input())?;
    let Some(input) = narrowed(filter.input(), columns, lowering)? else { return Ok(None) };
    let filter = FilterExec::try_new(exprs.remove(0), input)?;
    Ok(Some(Arc::new(project(exprs, Arc::new(filter))?)))
}

/// A probe for `DataSource::with_new_state`. A source that accepts it promises to give the same rows on each scan, and
/// to read single columns cheaply.
pub(crate) struct ScanAgain;

/// Returns whether the source may be read twice. Among DataFusion's formats, only Parquet qualifies unless a rescan is
/// forced, because the others parse every column.
fn can_scan_again(scan: &DataSourceExec, lowering: Lowering) -> bool {
    let source = scan.data_source();
    let is_forced = lowering == Lowering::Rescan;
    source.fetch().is_none()
        && match source.downcast_ref::<FileScanConfig>() {
            Some(files) => is_forced || files.file_source().file_type() == "parquet",
            None => {
                source.with_new_state(Arc::new(ScanAgain)).is_some() || (is_forced && source.is::<MemorySourceConfig>())
            }
        }
}

/// Returns the columns of `input` that `exprs` use, and `exprs` rewritten over a projection of only those columns.
fn over_needed_columns(exprs: Exprs, input: &Plan) -> Result<(Exprs, Exprs)> {
    let (needed, schema) = (Vec::from_iter(columns_of(&exprs)), input.schema());
    let columns = needed.iter().map(|&index| Arc::new(Column::new(schema.field(index).name(), index)) as _).collect();
    let exprs = with_columns_replaced(exprs, |column| {
        let index = needed.partition_point(|&earlier| earlier < column.index());
        Arc::new(Column::new(&column_name(index), index))
    })?;
    Ok((columns, exprs))
}

fn columns_of(exprs: &Exprs) -> BTreeSet<usize> {
    exprs.iter().flat_map(collect_columns).map(|column| column.index()).collect()
}

fn with_columns_replaced(exprs: Exprs, replacement: impl Fn(&Column) -> Arc<dyn PhysicalExpr>) -> Result<Exprs> {
    let replace = |node: Arc<dyn PhysicalExpr>| {
        Ok(node.downcast_ref::<Column>().map(&replacement).map_or(Transformed::no(node), Transformed::yes))
    };
    exprs.into_iter().map(|expr| expr.transform_up(replace).data()).collect()
}

pub(crate) fn project(exprs: Exprs, input: Plan) -> Result<ProjectionExec> {
    ProjectionExec::try_new(exprs.into_iter().enumerate().map(|(index, expr)| (expr, column_name(index))), input)
}

fn column_name(index: usize) -> String {
    format!("fit_{index}")
}
