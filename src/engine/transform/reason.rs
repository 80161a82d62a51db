//! Formats the text that `outlier_reason` returns.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, new_null_array};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use datafusion_outliers_kernels::consistency::quoted;

use crate::common::types::cast;
use crate::engine::spec::Column;

const FENCE_DIGITS: usize = 6;
const EXPECTED_DIGITS: usize = 4;

/// Formats the values or the bounds of one column.
pub(crate) struct ValueFormatter<'a> {
    column: &'a Column,
    texts: ArrayFormatter<'a>,
    positions: Float64Array,
    /// The last value that was rounded, the rounded value, and its text. They are cached as most rows share a fence.
    last: Option<(f64, f64, String)>,
}

impl<'a> ValueFormatter<'a> {
    pub(crate) fn new(column: &'a Column, array: &'a ArrayRef) -> Result<Self> {
        let steps = match column.kind.is_temporal() {
            _ if column.kind.is_categorical() => &new_null_array(&DataType::Float64, array.len()),
            true => &cast(&cast(array, column.kind.plain())?, &DataType::Int64)?,
            false => array,
        };
        let positions = cast(steps, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
        Ok(Self { column, texts: ArrayFormatter::try_new(array, &FormatOptions::default())?, positions, last: None })
    }

    /// Returns the row's value as a double, which is meant only for comparisons. NULL becomes NaN.
    pub(crate) fn position(&self, row: usize) -> f64 {
        if self.positions.is_valid(row) { self.positions.value(row) } else { f64::NAN }
    }

    /// Returns the row's value as a number. Times count seconds since 1970, and dates count days.
    pub(crate) fn number(&self, row: usize) -> Option<f64> {
        let kind = &self.column.kind;
        let steps_per_unit = match kind.plain() {
            DataType::Date64 => 86_400_000.0,
            _ if kind.is_temporal() => 10f64.powi(kind.places()),
            _ => 1.0,
        };
        self.positions.is_valid(row).then(|| self.positions.value(row) / steps_per_unit)
    }

    fn write(&self, row: usize, text: &mut String) -> Result<()> {
        if let (DataType::Duration(_), Some(seconds)) = (self.column.kind.plain(), self.number(row)) {
            text.push_str(&duration(seconds));
            return Ok(());
        }
        if self.column.kind.plain().is_string() {
            text.push_str(&quoted(&self.texts.value(row).try_to_string()?));
            return Ok(());
        }
        self.texts.value(row).write(text)?;
        text.truncate(text.strip_suffix(".0").unwrap_or(text).len());
        Ok(())
    }

    /// Writes the row's value with at least `digits` significant digits, and with enough of them that it stays on the
    /// same side of `value`.
    fn write_rounded(&mut self, row: usize, digits: usize, value: f64, text: &mut String) -> Result<()> {
        let position = self.position(row);
        if self.column.kind.is_temporal() || position == value {
            return self.write(row, text);
        }
        let keeps_its_side = |rounded: &f64| rounded.total_cmp(&value) == position.total_cmp(&value);
        let with_digits = |digits: usize| format!("{:.*e}", digits - 1, position).parse().unwrap_or(position);
        let as_text = |rounded: f64| format!("{rounded:?}").trim_end_matches(".0").to_string();
        self.last.take_if(|(last, ..)| last.to_bits() != position.to_bits());
        let (_, short, short_text) = self.last.get_or_insert_with(|| {
            let short = with_digits(digits);
            (position, short, as_text(short))
        });
        if keeps_its_side(short) {
            text.push_str(short_text);
        } else if let Some(longer) = (digits + 1..=15).map(with_digits).find(keeps_its_side) {
            text.push_str(&as_text(longer));
        } else {
            self.write(row, text)?;
        }
        Ok(())
    }

    /// Starts a reason with the column's name, the row's value and `words`.
    pub(crate) fn begin(&self, row: usize, words: &str) -> Result<String> {
        let mut text = String::with_capacity(self.column.name.len() + 64);
        text.extend([&self.column.name, " "]);
        self.write(row, &mut text)?;
        Ok(text + words)
    }

    /// Returns a reason such as "fare_amount 350 above 22.25".
    pub(crate) fn beyond(&self, row: usize, is_low: bool, fences: &mut ValueFormatter) -> Result<String> {
        if self.position(row).is_infinite() {
            return self.infinite(row);
        }
        let mut text = self.begin(row, if is_low { " below " } else { " above " })?;
        fences.write_rounded(row, FENCE_DIGITS, self.position(row), &mut text)?;
        Ok(text)
    }

    /// Returns a reason such as "fare_amount 350 above the expected 11.2". `expected` holds a single value.
    pub(crate) fn unlike(&self, row: usize, expected: &ArrayRef) -> Result<String> {
        let mut expected = ValueFormatter::new(self.column, expected)?;
        let mut text = match self.position(row).partial_cmp(&expected.position(0)) {
            Some(Ordering::Less) => self.begin(row, " below the expected ")?,
            Some(Ordering::Greater) => self.begin(row, " above the expected ")?,
            _ => return self.rare(row),
        };
        expected.write_rounded(0, EXPECTED_DIGITS, self.position(row), &mut text)?;
        Ok(text)
    }

    /// Returns a reason such as "payment 'barter' is rare with the other values".
    pub(crate) fn rare(&self, row: usize) -> Result<String> {
        self.begin(row, " is rare with the other values")
    }

    /// Returns a reason such as "distance 4983 and air_time 659 are extreme together".
    pub(crate) fn extreme_together(row: usize, columns: &[&ValueFormatter]) -> Result<String> {
        let words = |index: usize| match columns.len() - index {
            1 => " are extreme together",
            2 => " and ",
            _ => ", ",
        };
        columns.iter().enumerate().map(|(index, column)| column.begin(row, words(index))).collect()
    }

    pub(crate) fn infinite(&self, row: usize) -> Result<String> {
        self.begin(row, " is not finite")
    }
}

/// Writes a duration such as "2 h 5 min" or "1.25 s". Fractions of a second are left out from a minute on.
pub(crate) fn duration(seconds: f64) -> String {
    if seconds.abs() < 60.0 {
        return format!("{seconds} s");
    }
    let whole = seconds.abs().round() as u64;
    let parts = [(whole / 86_400, "d"), (whole / 3600 % 24, "h"), (whole / 60 % 60, "min"), (whole % 60, "s")];
    let parts = parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count} {unit}"));
    format!("{}{}", if seconds < 0.0 { "-" } else { "" }, Vec::from_iter(parts).join(" "))
}
