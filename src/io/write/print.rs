//! Results for a person or a pipe to read.

use std::io::Write;

use arrow::csv::WriterBuilder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::formulas::FormulaGuard;
use super::table::{lines, table};
use super::text::{Syntax, TextWriter};
use crate::io::progress::ProgressReporter;

/// How [`Session::print`](crate::Session::print) writes rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Aligned columns, with control characters spelled out.
    Table {
        /// The maximum number of rows to print. Further rows are only counted.
        most_rows: usize,
        /// The width of the terminal. A wider table has its texts shortened and its middle columns left out.
        most_width: usize,
    },
    /// One field on each line, and an empty line between rows.
    Line {
        /// The maximum number of rows to print. Further rows are only counted.
        most_rows: usize,
    },
    /// CSV with a header, and an apostrophe before text that a spreadsheet would run as a formula.
    Csv,
    /// One array of objects.
    Json,
    /// An object on each line.
    JsonLines,
    /// A table in which every cell stays text.
    Markdown,
    /// An Arrow IPC stream, which is binary and keeps every type.
    Arrow,
}

pub(crate) async fn print(
    mut batches: SendableRecordBatchStream,
    format: Format,
    threads: usize,
    out: &mut (dyn Write + Send),
    reporter: &ProgressReporter,
) -> Result<u64> {
    let formulas = FormulaGuard::default();
    let syntax = match format {
        Format::Table { most_rows, most_width } => return table(batches, most_rows, most_width, out, reporter).await,
        Format::Line { most_rows } => return lines(batches, most_rows, out).await,
        Format::Arrow => return arrow_stream(batches, out).await,
        Format::Csv => Syntax::Delimited(Box::new(WriterBuilder::new()), Some(formulas.clone())),
        Format::Json => Syntax::JsonArray,
        Format::JsonLines => Syntax::JsonLines,
        Format::Markdown => Syntax::Markdown,
    };
    let (mut writer, mut rows) = (TextWriter::new(out, syntax, None, batches.schema(), true, threads), 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows() as u64;
        writer.write(batch).await?;
    }
    writer.finish().await?;
    formulas.tell(reporter);
    Ok(rows)
}

async fn arrow_stream(mut batches: SendableRecordBatchStream, out: &mut (dyn Write + Send)) -> Result<u64> {
    let (mut writer, mut rows) = (StreamWriter::try_new_buffered(out, &batches.schema())?, 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows() as u64;
        writer.write(&batch)?;
    }
    writer.finish()?;
    writer.flush()?;
    Ok(rows)
}
