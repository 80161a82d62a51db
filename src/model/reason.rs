//! The words of `outlier_reason`.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use datafusion::common::Result;

use super::column::cast;
use super::spec::Column;

/// A value or a bound, to be shown.
pub struct Shown {
    text: String,
    /// Only for comparing. NaN for NULL.
    pub position: f64,
    is_number: bool,
}

pub fn cell(column: &Column, array: &ArrayRef, row: usize) -> Result<Shown> {
    let (one, is_number) = (array.slice(row, 1), !column.kind.is_temporal());
    let steps = if is_number {
        cast(&one, &DataType::Float64)?
    } else {
        cast(&cast(&cast(&one, column.kind.plain())?, &DataType::Int64)?, &DataType::Float64)?
    };
    let position = steps.as_primitive::<Float64Type>().iter().next().flatten();
    let text = array_value_to_string(&one, 0)?;
    Ok(Shown {
        text: text.strip_suffix(".0").map_or_else(|| text.clone(), String::from),
        position: position.unwrap_or(f64::NAN),
        is_number,
    })
}

impl Shown {
    /// With at least `digits` significant digits, and enough to stay on its side of `value`.
    fn rounded(&self, digits: usize, value: &Self) -> String {
        let with_digits = |digits: usize| format!("{:.*e}", digits - 1, self.position).parse::<f64>().ok();
        let keeps_its_side =
            |rounded: &f64| rounded.total_cmp(&value.position) == self.position.total_cmp(&value.position);
        let short = (digits..=15)
            .filter_map(with_digits)
            .find(keeps_its_side)
            .filter(|_| self.is_number && self.position != value.position);
        short.map_or_else(|| self.text.clone(), |short| format!("{short:?}").trim_end_matches(".0").into())
    }
}

pub struct Wording<'a> {
    pub column: &'a Column,
    pub value: Shown,
}

impl Wording<'_> {
    /// "fare_amount 350 above 22.25".
    pub fn beyond(&self, is_low: bool, fence: Shown) -> String {
        if self.value.position.is_infinite() {
            return self.infinite();
        }
        format!(
            "{} {} {} {}",
            self.column.name,
            self.value.text,
            if is_low { "below" } else { "above" },
            fence.rounded(6, &self.value)
        )
    }

    /// "fare_amount 350 above the expected 11.2".
    pub fn unlike(&self, expected: Shown) -> String {
        let side = match self.value.position.partial_cmp(&expected.position) {
            Some(std::cmp::Ordering::Less) => "below",
            Some(std::cmp::Ordering::Greater) => "above",
            _ => return format!("{} {} is rare with the other values", self.column.name, self.value.text),
        };
        format!("{} {} {side} the expected {}", self.column.name, self.value.text, expected.rounded(4, &self.value))
    }

    pub fn infinite(&self) -> String {
        format!("{} {} is not finite", self.column.name, self.value.text)
    }
}
