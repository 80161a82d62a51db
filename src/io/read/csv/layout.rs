//! Where a file's table begins, how its cells are separated, and what its columns are called.

use std::cmp::Reverse;

use csv_nose::Sniffer;
use datafusion::common::{Result, exec_err};

use super::blocks::Block;
use super::cells::{Dialect, next_line};
use super::locale::is_marker;
use super::sample::{SAMPLE_ROWS, Sample, Sampled, is_number, sample};
use super::shape::Shape;
use crate::io::file_format::FileKind;
use crate::io::read::columns::deduplicate_names;
use crate::io::read::listing::FileEntry;
use crate::io::read::reader::Reader;

const MAX_COLUMNS: usize = 100_000;

/// The dialect, column names and position of the table in a CSV file.
pub(crate) struct Layout {
    pub dialect: Dialect,
    pub shape: Shape,
    pub names: Vec<String>,
    pub is_unnamed: Vec<bool>,
    /// How many columns there are without the unnamed ones at the end.
    pub named: usize,
    /// Whether a space follows each delimiter.
    pub is_padded: bool,
    /// The byte offset of the first row of data.
    pub body: usize,
}

impl Layout {
    /// Detects the layout from the start of the file. Returns `None` for a file without any cell.
    pub(crate) fn find(reader: &Reader, file: &FileEntry, head: &Block) -> Result<Option<Self>> {
        let options = &reader.options;
        if head.bytes.iter().take(64).filter(|&&byte| byte == 0).count() > 1 {
            return exec_err!("it is not UTF-8 text. If it is UTF-16, use read_csv(path, encoding = 'utf-16le')");
        }
        head.check_text()?;
        let first_line = head.bytes[..next_line(&head.bytes, 0)].trim_ascii_start();
        let announced = match first_line.strip_prefix(b"\"").unwrap_or(first_line) {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ ..0x80, b'\r' | b'\n' | b'"', ..] => {
                Some(*delimiter)
            }
            _ => None,
        };
        let skipped = options.skip.unwrap_or(0).max(announced.is_some().into());
        let start = (0..skipped.min(head.bytes.len() as u64)).fold(0, |start, _| next_line(&head.bytes, start));
        let (given, quote) = (options.delimiter.or(announced), options.quote.unwrap_or(Some(b'"')));
        let dialect = |delimiter| Dialect {
            delimiter,
            quote,
            escape: options.escape,
            is_aligned: delimiter == b' ' && given.is_none(),
        };
        let sample = |delimiter| sample(head, start, SAMPLE_ROWS, dialect(delimiter), &options.skip_lines);
        let delimiter = given.unwrap_or_else(|| delimiter(&head.bytes[start..], FileKind::of(&file.name), sample));
        let (rows, fault) = sample(delimiter);
        if rows.is_empty() && fault.is_none() && options.skip > Some(0) {
            return exec_err!("it has no row after the {skipped} lines that skip leaves out");
        }
        if rows.is_empty() {
            return head.with_context(fault.map_or(Ok(None), Err));
        }
        let shape = Shape::of(&rows, options.pad_rows);
        let titles = if options.skip.is_some() { 0 } else { shape.count_titles(&rows) };
        let (first, below) = (&rows[titles], &rows[titles + 1..]);
        let tell = |what: &str, line: &Sampled, remedy: &str| {
            let notice = what.replace("{}", &head.line_at(line.start).to_string());
            reader.tell(file, format_args!("{notice}, use read_csv(path, {remedy})"));
        };
        if titles > 0 {
            tell(
                "the table begins on line {}, and the text above is left out. If that is part of it",
                first,
                "skip = 0",
            );
        }
        let mut names = first.cells.clone();
        if first.is_comment && (titles > 0 || names[0] == "#") {
            names[0] = names[0].trim_start_matches(['#', ' ']).into();
            names.drain(..usize::from(names.len() > shape.width && names[0].is_empty()));
        }
        let has_row_names = options.header != Some(false) && has_row_names(first, below, delimiter);
        names.splice(..0, has_row_names.then(String::new));
        let has_header = options.header.unwrap_or_else(|| has_row_names || shape.is_header(first, below));
        match (options.header.is_none() && first.has_values(), has_header) {
            (false, _) => {}
            (true, false) => tell(
                "its first row is taken for data, so the columns are column_1 and on. If it is a header",
                first,
                "header = true",
            ),
            (true, true) => tell(
                "its first row is taken for a header, though it has numbers or dates. If it is data",
                first,
                "header = false",
            ),
        }
        let subheaders = if has_header && options.header.is_none() { shape.count_subheaders(below) } else { 0 };
        if let Some(last) = below[..subheaders].last() {
            tell(
                "the data begins on line {}, and the units or names above it are left out. If they are data",
                &below[subheaders],
                "header = true",
            );
            // This is where pandas writes the name of the index, under several rows of column names.
            if last.reach() == 1 {
                names[0].clone_from(&last.cells[0]);
            }
        }
        // The rows of a sheet end at their last value, so its header can be shorter than they are.
        let width = below.iter().map(Sampled::reach).filter(|_| options.pad_rows).fold(names.len(), usize::max);
        if width > MAX_COLUMNS {
            return exec_err!("it has {width} columns, and the most is {MAX_COLUMNS}");
        }
        if !has_header {
            names = (1..=width).map(|number| format!("column_{number}")).collect();
        }
        names.resize(width, String::new());
        Ok(Some(Self {
            dialect: dialect(delimiter),
            is_unnamed: names.iter().map(String::is_empty).collect(),
            names: deduplicate_names(&names.iter().map(String::as_str).collect::<Vec<_>>()),
            named: if has_header { first.reach() + usize::from(has_row_names) } else { width },
            is_padded: rows[titles..].iter().all(|row| row.is_padded),
            body: if has_header { next_line(&head.bytes, rows[titles + subheaders].end) } else { first.start },
            shape,
        }))
    }
}

/// Whether the header lacks a cell for the names of the rows, as R writes it. Unquoted commas are likelier a mistake.
fn has_row_names(header: &Sampled, below: &[Sampled], delimiter: u8) -> bool {
    let names: std::collections::HashSet<&str> = below.iter().map(|row| row.cells[0].as_str()).collect();
    let is_longer = |row: &Sampled| row.cells.len() == header.cells.len() + 1 && row.is_quoted == header.is_quoted;
    (header.is_quoted || (header.cells.len() > 1 && delimiter != b',' && !header.has_values()))
        && names.len() == below.len()
        && below.iter().all(is_longer)
        && below.iter().any(|row| row.reach() > header.cells.len())
}

/// Returns the delimiter that makes the best table of `text`. `Sniffer` breaks ties.
fn delimiter(text: &[u8], kind: Option<FileKind>, sample: impl Fn(u8) -> Sample) -> u8 {
    let (mut tables, usual) = (Vec::new(), if kind == Some(FileKind::Tsv) { b'\t' } else { b',' });
    for &delimiter in b",;\t| ".iter().filter(|&&delimiter| memchr::memchr(delimiter, text).is_some()) {
        // Spaces also stand inside names and dates, so they count only between numbers, in a file not named as CSV.
        let rows = if delimiter == b' ' && kind.is_some() { Vec::new() } else { sample(delimiter).0 };
        let shape = Shape::of(&rows, false);
        let titles = shape.count_titles(&rows);
        let end = shape.first_note(&rows).map_or(usize::MAX, |note| note.start);
        let Some([header, below @ ..]) = rows.get(titles..rows.partition_point(|row| row.start < end)) else {
            continue;
        };
        let is_even = |row: &Sampled| {
            (header.reach()..=header.cells.len()).contains(&row.cells.len()) || row.reach() == header.reach()
        };
        let is_commented =
            header.is_comment && shape.width > 1 && below.iter().all(|row| row.cells.len() == shape.width);
        let is_even = below.iter().all(is_even) || is_commented || has_row_names(header, below, delimiter);
        let has_values = || header.is_quoted || shape.count_value_columns() > 1;
        let is_spaced = || is_even && has_values() && !sample(usual).0.last().is_some_and(Sampled::has_values);
        if (header.cells.len() > 1 || has_row_names(header, below, delimiter)) && (delimiter != b' ' || is_spaced()) {
            let score = (is_even, delimiter != b' ', shape.is_header(header, below), Reverse(titles));
            tables.push((score, delimiter, header.start - rows[0].start..rows[rows.len() - 1].end - rows[0].start));
        }
    }
    let best = tables.iter().map(|(score, ..)| *score).max();
    tables.retain(|(score, ..)| Some(*score) == best);
    let is_one_number =
        |row: &Sampled| matches!(&row.cells[..], [cell] if is_number(cell) || is_marker(cell.as_bytes()));
    match &tables[..] {
        // A spreadsheet that writes decimal commas does not quote them, even in a file of one column.
        [] if usual == b',' && text.contains(&b',') && sample(b';').0.iter().skip(1).all(is_one_number) => b';',
        [] => usual,
        [(_, only, _)] => *only,
        [(_, first, rows), ..] => {
            let sniffed = Sniffer::new().sniff_bytes(&text[rows.clone()]).map(|found| found.dialect.delimiter).ok();
            let fits = |delimiter: &u8| tables.iter().any(|(_, candidate, _)| candidate == delimiter);
            [(usual == b'\t').then_some(usual), sniffed].into_iter().flatten().find(fits).unwrap_or(*first)
        }
    }
}
