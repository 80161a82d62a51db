//! Outlying cells, as the rows of `outlier_cells` and as reasons.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, ListArray, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::Result;

/// The columns of `outlier_cells` that describe a cell.
pub(crate) const CELL_NAMES: [&str; 9] =
    ["column_name", "value", "lower", "upper", "score", "reason", "kind", "text", "expected"];

/// One outlying cell of a batch.
#[derive(Default)]
pub(crate) struct Cell<'a> {
    pub row: usize,
    pub column_name: &'a str,
    pub value: Option<f64>,
    pub bounds: [Option<f64>; 2],
    pub score: Option<f64>,
    pub reason: String,
    pub kind: &'static str,
    /// The value, if it is text or a boolean.
    pub text: Option<String>,
    pub expected: Option<String>,
}

fn cell_fields() -> Fields {
    let data_type =
        |name| if matches!(name, "value" | "lower" | "upper" | "score") { DataType::Float64 } else { DataType::Utf8 };
    CELL_NAMES.into_iter().map(|name| Field::new(name, data_type(name), true)).collect()
}

pub(crate) fn cell_field() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(cell_fields()), true))
}

/// Returns the offsets of a list for each of `count` rows, given the row of each item in ascending order.
pub(crate) fn list_offsets(count: usize, rows: impl Iterator<Item = usize>) -> OffsetBuffer<i32> {
    let mut lengths = vec![0; count];
    rows.for_each(|row| lengths[row] += 1);
    OffsetBuffer::from_lengths(lengths)
}

/// Returns the list of each of `count` rows' cells, which keep their order within a row.
pub(crate) fn cell_lists(count: usize, mut cells: Vec<Cell>) -> Result<ArrayRef> {
    cells.sort_by_key(|cell| cell.row);
    let numbers = |of: fn(&Cell) -> Option<f64>| Arc::new(cells.iter().map(of).collect::<Float64Array>());
    let arrays: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(cells.iter().map(|cell| cell.column_name))),
        numbers(|cell| cell.value),
        numbers(|cell| cell.bounds[0]),
        numbers(|cell| cell.bounds[1]),
        numbers(|cell| cell.score),
        Arc::new(StringArray::from_iter_values(cells.iter().map(|cell| &cell.reason))),
        Arc::new(StringArray::from_iter_values(cells.iter().map(|cell| cell.kind))),
        Arc::new(cells.iter().map(|cell| cell.text.as_ref()).collect::<StringArray>()),
        Arc::new(cells.iter().map(|cell| cell.expected.as_ref()).collect::<StringArray>()),
    ];
    let (offsets, items) =
        (list_offsets(count, cells.iter().map(|cell| cell.row)), StructArray::try_new(cell_fields(), arrays, None)?);
    Ok(Arc::new(ListArray::try_new(cell_field(), offsets, Arc::new(items), None)?))
}

/// Returns, for each of `count` rows, the reason of its first cell with the highest score, or NULL.
pub(crate) fn worst_reasons(count: usize, cells: &[Cell]) -> ArrayRef {
    let mut worst: Vec<Option<&Cell>> = vec![None; count];
    for cell in cells {
        worst[cell.row] = worst[cell.row].filter(|earlier| earlier.score >= cell.score).or(Some(cell));
    }
    Arc::new(worst.into_iter().map(|cell| Some(&cell?.reason)).collect::<StringArray>())
}
