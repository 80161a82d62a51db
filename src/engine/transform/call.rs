//! Builds the transform of one call from its fitted columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, BooleanArray, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use super::cells::cell_field;
use super::column::{Inliers, PerGroup, Rows, Transform};
use crate::catalog::functions::{Function, Output};
use crate::catalog::tables::FIT;
use crate::common::notices::{CallCounts, Finding};
use crate::engine::groups::Groups;
use crate::engine::multivariate::transform::Detection;
use crate::engine::spec::CallSpec;
use crate::engine::stored::save::{model_bytes, refuse_if_empty};
use crate::engine::univariate::cells::verdict_fields;
use crate::engine::univariate::group_params::FittedColumn;
use crate::engine::univariate::multi_column::MultiColumn;
use crate::engine::univariate::request::ColumnFit;
use crate::engine::univariate::summary::Summary;
use crate::format::v2;
use crate::methods::choices::Action;

/// Merges the results of a call's requests into one `FittedColumn` for each column.
pub(crate) fn by_column<'a>(
    spec: &CallSpec,
    results: impl Iterator<Item = (&'a ColumnFit, FittedColumn)>,
) -> Vec<FittedColumn> {
    let mut columns: Vec<FittedColumn> = spec.columns.iter().map(|_| FittedColumn::default()).collect();
    results.for_each(|(request, result)| columns[request.column_index].append(result));
    columns
}

/// Returns the indices of the columns that were not excluded.
pub(crate) fn chosen(columns: &[FittedColumn]) -> Vec<usize> {
    (0..columns.len()).filter(|&column| columns[column].excluded_reason.is_none()).collect()
}

/// Builds the transform of a call. A model that has learned nothing is an error unless `allows_empty_model` is set.
pub(crate) fn transform_of(
    spec: &CallSpec,
    columns: Vec<FittedColumn>,
    detection: Option<Detection>,
    groups: Option<&Groups>,
    allows_empty_model: bool,
) -> Result<Box<dyn Transform>> {
    let chosen = chosen(&columns);
    let inner: Box<dyn Transform> = match (spec.function.output, detection) {
        (Output::Summary, _) => return Ok(Box::new(Summary::new(spec, groups, &columns)?)),
        (Output::Model, _) if chosen.is_empty() && spec.table.may_be_empty => {
            return Ok(Box::new(PerGroup(new_null_array(&DataType::BinaryView, 1))));
        }
        (Output::Model, _) if chosen.is_empty() => return Ok(Box::new(NoColumns(spec.function))),
        (Output::Model, detection) => {
            let rules =
                || chosen.iter().filter_map(|&index| Some(columns[index].learned.to_stored(columns[index].sides?)));
            let (spec, body) = match detection {
                Some(detection) => (spec.narrowed(&chosen), v2::Body::Detector(detection.into_stored()?)),
                None => (spec.narrowed(&chosen), v2::Body::Rule(rules().collect())),
            };
            return model_transform(&spec, groups, body, allows_empty_model);
        }
        _ if chosen.is_empty() && !spec.function.is_treatment() => return Ok(Box::new(NoColumns(spec.function))),
        (_, Some(detection)) => Box::new(detection),
        (_, None) => {
            let used = columns.into_iter().zip(&spec.columns).filter(|(fitted, _)| fitted.excluded_reason.is_none());
            let parts = used.flat_map(|(fitted, column)| fitted.into_transforms(&column.kind)).collect();
            Box::new(MultiColumn { spec: spec.narrowed(&chosen), parts })
        }
    };
    Ok(Box::new(Projected { output: spec.function.output, chosen, inner }))
}

/// Returns the transform that gives a fitted model's bytes.
pub(crate) fn model_transform(
    spec: &CallSpec,
    groups: Option<&Groups>,
    body: v2::Body,
    allows_empty_model: bool,
) -> Result<Box<dyn Transform>> {
    // The other table functions apply their model at once, and report the rows that it leaves unscored.
    if !allows_empty_model && spec.function.name == FIT.name {
        refuse_if_empty(spec, &body)?;
    }
    Ok(Box::new(PerGroup(Arc::new(BinaryViewArray::from_iter_values([model_bytes(spec, groups, body)?])))))
}

/// The advice for a table without a measurement.
pub(crate) const NO_MEASUREMENT: &str = "no column looks like a measurement. Name those to use, as in columns = [a, b], \
    and CAST any that are text";

/// A transform that fails on any row, since a check of no column would pass them all.
pub(crate) struct NoColumns(pub &'static Function);

impl Transform for NoColumns {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        if !rows.columns[0].is_empty() {
            return exec_err!("{}: {NO_MEASUREMENT}. outlier_summary says why each is left out", self.0.name);
        }
        Ok(default_output(self.0.output, &rows.columns[0]))
    }
}

/// A transform that passes only the `chosen` columns of a call to `inner`.
struct Projected {
    output: Output,
    chosen: Vec<usize>,
    inner: Box<dyn Transform>,
}

impl Transform for Projected {
    fn inliers(&self) -> Option<Vec<Inliers>> {
        Some(self.inner.inliers()?.into_iter().map(|own| Inliers { column: self.chosen[own.column], ..own }).collect())
    }

    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        if self.chosen.is_empty() {
            return Ok(default_output(self.output, &rows.columns[0]));
        }
        let columns: Vec<ArrayRef> = self.chosen.iter().map(|&index| Arc::clone(&rows.columns[index])).collect();
        self.inner.apply(&Rows { columns: &columns, ..*rows })
    }
}

/// Returns the result of a row function when there is no fit to apply: false, NULL or the unchanged input.
pub(crate) fn default_output(output: Output, first: &ArrayRef) -> ArrayRef {
    match output {
        Output::Flag => Arc::new(BooleanArray::new(arrow::buffer::BooleanBuffer::new_unset(first.len()), None)),
        Output::Cap | Output::Null | Output::Impute | Output::Cleaned => Arc::clone(first),
        Output::Model => new_null_array(&DataType::BinaryView, first.len()),
        Output::Cells => new_null_array(&DataType::List(cell_field()), first.len()),
        Output::Verdict => new_null_array(&DataType::Struct(verdict_fields()), first.len()),
        Output::Reason => new_null_array(&DataType::Utf8, first.len()),
        Output::Cluster => new_null_array(&DataType::Int64, first.len()),
        _ => new_null_array(&DataType::Float64, first.len()),
    }
}

/// Counts the rows that a call was applied to, and those that `clean_outliers` drops for its `results`.
pub(crate) fn count_results(spec: &CallSpec, results: &ArrayRef, counts: &CallCounts) {
    counts.add_rows(results.len());
    // Under another action, only a stored model's own action drops rows, and most models have none.
    if spec.function.drops_rows() && (spec.table.action == Some(Action::Drop) || results.as_boolean().true_count() > 0)
    {
        counts.add(Finding::Dropped, "", results.as_boolean().true_count());
    }
}
