//! Turns wrong cells into the result of a call, together with what rules have found in the same columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, StringArray, StructArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{nullif, or};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;
use datafusion_outliers_kernels::consistency::{Consistency, Values};

use super::checker::{Checker, WrongCell};
use super::values::{normalised, values_of};
use crate::catalog::functions::Output;
use crate::common::notices::Finding;
use crate::common::types::{cast, plain};
use crate::engine::groups::Groups;
use crate::engine::spec::{CallSpec, Column};
use crate::engine::transform::call::{default_output, model_transform};
use crate::engine::transform::cells::{Cell, cell_lists, worst_reasons};
use crate::engine::transform::column::{Rows, Transform, score_array};
use crate::engine::univariate::multi_column::largest;
use crate::format::{Storable, v2};

/// Returns the fields of `Output::Marks`, which are named by their indices. A cell's mark is NULL if it is missing, 0 if it
/// is consistent, infinity if it is not, and negative infinity if it was not checked.
pub(crate) fn mark_fields(width: usize) -> Fields {
    (0..width).map(|index| Field::new(index.to_string(), DataType::Float64, true)).collect()
}

/// Returns the marks of columns that nothing checks.
pub(crate) fn unchecked_marks(columns: &[ArrayRef]) -> ArrayRef {
    let marks = Arc::new(Float64Array::from_value(f64::NEG_INFINITY, columns[0].len())) as ArrayRef;
    Arc::new(StructArray::new(mark_fields(columns.len()), vec![marks; columns.len()], None))
}

/// Builds the transform of a call that has fitted these `models` on its own columns.
pub(crate) fn transform_of(
    spec: &CallSpec,
    models: &Arc<[Option<Consistency>]>,
    groups: Option<&Groups>,
    allows_empty_model: bool,
) -> Result<Box<dyn Transform>> {
    if spec.function.output == Output::Model {
        let body = v2::Body::Consistency(models.iter().map(Storable::to_stored).collect());
        return model_transform(spec, groups, body, allows_empty_model);
    }
    let checker = Checker::new(Arc::clone(models), spec.columns.iter().cloned().map(Some).collect(), None);
    Ok(Box::new(Checks {
        spec: spec.clone(),
        output: spec.function.output,
        checker,
        in_call: (0..spec.columns.len()).map(Some).collect(),
    }))
}

/// The consistency checks of one call.
pub(crate) struct Checks {
    pub spec: CallSpec,
    /// The call's output, or for a cleaned column the treatment that its action asks for.
    pub output: Output,
    pub checker: Checker,
    /// The index among the call's columns of each of the model's, if it is one of them.
    pub in_call: Vec<Option<usize>>,
}

/// What rules have found in a batch.
pub(crate) enum ByRules<'a> {
    /// For reasons and lists of cells.
    Cells(Vec<Cell<'a>>),
    Result(ArrayRef),
}

impl Transform for Checks {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let wrong = self.checker.check(rows, |column| Ok(Arc::clone(&rows.columns[column])))?;
        self.result(rows, wrong, None)
    }
}

impl Checks {
    pub(crate) fn result(&self, rows: &Rows, wrong: Vec<WrongCell>, by_rules: Option<ByRules>) -> Result<ArrayRef> {
        let (count, wrong) = (rows.columns[0].len(), wrong.into_iter());
        let wrong =
            Vec::from_iter(wrong.filter_map(|cell| Some(WrongCell { column: self.in_call[cell.column]?, ..cell })));
        let (cells, result) = match by_rules {
            Some(ByRules::Result(result)) => (Vec::new(), result),
            Some(ByRules::Cells(cells)) => (cells, Arc::clone(&rows.columns[0])),
            None => (Vec::new(), default_output(self.output, &rows.columns[0])),
        };
        match self.output {
            Output::Flag => Ok(Arc::new(or(result.as_boolean(), &mask(count, &wrong))?)),
            Output::Score => {
                let mut scores =
                    Vec::from_iter((0..count).map(|row| if self.checker.judges(rows, row) { 0.0 } else { f64::NAN }));
                wrong.iter().for_each(|cell| scores[cell.row] = cell.error.score.max(scores[cell.row]));
                Ok(largest(result, &score_array(scores, None)))
            }
            Output::Reason => Ok(worst_reasons(count, &self.with_cells(rows, cells, wrong)?)),
            Output::Cells => cell_lists(count, self.with_cells(rows, cells, wrong)?),
            Output::Marks => self.marks(rows, &wrong),
            _ => self.treat(rows, result, wrong),
        }
    }

    /// Adds the wrong cells to those that a rule has flagged. Where both have a cell, the rule's reason stands.
    fn with_cells<'a>(&'a self, rows: &Rows, mut cells: Vec<Cell<'a>>, wrong: Vec<WrongCell>) -> Result<Vec<Cell<'a>>> {
        let known: HashSet<(usize, &str)> = cells.iter().map(|cell| (cell.row, cell.column_name)).collect();
        for WrongCell { row, column, error } in wrong {
            let (own, array) = (&self.spec.columns[column], rows.columns[column].slice(row, 1));
            if !known.contains(&(row, &own.name)) {
                let (value, text) = match values_of(&normalised(own, &array)?) {
                    Values::Numbers(numbers) => (Some(numbers[0]), None),
                    Values::Booleans(truths) => (None, truths[0].map(|truth| truth.to_string())),
                    Values::Text(texts) => (None, texts[0].map(String::from)),
                };
                let (score, kind) = (Some(error.score), error.kind.name());
                let (reason, expected) = (error.reason, error.expected);
                cells.push(Cell {
                    row,
                    column_name: &own.name,
                    value,
                    bounds: [None; 2],
                    score,
                    reason,
                    kind,
                    text,
                    expected,
                });
            }
        }
        Ok(cells)
    }

    fn marks(&self, rows: &Rows, wrong: &[WrongCell]) -> Result<ArrayRef> {
        // Most columns of a batch have no wrong cell, and share one buffer.
        let all_right = ScalarBuffer::from(vec![0.0; rows.columns[0].len()]);
        let of_column = |(index, (column, array)): (usize, (&Column, &ArrayRef))| {
            let is_checked = self.in_call.contains(&Some(index));
            let mut own = wrong.iter().filter(|cell| cell.column == index).peekable();
            let marks = if is_checked && own.peek().is_none() {
                all_right.clone()
            } else {
                let mut marks = vec![if is_checked { 0.0 } else { f64::NEG_INFINITY }; array.len()];
                own.for_each(|cell| marks[cell.row] = f64::INFINITY);
                marks.into()
            };
            let nulls = array.logical_nulls().filter(|_| is_checked && column.kind.is_categorical());
            Arc::new(Float64Array::new(marks, nulls)) as ArrayRef
        };
        let arrays = self.spec.columns.iter().zip(rows.columns).enumerate().map(of_column).collect();
        Ok(Arc::new(StructArray::try_new(mark_fields(rows.columns.len()), arrays, None)?))
    }

    /// Blanks or imputes the wrong cells of the only column, of which a rule has made `treated`.
    fn treat(&self, rows: &Rows, treated: ArrayRef, mut wrong: Vec<WrongCell>) -> Result<ArrayRef> {
        let (column, values) = (&self.spec.columns[0], plain(&treated)?);
        if !wrong.is_empty() {
            let is_unchanged = not_distinct(&values, &plain(&rows.columns[0])?)?;
            wrong.retain(|cell| is_unchanged.value(cell.row));
        }
        let found = wrong.len();
        wrong.retain(|cell| self.output == Output::Null || cell.error.is_sure);
        if let Some(counts) = rows.counts {
            self.spec.function.table.inspect(|_| counts.add(Finding::Changed, &column.name, wrong.len()));
            (found > wrong.len()).then(|| counts.add(Finding::InDoubt, &column.name, found - wrong.len()));
        }
        if wrong.is_empty() {
            return Ok(treated);
        }
        let is_wrong = mask(values.len(), &wrong);
        if self.output == Output::Null {
            return cast(&nullif(&values, &is_wrong)?, treated.data_type());
        }
        let mut expected = vec![None; values.len()];
        wrong.into_iter().for_each(|cell| expected[cell.row] = cell.error.expected);
        let expected = cast(&(Arc::new(StringArray::from(expected)) as ArrayRef), values.data_type())?;
        cast(&zip(&is_wrong, &expected, &values)?, treated.data_type())
    }
}

fn mask(count: usize, wrong: &[WrongCell]) -> BooleanArray {
    let mut mask = vec![false; count];
    wrong.iter().for_each(|cell| mask[cell.row] = true);
    mask.into()
}
