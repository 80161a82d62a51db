//! A file's first rows, and what they say of its delimiter, its titles and its header.

use std::cmp::Reverse;

use csv_nose::Sniffer;

use super::blocks::Block;
use super::cells::{Dialect, Fault};
use super::reading::{Style, is_marker};
use super::{dates, numbers};

pub const SAMPLE_ROWS: usize = 100;
const DELIMITERS: [u8; 4] = *b",;\t|";

/// A row that is not empty.
pub struct Sampled {
    pub cells: Vec<String>,
    pub is_padded: bool,
    follows_a_gap: bool,
    pub start: usize,
    pub end: usize,
}

/// The rows up to the first fault, which may only be where the head was cut.
pub type Sample = (Vec<Sampled>, Option<Fault>);

impl Sampled {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    /// How many cells it has without the empty ones at its end.
    pub fn reach(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn has_values(&self) -> bool {
        self.filled().any(|cell| is_number(cell) || is_date(cell))
    }
}

fn is_number(cell: &str) -> bool {
    Style::MARKED.into_iter().any(|style| numbers::is_number(cell.as_bytes(), style))
}

fn is_date(cell: &str) -> bool {
    Style::MARKED.into_iter().any(|style| dates::moment(cell.as_bytes(), style).is_some())
}

pub fn sample(head: &Block, start: usize, dialect: Dialect, skipped: &[u64]) -> Sample {
    let (mut rows, mut follows_a_gap) = (Vec::new(), false);
    let outcome = dialect.split(&mut head.bytes[start..].to_vec(), |row| {
        let cells = row.cells.iter().map(|cell| String::from_utf8_lossy(cell.of(row.bytes)).trim().to_string());
        let is_padded = row.cells[1..].iter().all(|cell| {
            let (before, from) = row.bytes.split_at(cell.start as usize);
            cell.start == cell.end || from[0] == b' ' || before.ends_with(b" \"")
        });
        let (start, end) = (start + row.start, start + row.end);
        let sampled = Sampled { cells: cells.collect(), is_padded, follows_a_gap, start, end };
        follows_a_gap = sampled.reach() == 0;
        if !follows_a_gap && (skipped.is_empty() || !skipped.contains(&head.line_at(start))) {
            rows.push(sampled);
        }
        Ok(rows.len() < SAMPLE_ROWS)
    });
    (rows, outcome.err().map(|(place, problem)| (start + place, problem)))
}

/// The delimiter that makes the best table of `text`. The library decides between those that do equally well.
pub fn delimiter(text: &[u8], usual: u8, sample: impl Fn(u8) -> Sample) -> u8 {
    let mut tables = Vec::new();
    for delimiter in DELIMITERS.into_iter().filter(|&delimiter| memchr::memchr(delimiter, text).is_some()) {
        let (rows, _) = sample(delimiter);
        let Some(titles) = (!rows.is_empty()).then(|| titles(&rows)) else { continue };
        let (header, below) = (&rows[titles], &rows[titles + 1..]);
        let is_even = |row: &Sampled| {
            (header.reach()..=header.cells.len()).contains(&row.cells.len()) || row.reach() == header.reach()
        };
        if header.cells.len() > 1 {
            let score = (below.iter().all(is_even), is_header(header, below), Reverse(titles));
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

/// How many of the rows stand above the table. Only a row that is surely a header may displace those above it.
pub fn titles(rows: &[Sampled]) -> usize {
    let middle = |of: &dyn Fn(&Sampled) -> usize| {
        let mut counts: Vec<usize> = rows[rows.len() / 2..].iter().map(of).collect();
        counts.sort_unstable();
        counts[counts.len() / 2]
    };
    let (filled, reach) = (middle(&|row| row.filled().count()), middle(&Sampled::reach));
    let is_comment = |row: &Sampled| row.cells[0].starts_with("# ");
    let is_full = |row: &Sampled| row.reach() >= reach && 2 * row.filled().count() > filled && !is_comment(row);
    let first = match rows.iter().position(is_full) {
        // In a single column, only a gap sets a title apart.
        Some(0) if reach == 1 => rows.iter().position(|row| row.follows_a_gap || row.has_values()).filter(|&first| {
            first > 0 && !rows[first].has_values() && rows.get(first + 1).is_some_and(Sampled::has_values)
        }),
        first => first,
    };
    let Some(first) = first.filter(|&first| first > 0) else { return 0 };
    let (above, candidate, below) = (&rows[first - 1], &rows[first], &rows[first + 1..]);
    let (own, of_above) = (candidate.filled().count(), above.filled().count());
    let is_set_apart = candidate.follows_a_gap || is_comment(above);
    let is_unlike_above = match below.iter().any(Sampled::has_values) {
        true => {
            is_set_apart
                || 2 * of_above <= own
                || (first == 1 && above.cells.len() < candidate.reach())
                || above.has_values()
        }
        false => !below.is_empty() && (is_set_apart || (above.reach() == 1 && own > 2 && own == reach)),
    };
    let holds_data = |row: &Sampled| {
        row.cells.len() == candidate.cells.len() && row.filled().filter(|cell| is_number(cell)).count() > 1
    };
    let stands_in_a_table =
        first > 1 && !is_set_apart && rows[..first].iter().all(|row| 2 * row.filled().count() > own);
    if is_unlike_above && !stands_in_a_table && is_header(candidate, below) && !rows[..first].iter().any(holds_data) {
        first
    } else {
        0
    }
}

/// A row is data if it has values of the same kind wherever the rows below it do, unless those are years or the
/// numbers of columns.
pub fn is_header(row: &Sampled, below: &[Sampled]) -> bool {
    let cells_below = |place: usize| {
        below.iter().filter_map(move |row| row.cells.get(place)).filter(|cell| !is_marker(cell.as_bytes()))
    };
    let mostly = |place: usize, holds: fn(&str) -> bool| {
        2 * cells_below(place).filter(|cell| holds(cell)).count() > cells_below(place).count()
    };
    let kinds =
        |place: usize| [is_number, is_date].into_iter().filter(move |&kind| below.is_empty() || mostly(place, kind));
    let present = row.cells.iter().enumerate().filter(|(_, cell)| !is_marker(cell.as_bytes()));
    let own: Vec<(usize, &String)> = present.filter(|&(place, _)| kinds(place).next().is_some()).collect();
    if own.is_empty() || !own.iter().all(|&(place, cell)| kinds(place).any(|kind| kind(cell))) {
        return true;
    }
    let is_year = |cell: &String| cell.parse().is_ok_and(|year: u16| (1800..2200).contains(&year));
    let are_years = (own.len() > 1 || own[0].0 > 0)
        && own.iter().all(|&(place, cell)| is_year(cell) && !cells_below(place).all(is_year));
    let are_places = own.iter().enumerate().all(|(number, (_, cell))| **cell == number.to_string());
    are_years || (are_places && (own.len() > 1 || row.cells[0].is_empty()))
}
