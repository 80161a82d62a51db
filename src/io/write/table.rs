//! Rows as an aligned table, or with one field on each line.

use std::io::{BufReader, BufWriter, Seek, Write};

use arrow::array::{AsArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::out_of_range_dates::spelled_out;
use super::text::as_text;
use crate::common::message::visible;
use crate::io::progress::ProgressReporter;

/// A column's width is known only after its last row, so beyond this many bytes the rows wait in a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 8 << 20;
/// Text is shortened to no fewer cells than this before columns are left out.
const MIN_TEXT_WIDTH: usize = 24;
/// A column takes this many cells besides its text, for its border and padding.
const MARGIN: usize = 3;

/// A column of the table, or the mark that stands for those left out.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Shown {
    index: Option<usize>,
    width: usize,
}

/// Calls `show` with the first `most_rows` rows as text, and returns the number of all rows.
async fn for_first_rows(
    batches: &mut SendableRecordBatchStream,
    most_rows: usize,
    mut show: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<u64> {
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await? {
        if rows < most_rows {
            show(as_text(&spelled_out(&batch.slice(0, batch.num_rows().min(most_rows - rows)))?, |_| true, visible)?)?;
        }
        rows += batch.num_rows();
    }
    Ok(rows as u64)
}

fn width_of(text: &str) -> usize {
    text.split('\n').map(UnicodeWidthStr::width).max().unwrap_or(0)
}

fn cell(batch: &RecordBatch, column: usize, row: usize) -> &str {
    batch.column(column).as_string::<i32>().value(row)
}

pub(super) async fn table(
    mut batches: SendableRecordBatchStream,
    most_rows: usize,
    most_width: usize,
    out: &mut (dyn Write + Send),
    reporter: &ProgressReporter,
) -> Result<u64> {
    let (schema, header) =
        (batches.schema(), as_text(&RecordBatch::new_empty(batches.schema()), |_| true, visible)?.schema());
    let mut widths: Vec<usize> = header.fields().iter().map(|field| width_of(field.name())).collect();
    let mut waiting = StreamWriter::try_new_buffered(tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY), &header)?;
    let keep = |text: RecordBatch| {
        for (column, width) in widths.iter_mut().enumerate() {
            *width = (0..text.num_rows()).map(|row| width_of(cell(&text, column, row))).fold(*width, usize::max);
        }
        Ok(waiting.write(&text)?)
    };
    let rows = for_first_rows(&mut batches, most_rows, keep).await?;
    let mut waiting = waiting.into_inner()?.into_inner().map_err(|error| error.into_error())?;
    waiting.rewind()?;

    // A number or a time with its end cut off would be misread.
    let can_shorten = |column: usize| !schema.field(column).data_type().is_primitive();
    let (shown, mut out) = (fitted(&widths, can_shorten, most_width), BufWriter::new(out));
    let border: String =
        shown.iter().map(|column| format!("+{}", "-".repeat(column.width + 2))).chain(["+\n".into()]).collect();
    out.write_all(border.as_bytes())?;
    write_row(&shown, |column| header.field(column).name(), &mut out)?;
    out.write_all(border.as_bytes())?;
    for batch in StreamReader::try_new(BufReader::new(waiting), None)? {
        let batch = batch?;
        (0..batch.num_rows()).try_for_each(|row| write_row(&shown, |column| cell(&batch, column, row), &mut out))?;
    }
    out.write_all(border.as_bytes())?;
    out.flush()?;
    let whole = shown.iter().filter(|column| column.index.is_some_and(|index| widths[index] == column.width)).count();
    if whole < widths.len() {
        reporter.tell(&format!(
            "{} of {} columns are shortened or left out to fit. To see all, use .mode line in the shell, or --format line.",
            widths.len() - whole,
            widths.len()
        ));
    }
    Ok(rows)
}

/// Shortens the widest texts, and then leaves out columns from the middle, since results are usually added at the end.
fn fitted(widths: &[usize], can_shorten: impl Fn(usize) -> bool, most_width: usize) -> Vec<Shown> {
    let total = |columns: &[Shown]| columns.iter().map(|column| column.width + MARGIN).sum::<usize>() + 1;
    let capped = |cap: usize| -> Vec<Shown> {
        let width = |index: usize| if can_shorten(index) { widths[index].min(cap) } else { widths[index] };
        (0..widths.len()).map(|index| Shown { index: Some(index), width: width(index) }).collect()
    };
    let widest = widths.iter().copied().max().unwrap_or(0).min(most_width).max(MIN_TEXT_WIDTH);
    if let Some(all) = (MIN_TEXT_WIDTH..=widest).rev().map(capped).find(|all| total(all) <= most_width) {
        return all;
    }
    let (all, gap) = (capped(MIN_TEXT_WIDTH), Shown { index: None, width: 1 });
    let ends = |count: usize| [&all[..count.div_ceil(2)], &[gap], &all[all.len() - count / 2..]].concat();
    let fitting = (2..all.len()).map(ends).take_while(|shown| total(shown) <= most_width).last();
    fitting.unwrap_or_else(|| if all.len() > 1 { ends(1) } else { all.clone() })
}

/// Writes a row in one piece, on as many lines as its tallest cell has.
fn write_row<'a>(shown: &[Shown], text: impl Fn(usize) -> &'a str, out: &mut impl Write) -> Result<()> {
    let mut cells: Vec<_> = shown.iter().map(|column| column.index.map_or("…", &text).split('\n').peekable()).collect();
    let mut row = String::new();
    while cells.iter_mut().any(|lines| lines.peek().is_some()) {
        for (lines, column) in cells.iter_mut().zip(shown) {
            row.push_str("| ");
            push_padded(&mut row, lines.next().unwrap_or_default(), column.width);
            row.push(' ');
        }
        row.push_str("|\n");
    }
    Ok(out.write_all(row.as_bytes())?)
}

fn push_padded(row: &mut String, text: &str, width: usize) {
    let mut used = text.width();
    if used > width {
        used = 1;
        let fits = |letter: &char| {
            let wider = used + letter.width().unwrap_or(0);
            (wider <= width).then(|| used = wider).is_some()
        };
        row.extend(text.chars().take_while(fits).chain(['…']));
    } else {
        row.push_str(text);
    }
    row.extend(std::iter::repeat_n(' ', width - used));
}

pub(super) async fn lines(
    mut batches: SendableRecordBatchStream,
    most_rows: usize,
    out: &mut (dyn Write + Send),
) -> Result<u64> {
    let names: Vec<String> = batches.schema().fields().iter().map(|field| visible(field.name())).collect();
    let (width, mut is_first) = (names.iter().map(|name| name.width()).max().unwrap_or(0), true);
    let show = |batch: RecordBatch| {
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            text.extend((!std::mem::take(&mut is_first)).then_some('\n'));
            for (column, name) in names.iter().enumerate() {
                let value = cell(&batch, column, row).replace('\n', &format!("\n{}", " ".repeat(width + 3)));
                text.extend([&" ".repeat(width - name.width()), name, " = ", &value, "\n"]);
            }
        }
        Ok(out.write_all(text.as_bytes())?)
    };
    let rows = for_first_rows(&mut batches, most_rows, show).await?;
    Ok(out.flush().map(|()| rows)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_shortened_before_middle_columns_are_left_out() {
        let fit = |most| {
            Vec::from_iter(fitted(&[5, 60, 30, 4], |index| index == 1, most).iter().map(|own| (own.index, own.width)))
        };
        assert_eq!(fit(112), [(Some(0), 5), (Some(1), 60), (Some(2), 30), (Some(3), 4)]);
        assert_eq!(fit(80), [(Some(0), 5), (Some(1), 28), (Some(2), 30), (Some(3), 4)]);
        assert_eq!(fit(50), [(Some(0), 5), (Some(1), 24), (None, 1), (Some(3), 4)]);
        assert_eq!(fit(5), [(Some(0), 5), (None, 1)]);
    }
}
