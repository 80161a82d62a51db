//! `outliers report`: what SQL says about a table's outliers, as text or as a page.

// Each module imports only from those above it in this list.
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

use crate::session::{Session, write_bytes};
use column::Column;
pub use rows::ReportRows;
pub use source::ReportOptions;
use source::Source;

/// The numeric columns of a table, measurements first and the worst of them at the top.
pub struct Report<'a> {
    source: Source<'a>,
    columns: Vec<Column>,
}

impl<'a> Report<'a> {
    /// Summarises the rows. It fails if there are none, or if no column is numeric.
    pub async fn of(session: &'a Session, rows: &ReportRows, options: &ReportOptions) -> Result<Self> {
        let source = Source::open(session, rows, options).await?;
        let columns = column::gather(&source).await?;
        Ok(Self { source, columns })
    }

    /// For a terminal that is `width` cells wide, and at least 30.
    pub fn to_text(&self, width: usize, colour: bool) -> String {
        text::render(&self.source, &self.columns, width, colour)
    }

    /// One page that works offline. It shows more than the text does, and so reads the rows again.
    pub async fn to_html(&self) -> Result<String> {
        page::render(&self.source, &self.columns).await
    }

    /// Writes that page, all or nothing.
    pub async fn save_html(&self, path: &Path) -> Result<()> {
        write_bytes(path, self.to_html().await?.as_bytes())
    }
}
