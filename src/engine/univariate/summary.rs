//! The rows of `outlier_summary`: one for each column and group.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, StringArray, StructArray, UInt32Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{lexsort_to_indices, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::Result;
use datafusion::common::utils::quote_identifier;
use datafusion_outliers_kernels::numeric::scalar::Scalar;

use super::cells::VERDICT_COLUMNS;
use super::column_summary::ColumnSummary;
use super::group_params::FittedColumn;
use crate::common::types::{plain, plain_type};
use crate::engine::groups::Groups;
use crate::engine::spec::{CallSpec, Column, Unchecked};
use crate::engine::transform::column::{Rows, Transform};
use crate::methods::univariate::column_names::excluded_by_name;
use crate::methods::univariate::column_selection::FENCES_MEET;
use crate::methods::univariate::describe::{Description, Marker};

struct Row<'a> {
    spec: &'a CallSpec,
    column: &'a Column,
    described: &'a ColumnSummary,
    judged: Judged<'a>,
    /// Why the other table functions would not use the column in this group.
    left_out: Option<String>,
    remark: Option<&'a String>,
}

/// A rule's results are only borrowed, since there is a row for each column of each group.
enum Judged<'a> {
    Fitted(&'a ColumnSummary),
    OfVerdicts(Box<ColumnSummary>),
}

impl Deref for Judged<'_> {
    type Target = ColumnSummary;

    fn deref(&self) -> &ColumnSummary {
        match self {
            Self::Fitted(summary) => summary,
            Self::OfVerdicts(summary) => summary,
        }
    }
}

impl Row<'_> {
    /// Returns the number of values, including infinities but not missing cells.
    fn count(&self) -> u64 {
        let ColumnSummary { left_out, description, .. } = self.described;
        description.as_ref().map_or(0, |description| description.moments.count) + left_out.below + left_out.above
    }

    fn description(&self) -> Option<Description> {
        self.described.description.as_deref().copied()
    }

    fn point(&self, real: Option<Scalar>) -> Option<f64> {
        real.map(|real| real.to_double(self.column.kind.scale()))
    }

    fn described(&self, of: fn(Description) -> Scalar) -> Option<f64> {
        self.point(self.description().map(of))
    }
}

enum Cell {
    Text(fn(&Row) -> Option<String>),
    Count(fn(&Row) -> u64),
    /// The number of cells that the method `consistency` finds wrong, if it has checked the column.
    Inconsistent,
    Truth(fn(&Row) -> bool),
    Number(fn(&Row) -> Option<f64>),
}

const CELLS: [(&str, Cell); 24] = [
    ("column_name", Cell::Text(|row| Some(row.column.name.clone()))),
    ("count", Cell::Count(|row| row.count())),
    ("missing", Cell::Count(|row| row.described.left_out.missing)),
    ("mean", Cell::Number(|row| row.described(|all| all.moments.mean()))),
    ("stddev", Cell::Number(|row| row.point(row.description()?.moments.deviation(1).map(Scalar::Float)))),
    ("min", Cell::Number(|row| row.described(|all| all.moments.min))),
    ("q1", Cell::Number(|row| row.described(|all| all.quartiles.lower))),
    ("median", Cell::Number(|row| row.described(|all| all.median))),
    ("q3", Cell::Number(|row| row.described(|all| all.quartiles.upper))),
    ("max", Cell::Number(|row| row.described(|all| all.moments.max))),
    ("skewness", Cell::Number(|row| row.description()?.skewness)),
    ("lower", Cell::Number(|row| row.point(Some(row.judged.bounds?.lower)))),
    ("upper", Cell::Number(|row| row.point(Some(row.judged.bounds?.upper)))),
    ("outliers", Cell::Count(|row| row.judged.outliers.iter().sum())),
    ("outliers_low", Cell::Count(|row| row.judged.outliers[0])),
    ("outliers_high", Cell::Count(|row| row.judged.outliers[1])),
    (
        "outlier_share",
        Cell::Number(|row| {
            (row.count() > 0).then(|| row.judged.outliers.iter().sum::<u64>() as f64 / row.count() as f64)
        }),
    ),
    ("mean_without_outliers", Cell::Number(|row| row.point(row.judged.mean_of_inliers))),
    ("inconsistent", Cell::Inconsistent),
    ("note", Cell::Text(|row| row.note())),
    ("left_out", Cell::Text(|row| row.left_out.clone())),
    ("marker", Cell::Number(|row| row.point(Some(row.markers().next()?.value)))),
    ("marker_count", Cell::Count(|row| row.markers().next().map_or(0, |marker| marker.repeats))),
    ("too_few_values", Cell::Truth(|row| row.too_few_for_zscore().is_some())),
];

/// Returns the names of the summary's columns. Those after `note` repeat it in machine-readable form, and are included
/// only if `with_details` is set.
pub(crate) fn cell_names(with_details: bool) -> impl Iterator<Item = &'static str> {
    let after_note = CELLS.iter().take_while(|(name, _)| *name != "note").count() + 1;
    CELLS.iter().take(if with_details { CELLS.len() } else { after_note }).map(|(name, _)| *name)
}

/// Returns the fields of a summary row: the keys, named by their indices, and then those of `CELLS`.
fn fields<'a>(key_types: impl Iterator<Item = &'a DataType>) -> Fields {
    let keys = key_types.enumerate().map(|(number, key)| Field::new(number.to_string(), plain_type(key).clone(), true));
    let cells = CELLS.iter().map(|(name, cell)| match cell {
        Cell::Text(_) => Field::new(*name, DataType::Utf8, true),
        Cell::Truth(_) => Field::new(*name, DataType::Boolean, true),
        Cell::Count(_) | Cell::Inconsistent => Field::new(*name, DataType::Int64, true),
        Cell::Number(_) => Field::new(*name, DataType::Float64, true),
    });
    keys.chain(cells).collect()
}

/// Returns the field of one summary row. The summary is a list of such rows until the query plan unnests it.
pub(crate) fn row_field<'a>(key_types: impl Iterator<Item = &'a DataType>) -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(fields(key_types)), true))
}

impl<'a> Row<'a> {
    /// `fitted` is the column's result, followed by those of a verdict's fields if the summary has them.
    fn new(spec: &'a CallSpec, column: &'a Column, fitted: &'a [FittedColumn], group: usize) -> Self {
        let described = &fitted[0].described[group];
        if let [_, marked, lower, upper] = fitted {
            let judged =
                ColumnSummary::of_verdicts([marked, lower, upper].map(|field| &field.judged[group]), &column.kind);
            let is_unjudged = described.description.is_some() && marked.judged[group].bounds.is_none();
            let left_out = is_unjudged.then(|| "the model has no rule for it".into());
            return Self {
                spec,
                column,
                described,
                judged: Judged::OfVerdicts(Box::new(judged)),
                left_out,
                remark: None,
            };
        }
        let (fitted, judged) = (&fitted[0], Judged::Fitted(&fitted[0].judged[group]));
        let as_key = spec.keys.contains(&column.name).then(|| "it is a by key".to_string());
        let in_this_group = judged.fences_meet.then(|| format!("{FENCES_MEET} in this group"));
        let reason = as_key
            .or_else(|| excluded_by_name(&column.name))
            .or_else(|| fitted.excluded_reason.clone())
            .or(in_this_group);
        let (left_out, remark) = (reason.filter(|_| spec.chooses_columns), fitted.notes.get(group));
        Self { spec, column, described, judged, left_out, remark }
    }

    fn markers(&self) -> impl Iterator<Item = Marker> {
        self.description().into_iter().flat_map(|description| description.markers).flatten()
    }

    /// Returns the number of values if it is too small for any z-score to exceed the threshold.
    fn too_few_for_zscore(&self) -> Option<u64> {
        Some(self.description()?.moments.count).filter(|&count| self.spec.settings.zscore_cannot_pass(count))
    }

    fn note(&self) -> Option<String> {
        let mut notes = Vec::from_iter(self.left_out.as_deref().map(left_out_note));
        notes.extend(self.remark.filter(|remark| !remark.is_empty()).cloned());
        if self.judged.fences_meet && !self.spec.chooses_columns {
            notes.push(FENCES_MEET.into());
        }
        for Marker { value, repeats } in self.markers() {
            let (marker, name) = (value.to_double(self.column.kind.scale()), quote_identifier(&self.column.name));
            notes.push(format!(
                "{marker} occurs {repeats} times and looks like a marker for missing: if so, add missing = {{{name}: \
                 [{marker}]}}"
            ));
        }
        if let Some((count, reach)) = self.too_few_for_zscore().zip(self.spec.settings.reach()) {
            notes.push(format!("no z-score among {count} values can pass {}: use method = 'mad'", reach.deviations));
        }
        (!notes.is_empty()).then(|| notes.join("; "))
    }
}

/// A row of the summary. That of an unchecked column has only its name and the reason.
enum Listed<'a> {
    Checked(Row<'a>),
    Unchecked(&'a Unchecked),
}

impl Listed<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Checked(row) => &row.column.name,
            Self::Unchecked(column) => &column.name,
        }
    }

    fn text(&self, cell: &str, of_checked: fn(&Row) -> Option<String>, is_checked_as_text: bool) -> Option<String> {
        match (self, cell) {
            (Self::Checked(row), _) => of_checked(row),
            (Self::Unchecked(column), "column_name") => Some(column.name.clone()),
            (Self::Unchecked(_), "note") if is_checked_as_text => Some(CHECKED_AS_TEXT.into()),
            (Self::Unchecked(column), "note") => Some(left_out_note(&column.reason)),
            (Self::Unchecked(column), _) => Some(column.reason.clone()),
        }
    }
}

/// The note of a column of text or booleans whose cells were checked for consistency.
pub(crate) const CHECKED_AS_TEXT: &str = "checked for consistency only";

/// Returns one of the counts of a column of text or booleans, from the tally of its marks.
fn count_of_marks(cell: &str, marks: &ColumnSummary) -> Option<u64> {
    match cell {
        "count" => Some(marks.finite + marks.left_out.above),
        "missing" => Some(marks.left_out.missing),
        "outliers" => Some(marks.left_out.above),
        _ => None,
    }
}

fn left_out_note(reason: &str) -> String {
    format!("left out: {reason}")
}

/// Gives the whole summary on the first row of each batch, and NULL on the others.
pub(crate) struct Summary(StructArray);

impl Summary {
    /// Builds the summary, with its rows ordered by column and then by the groups' keys.
    pub(crate) fn new(spec: &CallSpec, groups: Option<&Groups>, columns: &[FittedColumn]) -> Result<Self> {
        let keys = groups.iter().flat_map(|groups| &groups.keys).map(plain).collect::<Result<Vec<_>>>()?;
        let sort_keys: Vec<_> =
            keys.iter().map(|key| arrow::compute::SortColumn { values: Arc::clone(key), options: None }).collect();
        let order = if keys.is_empty() { vec![0] } else { lexsort_to_indices(&sort_keys, None)?.values().to_vec() };
        let (columns, marks) = columns.split_at(columns.len() - spec.table.marks);
        let marks: HashMap<&str, &FittedColumn> =
            spec.columns[columns.len()..].iter().map(|own| own.name.as_str()).zip(marks).collect();
        let (mut rows, step) = (Vec::new(), if spec.table.has_verdicts { VERDICT_COLUMNS } else { 1 });
        let unchecked_at = |position: usize| {
            let columns = spec.table.unchecked.iter().filter(move |column| column.position == position);
            columns.flat_map(|column| order.iter().map(move |_| Listed::Unchecked(column)))
        };
        for (position, (column, fitted)) in spec.columns.iter().step_by(step).zip(columns.chunks(step)).enumerate() {
            rows.extend(unchecked_at(position));
            rows.extend(order.iter().map(|&group| Listed::Checked(Row::new(spec, column, fitted, group as usize))));
        }
        rows.extend(unchecked_at(columns.len() / step));
        let of_rows = UInt32Array::from_iter_values(order.iter().copied().cycle().take(rows.len()));
        let mut arrays: Vec<ArrayRef> = keys.iter().map(|key| take(key, &of_rows, None)).collect::<Result<_, _>>()?;
        let checked = || rows.iter().map(|row| if let Listed::Checked(row) = row { Some(row) } else { None });
        let marks_of = |(row, &group): (&Listed, &u32)| {
            marks.get(row.name()).map(|own| &own.judged[group as usize]).filter(|own| own.left_out.below == 0)
        };
        let marks = Vec::from_iter(rows.iter().zip(of_rows.values()).map(marks_of));
        let counts = |counts: &mut dyn Iterator<Item = Option<u64>>| {
            Arc::new(counts.map(|count| Some(count? as i64)).collect::<Int64Array>())
        };
        arrays.extend(CELLS.iter().map(|(name, cell)| {
            match cell {
                Cell::Text(of) => Arc::new(
                    rows.iter()
                        .zip(&marks)
                        .map(|(row, marks)| row.text(name, *of, marks.is_some()))
                        .collect::<StringArray>(),
                ) as ArrayRef,
                Cell::Truth(of) => Arc::new(checked().map(|row| row.map(of)).collect::<BooleanArray>()),
                Cell::Count(of) => counts(
                    &mut checked()
                        .zip(&marks)
                        .map(|(row, marks)| row.map(of).or_else(|| count_of_marks(name, (*marks)?))),
                ),
                Cell::Inconsistent => counts(&mut marks.iter().map(|marks| count_of_marks("outliers", (*marks)?))),
                Cell::Number(of) => {
                    let share = |marks: &ColumnSummary| {
                        let count =
                            count_of_marks("count", marks).filter(|&count| count > 0 && *name == "outlier_share")?;
                        Some(marks.left_out.above as f64 / count as f64)
                    };
                    Arc::new(
                        checked()
                            .zip(&marks)
                            .map(|(row, marks)| row.map_or_else(|| share((*marks)?), of))
                            .collect::<Float64Array>(),
                    )
                }
            }
        }));
        Ok(Self(StructArray::try_new(fields(keys.iter().map(|key| key.data_type())), arrays, None)?))
    }
}

impl Transform for Summary {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let firsts = || (0..rows.columns[0].len()).map(|row| row == 0);
        let field = Arc::new(Field::new_list_field(self.0.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths(firsts().map(|is_first| if is_first { self.0.len() } else { 0 }));
        Ok(Arc::new(ListArray::try_new(
            field,
            offsets,
            Arc::new(self.0.clone()),
            Some(NullBuffer::from_iter(firsts())),
        )?))
    }
}
