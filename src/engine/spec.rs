//! One call as it was written.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;
use datafusion::common::utils::quote_identifier;
use datafusion_outliers_kernels::numeric::scalar::Scalar;
use serde::{Deserialize, Serialize};

use crate::catalog::functions::Function;
use crate::catalog::settings::Settings;
use crate::common::types::{ColumnType, Unit};
use crate::methods::choices::{Action, Fill};
use crate::methods::method::Method;
use crate::methods::options::listed;

/// One call of a function, with its options and the names and types of its columns.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CallSpec {
    pub function: &'static Function,
    pub settings: Settings,
    /// The input columns. There is at least one, except in a call that numbers episodes.
    pub columns: Vec<Column>,
    /// The names of the `by` keys.
    pub keys: Vec<String>,
    /// Whether only the columns that are measurements, or that a stored model names, are to be used.
    pub chooses_columns: bool,
    pub table: TableContext,
}

/// What a table function adds to one of the calls that it is planned as.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableContext {
    /// The action that `clean_outliers` was given, or that a fit stores for its columns.
    pub action: Option<Action>,
    /// The replacement that a fit stores for its columns.
    pub with: Option<Fill>,
    /// The values that a fit stores as standing for a missing one, by column name.
    pub missing: Vec<(String, Vec<Scalar>)>,
    /// Whether a stored model's keys are looked up by name among the call's, which may be more.
    pub finds_keys: bool,
    /// The columns that a summary lists without statistics.
    pub unchecked: Vec<Unchecked>,
    /// Whether each column of a summary is followed by the fields of a stored model's verdict on it.
    pub has_verdicts: bool,
    /// How many last columns of a summary are not listed, but mark the inconsistent cells of the column of their name.
    pub marks: usize,
    /// Whether a fit that finds no measurement gives NULL, because the model has another part.
    pub may_be_empty: bool,
}

/// A column that cannot be checked, for a reason that is known before any value is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unchecked {
    pub name: String,
    pub reason: String,
    /// How many checked columns come before it.
    pub position: usize,
}

// No marker is NaN.
impl Eq for TableContext {}

impl Hash for TableContext {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.action.map(Action::word), self.with.map(Fill::word)).hash(state);
    }
}

impl CallSpec {
    /// Returns the columns' names as a list in prose, for use in a notice.
    pub(crate) fn column_names(&self) -> String {
        listed(self.columns.iter().map(|column| &column.name), "and")
    }

    pub(crate) fn is_series(&self) -> bool {
        self.settings.method.is_some_and(Method::is_series)
    }

    pub(crate) fn narrowed(&self, chosen: &[usize]) -> Self {
        Self { columns: chosen.iter().map(|&index| self.columns[index].clone()).collect(), ..self.clone() }
    }
}

/// The name and type of one input column of a call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    /// The name without a table qualifier, as it appears in reasons and stored models.
    pub name: String,
    pub kind: ColumnType,
}

impl Column {
    /// Refuses a type that the call cannot take. `method` is `None` while it is unknown, or left to a stored model.
    pub(crate) fn new(function: &Function, method: Option<&Method>, name: &str, data_type: &DataType) -> Result<Self> {
        let categorical = ColumnType::categorical(data_type).filter(|_| function.takes_categories(method));
        match categorical.or_else(|| ColumnType::new(data_type)) {
            Some(kind) => Ok(Self { name: name.into(), kind }),
            None => function.refuse(wrong_type(name, data_type, "numbers, dates, times or durations")),
        }
    }

    pub(crate) fn bounds_fields(&self) -> Fields {
        ["lower", "upper"].map(|name| Arc::new(Field::new(name, self.kind.measure_type(Unit::Point), true))).into()
    }
}

pub(crate) fn is_text(name: &str) -> String {
    format!("the column {name} is text, not numbers")
}

/// Says that a column does not hold what is `wanted`, and what to type instead.
pub(crate) fn wrong_type(name: &str, data_type: &DataType, wanted: &str) -> String {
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
