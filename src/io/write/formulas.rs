//! Text that a spreadsheet would run as a formula when it opens a CSV file.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;

use crate::common::types::{cast, plain_type};
use crate::io::progress::ProgressReporter;

/// Puts an apostrophe before formulas, and counts them. Its clones share the count.
#[derive(Clone, Debug, Default)]
pub(crate) struct FormulaGuard(Arc<AtomicU64>);

impl FormulaGuard {
    /// Escapes the formulas in a batch. Column names are escaped and counted only if it `has_header`.
    pub(crate) fn escape(&self, batch: &RecordBatch, has_header: bool) -> Result<RecordBatch> {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let column = self.escape_column(column)?;
            let name = if has_header { self.escape_text(field.name()) } else { field.name().clone() };
            fields.push(Field::new(name, column.data_type().clone(), true));
            columns.push(column);
        }
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
    }

    fn escape_column(&self, column: &ArrayRef) -> Result<ArrayRef> {
        if !plain_type(column.data_type()).is_string() {
            return Ok(Arc::clone(column));
        }
        let column = cast(column, &DataType::Utf8)?;
        let texts = column.as_string::<i32>();
        if !texts.iter().flatten().any(is_formula) {
            return Ok(column);
        }
        Ok(Arc::new(texts.iter().map(|text| text.map(|text| self.escape_text(text))).collect::<StringArray>()))
    }

    fn escape_text(&self, text: &str) -> String {
        if !is_formula(text) {
            return text.into();
        }
        self.0.fetch_add(1, Ordering::Relaxed);
        format!("'{text}")
    }

    pub(crate) fn tell(&self, reporter: &ProgressReporter) {
        let cells = match self.0.load(Ordering::Relaxed) {
            0 => return,
            1 => "1 cell".into(),
            count => format!("{count} cells"),
        };
        reporter.tell(&format!(
            "An apostrophe was put before {cells} that a spreadsheet would run as a formula. For the exact text, use \
             COPY with OPTIONS (escape_formulas false), or another format."
        ));
    }
}

/// Whether the text begins with `=`, or with another sign and then calls a function or a program.
fn is_formula(text: &str) -> bool {
    let text = text.trim_ascii_start();
    if !text.starts_with(['+', '-', '@']) {
        return text.starts_with('=');
    }
    // In `-5 below (or so)` and `+44 (20) 5550`, what stands before the bracket is no function after an operator.
    let ends_in_function = |before: &str| {
        let before = before.trim_end();
        let rest = before.trim_end_matches(|letter: char| letter.is_alphanumeric() || "._".contains(letter));
        before[rest.len()..].contains(char::is_alphabetic)
            && !rest.trim_end().ends_with(|letter: char| letter.is_alphanumeric())
    };
    let calls_function = text.rsplit('(').skip(1).any(ends_in_function);
    // Dynamic data exchange is written `program|topic!item`.
    calls_function || text.split_once('|').is_some_and(|(_, rest)| rest.contains('!'))
}
