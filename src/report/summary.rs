//! A row of `outlier_summary`.

use serde::{Deserialize, Serialize};

use super::number::number;
use super::source::between;

/// The statistics of a column or a group. A statistic is `None` where it is undefined or not finite.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Summary {
    pub count: u64,
    pub missing: u64,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
    pub min: Option<f64>,
    pub q1: Option<f64>,
    pub median: Option<f64>,
    pub q3: Option<f64>,
    pub max: Option<f64>,
    pub skewness: Option<f64>,
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub outliers: u64,
    pub outliers_low: u64,
    pub outliers_high: u64,
    pub outlier_share: Option<f64>,
    pub mean_without_outliers: Option<f64>,
}

/// The five-number summary that a box plot shows.
#[derive(Clone, Copy)]
pub(crate) struct FiveNumbers {
    pub min: f64,
    pub q1: f64,
    pub median: f64,
    pub q3: f64,
    pub max: f64,
}

impl Summary {
    /// Returns the five-number summary, or `None` if the column has no finite value.
    pub(crate) fn five_numbers(&self) -> Option<FiveNumbers> {
        Some(FiveNumbers { min: self.min?, q1: self.q1?, median: self.median?, q3: self.q3?, max: self.max? })
    }

    /// Returns the interquartile range, or `None` if it is 0 or undefined.
    pub(crate) fn spread(&self) -> Option<f64> {
        Some(self.q3? - self.q1?).filter(|&spread| spread > 0.0)
    }

    pub(crate) fn fences(&self) -> (f64, f64) {
        (self.lower.unwrap_or(f64::NEG_INFINITY), self.upper.unwrap_or(f64::INFINITY))
    }

    pub(crate) fn fences_meet(&self) -> bool {
        let (lower, upper) = self.fences();
        lower >= upper
    }

    pub(crate) fn accepts(&self, value: f64) -> bool {
        let (lower, upper) = self.fences();
        (lower..=upper).contains(&value)
    }

    /// Returns the test of `accepts` as SQL for a double, so that no query has to fit the fences again.
    pub(crate) fn accepts_sql(&self, expression: &str) -> String {
        let (lower, upper) = self.fences();
        between(expression, lower, upper)
    }

    /// Formats `value` with enough digits to tell the column's values apart, which matters for latitudes, for example.
    pub(crate) fn figure(&self, value: f64) -> String {
        let shared = self.median.zip(self.spread()).map_or(0.0, |(median, spread)| (median.abs() / spread).log10());
        number(value, 4 + (shared as usize).min(11))
    }
}

/// One row of the output of `outlier_summary`.
#[derive(Deserialize)]
pub(crate) struct SummaryRow {
    pub column_name: String,
    /// The reason why the column does not count as a measurement. This field and the next three are filled only with
    /// `details = true`.
    pub left_out: Option<String>,
    marker: Option<f64>,
    #[serde(default)]
    marker_count: u64,
    #[serde(default)]
    pub too_few_values: bool,
    #[serde(flatten)]
    pub summary: Summary,
}

/// A value that seems to stand for "missing".
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Marker {
    pub value: f64,
    pub repeats: u64,
}

impl SummaryRow {
    pub(crate) fn marker(&self) -> Option<Marker> {
        self.marker.map(|value| Marker { value, repeats: self.marker_count })
    }
}
