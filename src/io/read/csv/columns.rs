//! Splits a block's bytes into the cells of each column.

use datafusion::common::Result;

use super::blocks::{Block, TAIL_BYTES};
use super::cells::{Cell, ParseError, Row, count_line_ends};
use super::layout::Layout;
use super::locale::is_marker;
use super::numbers::{is_amount, unit};
use super::sample::sample;
use crate::io::read::options::ReadOptions;

impl Block {
    /// Cuts off the notes below the table, and returns their first line.
    pub(crate) fn cut_notes(&mut self, layout: &Layout, options: &ReadOptions) -> Option<u64> {
        (self.is_last && !options.keep_notes).then_some(())?;
        let start = layout.dialect.whole_rows(&self.bytes[..self.bytes.len().saturating_sub(TAIL_BYTES)]);
        let (rows, fault) = sample(self, start.unwrap_or(0), usize::MAX, layout.dialect, &options.skip_lines);
        let note = layout.shape.first_note(&rows).filter(|note| fault.is_none() && note.start > rows[0].start)?;
        self.bytes.truncate(note.start);
        Some(self.line_at(note.start))
    }

    /// Returns the cells of each column, skipping empty rows, and the number of those that could be missing values and
    /// precede a row of data.
    pub(crate) fn columns(&mut self, layout: &Layout, options: &ReadOptions) -> Result<(Vec<Vec<Cell>>, usize)> {
        self.check_text()?;
        let width = layout.names.len();
        let mut columns: Vec<Vec<Cell>> = vec![Vec::new(); width];
        let (mut line, mut counted) = (self.first_line, 0);
        let (mut empty_rows, mut gaps) = (0, 0);
        let outcome = layout.dialect.split(&mut self.bytes, |row| {
            let is_empty = |cell: &Cell| cell.of(row.bytes).trim_ascii().is_empty();
            // `""` is how a table of one column writes NULL.
            let is_null = || width == 1 && (options.pad_rows || row.bytes[row.start..row.end].contains(&b'"'));
            // A blank line is a row of missing values only where rows are padded, as those of a workbook are.
            let is_whole = row.cells.len() >= width || options.pad_rows;
            if row.cells.iter().all(is_empty) && !is_null() && !(is_whole && options.keep_empty_rows) {
                empty_rows += usize::from(is_whole);
                return Ok(true);
            }
            gaps = empty_rows;
            if !options.skip_lines.is_empty() {
                (line, counted) = (line + count_line_ends(&row.bytes[counted..row.start]), row.start);
                if options.skip_lines.contains(&line) {
                    return Ok(true);
                }
            }
            if row.cells.len() != width {
                check_width(&row, layout, options)?;
                let absent = Cell { start: row.end as u32, end: row.end as u32 };
                columns.iter_mut().skip(row.cells.len()).for_each(|column| column.push(absent));
            }
            columns.iter_mut().zip(row.cells).for_each(|(column, &cell)| column.push(cell));
            Ok(true)
        });
        self.with_context(outcome)?;
        if layout.is_padded || options.null_values.is_some() {
            columns.iter_mut().flatten().for_each(|cell| self.tidy(cell, layout, options));
        }
        Ok((columns, gaps))
    }

    /// If all of a column's values are numbers with one unit, narrows the cells to the numbers, and returns the unit.
    pub(crate) fn strip_unit(&mut self, cells: &mut [Cell]) -> Option<&'static str> {
        let mut present =
            cells.iter().map(|cell| cell.of(&self.bytes).trim_ascii()).filter(|text| !is_marker(text)).peekable();
        let (first, _) = unit(present.peek()?)?;
        present.all(|text| unit(text).is_some_and(|(own, _)| own == first) && is_amount(text)).then_some(())?;
        for cell in cells {
            let text = cell.of(&self.bytes).trim_ascii_start();
            let Some((_, number)) = unit(text.trim_ascii_end()) else { continue };
            let (start, minus) = (cell.end as usize - text.len(), usize::from(text[0] == b'-'));
            self.bytes[start + number.start - minus..][..minus].fill(b'-');
            *cell = Cell::new(start + number.start - minus, start + number.end);
        }
        Some(first)
    }

    /// Empties a cell that stands for NULL, and drops the space after a delimiter.
    fn tidy(&self, cell: &mut Cell, layout: &Layout, options: &ReadOptions) {
        let (text, before) = (cell.of(&self.bytes), &self.bytes[..cell.start as usize]);
        if options.null_values.iter().flatten().any(|marker| marker.as_bytes() == text.trim_ascii()) {
            cell.end = cell.start;
        } else if layout.is_padded && text.starts_with(b" ") && before.ends_with(&[layout.dialect.delimiter]) {
            cell.start += 1;
        }
    }
}

fn check_width(row: &Row, layout: &Layout, options: &ReadOptions) -> Result<(), ParseError> {
    let (count, named) = (row.cells.len(), layout.named);
    let remedy = match row.cells.get(layout.names.len()..) {
        Some(extra) if extra.iter().any(|cell| !cell.of(row.bytes).trim_ascii().is_empty()) => {
            "a cell with a delimiter in it needs quotes, read_csv(path, skip = N) leaves titles out"
        }
        None if count < named && !options.pad_rows => "read_csv(path, pad_rows = true) takes the absent ones for NULL",
        _ => return Ok(()),
    };
    let cells = if count == 1 { "cell" } else { "cells" };
    Err((
        row.start,
        format!("has {count} {cells} where the table has {named}: {remedy}. skip_lines = [...] leaves out any line"),
    ))
}
