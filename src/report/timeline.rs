//! Plots the measurements with the most outliers against the table's first date or timestamp column.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::source::{Source, as_double, between, is_finite, joined, quoted, renamed};
use super::summary::SummaryRow;

const MAX_COLUMNS: usize = 3;
const MAX_PERIODS: f64 = 400.0;
const DAY: u32 = 86_400;
const STEPS: [(u32, &str); 9] = [
    (1, "second"),
    (60, "minute"),
    (600, "10 minutes"),
    (3_600, "hour"),
    (21_600, "6 hours"),
    (DAY, "day"),
    (7 * DAY, "7 days"),
    (30 * DAY, "30 days"),
    (365 * DAY, "365 days"),
];

/// The data of the time plot, aggregated into periods of equal length.
#[derive(Serialize)]
pub(crate) struct Timeline {
    name: String,
    /// The length of a period in seconds. `period` gives it in words.
    step: u32,
    period: &'static str,
    /// The indices of the plotted columns among the report's columns.
    columns: Vec<usize>,
    periods: Vec<Period>,
}

/// The aggregates of one period. Each list has an item for each plotted column.
#[derive(Deserialize, Serialize)]
struct Period {
    start: f64,
    row_count: u64,
    means: Vec<Option<f64>>,
    lows: Vec<Option<f64>>,
    highs: Vec<Option<f64>>,
    outliers: Vec<u64>,
}

/// Returns the name of the first date or timestamp column, and SQL for its seconds since 1970.
pub(crate) fn clock(source: &Source<'_>) -> Option<(String, String)> {
    let (name, _) = source
        .fields
        .iter()
        .find(|(_, data_type)| matches!(data_type, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64))?;
    Some((name.clone(), format!("CAST(date_part('epoch', {}) AS DOUBLE)", quoted(name))))
}

pub(crate) async fn gather(source: &Source<'_>, columns: &[Column]) -> Result<Option<Timeline>> {
    let shown: Vec<(usize, &Column)> =
        columns.iter().enumerate().filter(|(_, column)| column.histogram.is_some()).take(MAX_COLUMNS).collect();
    let Some((name, seconds)) = clock(source).filter(|_| !shown.is_empty()) else { return Ok(None) };
    let Some((first, last)) = span(source, &seconds).await? else { return Ok(None) };
    let fitting = STEPS.into_iter().find(|&(step, _)| (last - first) / f64::from(step) <= MAX_PERIODS);
    let Some((step, period)) = fitting else { return Ok(None) };

    let (mut means, mut lows, mut highs, mut outliers) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (number, (_, column)) in shown.iter().enumerate() {
        let x = format!("x{number}");
        let (is_inlier, is_finite) = (column.summary.accepts_sql(&x), is_finite(&x));
        means.push(format!("avg({x}) FILTER (WHERE {is_inlier})"));
        lows.push(format!("min({x}) FILTER (WHERE {is_finite})"));
        highs.push(format!("max({x}) FILTER (WHERE {is_finite})"));
        outliers.push(format!("count({x}) FILTER (WHERE NOT {is_inlier} AND NOT isnan({x}))"));
    }
    let [means, lows, highs, outliers] = [means, lows, highs, outliers].map(joined);
    let query = format!(
        "SELECT floor(seconds / {step}) * {step} AS start, count(*) AS row_count, [{means}] AS means, \
           [{lows}] AS lows, [{highs}] AS highs, [{outliers}] AS outliers \
         FROM (SELECT {seconds} AS seconds, {values} FROM {rows}) WHERE {is_shown} GROUP BY 1 ORDER BY 1",
        values = renamed("x", shown.iter().map(|(_, column)| as_double(&column.name))),
        rows = source.sql,
        is_shown = between("seconds", first, last),
    );
    let periods: Vec<Period> = source.query(&query).await?;
    Ok(Some(Timeline { name, step, period, columns: shown.iter().map(|&(index, _)| index).collect(), periods }))
}

/// Returns the first and last time to plot. It leaves out stray times, such as 1970, that would squeeze all others into
/// one period.
async fn span(source: &Source<'_>, seconds: &str) -> Result<Option<(f64, f64)>> {
    let sql = format!(
        "SELECT * FROM outlier_summary((SELECT {seconds} AS x FROM {}), columns = [x], method = 'iqr', k = 5)",
        source.sql
    );
    let Some(SummaryRow { summary, .. }) = source.query::<SummaryRow>(&sql).await?.pop() else { return Ok(None) };
    let (lower, upper) = if summary.fences_meet() { (f64::MIN, f64::MAX) } else { summary.fences() };
    Ok(summary
        .five_numbers()
        .map(|five| (five.min.max(lower), five.max.min(upper)))
        .filter(|(first, last)| first < last))
}
