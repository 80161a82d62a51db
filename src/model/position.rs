//! A column's values as the doubles that detectors work in.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;

use super::column::{ColumnType, with_lane};
use crate::methods::statistics::Unit;
use crate::stats::facts::Facts;
use crate::stats::held::Held;
use crate::stats::kernels::vectorised;
use crate::stats::real::{Real, Rounding};
use crate::stats::value::Value;

/// Any two finite positions have a finite difference.
const FARTHEST: f64 = f64::MAX / 2.0;

impl ColumnType {
    /// How many decimal places a step lies below the unit: of a number, a second, or for dates a day.
    pub fn places(&self) -> i32 {
        use DataType::*;
        match self.plain() {
            Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => match unit {
                TimeUnit::Second => 0,
                TimeUnit::Millisecond => 3,
                TimeUnit::Microsecond => 6,
                TimeUnit::Nanosecond => 9,
            },
            _ => self.scale(),
        }
    }

    /// The median, if the values are too large for doubles to keep their differences.
    pub fn origin<'a>(&self, arrays: impl Iterator<Item = &'a ArrayRef>) -> Result<Option<Real>> {
        fn origin<'a, T: Value>(
            column: &ColumnType,
            arrays: impl Iterator<Item = &'a ArrayRef>,
        ) -> Result<Option<Real>> {
            if !T::EXACT {
                return Ok(None);
            }
            let cells = arrays.map(|array| column.cells::<T>(array)).collect::<Result<Vec<_>>>()?;
            let present = || {
                cells.iter().flat_map(|cells| {
                    (0..cells.values.len()).filter(|&row| cells.is_valid(row)).map(|row| cells.values[row])
                })
            };
            if present().all(|value| value.minus(T::default()).abs() < 2f64.powi(53)) {
                return Ok(None);
            }
            let mut held = Held::new(present().collect());
            Ok(held.ranked(&[held.count() / 2]).ok().map(|middle| middle[0]))
        }
        with_lane!(self.lane, T => origin::<T>(self, arrays))
    }

    /// Each value's distance from `origin` in the column's unit, and NaN where it is missing.
    pub fn positions(&self, array: &ArrayRef, origin: Option<Real>) -> Result<Vec<f64>> {
        let mut positions = Vec::new();
        self.append_positions(array, origin, &mut positions)?;
        Ok(positions)
    }

    pub fn append_positions(&self, array: &ArrayRef, origin: Option<Real>, positions: &mut Vec<f64>) -> Result<()> {
        let (first, origin, steps_a_unit) = (positions.len(), origin.unwrap_or(Real::ZERO), 10f64.powi(self.places()));
        let nulls = with_lane!(self.lane, T => {
            let (cells, near) = (self.cells::<T>(array)?, T::rounded(origin, Rounding::Nearest));
            let rest = (origin - near.real()).float();
            // Adding zero turns -0 into 0, so that equal values have equal bits.
            let held = |position: f64| if position.is_finite() { position.clamp(-FARTHEST, FARTHEST) + 0.0 } else { position };
            positions.resize(first + cells.values.len(), 0.0);
            let (added, values) = (&mut positions[first..], &cells.values[..]);
            vectorised(#[inline(always)] move || {
                added.iter_mut().zip(values).for_each(|(position, value)| *position = held((value.minus(near) - rest) / steps_a_unit));
            });
            cells.nulls
        });
        let added = &mut positions[first..];
        nulls.iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| added[row] = f64::NAN));
        Ok(())
    }

    /// The inverse of `positions`, as one value of the type that bounds have.
    pub fn at_position(&self, position: f64, origin: Option<Real>) -> Result<ArrayRef> {
        let steps = origin.unwrap_or(Real::ZERO) + Real::Float(position * 10f64.powi(self.places()));
        self.measures(&[Some(steps)], Unit::Point, Rounding::Nearest)
    }
}
