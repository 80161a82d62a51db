//! A file as blocks of whole rows, each of which can be parsed without the others.

use std::io::Read;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use encoding_rs::Encoding;

use super::cells::{Cell, Dialect, Fault, Row, count_line_ends, is_line_end};
use super::layout::Layout;
use super::numbers::{is_amount, unit};
use super::reading::is_marker;
use super::sample::sample;
use crate::session::read::options::ReadOptions;
use crate::session::read::text::{Text, first_fault};

/// Small enough to stay in the cache while each column is read from it.
const BLOCK_BYTES: usize = 1 << 20;
/// A wide file needs more for a block to hold many rows.
const BYTES_A_COLUMN: usize = 4 << 10;
/// The last block has at least so much of the file's end, in which notes are looked for.
const TAIL_BYTES: usize = 8 << 10;
const MOST_BYTES_A_ROW: usize = 64 << 20;

pub struct Blocks<'a> {
    text: Text<'a>,
    /// Read, and not yet handed out.
    rest: Vec<u8>,
    line: u64,
    is_finished: bool,
}

pub struct Block {
    pub bytes: Vec<u8>,
    first_line: u64,
    is_last: bool,
    decoded_from: Option<&'static Encoding>,
}

impl<'a> Blocks<'a> {
    pub fn new(text: Text<'a>) -> Self {
        Self { text, rest: Vec::new(), line: 1, is_finished: false }
    }

    fn read(&mut self, count: usize) -> Result<()> {
        self.rest.reserve_exact(count + 1);
        if (&mut self.text.bytes).take(count as u64).read_to_end(&mut self.rest)? < count {
            self.is_finished = true;
            // Old programs mark the end with Ctrl-Z.
            self.rest.pop_if(|last| *last == 0x1a);
            if !self.rest.last().copied().is_some_and(is_line_end) {
                self.rest.push(b'\n');
            }
        }
        Ok(())
    }

    /// The file's start, with enough lines to find a header among them.
    pub fn head(&mut self, lines: u64) -> Result<Block> {
        while !self.is_finished && count_line_ends(&self.rest) < lines && self.rest.len() < MOST_BYTES_A_ROW {
            self.read(self.rest.len().max(1 << 16))?;
        }
        let whole = memchr::memrchr2(b'\n', b'\r', &self.rest).map_or(0, |end| end + 1);
        if whole == 0 {
            return self.too_long();
        }
        Ok(Block {
            bytes: self.rest[..whole].to_vec(),
            first_line: 1,
            is_last: false,
            decoded_from: self.text.decoded_from,
        })
    }

    pub fn take(&mut self, length: usize) -> Block {
        let rest = self.rest.split_off(length);
        let block = Block {
            bytes: std::mem::replace(&mut self.rest, rest),
            first_line: self.line,
            is_last: false,
            decoded_from: self.text.decoded_from,
        };
        self.line += count_line_ends(&block.bytes);
        block
    }

    pub fn next(&mut self, dialect: Dialect, columns: usize) -> Result<Option<Block>> {
        let mut more = (columns * BYTES_A_COLUMN).clamp(BLOCK_BYTES, MOST_BYTES_A_ROW / 2);
        while !self.is_finished {
            self.read(more)?;
            match dialect.whole_rows(&self.rest[..self.rest.len().saturating_sub(TAIL_BYTES)]) {
                _ if self.is_finished => {}
                Some(length) => return Ok(Some(self.take(length))),
                None if self.rest.len() > MOST_BYTES_A_ROW => return self.too_long(),
                None => more = self.rest.len(),
            }
        }
        Ok((!self.rest.is_empty()).then(|| Block { is_last: true, ..self.take(self.rest.len()) }))
    }

    fn too_long<T>(&self) -> Result<T> {
        exec_err!(
            "line {} begins a row of more than {} MiB. It may open a quote that is never closed",
            self.line,
            MOST_BYTES_A_ROW >> 20
        )
    }
}

impl Block {
    pub fn line_at(&self, place: usize) -> u64 {
        self.first_line + count_line_ends(&self.bytes[..place])
    }

    pub fn blame<T>(&self, outcome: Result<T, Fault>) -> Result<T> {
        outcome.map_err(|(place, problem)| exec_datafusion_err!("line {} {problem}", self.line_at(place)))
    }

    pub fn check_text(&self) -> Result<()> {
        self.blame(first_fault(&self.bytes, self.decoded_from).map_or(Ok(()), Err))
    }

    /// Cuts off the notes below the table, and returns their first line.
    pub fn cut_notes(&mut self, layout: &Layout, options: &ReadOptions) -> Option<u64> {
        (self.is_last && !options.keep_notes).then_some(())?;
        let start = layout.dialect.whole_rows(&self.bytes[..self.bytes.len().saturating_sub(TAIL_BYTES)]);
        let (rows, fault) = sample(self, start.unwrap_or(0), usize::MAX, layout.dialect, &options.skip_lines);
        let note = layout.shape.first_note(&rows).filter(|note| fault.is_none() && note.start > rows[0].start)?;
        self.bytes.truncate(note.start);
        Some(self.line_at(note.start))
    }

    /// The cells of each column without the rows that are empty, and how many of those stand above another.
    pub fn columns(&mut self, layout: &Layout, options: &ReadOptions) -> Result<(Vec<Vec<Cell>>, usize)> {
        self.check_text()?;
        let width = layout.names.len();
        let mut columns: Vec<Vec<Cell>> = vec![Vec::new(); width];
        let (mut line, mut counted) = (self.first_line, 0);
        let (mut empty_rows, mut gaps) = (0, 0);
        let outcome = layout.dialect.split(&mut self.bytes, |row| {
            let is_empty = |cell: &Cell| cell.of(row.bytes).trim_ascii().is_empty();
            // `""` is how a table of one column writes NULL.
            let is_null = || width == 1 && (options.pad_rows || row.bytes[row.start..row.end].contains(&b'"'));
            if row.cells.iter().all(is_empty) && !is_null() {
                empty_rows += 1;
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
        self.blame(outcome)?;
        if layout.is_padded || options.null_values.is_some() {
            columns.iter_mut().flatten().for_each(|cell| self.tidy(cell, layout, options));
        }
        Ok((columns, gaps))
    }

    /// If all of a column's values are numbers with one unit, narrows the cells to the numbers, and returns the unit.
    pub fn strip_unit(&mut self, cells: &mut [Cell]) -> Option<&'static str> {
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

fn check_width(row: &Row, layout: &Layout, options: &ReadOptions) -> Result<(), Fault> {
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
