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
mod text_errors;
mod text_plot;
mod timeline;
mod treatments;

use std::path::Path;

use datafusion::common::{Result, plan_err};

use crate::session::Session;
use column::Columns;
use futures::future::BoxFuture;
pub use rows::ReportRows;
pub use source::ReportOptions;
use source::Source;
use text_errors::TextErrors;

/// A report on the numbers and the text of a table. Measurements come first, by descending fraction of outliers.
pub struct Report<'a> {
    source: Source<'a>,
    columns: Columns,
    text_errors: Option<TextErrors>,
}

impl<'a> Report<'a> {
    /// Summarises the rows. It fails if there are none, or if no column is numeric and no text has an error.
    pub fn of<'f>(session: &'a Session, rows: &'f ReportRows, options: &'f ReportOptions) -> BoxFuture<'f, Result<Self>>
    where
        'a: 'f,
    {
        Box::pin(async move {
            let source = Source::open(session, rows, options).await?;
            let columns = column::gather(&source).await?;
            if columns.numeric.is_empty() && !columns.has_inconsistent_cells {
                return plan_err!(
                    "{} has no numeric column, and no errors were found in its text. If numbers are stored as text, \
                     report on a query that casts them, as in SELECT TRY_CAST(x AS DOUBLE) AS x FROM t",
                    source.title
                );
            }
            let text_errors =
                if columns.has_inconsistent_cells { Some(text_errors::gather(&source).await?) } else { None };
            Ok(Self { source, columns, text_errors })
        })
    }

    /// Renders the report for a terminal that is `width` cells wide. A width below 30 counts as 30.
    pub fn to_text(&self, width: usize, colour: bool) -> String {
        text::render(&self.source, &self.columns.numeric, self.text_errors.as_ref(), width, colour)
    }

    /// Renders the report as one HTML page that works offline. It shows more than the text does, and so reads the rows
    /// again.
    pub fn to_html<'f>(&'f self) -> BoxFuture<'f, Result<String>> {
        Box::pin(async move { page::render(&self.source, &self.columns, self.text_errors.as_ref()).await })
    }

    /// Writes the HTML page to `path`, all or nothing.
    pub fn save_html<'f>(&'f self, path: &'f Path) -> BoxFuture<'f, Result<()>> {
        Box::pin(async move { self.source.session.write_bytes(path, self.to_html().await?.as_bytes()).await })
    }
}
