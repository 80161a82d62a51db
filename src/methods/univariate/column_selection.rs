//! Decides which columns are measurements. Capping a zone number or a longitude would invent data.

use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, QUARTILES, StatResult};

use super::noise::Precision;
use super::rule::Fit;

const LABELS: [&str; 11] = ["id", "key", "code", "type", "zip", "year", "lat", "latitude", "lon", "lng", "longitude"];
const MAX_CATEGORIES: usize = 20;
const ROWS_PER_CATEGORY: u64 = 10;

/// Returns the reason why a column of this name is not a measurement, if there is one.
pub(crate) fn excluded_by_name(name: &str) -> Option<String> {
    let words = words(name);
    // pandas writes its index as `Unnamed: 0` or `__index_level_0__`.
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Some("it has no name".into()),
        ["unnamed", number] | ["index", "level", number] if number.parse::<u32>().is_ok() => {
            Some("it has no name".into())
        }
        [.., last] => LABELS.contains(last).then(|| format!("its name ends in {last}")),
    }
}

/// Splits a name in snake or camel case into lower-case words. `PULocationID` has three.
fn words(name: &str) -> Vec<String> {
    let (letters, mut words) = (name.chars().collect::<Vec<_>>(), vec![String::new()]);
    for (index, &letter) in letters.iter().enumerate() {
        let (before, after) = (index.checked_sub(1).map(|before| letters[before]), letters.get(index + 1));
        let starts_a_word = letter.is_uppercase()
            && (before.is_some_and(|before| !before.is_uppercase()) || after.is_some_and(|after| after.is_lowercase()));
        if starts_a_word || !letter.is_alphanumeric() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphanumeric()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Returns the reason why a column with these values is not a measurement, if there is one.
pub(crate) fn excluded_by_values(stats: &mut dyn ColumnStats, precision: Precision) -> StatResult<Option<String>> {
    if stats.count() == 0 {
        return Ok(Some("it has no values".into()));
    }
    let quartiles = stats.quantiles(QUARTILES);
    Ok(match categories(stats)? {
        Some(count) => Some(format!("it has only {count} distinct value{}", if count == 1 { "" } else { "s" })),
        // The quartiles decide for every method: a column that is mostly 0, such as tolls, suits none of them.
        None => Fit::fences(quartiles?).has_no_spread(precision).then(|| FENCES_MEET.into()),
    })
}

/// Returns the number of distinct values, if there are so few that they look like category codes.
pub(crate) fn categories(stats: &mut dyn ColumnStats) -> StatResult<Option<usize>> {
    Ok(stats.distinct(MAX_CATEGORIES)?.filter(|&count| count == 2 || stats.count() >= ROWS_PER_CATEGORY * count as u64))
}

pub(crate) const FENCES_MEET: &str = "its fences meet";

#[cfg(test)]
mod tests {
    use super::excluded_by_name;

    #[test]
    fn only_a_whole_last_word_marks_a_label() {
        for label in [
            "id",
            "VendorID",
            "PULocationID",
            "payment_type",
            "zipCode",
            "Pickup Longitude",
            "ZIP",
            "",
            " ",
            "Unnamed: 0",
            "__index_level_0__",
        ] {
            assert!(excluded_by_name(label).is_some(), "{label}");
        }
        for measurement in ["paid", "humid", "age_years", "id_count", "salon", "CO(GT)", "ValidHours", "PAID"] {
            assert_eq!(excluded_by_name(measurement), None, "{measurement}");
        }
    }
}
