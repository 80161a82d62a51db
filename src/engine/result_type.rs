//! The type of a call's result.

use arrow::datatypes::{DataType, Field};

use super::consistency::results::mark_fields;
use super::series::verdicts::{band_fields, event_field};
use super::spec::Column;
use super::transform::cells::cell_field;
use super::univariate::cells::verdict_fields;
use super::univariate::summary::row_field;
use crate::catalog::functions::{FitTarget, Function, Output};

/// Returns the field of a call's result, which does not depend on the value of any option. `first` is the field of the
/// first of its `width` columns, and `with` is that of the replacement value.
pub(crate) fn result_field(
    function: &Function,
    (column, width): (&Column, usize),
    first: &Field,
    with: Option<&Field>,
    keys: &[&DataType],
    time: &DataType,
    has_model: bool,
) -> Field {
    let named = |data_type, nullable| Field::new(&function.name, data_type, nullable);
    match (function.output, function.subject) {
        (_, FitTarget::Statistic(statistic)) => named(column.kind.measure_type(statistic.unit), true),
        (Output::Flag, _) => named(DataType::Boolean, false),
        (Output::Score | Output::SignedScore | Output::Statistic, _) => named(DataType::Float64, true),
        (Output::Reason, _) => named(DataType::Utf8, true),
        (Output::Cluster | Output::Episode, _) => named(DataType::Int64, true),
        // A view type holds the model's bytes only once, even if a join repeats the model on every row.
        (Output::Model, _) => named(DataType::BinaryView, true),
        (Output::Bounds, _) => named(DataType::Struct(column.bounds_fields()), true),
        (Output::Summary, _) => named(DataType::List(row_field(keys.iter().copied())), true),
        (Output::Cells, _) => named(DataType::List(cell_field()), true),
        (Output::Band, _) => named(DataType::Struct(band_fields(&column.kind)), true),
        (Output::Events, _) => named(DataType::List(event_field(time)), true),
        (Output::Marks, _) => named(DataType::Struct(mark_fields(width)), true),
        (Output::Verdict, _) => named(DataType::Struct(verdict_fields()), true),
        (Output::Cap | Output::Null | Output::Impute | Output::Cleaned, _) => {
            // A stored model may hold markers, which become NULL.
            let adds_nulls = has_model || function.output == Output::Null;
            let is_nullable = first.is_nullable() || adds_nulls || with.is_some_and(Field::is_nullable);
            named(first.data_type().clone(), is_nullable).with_metadata(first.metadata().clone())
        }
    }
}
