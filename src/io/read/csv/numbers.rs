//! Numbers as people write them.

use std::ops::Range;

use super::locale::Locale;

const UNITS: [&str; 12] = ["$", "%", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "R$", "US$"];

/// Doubles hold every whole number up to this one.
pub(crate) const MAX_EXACT: u64 = 1 << 53;

/// Returns whether the cell has leading zeros or the plus of a telephone number, which a number would lose.
#[inline(always)]
pub(crate) fn is_identifier(cell: &[u8]) -> bool {
    match cell {
        [b'0', b'0'..=b'9', ..] | [b'-' | b'+', b'0', b'0'..=b'9', ..] => true,
        [b'+', digits @ ..] => digits.len() > 9 && digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

#[inline(always)]
pub(crate) fn whole(cell: &[u8], style: Locale) -> Option<i64> {
    match short(cell, 0) {
        Some((is_negative, digits, _)) => Some(if is_negative { -digits } else { digits }),
        None => bare(cell, style, |digits| lexical_core::parse(digits).ok()),
    }
}

/// Parses an integer of up to 38 digits.
pub(crate) fn huge(cell: &[u8], style: Locale) -> Option<i128> {
    bare(cell, style, |digits| lexical_core::parse(digits).ok())
        .filter(|number: &i128| number.unsigned_abs() < 10u128.pow(38))
}

#[inline(always)]
pub(crate) fn real(cell: &[u8], style: Locale) -> Option<f64> {
    const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    match short(cell, style.marks().0.unwrap_or(0)) {
        // Both are exact, so their quotient is the nearest double.
        Some((is_negative, digits, places)) => {
            Some(digits as f64 / POWERS[places % 16] * if is_negative { -1.0 } else { 1.0 })
        }
        None => (style == Locale::English && !is_identifier(cell))
            .then(|| double(cell))
            .flatten()
            .or_else(|| bare(cell, style, double)),
    }
}

/// Parses the commonest numbers into sign, digits and decimal places. They have up to 15 digits, and may contain the
/// decimal `mark` unless that is 0.
#[inline(always)]
fn short(cell: &[u8], mark: u8) -> Option<(bool, i64, usize)> {
    let is_negative = cell.first() == Some(&b'-');
    let text = &cell[usize::from(is_negative)..];
    if !(1..=15).contains(&text.len()) {
        return None;
    }
    let (mut digits, mut places, mut others) = (0i64, 0, 0);
    for (index, &byte) in text.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        (digits, places) =
            if digit < 10 { (10 * digits + i64::from(digit), places) } else { (digits, text.len() - 1 - index) };
        others += usize::from(digit >= 10);
    }
    let is_marked = others == 1 && mark != 0 && places > 0 && text[text.len() - 1 - places] == mark;
    ((others == 0 || is_marked) && !matches!(text, [b'0', b'0'..=b'9', ..])).then_some((is_negative, digits, places))
}

pub(crate) fn is_number(cell: &[u8], style: Locale) -> bool {
    real(cell, style).is_some() || huge(cell, style).is_some()
}

/// Returns the currency or percent sign before or after a number, and the range of the rest of the cell. A minus may
/// precede.
pub(crate) fn unit(cell: &[u8]) -> Option<(&'static str, Range<usize>)> {
    let minus = usize::from(cell.first() == Some(&b'-'));
    UNITS.into_iter().find_map(|unit| match cell[minus..].strip_prefix(unit.as_bytes()).filter(|_| unit != "%") {
        Some(rest) => Some((unit, cell.len() - rest.trim_ascii_start().len()..cell.len())),
        None => {
            let rest = cell.strip_suffix(unit.as_bytes())?.trim_ascii_end();
            Some((unit, minus..rest.strip_suffix("\u{a0}".as_bytes()).unwrap_or(rest).len().max(minus)))
        }
    })
}

/// Returns whether the cell is a number in either locale, with or without a unit.
pub(crate) fn is_amount(cell: &[u8]) -> bool {
    let number = unit(cell).map_or(cell, |(_, rest)| &cell[rest]);
    Locale::MARKED.into_iter().any(|style| is_number(number, style))
}

/// Parses a double. Returns `None` if that would round an integer, or if the number is out of range.
#[inline(always)]
fn double(text: &[u8]) -> Option<f64> {
    let number: f64 = lexical_core::parse(text).ok()?;
    let is_faithful = || match number.is_finite() {
        true => text.iter().any(|byte| b".eE".contains(byte)) || lexical_core::parse(text) == Ok(number as i128),
        false => !text.iter().any(u8::is_ascii_digit),
    };
    (number.abs() < MAX_EXACT as f64 || is_faithful()).then_some(number)
}

/// Parses the cell without its thousands separators, and with a point for its decimal mark.
#[inline(never)]
fn bare<T>(cell: &[u8], style: Locale, parse: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let (decimal, thousands) = style.marks();
    let (mut text, mut length, mut rest) = ([0; 128], 0, cell);
    let mut push = |bytes: &[u8]| {
        text.get_mut(length..length + bytes.len())?.copy_from_slice(bytes);
        length += bytes.len();
        Some(())
    };
    if let Some(unsigned) = rest.strip_prefix(b"-").or_else(|| rest.strip_prefix("−".as_bytes())) {
        push(b"-")?;
        rest = unsigned;
    } else if let Some(unsigned) = rest.strip_prefix(b"+") {
        rest = unsigned;
    }
    let count_digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (first, mut rest) = rest.split_at(count_digits(rest));
    push(first)?;
    if (1..=3).contains(&first.len()) && first[0] != b'0' {
        let separator = match rest {
            [0xc2, 0xa0, ..] => 2,
            [0xe2, 0x80, 0xaf | 0x89 | 0x99, ..] => 3,
            // Without a decimal mark, groups of digits between spaces are as likely a telephone number.
            [b' ', ..] if decimal.is_some_and(|mark| rest.contains(&mark)) => 1,
            [mark, ..] if *mark == b'\'' || Some(*mark) == thousands => 1,
            _ => 0,
        };
        let separator = &rest[..separator];
        while let Some(group) =
            rest.strip_prefix(separator).filter(|group| !separator.is_empty() && count_digits(group) == 3)
        {
            push(&group[..3])?;
            rest = &group[3..];
        }
    }
    if rest.first().is_some_and(|&mark| Some(mark) == decimal) {
        push(b".")?;
        rest = &rest[1..];
    }
    if rest.iter().any(|byte| b".,".contains(byte))
        || matches!(rest, [b'+' | b'-', ..])
        || is_identifier(cell)
        || is_identifier(first)
    {
        return None;
    }
    push(rest)?;
    parse(&text[..length])
}
