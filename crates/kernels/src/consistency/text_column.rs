//! Judges a text by its own column alone.

use super::formats::{DateFormat, NumberFormat, ShapeFormat, amount, bare, shape, split_number};
use super::labels::{Counts, total};
use super::spelling::has_same_letters;
use super::spelling::{MIN_OPEN_WORD, Spelling, digits, fold};
use super::{COMMON, CellError, ErrorKind, MIN_VALUES, NEARLY_ALL, is_slip, quoted, score};

/// A correction that one column alone suggests is beyond doubt only at these odds.
const SURE_ODDS: u32 = 20;

/// The habits of one column of text.
#[derive(Clone)]
pub struct TextColumn {
    pub spelling: Spelling,
    /// Frequent words, such as "none" among numbers, by which the column says that it has no value.
    pub blanks: Vec<String>,
    /// The rows that have any other value.
    pub rows: u32,
    pub date: Option<DateFormat>,
    pub number: Option<NumberFormat>,
    pub shape: Option<ShapeFormat>,
}

impl TextColumn {
    /// Fits the distinct values of a column, of which the most frequent comes first.
    pub(super) fn fit(counts: &Counts) -> Self {
        let (spelling, all) = (Spelling::fit(counts), total(counts.iter().copied()));
        let is_blank = |&(value, count): &(&str, u32)| {
            count >= COMMON && f64::from(count) > (1.0 - NEARLY_ALL) * f64::from(all) && digits(value).is_empty()
        };
        let (blanks, counts): (Vec<_>, Vec<_>) = counts.iter().copied().partition(is_blank);
        let (blanks, rows) =
            (blanks.into_iter().map(|(value, _)| value.into()).collect(), total(counts.iter().copied()));
        let column = Self { spelling, blanks, rows, date: None, number: None, shape: None };
        if (rows as usize) < MIN_VALUES || (2 * rows < all && counts.iter().all(|(value, _)| digits(value).is_empty()))
        {
            return column;
        }
        if let date @ Some(_) = DateFormat::fit(&counts, rows) {
            return Self { date, ..column };
        }
        // Amounts have no shape, but codes of digits do.
        match (NumberFormat::fit(&counts, rows), ShapeFormat::fit(&counts, rows)) {
            (number @ Some(_), shape) if !shape.as_ref().is_some_and(ShapeFormat::is_code) => Self { number, ..column },
            (_, shape) => Self { shape, ..column },
        }
    }

    pub(super) fn has_habits(&self) -> bool {
        !self.spelling.usual.is_empty() || self.date.is_some() || self.number.is_some() || self.shape.is_some()
    }

    /// Judges a text that is not empty. `name` is the column's, for the reason.
    pub(super) fn judge(&self, name: &str, text: &str) -> Option<CellError> {
        let spelling = &self.spelling;
        let (folded, rows) =
            (if spelling.usual.is_empty() { String::new() } else { fold(text) }, spelling.rows_of(text));
        let misspelt = |right: &str, is_sure: bool| {
            let (times, usual) =
                (if rows == 1 { "once".into() } else { format!("{rows} times") }, spelling.rows_of(right));
            let reason = format!("{name} {} occurs {times}, and {} {usual} times", quoted(text), quoted(right));
            Some(CellError {
                kind: ErrorKind::Spelling,
                score: score(usual, rows),
                reason,
                expected: Some(right.into()),
                is_sure,
            })
        };
        let malformed = |kind: ErrorKind, agreeing: u32, problem: String, expected: Option<&str>, is_sure: bool| {
            let (score, reason) = (
                score(agreeing, self.rows.saturating_sub(agreeing)),
                format!("{name} {} is not {problem}", quoted(text)),
            );
            Some(CellError {
                kind,
                score,
                reason,
                expected: expected.map(String::from),
                is_sure: is_sure && expected.is_some(),
            })
        };
        // Another case or spacing may be the habit of many rows, and is still an error.
        if let Some(right) = spelling.usual.get(&folded)
            && rows <= spelling.rows_of(right) / COMMON
            && self.judge(name, right).is_none()
        {
            return misspelt(right, true);
        }
        if self.blanks.iter().any(|blank| blank == text) {
            return None;
        }
        if let Some(format) = &self.number
            && let parts = split_number(text)
            && parts.is_none_or(|(_, unit)| !unit.is_empty())
        {
            let parts = parts.filter(|(number, _)| (format.range[0]..=format.range[1]).contains(&amount(number)));
            let has_the_unit = parts.is_some_and(|(_, unit)| Some(bare(unit)) == format.unit);
            return malformed(
                ErrorKind::NotANumber,
                format.rows,
                "a number".into(),
                parts.map(|(number, _)| number),
                has_the_unit,
            );
        }
        if let Some(format) = self.date.as_ref().filter(|format| !format.holds(text)) {
            return malformed(
                ErrorKind::NotADate,
                format.rows,
                format!("a date like {}", quoted(&format.example)),
                None,
                false,
            );
        }
        let near = spelling.near(&folded);
        if let Some(&(right, usual)) = near.first().filter(|(_, usual)| is_slip(rows, *usual)) {
            let is_unmistakable = near.len() == 1
                && right.chars().count() >= MIN_OPEN_WORD
                && folded.chars().next() == fold(right).chars().next();
            let is_no_word = spelling.has_no_tail || has_same_letters(&folded, &fold(right));
            return misspelt(right, spelling.is_closed && is_no_word && is_unmistakable && rows <= usual / SURE_ODDS);
        }
        let format = self.shape.as_ref().filter(|format| !format.holds(text))?;
        let what = if format.is_digits() {
            format!("{} digits", format.main.len())
        } else {
            format!("shaped like {}", quoted(&format.example))
        };
        let problem = format!("{what}, as {}% are", 100 * u64::from(format.rows) / u64::from(self.rows.max(1)));
        let trimmed = Some(text.trim()).filter(|trimmed| shape(trimmed, format.is_exact) == format.main);
        malformed(ErrorKind::Shape, format.rows, problem, trimmed, true)
    }
}
