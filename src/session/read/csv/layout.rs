//! Where a file's table begins, how its cells are separated, and what its columns are called.

use std::cmp::Reverse;

use csv_nose::Sniffer;
use datafusion::common::{Result, exec_err};

use super::blocks::Block;
use super::cells::{Dialect, Fault, next_line};
use super::reading::{Style, is_marker};
use super::{dates, numbers};
use crate::session::kind::Kind;
use crate::session::read::Reader;
use crate::session::read::columns::told_apart;
use crate::session::read::listing::Listed;

pub const SAMPLE_ROWS: usize = 100;
const MOST_COLUMNS: usize = 100_000;
const DELIMITERS: [u8; 4] = *b",;\t|";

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

/// One of the first rows that are not empty.
struct Sampled {
    cells: Vec<String>,
    is_padded: bool,
    start: usize,
    end: usize,
}

impl Sampled {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    /// Without the empty cells at its end.
    fn reach(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

fn is_number(cell: &str) -> bool {
    Style::MARKED.into_iter().any(|style| numbers::is_number(cell.as_bytes(), style))
}

fn is_value(cell: &str) -> bool {
    is_number(cell) || Style::MARKED.into_iter().any(|style| dates::moment(cell.as_bytes(), style).is_some())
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
        if rows.is_empty() {
            return head.blame(fault.map_or(Ok(None), Err));
        }
        let titles = if options.skip.is_some() { 0 } else { titles(&rows, options.pad_rows) };
        let (first, below) = (&rows[titles], &rows[titles + 1..]);
        if titles > 0 {
            let line = head.line_at(first.start);
            reader.tell(file, format_args!("the table begins on line {line}, and the text above is left out"));
        }
        let has_header = options.header.unwrap_or_else(|| is_header(first, below));
        if !has_header && options.header.is_none() {
            reader.tell(file, "its first row is taken for data, so the columns are column_1 and on. If it is a header, use read_csv(path, header = true)");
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

/// The rows up to the first fault, which may only be where the head was cut.
fn sample(head: &Block, start: usize, dialect: Dialect, skipped: &[u64]) -> (Vec<Sampled>, Option<Fault>) {
    let mut rows = Vec::new();
    let outcome = dialect.split(&mut head.bytes[start..].to_vec(), |row| {
        let cells = row.cells.iter().map(|cell| String::from_utf8_lossy(cell.of(row.bytes)).trim().to_string());
        let is_padded = row.cells[1..].iter().all(|cell| {
            cell.start == cell.end
                || row.bytes[cell.start as usize] == b' '
                || row.bytes[..cell.start as usize].ends_with(b" \"")
        });
        let sampled = Sampled { cells: cells.collect(), is_padded, start: start + row.start, end: start + row.end };
        if sampled.reach() > 0 && (skipped.is_empty() || !skipped.contains(&head.line_at(sampled.start))) {
            rows.push(sampled);
        }
        Ok(rows.len() < SAMPLE_ROWS)
    });
    (rows, outcome.err().map(|(place, problem)| (start + place, problem)))
}

fn delimiter(text: &[u8], usual: u8, sample: impl Fn(u8) -> (Vec<Sampled>, Option<Fault>)) -> u8 {
    let mut tables = Vec::new();
    for delimiter in DELIMITERS.into_iter().filter(|&delimiter| memchr::memchr(delimiter, text).is_some()) {
        let (rows, _) = sample(delimiter);
        let Some(titles) = (!rows.is_empty()).then(|| titles(&rows, false)) else { continue };
        let (header, below) = (&rows[titles], &rows[titles + 1..]);
        let even = below.iter().filter(|row| {
            (header.reach()..=header.cells.len()).contains(&row.cells.len()) || row.reach() == header.reach()
        });
        // Below a line without it, a delimiter counts only if it makes a header: else it is text in a single column.
        let has_values = || below.iter().any(|row| row.filled().any(is_value));
        if header.cells.len() > 1 && (titles == 0 || delimiter == usual || (has_values() && is_header(header, below))) {
            let score = (even.count() == below.len(), is_header(header, below), Reverse(titles));
            tables.push((score, delimiter, header.start - rows[0].start..rows[rows.len() - 1].end - rows[0].start));
        }
    }
    let best = tables.iter().map(|(score, ..)| *score).max();
    tables.retain(|(score, ..)| Some(*score) == best);
    match &tables[..] {
        // A spreadsheet that writes decimal commas does not quote them, even in a file of one column.
        [] if sample(b';').0.iter().skip(1).all(|row| {
            row.cells.len() == 1 && row.filled().all(|cell| is_number(cell) || is_marker(cell.as_bytes()))
        }) && usual == b','
            && text.contains(&b',') =>
        {
            b';'
        }
        [] => usual,
        [(_, only, _)] => *only,
        [(_, first, rows), ..] => {
            let sniffed = Sniffer::new().sniff_bytes(&text[rows.clone()]).map(|found| found.dialect.delimiter).ok();
            let fits = |delimiter: &u8| tables.iter().any(|(_, candidate, _)| candidate == delimiter);
            [(usual == b'\t').then_some(usual), sniffed].into_iter().flatten().find(fits).unwrap_or(*first)
        }
    }
}

/// How many of the rows stand above the table. With `is_ragged`, rows end at their last value.
fn titles(rows: &[Sampled], is_ragged: bool) -> usize {
    let middle = |of: &dyn Fn(&Sampled) -> usize| {
        let mut counts: Vec<usize> = rows[rows.len() / 2..].iter().map(of).collect();
        counts.sort_unstable();
        counts[counts.len() / 2]
    };
    let (filled, reach) = (middle(&|row| row.filled().count()), middle(&Sampled::reach));
    let is_full = |row: &Sampled| row.reach() >= reach && 2 * row.filled().count() > filled;
    let Some(first) = rows.iter().position(is_full).filter(|&first| first > 0) else { return 0 };
    let (above, candidate, below) = (&rows[first - 1], &rows[first], &rows[first + 1..]);
    // Only a row that is surely a header may displace the rows above it, or else data would be lost.
    let has_values_below = below.iter().any(|row| row.filled().any(is_value));
    let is_set_apart = (!is_ragged && above.cells.len() < candidate.reach()) || candidate.start - above.end > 2;
    let is_sure = is_header(candidate, below) && (has_values_below || (is_set_apart && !below.is_empty()));
    let holds_data = |row: &Sampled| {
        row.cells.len() == candidate.cells.len() && row.filled().filter(|cell| is_number(cell)).count() > 1
    };
    if is_sure && !rows[..first].iter().any(holds_data) { first } else { 0 }
}

/// A row is data if it has values wherever the rows below it do, unless those are years or the numbers of columns.
fn is_header(row: &Sampled, below: &[Sampled]) -> bool {
    let cells_below = |place: usize| {
        below.iter().filter_map(move |row| row.cells.get(place)).filter(|cell| !is_marker(cell.as_bytes()))
    };
    let holds_values =
        |place: usize| 2 * cells_below(place).filter(|cell| is_value(cell)).count() > cells_below(place).count();
    let own: Vec<(usize, &String)> = row
        .cells
        .iter()
        .enumerate()
        .filter(|(place, cell)| !is_marker(cell.as_bytes()) && (below.is_empty() || holds_values(*place)))
        .collect();
    if own.is_empty() || !own.iter().all(|(_, cell)| is_value(cell)) {
        return true;
    }
    let is_year = |cell: &String| cell.parse().is_ok_and(|year: u16| (1800..2200).contains(&year));
    let are_years = own.iter().all(|&(place, cell)| is_year(cell) && !cells_below(place).all(is_year));
    let are_places = own.len() > 1 && own.iter().enumerate().all(|(number, (_, cell))| **cell == number.to_string());
    are_years || are_places
}
