//! Where a file's table begins, how its cells are separated, and what its columns are called.

use datafusion::common::{Result, exec_err};

use super::blocks::Block;
use super::cells::{Dialect, next_line};
use super::sample::{Sampled, delimiter, is_header, sample, titles};
use crate::session::kind::Kind;
use crate::session::read::Reader;
use crate::session::read::columns::told_apart;
use crate::session::read::listing::Listed;

const MOST_COLUMNS: usize = 100_000;

pub struct Layout {
    pub dialect: Dialect,
    pub names: Vec<String>,
    pub is_unnamed: Vec<bool>,
    /// How many columns there are without the unnamed ones at the end.
    pub named: usize,
    /// Whether a space follows each delimiter.
    pub is_padded: bool,
    /// Where the first row of data begins.
    pub body: usize,
}

impl Layout {
    /// `None` for a file without any cell.
    pub fn find(reader: &Reader, file: &Listed, head: &Block) -> Result<Option<Self>> {
        let options = &reader.options;
        if head.bytes.iter().take(64).filter(|&&byte| byte == 0).count() > 1 {
            return exec_err!("it is not UTF-8 text. If it is UTF-16, use read_csv(path, encoding = 'utf-16le')");
        }
        head.check_text()?;
        let first_line = head.bytes[..next_line(&head.bytes, 0)].trim_ascii_start();
        let announced = match first_line.strip_prefix(b"\"").unwrap_or(first_line) {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n' | b'"', ..]
                if delimiter.is_ascii() =>
            {
                Some(*delimiter)
            }
            _ => None,
        };
        let skipped = options.skip.unwrap_or(0).max(announced.is_some().into());
        let start = (0..skipped.min(head.bytes.len() as u64)).fold(0, |start, _| next_line(&head.bytes, start));
        let dialect =
            |delimiter| Dialect { delimiter, quote: options.quote.unwrap_or(Some(b'"')), escape: options.escape };
        let sample = |delimiter| sample(head, start, dialect(delimiter), &options.skip_lines);
        let usual = if Kind::of(&file.name) == Some(Kind::Tsv) { b'\t' } else { b',' };
        let delimiter =
            options.delimiter.or(announced).unwrap_or_else(|| delimiter(&head.bytes[start..], usual, sample));
        let (rows, fault) = sample(delimiter);
        if rows.is_empty() && fault.is_none() && options.skip > Some(0) {
            return exec_err!("it has no row after the {skipped} lines that skip leaves out");
        }
        if rows.is_empty() {
            return head.blame(fault.map_or(Ok(None), Err));
        }
        let titles = if options.skip.is_some() { 0 } else { titles(&rows) };
        let (first, below) = (&rows[titles], &rows[titles + 1..]);
        if titles > 0 {
            let line = head.line_at(first.start);
            let remedy = "If that is part of it, use read_csv(path, skip = 0)";
            reader
                .tell(file, format_args!("the table begins on line {line}, and the text above is left out. {remedy}"));
        }
        let has_header = options.header.unwrap_or_else(|| is_header(first, below));
        let guess = match has_header {
            false => "data, so the columns are column_1 and on. If it is a header, use read_csv(path, header = true)",
            true => "a header, though it has numbers or dates. If it is data, use read_csv(path, header = false)",
        };
        if options.header.is_none() && first.has_values() {
            reader.tell(file, format_args!("its first row is taken for {guess}"));
        }
        // The rows of a sheet end at their last value, so its header can be shorter than they are.
        let width = below.iter().map(Sampled::reach).filter(|_| options.pad_rows).fold(first.cells.len(), usize::max);
        if width > MOST_COLUMNS {
            return exec_err!("it has {width} columns, and the most is {MOST_COLUMNS}");
        }
        let mut names: Vec<String> = if has_header {
            first.cells.clone()
        } else {
            (1..=width).map(|number| format!("column_{number}")).collect()
        };
        names.resize(width, String::new());
        Ok(Some(Self {
            dialect: dialect(delimiter),
            is_unnamed: names.iter().map(String::is_empty).collect(),
            names: told_apart(&names.iter().map(String::as_str).collect::<Vec<_>>()),
            named: if has_header { first.reach() } else { width },
            is_padded: rows[titles..].iter().all(|row| row.is_padded),
            body: if has_header { next_line(&head.bytes, first.end) } else { first.start },
        }))
    }
}
