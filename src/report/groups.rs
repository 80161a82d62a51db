//! A column's groups, each with fences of its own.

use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::source::{Source, as_short_text, joined, list_option, numbered, quoted, renamed};
use super::summary::{Summary, SummaryRow};

/// A page holds this many groups of all columns together, which take about 400 bytes each.
const MAX_GROUPS_IN_ALL: usize = 20_000;
const MIN_GROUPS_PER_COLUMN: usize = 12;

/// A column's summary by the report's `by` keys.
#[derive(Default, Serialize)]
pub(crate) struct Groups {
    /// The number of all groups, whether they are shown or not.
    pub count: u64,
    pub outliers: u64,
    /// The groups, from that whose outlier lies furthest beyond its fence. Those with the column's extremes lead.
    pub worst: Vec<Group>,
    /// A query for the summaries of all groups.
    sql: String,
}

/// The summary of a column within one group.
#[derive(Serialize)]
pub(crate) struct Group {
    pub label: String,
    pub summary: Summary,
}

#[derive(Deserialize)]
struct GroupRow {
    number: usize,
    label: String,
    all_groups: u64,
    all_outliers: u64,
    #[serde(flatten)]
    summary: Summary,
}

/// Returns the groups of each column, or an empty list if the report has no `by` keys.
pub(crate) async fn gather(source: &Source<'_>, columns: &[SummaryRow]) -> Result<Vec<Groups>> {
    let mut all = Vec::new();
    if source.by.is_empty() {
        return Ok(all);
    }
    let most = (MAX_GROUPS_IN_ALL / columns.len().max(1)).max(MIN_GROUPS_PER_COLUMN);
    for some in columns.chunks(source.columns_per_query()) {
        let mut of_some: Vec<Groups> =
            some.iter().map(|column| Groups { sql: offer(source, column), ..Groups::default() }).collect();
        let narrow = source.narrowed(some.iter().map(|column| &column.column_name).collect()).await?;
        for row in narrow.query::<GroupRow>(&query(&narrow, some, most)).await? {
            if let Some(groups) = of_some.get_mut(row.number) {
                (groups.count, groups.outliers) = (row.all_groups, row.all_outliers);
                groups.worst.push(Group { label: row.label, summary: row.summary });
            }
        }
        all.extend(of_some);
    }
    Ok(all)
}

fn offer(source: &Source<'_>, column: &SummaryRow) -> String {
    let (name, by, method) = (quoted(&column.column_name), list_option("by", &source.by), source.method_option());
    format!(
        "SELECT * FROM outlier_summary({}, columns = [{name}]{by}{method}) ORDER BY outlier_share DESC",
        source.offered
    )
}

fn query(source: &Source<'_>, columns: &[SummaryRow], most: usize) -> String {
    let label = |number: usize| format!("coalesce({}, 'NULL')", as_short_text(&format!("g{number}")));
    // A group with the column's most extreme value leads if that is an outlier of the column, even if not of the group.
    let has_outliers = |on_side: fn(&Summary) -> u64| {
        let names = columns.iter().enumerate().filter(|(_, column)| on_side(&column.summary) > 0);
        format!("column_name IN ({})", joined(names.map(|(number, _)| format!("'x{number}'")).chain(["''".into()])))
    };
    format!(
        "SELECT * EXCLUDE ({keys}), CAST(substr(column_name, 2) AS BIGINT) AS number, \
           concat_ws(', ', {labels}) AS label \
         FROM (SELECT *, count(*) OVER (PARTITION BY column_name) AS all_groups, \
             sum(outliers) OVER (PARTITION BY column_name) AS all_outliers, \
             row_number() OVER (PARTITION BY column_name \
               ORDER BY has_extreme DESC NULLS LAST, excess DESC NULLS LAST, count DESC, {keys}) AS place \
           FROM (SELECT *, CASE WHEN outliers > 0 THEN greatest(max - upper, lower - min) END AS excess, \
               row_number() OVER (PARTITION BY column_name ORDER BY max DESC NULLS LAST, {keys}) = 1 AND {has_high} \
                 OR row_number() OVER (PARTITION BY column_name ORDER BY min, {keys}) = 1 AND {has_low} AS has_extreme \
             FROM outlier_summary((SELECT {values}, {key_values} FROM {rows}), columns = [{xs}], by = [{keys}]{method}))) \
         WHERE place <= {most} ORDER BY place",
        has_high = has_outliers(|summary| summary.outliers_high),
        has_low = has_outliers(|summary| summary.outliers_low),
        keys = numbered("g", source.by.len()),
        labels = joined((0..source.by.len()).map(label)),
        values = renamed("x", columns.iter().map(|column| quoted(&column.column_name))),
        key_values = renamed("g", source.by.iter().map(|key| quoted(key))),
        rows = source.sql,
        xs = numbered("x", columns.len()),
        method = source.method_option(),
    )
}
