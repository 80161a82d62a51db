//! One call as it was written, and the type of its result.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;
use datafusion::common::utils::quote_identifier;

use super::column::ColumnType;
use super::summary::row_field;
use crate::methods::functions::{Function, Output, Subject};
use crate::methods::options::listed;
use crate::methods::settings::Settings;
use crate::methods::statistics::Unit;

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub function: &'static Function,
    pub settings: Settings,
    /// At least one, but for episodes.
    pub columns: Vec<Column>,
    /// The names of the `by` keys.
    pub keys: Vec<String>,
    /// Whether only the columns that are measurements, or that a stored model names, are to be used.
    pub chooses_columns: bool,
}

impl Spec {
    /// The columns' names, as a notice gives them.
    pub fn column_names(&self) -> String {
        listed(self.columns.iter().map(|column| &column.name), "and")
    }

    pub fn narrowed(&self, chosen: &[usize]) -> Self {
        Self { columns: chosen.iter().map(|&place| self.columns[place].clone()).collect(), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Without its table, as reasons and stored models give it.
    pub name: String,
    pub kind: ColumnType,
}

impl Column {
    pub fn new(function: &Function, name: &str, data_type: &DataType) -> Result<Self> {
        match ColumnType::new(data_type) {
            Some(kind) => Ok(Self { name: name.into(), kind }),
            None => function.refuse(wrong_type(name, data_type, "numbers, dates, times or durations")),
        }
    }

    pub fn bounds_fields(&self) -> Fields {
        ["lower", "upper"].map(|name| Arc::new(Field::new(name, self.kind.measure_type(Unit::Point), true))).into()
    }
}

pub fn is_text(name: &str) -> String {
    format!("the column {name} is text, not numbers")
}

/// Says that a column does not hold what is `wanted`, and what to type instead.
pub fn wrong_type(name: &str, data_type: &DataType, wanted: &str) -> String {
    if data_type.is_string() || matches!(data_type, DataType::Dictionary(_, values) if values.is_string()) {
        let quoted = quote_identifier(name);
        return format!(
            "{}. If it holds numbers, write CAST({quoted} AS DOUBLE), or TRY_CAST({quoted} AS DOUBLE) to read the \
             other cells as NULL",
            is_text(name)
        );
    }
    format!("the column {name} is {data_type}. Give a column of {wanted}, or CAST it to one")
}

/// No option's value changes it. `first` is the field of the first column, and `with` that of a replacement.
pub fn result_field(
    function: &Function,
    column: &Column,
    first: &Field,
    with: Option<&Field>,
    keys: &[&DataType],
) -> Field {
    let named = |data_type, nullable| Field::new(&function.name, data_type, nullable);
    match (function.output, function.subject) {
        (_, Subject::Statistic(statistic)) => named(column.kind.measure_type(statistic.unit), true),
        (Output::Flag, _) => named(DataType::Boolean, false),
        (Output::Score | Output::SignedScore | Output::Statistic, _) => named(DataType::Float64, true),
        (Output::Reason, _) => named(DataType::Utf8, true),
        (Output::Cluster | Output::Episode, _) => named(DataType::Int64, true),
        // As a view, a model that a join repeats on every row is still held once.
        (Output::Model, _) => named(DataType::BinaryView, true),
        (Output::Bounds, _) => named(DataType::Struct(column.bounds_fields()), true),
        (Output::Summary, _) => named(DataType::List(row_field(keys.iter().copied())), true),
        (Output::Cap | Output::Null | Output::Impute, _) => {
            let is_nullable =
                first.is_nullable() || function.output == Output::Null || with.is_some_and(Field::is_nullable);
            named(first.data_type().clone(), is_nullable).with_metadata(first.metadata().clone())
        }
    }
}
