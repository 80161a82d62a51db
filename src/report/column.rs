//! Collects what both the text and the HTML report say about each numeric column.

use datafusion::common::{DataFusionError, Result};
use serde::{Deserialize, Serialize};

use super::advice::Advice;
use super::groups::Groups;
use super::histogram::Histogram;
use super::source::{Source, joined, list_option, quoted};
use super::summary::{Marker, Summary, SummaryRow};
use super::{advice, groups, histogram};
use crate::engine::univariate::summary::CHECKED_AS_TEXT;

/// The statistics, plot data and advice for one numeric column.
#[derive(Serialize)]
pub(crate) struct Column {
    pub name: String,
    pub summary: Summary,
    /// The reason why the column does not count as a measurement, if there is one.
    pub left_out: Option<String>,
    pub marker: Option<Marker>,
    pub histogram: Option<Histogram>,
    pub groups: Option<Groups>,
    pub advice: Vec<Advice>,
}

/// A column that no rule is applied to, since it does not hold numbers.
#[derive(Deserialize, Serialize)]
pub(crate) struct OtherColumn {
    pub column_name: String,
    left_out: Option<String>,
    /// The number of cells with an error in their text, or `None` if that was not checked.
    pub inconsistent: Option<u64>,
}

#[derive(Deserialize)]
struct AnyRow {
    count: Option<u64>,
    note: Option<String>,
    #[serde(flatten)]
    other: OtherColumn,
}

/// All columns of a report.
pub(crate) struct Columns {
    /// The measurements and then the other numeric columns, each by descending fraction of outliers.
    pub numeric: Vec<Column>,
    pub others: Vec<OtherColumn>,
    pub has_inconsistent_cells: bool,
}

pub(crate) async fn gather(source: &Source<'_>) -> Result<Columns> {
    let options = format!("{}{}", list_option("columns", &source.named), source.method_option());
    let sql = format!("SELECT * FROM outlier_summary({}, details = true{options})", source.sql);
    let (mut rows, mut others, mut has_inconsistent_cells) = (Vec::new(), Vec::new(), false);
    let unexpected = |error| DataFusionError::External(Box::new(error));
    for row in source.query::<serde_json::Value>(&sql).await? {
        let AnyRow { count, note, other } = AnyRow::deserialize(&row).map_err(unexpected)?;
        has_inconsistent_cells |= other.inconsistent > Some(0);
        if count.is_none() || note.as_deref() == Some(CHECKED_AS_TEXT) {
            others.push(other);
        } else {
            rows.push(SummaryRow::deserialize(&row).map_err(unexpected)?);
        }
    }
    let share = |row: &SummaryRow| row.summary.outlier_share.unwrap_or(0.0);
    rows.sort_by(|a, b| share(b).total_cmp(&share(a)));
    rows.sort_by_key(|row| left_out(source, row).is_some());

    let measured = rows.partition_point(|row| left_out(source, row).is_none());
    let mut groups = groups::gather(source, &rows[..measured]).await?.into_iter();
    let histograms = histogram::gather(source, &rows).await?;
    let mut columns = Vec::new();
    for (row, histogram) in rows.iter().zip(histograms) {
        let left_out = left_out(source, row);
        let advice = histogram.as_ref().map(|histogram| advice::about(source, row, histogram, left_out.is_none()));
        columns.push(Column {
            name: row.column_name.clone(),
            summary: row.summary,
            left_out,
            marker: row.marker(),
            histogram,
            groups: groups.next(),
            advice: advice.unwrap_or_default(),
        });
    }
    Ok(Columns { numeric: columns, others, has_inconsistent_cells })
}

fn left_out(source: &Source<'_>, row: &SummaryRow) -> Option<String> {
    if source.named.is_empty() && source.by.contains(&row.column_name) {
        return Some("it is a by key".to_string());
    }
    row.left_out.clone()
}

/// Returns the option that makes the markers of these columns NULL, as SQL to append to other arguments.
pub(crate) fn missing_option(columns: &[Column]) -> String {
    let entry = |column: &Column| Some(format!("{}: [{}]", quoted(&column.name), column.marker?.value));
    let markers = joined(columns.iter().filter_map(entry));
    if markers.is_empty() { markers } else { format!(", missing = {{{markers}}}") }
}

impl Column {
    /// Returns SQL for the column with NULL in place of its marker. Unlike `nullif`, it keeps the column's type.
    pub(crate) fn without_marker(&self) -> String {
        let name = quoted(&self.name);
        self.marker
            .map_or_else(|| name.clone(), |marker| format!("CASE WHEN {name} <> {} THEN {name} END", marker.value))
    }
}

/// Returns the columns that are measurements. They come first, so each has the same index as in `columns`.
pub(crate) fn measurements(columns: &[Column]) -> &[Column] {
    &columns[..columns.partition_point(|column| column.left_out.is_none())]
}
