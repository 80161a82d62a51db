//! A column's largest groups, each with fences of its own.

use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::source::{Source, as_short_text, joined, numbered, quoted, renamed};
use super::summary::{Summary, SummaryRow};

const MAX_GROUPS: usize = 12;

/// A column's summary by the report's `by` keys.
#[derive(Default, Serialize)]
pub(crate) struct Groups {
    /// The number of all groups, whether they are shown or not.
    pub count: u64,
    pub outliers: u64,
    /// The largest groups, in the order of their keys.
    pub largest: Vec<Group>,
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
    for some in columns.chunks(source.columns_per_query()) {
        let mut of_some: Vec<Groups> = some.iter().map(|_| Groups::default()).collect();
        for row in source.query::<GroupRow>(&query(source, some)).await? {
            if let Some(groups) = of_some.get_mut(row.number) {
                (groups.count, groups.outliers) = (row.all_groups, row.all_outliers);
                groups.largest.push(Group { label: row.label, summary: row.summary });
            }
        }
        all.extend(of_some);
    }
    Ok(all)
}

fn query(source: &Source<'_>, columns: &[SummaryRow]) -> String {
    let label = |number: usize| format!("coalesce({}, 'NULL')", as_short_text(&format!("g{number}")));
    format!(
        "SELECT * EXCLUDE ({keys}), CAST(substr(column_name, 2) AS BIGINT) AS number, \
           concat_ws(', ', {labels}) AS label \
         FROM (SELECT *, count(*) OVER (PARTITION BY column_name) AS all_groups, \
             sum(outliers) OVER (PARTITION BY column_name) AS all_outliers, \
             row_number() OVER (PARTITION BY column_name ORDER BY count + missing DESC, {keys}) AS place \
           FROM outlier_summary((SELECT {values}, {key_values} FROM {rows}), columns = [{xs}], by = [{keys}]{method})) \
         WHERE place <= {MAX_GROUPS} ORDER BY {keys}",
        keys = numbered("g", source.by.len()),
        labels = joined((0..source.by.len()).map(label)),
        values = renamed("x", columns.iter().map(|column| quoted(&column.column_name))),
        key_values = renamed("g", source.by.iter().map(|key| quoted(key))),
        rows = source.sql,
        xs = numbered("x", columns.len()),
        method = source.method_option(),
    )
}
