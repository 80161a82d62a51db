//! The rows with the worst outliers of each column.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::histogram::Bar;
use super::source::{Source, as_double, as_short_text, joined, literal, quoted};

const ROWS_PER_COLUMN: usize = 3;
const MAX_COLUMNS: usize = 24;
const MAX_CELLS: usize = 24;

/// The worst rows of the columns with the most outliers, and a query that lists all flagged rows.
#[derive(Serialize)]
pub(crate) struct Extremes {
    /// The names of each row's cells.
    names: Vec<String>,
    /// A list of rows for each of the report's first columns.
    rows: Vec<Vec<Row>>,
    sql: String,
}

#[derive(Deserialize, Serialize)]
struct Row {
    /// The outlier as text, since JSON has no infinities.
    value: String,
    is_high: bool,
    cells: Vec<Option<String>>,
}

pub(crate) async fn gather(source: &Source<'_>, columns: &[Column]) -> Result<Option<Extremes>> {
    let affected = &columns[..columns.partition_point(|column| column.summary.outliers > 0)];
    if affected.is_empty() {
        return Ok(None);
    }
    let shown = &affected[..affected.len().min(MAX_COLUMNS)];
    let readable = source.fields.iter().filter(|(name, data_type)| is_readable(data_type) && source.may_show(name));
    let names: Vec<String> = readable.take(MAX_CELLS).map(|(name, _)| name.clone()).collect();
    let (narrow, mut rows) =
        (source.narrowed(names.iter().chain(shown.iter().map(|column| &column.name)).collect()).await?, Vec::new());
    for column in shown {
        rows.push(narrow.query(&query(&narrow, column, &names)).await?);
    }
    let sql =
        flagged_rows_sql(source, &joined(affected.iter().map(|column| quoted(&column.name))), &source.method_option());
    Ok(Some(Extremes { names, rows, sql }))
}

/// Returns the SQL for one row of each of the values that lie furthest beyond a fence.
fn query(source: &Source<'_>, column: &Column, names: &[String]) -> String {
    let (lower, upper) = column.summary.fences();
    // Each bar has at least one value, so the outermost ones narrow the search.
    let mut bars: Vec<&Bar> = column.histogram.iter().flat_map(|histogram| &histogram.bars).collect();
    bars.sort_by(|a, b| a.low.total_cmp(&b.low));
    let low = bars.get(ROWS_PER_COLUMN - 1).map_or(lower, |bar| bar.low);
    let high = bars.iter().nth_back(ROWS_PER_COLUMN - 1).map_or(upper, |bar| bar.high);
    format!(
        "SELECT value, x > {upper} AS is_high, cells \
         FROM (SELECT {x} AS x, {value} AS value, [{cells}] AS cells FROM {rows} \
           WHERE NOT {is_inlier} AND NOT isnan({x}) AND ({x} <= {low} OR {x} >= {high})) \
         QUALIFY row_number() OVER (PARTITION BY x ORDER BY cells) = 1 \
         ORDER BY greatest(x - {upper}, {lower} - x) DESC, x LIMIT {ROWS_PER_COLUMN}",
        x = as_double(&column.name),
        value = as_short_text(&quoted(&column.name)),
        cells = joined(names.iter().map(|name| as_short_text(&quoted(name)))),
        rows = source.sql,
        is_inlier = column.summary.accepts_sql(&as_double(&column.name)),
        low = literal(low),
        high = literal(high),
        lower = literal(lower),
        upper = literal(upper),
    )
}

fn is_readable(data_type: &DataType) -> bool {
    data_type.is_primitive()
        || matches!(data_type, DataType::Boolean | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

pub(crate) fn flagged_rows_sql(source: &Source<'_>, columns: &str, method_option: &str) -> String {
    let is_taken = |prefix: &str| {
        let added = ["is_outlier", "outlier_score", "outlier_reason"];
        added.iter().any(|name| source.type_of(&format!("{prefix}{name}")).is_some())
    };
    let mut prefix = String::new();
    while is_taken(&prefix) {
        prefix.push_str("new_");
    }
    let prefix_option = if prefix.is_empty() { String::new() } else { format!(", prefix = '{prefix}'") };
    format!(
        "SELECT * FROM detect_outliers({}, columns = [{columns}]{method_option}{prefix_option}) \
         WHERE {prefix}is_outlier ORDER BY {prefix}outlier_score DESC",
        source.offered
    )
}
