//! Some of a file's rows as text, and what their cells look like.

use super::blocks::Block;
use super::cells::{Dialect, ParseError};
use super::locale::{Locale, is_marker};
use super::{dates, numbers};

pub(crate) const SAMPLE_ROWS: usize = 100;

/// A row that is not empty.
pub(crate) struct Sampled {
    pub cells: Vec<String>,
    pub is_padded: bool,
    pub is_quoted: bool,
    pub is_comment: bool,
    pub follows_a_gap: bool,
    pub start: usize,
    pub end: usize,
}

/// The rows up to the first parse error, and that error, which may only mean that the sample ends within a row.
pub(crate) type Sample = (Vec<Sampled>, Option<ParseError>);

impl Sampled {
    pub(crate) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    /// Returns the cells that are not missing, with their column indices.
    pub(crate) fn present(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(String::as_str).enumerate().filter(|(_, cell)| !is_marker(cell.as_bytes()))
    }

    /// Returns the number of cells, not counting trailing empty ones.
    pub(crate) fn reach(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub(crate) fn has_values(&self) -> bool {
        self.filled().any(|cell| is_number(cell) || is_date(cell))
    }
}

pub(crate) fn is_number(cell: &str) -> bool {
    numbers::is_amount(cell.as_bytes())
}

pub(crate) fn is_date(cell: &str) -> bool {
    Locale::MARKED.into_iter().any(|style| dates::moment(cell.as_bytes(), style).is_some())
}

/// Parses up to `most` rows from `start` on, not counting comments.
pub(crate) fn sample(block: &Block, start: usize, most: usize, dialect: Dialect, skipped: &[u64]) -> Sample {
    let (mut rows, mut follows_a_gap, mut count) = (Vec::new(), false, 0);
    let outcome = dialect.split(&mut block.bytes[start..].to_vec(), |row| {
        let cells = row.cells.iter().map(|cell| String::from_utf8_lossy(cell.of(row.bytes)).trim().to_string());
        let is_padded = row.cells[1..].iter().all(|cell| {
            let (before, from) = row.bytes.split_at(cell.start as usize);
            cell.start == cell.end || from[0] == b' ' || before.ends_with(b" \"")
        });
        let is_quoted = Some(row.bytes[row.start]) == dialect.quote;
        let is_comment = matches!(row.bytes[row.start..row.end], [b'#'] | [b'#', b' ' | b'#', ..]);
        let (start, end) = (start + row.start, start + row.end);
        let sampled = Sampled { cells: cells.collect(), is_padded, is_quoted, is_comment, follows_a_gap, start, end };
        follows_a_gap = sampled.reach() == 0;
        if !follows_a_gap && (skipped.is_empty() || !skipped.contains(&block.line_at(start))) {
            count += usize::from(!is_comment);
            rows.push(sampled);
        }
        Ok(count < most)
    });
    (rows, outcome.err().map(|(index, problem)| (start + index, problem)))
}
