//! Decides whether a dictionary suits a column. For ids, times or continuous values it would only cost time.
//!
//! The other choice is plain pages. Spark and fastparquet refuse or misread the newer encodings.

use arrow::array::{Array, ArrayRef, make_comparator};
use arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};

/// The sample size. Nine tenths of this many values are distinct once a column has about 40,000 distinct values.
const SAMPLE: usize = 8192;
const SMALLEST_SAMPLE: usize = 1024;

/// Returns whether dictionary encoding suits the column, judging by the first rows of a row group.
pub(crate) fn suits_dictionary(column: &ArrayRef) -> Result<bool> {
    let sample = &column.slice(0, column.len().min(SAMPLE));
    let present = sample.len() - sample.logical_null_count();
    if present < SMALLEST_SAMPLE || sample.data_type().is_nested() {
        return Ok(true);
    }
    let mut hashes = vec![0; sample.len()];
    create_hashes([sample], &RandomState::default(), &mut hashes)?;
    hashes.sort_unstable();
    hashes.dedup();
    // Rising values are new ones, however often each repeats.
    let compare = make_comparator(sample, sample, SortOptions::default())?;
    let is_rising = (sample.data_type().is_integer() || sample.data_type().is_temporal())
        && (1..sample.len()).all(|row| compare(row - 1, row).is_le());
    Ok(10 * hashes.len() <= 9 * present && !(is_rising && 16 * hashes.len() > present))
}
