//! The entry that the file readers add to a field's metadata, as far as planning needs it.

use arrow::datatypes::Field;
use serde_json::Value;

/// The key of the entry, whose value is JSON. `io::metadata` writes it.
pub(crate) const COLUMN_METADATA_KEY: &str = "outliers:source";

/// Returns whether the column is the stored index of a pandas frame.
pub(crate) fn is_pandas_index(field: &Field) -> bool {
    let entry = field.metadata().get(COLUMN_METADATA_KEY).and_then(|text| serde_json::from_str::<Value>(text).ok());
    entry.is_some_and(|entry| entry["index_level"].is_number())
}
