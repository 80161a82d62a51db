//! Collects what both the text and the HTML report say about each numeric column.

use datafusion::common::Result;
use serde::Serialize;

use super::advice::Advice;
use super::groups::Groups;
use super::histogram::Histogram;
use super::source::{Source, list_option};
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
    #[serde(skip)]
    pub marker: Option<Marker>,
    pub histogram: Option<Histogram>,
    pub groups: Option<Groups>,
    pub advice: Vec<Advice>,
}

/// Returns the measurements and then the other numeric columns, each by descending fraction of outliers.
pub(crate) async fn gather(source: &Source<'_>) -> Result<Vec<Column>> {
    let options = format!("{}{}", list_option("columns", &source.named), source.method_option());
    let mut rows: Vec<SummaryRow> = source
        .query(&format!(
            "SELECT * FROM outlier_summary({}, details = true{options}) WHERE count IS NOT NULL AND \
             note IS DISTINCT FROM '{CHECKED_AS_TEXT}'",
            source.sql
        ))
        .await?;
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
    Ok(columns)
}

fn left_out(source: &Source<'_>, row: &SummaryRow) -> Option<String> {
    if source.named.is_empty() && source.by.contains(&row.column_name) {
        return Some("it is a by key".to_string());
    }
    row.left_out.clone()
}

/// Returns the columns that are measurements. They come first, so each has the same index as in `columns`.
pub(crate) fn measurements(columns: &[Column]) -> &[Column] {
    &columns[..columns.partition_point(|column| column.left_out.is_none())]
}
