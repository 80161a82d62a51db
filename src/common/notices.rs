//! What a query did that its result does not show, such as rows that went unscored or were dropped.
//!
//! Each call adds to its [`CallCounts`] while it is applied. When the query has ended, [`describe`] turns the counts
//! of all its calls into one line for each kind of [`Finding`].

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::helpers::locked;

/// The number of columns that a line names. Any others are only counted.
#[cfg(feature = "files")]
const MAX_COLUMNS_LISTED: usize = 8;

/// Something that happened to a row, and that the user should hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Finding {
    /// The row's group or frame had too few values for a fit.
    TooFewRows,
    /// The stored model has neither a fit of the row's group nor a pooled one.
    UnseenGroup,
    NullModel,
    /// The row of a time series has no time.
    NoTime,
    ZscoreCannotPass,
    /// The stored model judged the row by its fit of all groups together.
    PooledFit,
    /// The lower and upper fences are equal, so every value but one is flagged.
    FencesMeet,
    /// The lower and upper fences are equal, so only the `min` and `max` limits were applied.
    LeftAlone,
    /// The cell is an outlier, but was not treated because it looks like a marker for a missing value.
    MarkerKept,
    /// The cell is wrong, but was not imputed because its right value is in doubt.
    InDoubt,
    Dropped,
    Changed,
}

/// The counts of one call, which all its partitions add to.
#[derive(Debug, Default)]
pub(crate) struct CallCounts(Mutex<Counts>);

/// The row count and the findings of one call.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    /// How many rows the call was applied to.
    rows: u64,
    /// The number of rows for each finding and subject. A subject is a column, or `column: value` for a marker.
    findings: BTreeMap<(Finding, String), u64>,
}

impl CallCounts {
    pub(crate) fn add_rows(&self, rows: usize) {
        locked(&self.0).rows += rows as u64;
    }

    pub(crate) fn add(&self, finding: Finding, subject: &str, rows: usize) {
        *locked(&self.0).findings.entry((finding, subject.into())).or_default() += rows as u64;
    }

    /// Adds what another machine counted.
    #[cfg(feature = "cluster")]
    pub(crate) fn merge(&self, other: Counts) {
        let mut own = locked(&self.0);
        own.rows += other.rows;
        other.findings.into_iter().for_each(|(key, rows)| *own.findings.entry(key).or_default() += rows);
    }

    /// Gives the counts so far, and starts again from zero.
    #[cfg(feature = "files")]
    pub(crate) fn take(&self) -> Counts {
        std::mem::take(&mut locked(&self.0))
    }
}

#[cfg(feature = "files")]
impl Counts {
    /// Returns whether the call saw rows, but had no fit that could have flagged any of them.
    pub(crate) fn judged_nothing(&self) -> bool {
        use Finding::*;
        let mut unjudged = BTreeMap::<&str, u64>::new();
        for ((finding, column), rows) in &self.findings {
            if matches!(finding, TooFewRows | UnseenGroup | NullModel | NoTime | ZscoreCannotPass) {
                *unjudged.entry(column).or_default() += rows;
            }
        }
        self.rows > 0 && unjudged.into_values().any(|rows| rows >= self.rows)
    }
}

/// Returns the notices for the counts of a query's calls, one line for each kind of finding.
#[cfg(feature = "files")]
pub(crate) fn describe(calls: &[Counts]) -> Vec<String> {
    // A flag, its score and its reason have the same findings, which are reported once.
    let mut by_finding = BTreeMap::<Finding, Vec<(&str, u64, u64)>>::new();
    for call in calls {
        for ((finding, subject), &rows) in &call.findings {
            let (entries, entry) = (by_finding.entry(*finding).or_default(), (subject.as_str(), rows, call.rows));
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
    }
    by_finding.into_iter().filter_map(|(finding, entries)| line(finding, &entries)).collect()
}

/// Formats one notice. Each entry holds a subject, the number of rows with the finding, and its call's row count.
#[cfg(feature = "files")]
fn line(finding: Finding, entries: &[(&str, u64, u64)]) -> Option<String> {
    let list = |item: &dyn Fn(&str, u64, u64) -> String| {
        let found = || entries.iter().filter(|(_, rows, _)| *rows > 0 || finding == Finding::Dropped);
        let mut items: Vec<String> =
            found().take(MAX_COLUMNS_LISTED).map(|&(subject, rows, all)| item(subject, rows, all)).collect();
        items.extend(found().count().checked_sub(MAX_COLUMNS_LISTED + 1).map(|more| format!("and {} more", more + 1)));
        items.join(", ")
    };
    let total: u64 = entries.iter().map(|(_, rows, _)| rows).sum();
    let cells = format!("{total} cell{}", if total == 1 { "" } else { "s" });
    let what = match finding {
        Finding::Dropped => {
            return Some(format!("clean_outliers dropped {}.", list(&|_, rows, all| format!("{rows} of {all} rows"))));
        }
        Finding::Changed if total == 0 => return Some("clean_outliers found no outlier to change.".into()),
        Finding::Changed => {
            let columns = list(&|column, rows, _| format!("{rows} of {column}"));
            return Some(format!("clean_outliers changed {cells}: {columns}."));
        }
        Finding::MarkerKept => {
            let mut by_column = BTreeMap::<&str, Vec<&str>>::new();
            for (column, value) in entries.iter().filter_map(|(subject, ..)| subject.rsplit_once(": ")) {
                by_column.entry(column).or_default().push(value);
            }
            let markers: Vec<String> =
                by_column.iter().map(|(column, values)| format!("{column}: [{}]", values.join(", "))).collect();
            return Some(format!(
                "clean_outliers left {cells} alone, whose values look like markers for missing. If they are, add \
                 missing = {{{}}}.",
                markers.join(", ")
            ));
        }
        Finding::TooFewRows => "Unscored, with too few values to learn from",
        Finding::UnseenGroup => "Unscored, in groups that the model never saw",
        Finding::NoTime => "Unscored, without a time",
        Finding::InDoubt => "Wrong, but left alone since the right value is in doubt",
        Finding::NullModel => "Unscored, with a NULL model",
        Finding::ZscoreCannotPass => "Among too few values for any z-score to pass (use method = 'mad')",
        Finding::PooledFit => "Judged by the pooled fit, in groups that the model never saw",
        Finding::FencesMeet => "Judged by fences that meet, which flag every value but one",
        Finding::LeftAlone => "Left alone, since most values are equal and the fences meet (min and max still apply)",
    };
    Some(format!("{what}: {}.", list(&|column, rows, all| format!("{rows} of {all} rows of {column}"))))
}
