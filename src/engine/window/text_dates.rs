//! Recognising dates that are still text, whose alphabetical order is not the order in time.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;

use crate::common::types::cast;

/// The number of evenly spaced values that are sampled to decide whether a key holds dates.
const SAMPLE_SIZE: usize = 1000;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Returns the month, counted from 1, that a name or its first three or more letters stand for.
pub(crate) fn month_number(name: &[u8]) -> Option<u32> {
    let is_meant =
        |month: &&str| month.as_bytes().get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    MONTHS.iter().position(is_meant).filter(|_| name.len() >= 3).map(|index| index as u32 + 1)
}

/// Returns the error message for a window that is ordered by dates as text. `what` describes the key.
pub(crate) fn ordered_by_text_dates(what: &str) -> String {
    format!(
        "the window is ordered by {what}, which looks like dates but sorts as text, so the rows would not be in the \
         order of time. Read the column with date_format, as in read_csv('file.csv', date_format = '%m/%d/%Y'), or \
         convert it with to_date"
    )
}

/// Returns a value of the key whose format does not sort by time, if there is one and most sampled values are dates.
pub(crate) fn misordered_date(key: &ArrayRef) -> Option<String> {
    key.data_type().is_string().then_some(())?;
    let rows = (0..key.len() as u32).step_by(key.len().div_ceil(SAMPLE_SIZE).max(1));
    let sample = arrow::compute::take(key, &arrow::array::UInt32Array::from_iter_values(rows), None).ok()?;
    let sample = cast(&sample, &DataType::Utf8).ok()?;
    let texts: Vec<&str> = sample.as_string::<i32>().iter().flatten().collect();
    let dates: Vec<(&str, bool)> = texts.iter().filter_map(|&text| Some((text, sorts_by_time(text)?))).collect();
    let misordered = dates.iter().find(|(_, sorts_by_time)| !sorts_by_time);
    misordered.filter(|_| 2 * dates.len() > texts.len()).map(|(text, _)| text.to_string())
}

/// Returns whether a date's format sorts by time, as `2024-01-05` does, or `None` if the text is not a date.
fn sorts_by_time(text: &str) -> Option<bool> {
    let text = text.trim();
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let words = || text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let is_month = |word: &str| month_number(word.as_bytes()).is_some();
    if words().take(3).any(is_month) && words().take(3).all(|word| is_month(word) || is_number(word)) {
        return Some(false);
    }
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let parts: Vec<&str> = date.split(['/', '-', '.']).collect();
    parts.iter().all(|part| is_number(part)).then_some(())?;
    let has_padded_hour = time.find(':').is_none_or(|colon| colon == 2) && !time.ends_with(['m', 'M']);
    match parts.iter().map(|part| part.len()).collect::<Vec<_>>()[..] {
        [4, 2, 2] | [4, 2] => Some(has_padded_hour),
        [4, 1 | 2, 1 | 2] | [1 | 2, 1 | 2, 2 | 4] => Some(false),
        // With a dot these would be decimal numbers.
        [4, 1] | [1 | 2, 4] => (!date.contains('.')).then_some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::sorts_by_time;

    #[test]
    fn only_padded_dates_with_the_year_first_sort_by_time() {
        for text in ["2024-01-05", "2024/01/05 08:00", "2024-01", "2024-01-05T08:00:00Z"] {
            assert_eq!(sorts_by_time(text), Some(true), "{text}");
        }
        for text in ["1/1/2015", "05.01.24", "2024-1-5", "Jan 2024", "March", "5-Jan-24", "1/2015", "2024-01-05 8:00"] {
            assert_eq!(sorts_by_time(text), Some(false), "{text}");
        }
        for text in ["room 12", "1.2.3", "12", "3.1415", "May Street", ""] {
            assert_eq!(sorts_by_time(text), None, "{text}");
        }
    }
}
