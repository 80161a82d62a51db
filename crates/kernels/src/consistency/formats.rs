//! The formats that nearly all values of a text column may have: a number, a date, or a shape such as that of a postcode.

use std::sync::LazyLock;

use regex::Regex;

use super::labels::{Counts, tally, total};
use super::spelling::{digits, fold};
use super::{COMMON, MAX_LENGTH, MIN_VALUES, MOST, NEARLY_ALL, SLIP_SHARE, is_share};

/// Shorter runs of digits may be amounts, whose length varies.
const MIN_CODE_DIGITS: usize = 5;

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap_or_else(|error| unreachable!("the pattern is a constant: {error}"))
}

/// Splits "12.0 OZ." into its number and its unit.
pub(super) fn split_number(text: &str) -> Option<(&str, &str)> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^[+-]?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
    });
    let (number, unit) = text.trim().split_at(NUMBER.find(text.trim())?.end());
    (!unit.contains(|character: char| character.is_ascii_digit())).then(|| (number, unit.trim()))
}

pub(super) fn amount(number: &str) -> f64 {
    number.replace(',', "").parse().unwrap_or(f64::NAN)
}

/// Returns a unit without its case and its full stop.
pub(super) fn bare(unit: &str) -> String {
    unit.to_lowercase().trim_end_matches('.').into()
}

/// A column of numbers that is typed as text.
#[derive(Clone)]
pub struct NumberFormat {
    /// The rows that hold a plain number.
    pub rows: u32,
    pub range: [f64; 2],
    /// The unit that nearly all values carry, if there is no usual way to write it.
    pub unit: Option<String>,
}

impl NumberFormat {
    pub(super) fn fit(counts: &Counts, rows: u32) -> Option<Self> {
        let parts = Vec::from_iter(counts.iter().filter_map(|&(value, count)| Some((split_number(value)?, count))));
        let plain = total(parts.iter().copied().filter(|((_, unit), _)| unit.is_empty()));
        let units =
            tally(parts.iter().filter(|((_, unit), _)| !unit.is_empty()).map(|&((_, unit), count)| (unit, count)));
        let (unit, with_unit) =
            tally(units.iter().map(|&(unit, count)| (bare(unit), count))).into_iter().next().unwrap_or_default();
        let mut amounts = Vec::from_iter(parts.iter().map(|((number, _), _)| amount(number)));
        amounts.sort_unstable_by(f64::total_cmp);
        amounts.dedup();
        let (range, are_many) = ([*amounts.first()?, *amounts.last()?], amounts.len() >= MIN_VALUES);
        let some_have_the_unit = are_many && 2 * plain > rows && is_share(plain + with_unit, NEARLY_ALL, rows);
        let is_unsettled =
            is_share(total(units.iter().copied()), NEARLY_ALL, rows) && 2 * with_unit > rows && rows >= 2 * units[0].1;
        let are_numbers =
            is_share(plain, if are_many { MOST } else { NEARLY_ALL }, rows) || some_have_the_unit || is_unsettled;
        let with_digits = total(counts.iter().copied().filter(|(value, _)| !digits(value).is_empty()));
        let are_codes = is_share(plain, MOST, rows)
            && !some_have_the_unit
            && f64::from(with_digits - plain) > (1.0 - NEARLY_ALL) * f64::from(rows);
        (are_numbers && !are_codes).then(|| Self { rows: plain, range, unit: is_unsettled.then_some(unit) })
    }
}

/// A column of dates that is typed as text.
#[derive(Clone)]
pub struct DateFormat {
    pub rows: u32,
    /// The places of the day and of the month among the three fields. The other is the year.
    pub places: [u32; 2],
    pub example: String,
}

impl DateFormat {
    pub(super) fn fit(counts: &Counts, rows: u32) -> Option<Self> {
        // Most columns can be ruled out without parsing them.
        let has_digits =
            counts.iter().copied().filter(|(value, _)| value.bytes().filter(u8::is_ascii_digit).count() >= 3);
        is_share(total(has_digits), MOST, rows).then_some(())?;
        let fields =
            Vec::from_iter(counts.iter().filter_map(|&(value, count)| Some((value, date_fields(value)?, count))));
        let format = |places: [u32; 2]| {
            let dates = || fields.iter().filter(|(_, fields, _)| is_date(fields, places));
            Some(Self { rows: dates().map(|(.., count)| count).sum(), places, example: dates().next()?.0.into() })
        };
        let best = [[0, 1], [1, 0], [2, 1]].into_iter().filter_map(format).max_by_key(|format| format.rows);
        best.filter(|format| is_share(format.rows, MOST, rows))
    }

    pub(super) fn holds(&self, text: &str) -> bool {
        date_fields(text).is_some_and(|fields| is_date(&fields, self.places))
    }
}

/// Returns the three fields of a date, which a time of day may follow.
fn date_fields(text: &str) -> Option<[String; 3]> {
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:[0-9]{1,4}|[a-z]{3,9})[-/. ](?:[0-9]{1,2}|[a-z]{3,9})(?:, |[-/. ])[0-9]{1,4}",
            r"(?:[ t](?:[01]?[0-9]|2[0-4]):[0-5][0-9](?::(?:[0-5][0-9]|60)(?:\.[0-9]+)?)? ?(?:[a-z]{1,4}|[+-][0-9:]{2,5})?)?$"
        ))
    });
    let folded = Some(fold(text)).filter(|folded| DATE.is_match(folded))?;
    let mut fields = folded.split(['-', '/', '.', ' ', ',']).filter(|field| !field.is_empty());
    Some([fields.next()?, fields.next()?, fields.next()?.split('t').next()?].map(String::from))
}

fn is_date(fields: &[String; 3], [day, month]: [u32; 2]) -> bool {
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let check = || {
        let field = |place: u32| fields.get(place as usize);
        let (year, day, month) = (field(3u32.checked_sub(day.checked_add(month)?)?)?, field(day)?, field(month)?);
        (matches!(year.len(), 2 | 4) && day.len() <= 2).then_some(())?;
        let (year, day): (u32, u32) = (year.parse().ok()?, day.parse().ok()?);
        let month = month.parse().ok().or_else(|| Some(1 + MONTHS.iter().position(|name| name.starts_with(month))?))?;
        let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let days = [31, 28 + u32::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
        Some((1..=*days.get(usize::checked_sub(month, 1)?)?).contains(&day))
    };
    check() == Some(true)
}

/// The shape that nearly all values of a column have.
#[derive(Clone)]
pub struct ShapeFormat {
    pub rows: u32,
    /// Whether the shape has a class for each character. Otherwise it is the same text around any numbers.
    pub is_exact: bool,
    pub main: String,
    /// The shapes that are too frequent to be slips.
    pub allowed: Vec<String>,
    pub example: String,
}

/// Returns the shape of a text. That of "Ab-12" is "Aa-99" if it is exact, and otherwise "Ab-9".
pub(super) fn shape(text: &str, is_exact: bool) -> String {
    let mut shape = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '0'..='9' if !is_exact && shape.ends_with('9') => {}
            '0'..='9' if !is_exact && (shape.ends_with("9.") || shape.ends_with("9,")) => {
                shape.truncate(shape.len() - 1)
            }
            '0'..='9' => shape.push('9'),
            _ if is_exact && character.is_alphabetic() => shape.push(if character.is_uppercase() { 'A' } else { 'a' }),
            _ => shape.push(character),
        }
    }
    shape
}

impl ShapeFormat {
    pub(super) fn fit(counts: &Counts, rows: u32) -> Option<Self> {
        [true, false].into_iter().filter(|_| counts.len() >= MIN_VALUES).find_map(|is_exact| {
            let shapes = tally(counts.iter().map(|&(value, count)| (shape(value, is_exact), count)));
            let (main, agreeing) =
                shapes.first().filter(|(main, own)| is_share(*own, NEARLY_ALL, rows) && main.len() <= MAX_LENGTH)?;
            let mut examples = counts.iter().filter(|(value, _)| shape(value, is_exact) == *main);
            let example = examples.next().filter(|_| examples.nth(MIN_VALUES - 2).is_some())?.0.into();
            let allowed =
                shapes.iter().filter(|(_, own)| *own >= COMMON && f64::from(*own) > SLIP_SHARE * f64::from(*agreeing));
            Some(Self {
                rows: *agreeing,
                is_exact,
                main: main.clone(),
                allowed: allowed.map(|(own, _)| own.clone()).collect(),
                example,
            })
        })
    }

    pub(super) fn is_digits(&self) -> bool {
        self.is_exact && self.main.bytes().all(|class| class == b'9')
    }

    pub(super) fn is_code(&self) -> bool {
        self.is_digits() && self.main.len() >= MIN_CODE_DIGITS
    }

    pub(super) fn holds(&self, text: &str) -> bool {
        let own = shape(text, self.is_exact);
        let has_amounts = || self.is_exact && (1..MIN_CODE_DIGITS).contains(&self.main.matches('9').count());
        self.allowed.contains(&own) || (has_amounts() && shape(&own, false) == shape(&self.main, false))
    }
}
