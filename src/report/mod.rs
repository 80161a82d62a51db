//! Implements `outliers report`, which summarises a table's outliers with SQL queries, as text or as an HTML page.

// The modules do not import each other in a cycle.
mod advice;
mod column;
mod extremes;
mod groups;
mod histogram;
mod number;
mod page;
mod rows;
mod scatter;
mod source;
mod summary;
mod text;
mod text_plot;
mod timeline;
mod treatments;

use std::path::Path;

use datafusion::common::Result;

use crate::session::Session;
use column::Column;
use futures::future::BoxFuture;
pub use rows::ReportRows;
pub use source::ReportOptions;
use source::Source;

/// A report on the numeric columns of a table. Measurements come first, by descending fraction of outliers.
pub struct Report<'a> {
    source: Source<'a>,
    columns: Vec<Column>,
}

impl<'a> Report<'a> {
    /// Summarises the rows. It fails if there are none, or if no column is numeric.
    pub fn of<'f>(session: &'a Session, rows: &'f ReportRows, options: &'f ReportOptions) -> BoxFuture<'f, Result<Self>>
    where
        'a: 'f,
    {
        Box::pin(async move {
            let source = Source::open(session, rows, options).await?;
            let columns = column::gather(&source).await?;
            Ok(Self { source, columns })
        })
    }

    /// Renders the report for a terminal that is `width` cells wide. A width below 30 counts as 30.
    pub fn to_text(&self, width: usize, colour: bool) -> String {
        text::render(&self.source, &self.columns, width, colour)
    }

    /// Renders the report as one HTML page that works offline. It shows more than the text does, and so reads the rows
    /// again.
    pub fn to_html<'f>(&'f self) -> BoxFuture<'f, Result<String>> {
        Box::pin(async move { page::render(&self.source, &self.columns).await })
    }

    /// Writes the HTML page to `path`, all or nothing.
    pub fn save_html<'f>(&'f self, path: &'f Path) -> BoxFuture<'f, Result<()>> {
        Box::pin(async move { self.source.session.write_bytes(path, self.to_html().await?.as_bytes()).await })
    }
}
