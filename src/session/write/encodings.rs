//! How each column of a Parquet row group is encoded.
//!
//! The library starts every column with a dictionary and gives it up once it is too large. For ids, times and
//! continuous values that costs time, and leaves an encoding that compresses badly.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use parquet::basic::Encoding;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::schema::types::ColumnPath;

/// Nine tenths of this many values differ once a column has about 40,000 different ones.
const SAMPLE: usize = 8192;
const SMALLEST_SAMPLE: usize = 1024;

/// Adds the encodings that suit the first rows of a group.
pub fn chosen(mut properties: WriterPropertiesBuilder, rows: &RecordBatch) -> Result<WriterPropertiesBuilder> {
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        if let Some(encoding) = without_dictionary(&column.slice(0, column.len().min(SAMPLE)))? {
            let path = ColumnPath::new(vec![field.name().clone()]);
            properties =
                properties.set_column_dictionary_enabled(path.clone(), false).set_column_encoding(path, encoding);
        }
    }
    Ok(properties)
}

fn without_dictionary(sample: &ArrayRef) -> Result<Option<Encoding>> {
    let encoding = match sample.data_type() {
        DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(..) => Encoding::DELTA_BINARY_PACKED,
        DataType::Float32 | DataType::Float64 => Encoding::BYTE_STREAM_SPLIT,
        other if other.is_nested() || matches!(other, DataType::Null | DataType::Boolean) => return Ok(None),
        _ => Encoding::PLAIN,
    };
    let present = sample.len() - sample.logical_null_count();
    if present < SMALLEST_SAMPLE {
        return Ok(None);
    }
    let mut hashes = vec![0; sample.len()];
    create_hashes([sample], &RandomState::default(), &mut hashes)?;
    hashes.sort_unstable();
    hashes.dedup();
    // Rising values are new ones, however often each repeats.
    let compare = arrow::array::make_comparator(sample, sample, SortOptions::default())?;
    let is_rising =
        encoding == Encoding::DELTA_BINARY_PACKED && (1..sample.len()).all(|row| compare(row - 1, row).is_le());
    Ok((10 * hashes.len() > 9 * present || (is_rising && 16 * hashes.len() > present)).then_some(encoding))
}
