//! Dates and times as people write them. Years need four digits, since the century of two is a guess.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

use super::locale::Locale;
use crate::engine::window::text_dates::month_number;

/// A parsed date, with an optional time of day and UTC offset.
#[derive(Clone, Copy)]
pub(crate) struct Timestamp {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    /// Seconds ahead of UTC.
    pub offset: Option<i32>,
}

impl Timestamp {
    /// Returns the time since 1970 in units of 1 / `per_second` seconds, or `None` if those cannot hold it exactly.
    #[inline(always)]
    pub(crate) fn ticks(self, per_second: i64) -> Option<i64> {
        let time = self.time.unwrap_or(NaiveTime::MIN);
        let seconds = i64::from(self.date.to_epoch_days()) * 86_400 + i64::from(time.num_seconds_from_midnight());
        let (nanoseconds, a_tick) = (i64::from(time.nanosecond()), 1_000_000_000 / per_second);
        let whole = (seconds - i64::from(self.offset.unwrap_or(0))).checked_mul(per_second)?;
        whole.checked_add(nanoseconds / a_tick).filter(|_| nanoseconds % a_tick == 0)
    }
}

struct Rest<'a>(&'a [u8]);

impl Rest<'_> {
    /// Consumes the leading number, and returns it with its count of digits.
    #[inline(always)]
    fn number(&mut self) -> (u32, usize) {
        let (mut number, mut digits) = (0, 0);
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0
            && digits < 9
        {
            (number, digits, self.0) = (10 * number + u32::from(digit - b'0'), digits + 1, rest);
        }
        (number, digits)
    }

    #[inline(always)]
    fn digits(&mut self, least: usize, most: usize) -> Option<u32> {
        let (number, digits) = self.number();
        (least..=most).contains(&digits).then_some(number)
    }

    #[inline(always)]
    fn one_of(&mut self, marks: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| marks.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    /// Consumes `word`, ignoring case and any space before it.
    fn word(&mut self, word: &[u8]) -> bool {
        let found = self
            .0
            .trim_ascii_start()
            .split_at_checked(word.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(word));
        found.inspect(|(_, rest)| self.0 = rest).is_some()
    }

    fn month(&mut self) -> Option<u32> {
        let (name, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        self.0 = rest.strip_prefix(b".").unwrap_or(rest);
        month_number(name)
    }

    #[inline(always)]
    fn date(&mut self, style: Locale) -> Option<NaiveDate> {
        let (first, digits) = self.number();
        let (year, month, day) = match (digits, self.one_of(b"-/. ")) {
            (4, Some(mark @ (b'-' | b'/' | b'.'))) => {
                (first, self.digits(1, 2)?, self.one_of(&[mark]).and(self.digits(1, 2))?)
            }
            (0, None) => {
                let (month, day) = (self.month()?, self.one_of(b" -").and(self.digits(1, 2))?);
                self.one_of(b",");
                (self.one_of(b" -").and(self.digits(4, 4))?, month, day)
            }
            (1 | 2, Some(mark)) => {
                let (month, day) = match (self.0.first()?.is_ascii_alphabetic(), mark, style) {
                    (true, ..) => (self.month()?, first),
                    // Nobody puts the month first between dots.
                    (false, b'.', _) | (false, b'-' | b'/', Locale::Continental) => (self.digits(1, 2)?, first),
                    (false, b'-' | b'/', Locale::English) => (first, self.digits(1, 2)?),
                    _ => return None,
                };
                (self.one_of(&[mark]).and(self.digits(4, 4))?, month, day)
            }
            _ => return None,
        };
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }

    #[inline(always)]
    fn time(&mut self) -> Option<NaiveTime> {
        let (mut hour, minute) = (self.digits(1, 2)?, self.one_of(b":").and(self.digits(2, 2))?);
        let (mut second, mut nanosecond) = (0, 0);
        if self.one_of(b":").is_some() {
            second = self.digits(2, 2)?;
            if self.one_of(b".,").is_some() {
                let (fraction, digits) = self.number();
                nanosecond = fraction * 10u32.pow(9 - digits as u32);
            }
        }
        if !self.0.is_empty() && (1..=12).contains(&hour) {
            hour = if self.word(b"am") {
                hour % 12
            } else if self.word(b"pm") {
                hour % 12 + 12
            } else {
                hour
            };
        }
        NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond)
    }

    fn offset(&mut self) -> Option<i32> {
        if (self.word(b"z") || self.word(b"utc") || self.word(b"gmt")) && self.0.is_empty() {
            return Some(0);
        }
        self.one_of(b" ");
        let sign = if self.one_of(b"+-")? == b'+' { 60 } else { -60 };
        let (hours, minutes) = match self.number() {
            (both, 4) => (both / 100, both % 100),
            (hours, 2) => (hours, if self.one_of(b":").is_some() { self.digits(2, 2)? } else { 0 }),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then_some(sign * (60 * hours + minutes) as i32)
    }
}

#[inline(always)]
pub(crate) fn moment(cell: &[u8], style: Locale) -> Option<Timestamp> {
    plain_moment(cell, style).or_else(|| with_unbroken_spaces(cell, style))
}

/// Parses a date with no-break spaces. Web pages have them, and browsers write a narrow one before "PM".
#[cold]
fn with_unbroken_spaces(cell: &[u8], style: Locale) -> Option<Timestamp> {
    let text = str::from_utf8(cell).ok().filter(|text| !text.is_ascii())?;
    plain_moment(text.replace(['\u{a0}', '\u{202f}'], " ").as_bytes(), style)
}

#[inline(always)]
fn plain_moment(cell: &[u8], style: Locale) -> Option<Timestamp> {
    let mut rest = Rest(cell);
    let mut moment = Timestamp { date: rest.date(style)?, time: None, offset: None };
    if !rest.0.is_empty() {
        rest.one_of(b",");
        moment.time = Some(rest.one_of(b" T").and(rest.time())?);
    }
    if !rest.0.is_empty() {
        moment.offset = Some(rest.offset()?);
    }
    rest.0.is_empty().then_some(moment)
}

/// Parses the cell with a `strftime` format.
pub(crate) fn formatted(cell: &[u8], format: &str) -> Option<Timestamp> {
    let text = str::from_utf8(cell).ok()?;
    let at = |local: NaiveDateTime, offset| Timestamp { date: local.date(), time: Some(local.time()), offset };
    let zoned = DateTime::parse_from_str(text, format)
        .map(|zoned| at(zoned.naive_local(), Some(zoned.offset().local_minus_utc())));
    let timed = zoned.or_else(|_| NaiveDateTime::parse_from_str(text, format).map(|local| at(local, None)));
    // A format with an hour that makes no whole time must not drop it.
    let day =
        || NaiveDate::parse_from_str(text, format).ok().filter(|_| !format.contains("%H") && !format.contains("%I"));
    timed.ok().or_else(|| Some(Timestamp { date: day()?, time: None, offset: None }))
}

/// Parses a time as microseconds since midnight. Seconds are required, since `12:30` may be minutes or a score.
pub(crate) fn time_of_day(cell: &[u8]) -> Option<i64> {
    let mut rest = Rest(cell);
    let time = rest.time().filter(|_| rest.0.is_empty() && cell.iter().filter(|&&byte| byte == b':').count() == 2)?;
    Timestamp { date: NaiveDate::default(), time: Some(time), offset: None }.ticks(1_000_000)
}
