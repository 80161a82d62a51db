//! The most extreme rows, with their reasons.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::histogram::Bar;
use super::source::{Source, as_double, as_short_text, joined, literal, quoted};

/// The most rows shown with the same reason. A sentinel such as -200 would otherwise fill the list.
const MAX_ALIKE: usize = 3;
const MAX_ROWS: u64 = 15;
const MAX_CELLS: usize = 24;
/// How many of the worst columns lead each row. The limit leaves room for the columns that identify the row.
const LEADING_CELLS: usize = 8;

/// The table of the most extreme rows, and a query that lists all flagged rows.
#[derive(Serialize)]
pub(crate) struct Extremes {
    names: Vec<String>,
    rows: Vec<Row>,
    sql: String,
}

#[derive(Deserialize, Serialize)]
struct Row {
    reason: String,
    cells: Vec<Option<String>>,
}

pub(crate) async fn gather(source: &Source<'_>, columns: &[Column]) -> Result<Option<Extremes>> {
    let affected: Vec<&Column> = columns.iter().filter(|column| column.summary.outliers > 0).collect();
    if affected.is_empty() {
        return Ok(None);
    }
    let mut names: Vec<String> = affected.iter().take(LEADING_CELLS).map(|column| column.name.clone()).collect();
    for (name, data_type) in &source.fields {
        if names.len() < MAX_CELLS && is_readable(data_type) && !names.contains(name) {
            names.push(name.clone());
        }
    }
    let xs = joined(affected.iter().map(|column| quoted(&column.name)));
    let model = format!("(SELECT fit_outliers({xs}{}) FROM {})", source.explicit_method_option(), source.sql);
    // A stored model is fitted on all rows, and applied only to the few that can be among the most extreme.
    let query = format!(
        "SELECT reason, cells FROM (SELECT outlier_reason({xs}, model = {model}) AS reason, \
             outlier_score({xs}, model = {model}) AS score, [{cells}] AS cells \
           FROM (SELECT * FROM {rows} WHERE true IN ({candidates}))) \
         WHERE reason IS NOT NULL QUALIFY row_number() OVER (PARTITION BY reason ORDER BY cells) <= {MAX_ALIKE} \
         ORDER BY score DESC, cells, reason LIMIT {MAX_ROWS}",
        cells = joined(names.iter().map(|name| as_short_text(&quoted(name)))),
        rows = source.sql,
        // Unlike a chain of OR, a list is no deeper for 500 columns.
        candidates = joined(affected.iter().map(|column| is_in_a_tail(column))),
    );
    let rows: Vec<Row> = source.query(&query).await?;
    let sql = flagged_rows_sql(source, &xs, &source.method_option());
    Ok(Some(Extremes { names, rows, sql }))
}

/// Returns a SQL condition that holds for at least the `MAX_ROWS` furthest outliers on each side.
fn is_in_a_tail(column: &Column) -> String {
    let (lower, upper) = column.summary.fences();
    let mut bars: Vec<&Bar> = column.histogram.iter().flat_map(|histogram| &histogram.bars).collect();
    bars.sort_by(|a, b| a.low.total_cmp(&b.low));
    let low = last_needed(bars.iter().copied()).map_or(lower, |bar| bar.high.min(lower));
    let high = last_needed(bars.iter().copied().rev()).map_or(upper, |bar| bar.low.max(upper));
    let x = as_double(&column.name);
    format!("{x} <= {} OR {x} >= {}", literal(low), literal(high))
}

fn last_needed<'a>(mut bars: impl Iterator<Item = &'a Bar>) -> Option<&'a Bar> {
    let mut seen = 0;
    bars.find(|bar| {
        seen += bar.count;
        seen >= MAX_ROWS
    })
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
