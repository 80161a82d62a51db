//! Plots the measurements with the most outliers against the table's first date or timestamp column.
//!
//! Rows at regular times are a time series, and are judged by the method `series`. Any others, such as sales or trips, are
//! judged by their column's fences.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::column::{Column, missing_option};
use super::source::{Source, as_short_text, between, is_finite, joined, list_option, quoted};
use super::summary::SummaryRow;

const MAX_COLUMNS: usize = 3;
const MAX_PERIODS: usize = 400;
/// A series is drawn finely enough to show its seasons when the reader zooms in.
const MAX_PERIODS_OF_SERIES: usize = 6_000;
const MAX_ROWS_OF_SERIES: u64 = 5_000_000;
const MAX_EVENTS: usize = 200;
/// The seconds from 1970 to the years 1 and 9999, between which the plot can show a time.
const DRAWABLE: (f64, f64) = (-62e9, 253e9);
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

/// The plots over time.
#[derive(Serialize)]
pub(crate) struct Timeline {
    name: String,
    is_series: bool,
    plots: Vec<Plot>,
}

/// One column over time, aggregated into periods of equal length.
#[derive(Serialize)]
struct Plot {
    /// The index of the column among the report's columns.
    column: usize,
    /// The group that is drawn, if there is a series for each. It is that of the worst event.
    group: Option<String>,
    /// The length of a period in seconds. `period` gives it in words.
    step: u32,
    period: &'static str,
    periods: Vec<Period>,
    /// The events of all groups, from the worst.
    events: Vec<Event>,
    sql: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Period {
    start: f64,
    rows: u64,
    outliers: u64,
    /// The mean of the inliers, or in a series of all values.
    mean: Option<f64>,
    /// The range of the values, or in a series of their bounds.
    low: Option<f64>,
    high: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lowest_outlier: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    highest_outlier: Option<f64>,
}

#[derive(Deserialize, Serialize)]
struct Event {
    label: String,
    first: f64,
    last: f64,
    rows: u64,
    kind: String,
    peak_score: Option<f64>,
    all_events: u64,
}

/// Returns the name of the first date or timestamp column, and SQL for its seconds since 1970.
pub(crate) fn clock(source: &Source<'_>) -> Option<(String, String)> {
    let (name, _) = source
        .fields
        .iter()
        .find(|(_, data_type)| matches!(data_type, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64))?;
    Some((name.clone(), in_seconds(&quoted(name))))
}

fn in_seconds(time: &str) -> String {
    format!("CAST(date_part('epoch', {time}) AS DOUBLE)")
}

pub(crate) async fn gather(source: &Source<'_>, columns: &[Column]) -> Result<Option<Timeline>> {
    let shown: Vec<(usize, &Column)> =
        columns.iter().enumerate().filter(|(_, column)| column.histogram.is_some()).take(MAX_COLUMNS).collect();
    let Some((name, seconds)) = clock(source).filter(|_| !shown.is_empty()) else { return Ok(None) };
    let is_of_days = matches!(source.type_of(&name), Some(DataType::Date32 | DataType::Date64));
    let Some(span) = span_of_most(source, &seconds).await? else { return Ok(None) };
    let keys = source
        .by
        .iter()
        .filter(|key| **key != name)
        .map(|key| format!("coalesce({}, 'NULL')", as_short_text(&quoted(key))));
    let label = format!("concat_ws(', ', {})", joined(keys.chain(["NULL".into()])));
    let (is_series, mut plots) = (is_series(source, &seconds, &label).await?, Vec::new());
    for (index, column) in shown {
        let rows = format!(
            "(SELECT {} AS t, CAST({} AS DOUBLE) AS x, {label} AS label FROM {})",
            quoted(&name),
            column.without_marker(),
            source.sql
        );
        let events = if is_series { events(source, &rows).await? } else { Vec::new() };
        let (group, judged) = match is_series {
            true => of_series(source, &rows, events.first()).await?,
            false => (None, by_fences(&rows, column)),
        };
        let most = if is_series { MAX_PERIODS_OF_SERIES } else { MAX_PERIODS };
        let Some((step, period, periods)) = periods(source, &judged, span, most, is_of_days).await? else { continue };
        let sql = is_series.then(|| {
            let (x, time, by) = (quoted(&column.name), quoted(&name), list_option("by", &source.by));
            let missing = missing_option(std::slice::from_ref(column));
            format!("SELECT * FROM outlier_events({}, columns = [{x}], time = {time}{by}{missing})", source.offered)
        });
        plots.push(Plot { column: index, group, step, period, periods, events, sql });
    }
    Ok((!plots.is_empty()).then_some(Timeline { name, is_series, plots }))
}

/// Returns whether most steps between the times of a group are about the usual one. Random arrivals have a third of such.
async fn is_series(source: &Source<'_>, seconds: &str, label: &str) -> Result<bool> {
    if source.row_count > MAX_ROWS_OF_SERIES {
        return Ok(false);
    }
    let sql = format!(
        "(SELECT step, median(step) OVER () AS usual FROM \
           (SELECT {seconds} - lag({seconds}) OVER (PARTITION BY {label} ORDER BY {seconds}) AS step FROM {}))",
        source.sql
    );
    let is_regular = "count(*) FILTER (WHERE abs(step - usual) < usual / 2) > 0.6 * count(*)";
    Ok(source.with_rows(sql).value(is_regular).await?.unwrap_or(false))
}

async fn events(source: &Source<'_>, rows: &str) -> Result<Vec<Event>> {
    let (first, last) = (in_seconds("start_time"), in_seconds("end_time"));
    let sql = format!(
        "SELECT label, {first} AS first, {last} AS last, \"rows\", kind, peak_score, count(*) OVER () AS all_events \
         FROM outlier_events({rows}, columns = [x], time = t, by = label) \
         ORDER BY peak_score DESC, first, label LIMIT {MAX_EVENTS}"
    );
    source.query(&sql).await
}

/// Returns the group to draw, and SQL for its rows with what `periods` aggregates.
async fn of_series(source: &Source<'_>, rows: &str, worst: Option<&Event>) -> Result<(Option<String>, String)> {
    let label = match worst {
        Some(event) => event.label.clone(),
        None => source.with_rows(rows.into()).value("min(label)").await?.unwrap_or_default(),
    };
    let sql = format!(
        "SELECT t, x, is_outlier, x AS for_mean, x_lower AS low, x_upper AS high \
         FROM detect_outliers((SELECT t, x FROM {rows} WHERE label = '{}'), columns = [x], time = t)",
        label.replace('\'', "''")
    );
    Ok(((!source.by.is_empty()).then_some(label), sql))
}

fn by_fences(rows: &str, column: &Column) -> String {
    let is_inlier = column.summary.accepts_sql("x");
    format!(
        "SELECT t, x, NOT {is_inlier} AND NOT isnan(x) AS is_outlier, CASE WHEN {is_inlier} THEN x END AS for_mean, \
           x AS low, x AS high FROM {rows}"
    )
}

/// Aggregates all rows by the shortest step that gives at most about `most` periods with rows.
async fn periods(
    source: &Source<'_>,
    judged: &str,
    span: f64,
    most: usize,
    is_of_days: bool,
) -> Result<Option<(u32, &'static str, Vec<Period>)>> {
    let seconds = in_seconds("t");
    let finite = |aggregate: &str, of: &str| format!("{aggregate}({of}) FILTER (WHERE {})", is_finite(of));
    let fits = |&(step, _): &(u32, &str)| span / f64::from(step) <= most as f64 && (step >= DAY || !is_of_days);
    for (step, period) in STEPS.into_iter().filter(fits) {
        let sql = format!(
            "SELECT floor({seconds} / {step}) * {step} AS start, count(*) AS \"rows\", \
               count(*) FILTER (WHERE is_outlier) AS outliers, {mean} AS mean, {low} AS low, {high} AS high, \
               min(x) FILTER (WHERE is_outlier) AS lowest_outlier, max(x) FILTER (WHERE is_outlier) AS highest_outlier \
             FROM ({judged}) WHERE {is_drawable} GROUP BY 1 ORDER BY 1 LIMIT {limit}",
            mean = finite("avg", "for_mean"),
            low = finite("min", "low"),
            high = finite("max", "high"),
            is_drawable = between(&seconds, DRAWABLE.0, DRAWABLE.1),
            limit = 2 * most,
        );
        let periods: Vec<Period> = source.query(&sql).await?;
        if periods.len() < 2 * most {
            return Ok((!periods.is_empty()).then_some((step, period, periods)));
        }
    }
    Ok(None)
}

/// Returns the seconds that the bulk of the times spans. Stray times, such as 1970, are drawn too, but must not squeeze
/// all others into one period.
async fn span_of_most(source: &Source<'_>, seconds: &str) -> Result<Option<f64>> {
    let sql = format!(
        "SELECT * FROM outlier_summary((SELECT {seconds} AS x FROM {}), columns = [x], method = 'iqr', k = 5)",
        source.sql
    );
    let Some(SummaryRow { summary, .. }) = source.query::<SummaryRow>(&sql).await?.pop() else { return Ok(None) };
    let (lower, upper) = if summary.fences_meet() { (f64::MIN, f64::MAX) } else { summary.fences() };
    Ok(summary.five_numbers().map(|five| five.max.min(upper) - five.min.max(lower)).filter(|&span| span > 0.0))
}
