//! Splits text into rows and cells.

use datafusion_outliers_kernels::numeric::scan::bitmap;
use memchr::{memchr_iter, memchr2, memrchr2};

/// The delimiter and quoting rules of a CSV file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// The character that escapes a quote inside quotes, if quotes are not simply doubled.
    pub escape: Option<u8>,
    /// Whether consecutive delimiters count as one, and those at either end of a row are ignored.
    pub is_aligned: bool,
}

/// The byte range of a cell, without its quotes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cell {
    pub start: u32,
    pub end: u32,
}

impl Cell {
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    pub(crate) fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// The cells of one row, as offsets into `bytes`.
pub(crate) struct Row<'a> {
    pub bytes: &'a [u8],
    pub cells: &'a [Cell],
    pub start: usize,
    pub end: usize,
}

/// The byte offset at which the text cannot be parsed, and a reason that completes "line 7 ...".
pub(crate) type ParseError = (usize, String);

pub(crate) fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

pub(crate) fn count_line_ends(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|&index| bytes.get(index + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Returns the offset of the line after the one at `start`.
pub(crate) fn next_line(bytes: &[u8], start: usize) -> usize {
    memchr2(b'\n', b'\r', &bytes[start..])
        .map_or(bytes.len(), |end| start + end + if bytes[start + end..].starts_with(b"\r\n") { 2 } else { 1 })
}

impl Dialect {
    /// Returns whether the quote opens a quoted cell. One in the middle of a cell, as in `5" nail`, is text.
    fn opens(self, bytes: &[u8], quote: usize) -> bool {
        let before = bytes[..quote].iter().rfind(|&&byte| byte != b' ' || byte == self.delimiter);
        before.is_none_or(|&byte| byte == self.delimiter || is_line_end(byte))
    }

    /// Finds the quote that closes the one at `opening`, and whether there are escapes between them.
    fn closing(self, bytes: &[u8], opening: usize) -> Option<(usize, bool)> {
        let (quote, mut next) = (bytes[opening], opening + 1);
        loop {
            let found = next + memchr2(quote, self.escape.unwrap_or(quote), bytes.get(next..)?)?;
            if bytes[found] == quote && bytes.get(found + 1) != Some(&quote) {
                return Some((found, next > opening + 1));
            }
            next = found + 2;
        }
    }

    /// Drops the escapes from a quoted cell, and returns its new end.
    fn unescape(self, bytes: &mut [u8], opening: usize, closing: usize) -> usize {
        let (quote, mut from, mut to) = (bytes[opening], opening + 1, opening + 1);
        while from < closing {
            let is_special = |byte| byte == quote || Some(byte) == self.escape;
            from += usize::from(is_special(bytes[from]) && is_special(bytes[from + 1]));
            bytes[to] = bytes[from];
            (from, to) = (from + 1, to + 1);
        }
        // A line end that was moved must not be counted twice.
        bytes[to..closing].fill(b' ');
        to
    }

    /// Returns the length of the complete rows at the start of `bytes`, assuming that more bytes follow.
    pub(crate) fn whole_rows(self, bytes: &[u8]) -> Option<usize> {
        // The last byte may be the first half of a line end.
        let known = &bytes[..bytes.len().saturating_sub(1)];
        let (mut unquoted, mut last_end) = (0, None);
        let mut look = |from: usize, to: usize| {
            last_end = memrchr2(b'\n', b'\r', &known[from..to]).map(|end| from + end).or(last_end);
        };
        for opening in self.quote.into_iter().flat_map(|quote| memchr_iter(quote, known)) {
            if opening >= unquoted && self.opens(known, opening) {
                look(unquoted, opening);
                unquoted = self.closing(known, opening).map_or(known.len(), |(closing, _)| closing + 1);
            }
        }
        look(unquoted, known.len());
        last_end.map(|end| next_line(bytes, end))
    }

    /// Calls `take` with each row that a line end completes, until it returns false. Escapes are dropped in place.
    pub(crate) fn split(
        self,
        bytes: &mut [u8],
        mut take: impl FnMut(Row) -> Result<bool, ParseError>,
    ) -> Result<(), ParseError> {
        let (delimiter, quote) = (self.delimiter, self.quote.unwrap_or(self.delimiter));
        let marks =
            bitmap(bytes, move |byte| (byte == delimiter) | (byte == b'\n') | (byte == b'\r') | (byte == quote));
        let (mut cells, mut quoted) = (Vec::new(), None);
        let (mut row_start, mut start) = (0, 0);
        for (word, mut bits) in marks.into_iter().enumerate() {
            while bits != 0 {
                let index = 64 * word + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                if index < start {
                    continue;
                }
                let byte = bytes[index];
                if byte != delimiter && byte == quote {
                    if self.opens(bytes, index) {
                        let cell;
                        (cell, start) = self.quoted(bytes, index)?;
                        quoted = Some(cell);
                    }
                    continue;
                }
                if !self.is_aligned || quoted.is_some() || start < index || (byte != delimiter && cells.is_empty()) {
                    cells.push(quoted.take().unwrap_or(Cell::new(start, index)));
                }
                start = index + 1;
                if byte != delimiter {
                    // The second half of a Windows line end does not make a row.
                    let is_row = index > row_start || byte == b'\r' || !bytes[..index].ends_with(b"\r");
                    if is_row && !take(Row { bytes, cells: &cells, start: row_start, end: index })? {
                        return Ok(());
                    }
                    cells.clear();
                    row_start = start;
                }
            }
        }
        Ok(())
    }

    /// Returns the cell that the quote at `opening` begins, and the offset of the delimiter or line end after it.
    fn quoted(self, bytes: &mut [u8], opening: usize) -> Result<(Cell, usize), ParseError> {
        const REMEDY: &str = "If quotes are plain text here, use read_csv(path, quote = '')";
        let Some((closing, has_escapes)) = self.closing(bytes, opening) else {
            return Err((opening, format!("opens a quote that is never closed. {REMEDY}")));
        };
        let after = (closing + 1..bytes.len())
            .find(|&index| bytes[index] != b' ' || self.delimiter == b' ')
            .unwrap_or(bytes.len());
        if bytes.get(after).is_some_and(|&byte| byte != self.delimiter && !is_line_end(byte)) {
            return Err((
                opening,
                format!(
                    "has a quoted cell with text after its closing quote. {REMEDY}, or for \\\" give escape = '\\'"
                ),
            ));
        }
        Ok((Cell::new(opening + 1, if has_escapes { self.unescape(bytes, opening, closing) } else { closing }), after))
    }
}
