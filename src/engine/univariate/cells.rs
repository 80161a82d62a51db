//! Says of single cells why they are outliers: as reasons, as the rows of `outlier_cells`, and as verdicts.

use std::sync::Arc;

use arrow::array::{Array, ArrayBuilder, ArrayRef, AsArray, BooleanArray, Float64Array, StringBuilder, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Float64Type};
use datafusion::common::Result;

use crate::engine::spec::Column;
use crate::engine::transform::cells::Cell;
use crate::engine::transform::reason::ValueFormatter;

/// The fields of a verdict. `marked` is the value of an inlier, and for an outlier the infinity of its side.
pub(crate) const VERDICT_NAMES: [&str; 3] = ["marked", "lower", "upper"];
/// How many columns a summary with verdicts takes for each one that it lists.
pub(crate) const VERDICT_COLUMNS: usize = 1 + VERDICT_NAMES.len();

pub(crate) fn verdict_fields() -> Fields {
    VERDICT_NAMES.into_iter().map(|name| Field::new(name, DataType::Float64, true)).collect()
}

/// Some rows, with the flags, signed scores and bounds that a rule gave them. Each list has an array for each column.
pub(crate) struct Judged<'a> {
    pub columns: &'a [Column],
    pub values: Vec<ArrayRef>,
    pub flags: Vec<ArrayRef>,
    pub scores: Vec<ArrayRef>,
    pub bounds: Vec<ArrayRef>,
}

/// One column of `Judged`.
struct JudgedColumn<'a> {
    flags: &'a BooleanArray,
    scores: &'a Float64Array,
    values: ValueFormatter<'a>,
    fences: [ValueFormatter<'a>; 2],
}

impl JudgedColumn<'_> {
    fn score(&self, row: usize) -> Option<f64> {
        self.scores.is_valid(row).then(|| self.scores.value(row))
    }

    fn is_low(&self, row: usize) -> bool {
        // If the value and its fence are equal as doubles, the sign of the score gives the side.
        let (value, fence) = (self.values.position(row), self.fences[0].position(row));
        value < fence || (value == fence && self.score(row).is_some_and(|score| score < 0.0))
    }

    fn reason(&mut self, row: usize) -> Result<String> {
        let is_low = self.is_low(row);
        self.values.beyond(row, is_low, &mut self.fences[usize::from(!is_low)])
    }
}

impl<'a> Judged<'a> {
    fn column(&self, index: usize) -> Result<JudgedColumn<'_>> {
        let (show, bounds) = (|array| ValueFormatter::new(&self.columns[index], array), self.bounds[index].as_struct());
        Ok(JudgedColumn {
            flags: self.flags[index].as_boolean(),
            scores: self.scores[index].as_primitive::<Float64Type>(),
            values: show(&self.values[index])?,
            fences: [show(bounds.column(0))?, show(bounds.column(1))?],
        })
    }

    fn all_columns(&self) -> Result<Vec<JudgedColumn<'_>>> {
        (0..self.columns.len()).map(|index| self.column(index)).collect()
    }

    /// Returns a reason for each of the `flagged` rows, which are those of `self`, and NULL for the others. It names the
    /// flagged column with the highest absolute score.
    pub(crate) fn reasons(&self, flagged: &BooleanArray) -> Result<ArrayRef> {
        let (mut columns, mut worst) = (self.all_columns()?, vec![None::<(f64, usize)>; self.values[0].len()]);
        for (index, column) in columns.iter().enumerate() {
            for row in column.flags.values().set_indices() {
                let score = column.score(row).unwrap_or(0.0).abs();
                worst[row] = worst[row].filter(|&(highest, _)| highest >= score).or(Some((score, index)));
            }
        }
        let mut reasons = StringBuilder::with_capacity(flagged.len(), 0);
        for (row, (among_all, (_, index))) in
            flagged.values().set_indices().zip(worst.into_iter().flatten()).enumerate()
        {
            reasons.append_nulls(among_all - reasons.len());
            reasons.append_value(columns[index].reason(row)?);
        }
        reasons.append_nulls(flagged.len() - reasons.len());
        Ok(Arc::new(reasons.finish()))
    }

    /// Returns the outlying cells of the `flagged` rows.
    pub(crate) fn cells(&self, flagged: &BooleanArray) -> Result<Vec<Cell<'a>>> {
        let (mut columns, mut cells) = (self.all_columns()?, Vec::new());
        for (row, among_all) in flagged.values().set_indices().enumerate() {
            for (column, own) in columns.iter_mut().zip(self.columns).filter(|(column, _)| column.flags.value(row)) {
                cells.push(Cell {
                    row: among_all,
                    column_name: &own.name,
                    value: column.values.number(row),
                    bounds: column.fences.each_ref().map(|fence| fence.number(row)),
                    score: column.score(row).map(f64::abs),
                    reason: column.reason(row)?,
                    kind: "extreme",
                    ..Cell::default()
                });
            }
        }
        Ok(cells)
    }

    /// Returns the verdict on each cell of the first column.
    pub(crate) fn verdicts(&self) -> Result<ArrayRef> {
        let column = self.column(0)?;
        let field = |of: &dyn Fn(usize) -> Option<f64>| {
            Arc::new((0..column.flags.len()).map(of).collect::<Float64Array>()) as ArrayRef
        };
        let marked = field(&|row| match column.flags.value(row) {
            true => Some(if column.is_low(row) { f64::NEG_INFINITY } else { f64::INFINITY }),
            false => column.values.number(row).filter(|value| value.is_finite()),
        });
        let [lower, upper] = column.fences.each_ref().map(|fence| field(&|row| fence.number(row)));
        Ok(Arc::new(StructArray::try_new(verdict_fields(), vec![marked, lower, upper], None)?))
    }
}
