//! Decides by its values whether a column is a measurement. Capping a customer number or a clock time would invent
//! data, so in doubt a column is left out.

use datafusion_outliers_kernels::numeric::scalar::{Bounds, Rounding, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, QUARTILES, StatResult};

use super::rule::Fit;
use crate::common::types::Precision;

const MAX_CATEGORIES: usize = 20;
const ROWS_PER_CATEGORY: u64 = 10;
/// The frequencies of whole numbers are counted between the quartiles, in a range of this width.
const WIDTHS: std::ops::RangeInclusive<usize> = 8..=4096;
/// A count with few distinct values is small.
const MIN_LARGE_CODE: f64 = 100.0;

pub(crate) const FENCES_MEET: &str = "its fences meet";

/// What is known about a column before its values are seen.
pub(crate) struct Candidate {
    pub precision: Precision,
    /// Whether its name and its type leave open that it is an identifier or a code.
    pub may_be_code: bool,
    /// Whether the method would flag ordinary values of a column that has few distinct ones or is mostly 0.
    pub needs_spread: bool,
}

/// Returns the reason why a column with these values is not a measurement, if there is one.
pub(crate) fn excluded_by_values(stats: &mut dyn ColumnStats, column: &Candidate) -> StatResult<Option<String>> {
    if stats.count() == 0 {
        return Ok(Some("it has no values".into()));
    }
    if !column.needs_spread && !column.may_be_code {
        return Ok(None);
    }
    let quartiles = stats.quantiles(QUARTILES);
    if column.needs_spread {
        if let Some(count) = categories(stats)? {
            return Ok(Some(format!("it has only {count} distinct value{}", if count == 1 { "" } else { "s" })));
        }
        if Fit::fences(stats.quantiles(QUARTILES)?).has_no_spread(column.precision) {
            return Ok(Some(FENCES_MEET.into()));
        }
    }
    Ok(if column.may_be_code { as_code(stats, quartiles?)?.map(String::from) } else { None })
}

/// Returns the number of distinct values, if there are so few that they look like category codes.
pub(crate) fn categories(stats: &mut dyn ColumnStats) -> StatResult<Option<usize>> {
    Ok(stats.distinct(MAX_CATEGORIES)?.filter(|&count| count == 2 || stats.count() >= ROWS_PER_CATEGORY * count as u64))
}

/// Returns why the values between the quartiles look like identifiers or codes, if they do.
fn as_code(stats: &mut dyn ColumnStats, quartiles: Bounds) -> StatResult<Option<&'static str>> {
    let first = Scalar::whole(quartiles.lower.steps(Rounding::Up));
    let width = ((quartiles.upper - first).float() + 1.0) as usize;
    // The quartiles of whole numbers are multiples of a quarter. This spares most other columns a pass.
    let may_be_whole = [quartiles.lower, quartiles.upper].iter().all(|end| (4.0 * end.float()).fract() == 0.0);
    if !may_be_whole {
        return Ok(None);
    }
    let counts = (width >= *WIDTHS.start()).then(|| stats.frequencies(first, width.min(*WIDTHS.end())));
    if quartiles.upper.float() >= MIN_LARGE_CODE && categories(stats)?.is_some() {
        return Ok(Some("it has only a few large numbers, as status codes do"));
    }
    let Some(counts) = counts.transpose()?.flatten() else { return Ok(None) };
    let last_digits = first.float().rem_euclid(100.0) as usize;
    Ok(if are_unique(&counts) {
        Some("its whole numbers are unique, as identifiers are")
    } else if are_clock_times(&counts, last_digits) {
        Some("its last two digits stay below 60, as in clock times and dates")
    } else {
        jump(&counts, last_digits).then_some("its frequencies jump between neighbouring numbers, as those of codes do")
    })
}

/// Returns whether no number repeats, although measurements that are so close together would.
fn are_unique(counts: &[u64]) -> bool {
    /// With this many repeats expected, the chance of none is under 2%.
    const EXPECTED_REPEATS: f64 = 4.0;
    let values = counts.iter().sum::<u64>() as f64;
    counts.iter().all(|&count| count <= 1) && values * values / (2.0 * counts.len() as f64) >= EXPECTED_REPEATS
}

/// Returns whether the numbers are like 1136 for 11:36, or 202401 for a month.
fn are_clock_times(counts: &[u64], last_digits: usize) -> bool {
    /// Round amounts such as 150 and 1,220 have fewer endings than this.
    const ENDINGS: usize = 12;
    let mut is_ending = [false; 100];
    counts.iter().zip(last_digits..).for_each(|(&count, number)| is_ending[number % 100] |= count > 0);
    counts.len() >= 200 && !is_ending[60..].contains(&true) && is_ending.iter().filter(|&&is| is).count() >= ENDINGS
}

/// Returns whether the frequencies of neighbouring numbers differ widely, and by more than chance.
///
/// People round measurements to multiples of five and to even numbers. So this compares each number with the one that
/// is two higher, and leaves out the multiples of five.
fn jump(counts: &[u64], last_digits: usize) -> bool {
    const MIN_PAIRS: f64 = 10.0;
    let (mut pairs, mut values, mut differences, mut chi_squared) = (0.0, 0.0, 0.0, 0.0);
    for (three, number) in counts.windows(3).zip(last_digits..) {
        let (sum, difference) = ((three[0] + three[2]) as f64, three[0].abs_diff(three[2]) as f64);
        if sum > 0.0 && !matches!(number % 5, 0 | 3) {
            pairs += 1.0;
            values += sum;
            differences += difference;
            chi_squared += difference * difference / sum;
        }
    }
    // By chance alone, each pair adds 1 to the statistic on average.
    pairs >= MIN_PAIRS && differences > 0.4 * values && chi_squared > 3.0 * pairs
}
