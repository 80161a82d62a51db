//! A file as blocks of whole rows, each of which can be parsed without the others.

use std::io::Read;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use encoding_rs::Encoding;

use super::cells::{Dialect, ParseError, count_line_ends, is_line_end};
use crate::io::read::text::{Text, first_fault};

/// The size of a block, which is small enough to stay in the CPU cache while each column is read from it.
const BLOCK_BYTES: usize = 1 << 20;
/// The block size per column, since a wide file needs larger blocks to hold many rows.
const BYTES_PER_COLUMN: usize = 4 << 10;
/// The last block holds at least this many bytes of the file's end, which are searched for footnotes.
pub(crate) const TAIL_BYTES: usize = 8 << 10;
const MAX_BYTES_PER_ROW: usize = 64 << 20;

/// A reader that splits a file's text into blocks.
pub(crate) struct Blocks<'a> {
    text: Text<'a>,
    /// The bytes that have been read but not yet returned in a block.
    rest: Vec<u8>,
    line: u64,
    is_finished: bool,
}

/// A run of whole rows of a file, as text.
pub(crate) struct Block {
    pub bytes: Vec<u8>,
    pub first_line: u64,
    pub is_last: bool,
    decoded_from: Option<&'static Encoding>,
}

impl<'a> Blocks<'a> {
    pub(crate) fn new(text: Text<'a>) -> Self {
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

    /// Returns the start of the file, with enough lines to find a header among them.
    pub(crate) fn head(&mut self, lines: u64) -> Result<Block> {
        while !self.is_finished && count_line_ends(&self.rest) < lines && self.rest.len() < MAX_BYTES_PER_ROW {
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

    pub(crate) fn take(&mut self, length: usize) -> Block {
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

    pub(crate) fn next(&mut self, dialect: Dialect, columns: usize) -> Result<Option<Block>> {
        let mut more = (columns * BYTES_PER_COLUMN).clamp(BLOCK_BYTES, MAX_BYTES_PER_ROW / 2);
        while !self.is_finished {
            self.read(more)?;
            match dialect.whole_rows(&self.rest[..self.rest.len().saturating_sub(TAIL_BYTES)]) {
                _ if self.is_finished => {}
                Some(length) => return Ok(Some(self.take(length))),
                None if self.rest.len() > MAX_BYTES_PER_ROW => return self.too_long(),
                None => more = self.rest.len(),
            }
        }
        Ok((!self.rest.is_empty()).then(|| Block { is_last: true, ..self.take(self.rest.len()) }))
    }

    fn too_long<T>(&self) -> Result<T> {
        exec_err!(
            "line {} begins a row of more than {} MiB. It may open a quote that is never closed",
            self.line,
            MAX_BYTES_PER_ROW >> 20
        )
    }
}

impl Block {
    pub(crate) fn line_at(&self, index: usize) -> u64 {
        self.first_line + count_line_ends(&self.bytes[..index])
    }

    pub(crate) fn with_context<T>(&self, outcome: Result<T, ParseError>) -> Result<T> {
        outcome.map_err(|(index, problem)| exec_datafusion_err!("line {} {problem}", self.line_at(index)))
    }

    pub(crate) fn check_text(&self) -> Result<()> {
        self.with_context(first_fault(&self.bytes, self.decoded_from).map_or(Ok(()), Err))
    }
}
