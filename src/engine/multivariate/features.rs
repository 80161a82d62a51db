//! Converting columns to the `f64` features that detectors work on.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion_outliers_kernels::features::{FARTHEST, FeatureMatrix, PARALLEL_VALUES};
use datafusion_outliers_kernels::numeric::native::NativeNumeric;
use datafusion_outliers_kernels::numeric::scalar::{Rounding, Scalar};
use datafusion_outliers_kernels::numeric::scan::any;
use datafusion_outliers_kernels::simd::vectorised;
use rayon::prelude::*;

use crate::common::types::{ColumnType, Unit, downcast_native};
use crate::engine::spec::Column;

/// The magnitude from which `f64` can no longer represent every integer.
pub(crate) const MAX_EXACT_F64: f64 = (1u64 << 53) as f64;

/// The values of some rows as `f64`, with residuals that preserve large exact values. NaN marks a missing value.
pub(crate) struct RawFeatures {
    /// The unscaled values, such as a decimal's underlying integer or a timestamp's ticks, rounded to `f64`.
    pub steps: FeatureMatrix,
    /// The errors of that rounding. A column's vector is empty if none of its values is large enough to be rounded.
    residuals: Vec<Vec<f64>>,
    scale_factor: Vec<f64>,
}

impl RawFeatures {
    /// Converts `count` rows. `arrays` takes a column's index and yields the arrays that make up that column.
    pub(crate) fn read<'a, A: Iterator<Item = &'a ArrayRef>>(
        columns: &[Column],
        count: usize,
        arrays: impl Fn(usize) -> A + Sync,
    ) -> Result<Self> {
        let read = |(index, column): (usize, &Column)| {
            let (mut steps, mut residuals) = (Vec::with_capacity(count), Vec::new());
            for array in arrays(index) {
                downcast_native!(column.kind.native_type, T => append::<T>(&column.kind, array, &mut steps, &mut residuals))?;
            }
            residuals.resize(if residuals.is_empty() { 0 } else { count }, 0.0);
            Ok((steps, residuals))
        };
        let together = (PARALLEL_VALUES / count.max(1)).max(1);
        let (steps, residuals) =
            columns.par_iter().with_min_len(together).enumerate().map(read).collect::<Result<_>>()?;
        Ok(Self {
            steps: FeatureMatrix { columns: steps },
            residuals,
            scale_factor: columns.iter().map(|column| column.kind.scale_factor()).collect(),
        })
    }

    /// Returns the indices of the rows that have at least one value, and no infinite one.
    pub(crate) fn usable_rows(&self) -> Vec<u32> {
        let count = self.steps.len();
        let is_clean = self.steps.each_column(|_, values| !any(values, |value| !value.is_finite()));
        if !is_clean.contains(&false) {
            return (0..count as u32).collect();
        }
        let (mut any_present, mut any_infinite) = (vec![false; count], vec![false; count]);
        for (values, _) in self.steps.columns.iter().zip(&is_clean).filter(|(_, is_clean)| !**is_clean) {
            any_present.iter_mut().zip(values).for_each(|(any, value)| *any |= !value.is_nan());
            any_infinite.iter_mut().zip(values).for_each(|(any, value)| *any |= value.is_infinite());
        }
        let one_is_whole = is_clean.contains(&true);
        (0..count as u32)
            .filter(|&row| (one_is_whole || any_present[row as usize]) && !any_infinite[row as usize])
            .collect()
    }

    pub(crate) fn select(&self, rows: &[u32]) -> Self {
        let of_rows =
            |residuals: &Vec<f64>| rows.iter().filter_map(|&row| residuals.get(row as usize)).copied().collect();
        Self {
            steps: self.steps.select(rows),
            residuals: self.residuals.iter().map(of_rows).collect(),
            scale_factor: self.scale_factor.clone(),
        }
    }

    /// Returns each value's offset from its column's origin, divided by the column's scale factor.
    pub(crate) fn measured(mut self, origins: &[f64]) -> FeatureMatrix {
        self.measure_from(origins);
        self.steps
    }

    /// Does what `measured` does, in place.
    pub(crate) fn measure_from(&mut self, origins: &[f64]) {
        for (((values, residuals), &scale_factor), origin) in
            self.steps.columns.iter_mut().zip(&self.residuals).zip(&self.scale_factor).zip(origins)
        {
            if *origin != 0.0 || scale_factor != 1.0 || !residuals.is_empty() {
                let residuals = residuals.iter().chain(std::iter::repeat(&0.0));
                values
                    .iter_mut()
                    .zip(residuals)
                    .for_each(|(value, rest)| *value = held((*value - origin * scale_factor + rest) / scale_factor));
            }
        }
    }
}

/// Converts the `count` cells of a column to doubles in the column's unit. A missing one becomes NaN.
pub(crate) fn doubles(column: &Column, count: usize, arrays: &[&ArrayRef]) -> Result<Vec<f64>> {
    let features = RawFeatures::read(std::slice::from_ref(column), count, |_| arrays.iter().copied())?;
    Ok(features.measured(&[0.0]).columns.swap_remove(0))
}

/// Clamps a value to `FARTHEST` in magnitude. Adding zero turns -0 into 0, so that equal values have equal bits.
#[inline(always)]
fn held(position: f64) -> f64 {
    position.clamp(-FARTHEST, FARTHEST) + 0.0
}

fn append<T: NativeNumeric>(
    column: &ColumnType,
    array: &ArrayRef,
    steps: &mut Vec<f64>,
    residuals: &mut Vec<f64>,
) -> Result<()> {
    let (first, cells) = (steps.len(), column.cells::<T>(array)?);
    steps.resize(first + cells.values.len(), 0.0);
    let (added, values) = (&mut steps[first..], &cells.values[..]);
    vectorised(
        #[inline(always)]
        move || {
            for (step, value) in added.iter_mut().zip(values) {
                let double = value.minus(T::default());
                *step = if double.is_finite() { held(double) } else { double };
            }
        },
    );
    cells.nulls.iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| steps[first + row] = f64::NAN));
    for (row, &step) in steps.iter().enumerate().skip(first).filter(|(_, step)| T::EXACT && step.abs() >= MAX_EXACT_F64)
    {
        residuals.resize(row, 0.0);
        residuals.push((values[row - first].real() - Scalar::Float(step)).float());
    }
    Ok(())
}

impl ColumnType {
    /// Returns the number of decimal places of the unscaled values. They are relative to 1 for numbers, to a second for
    /// times, and to a day for dates.
    pub(crate) fn places(&self) -> i32 {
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

    /// Returns the origin that features are measured from. It is 0, unless the unscaled `median` is too large for `f64`
    /// to preserve differences. Then it is the median divided by the scale factor.
    pub(crate) fn origin(&self, median: f64) -> f64 {
        if median.abs() >= MAX_EXACT_F64 { median / self.scale_factor() } else { 0.0 }
    }

    fn scale_factor(&self) -> f64 {
        10f64.powi(self.places())
    }

    /// Inverts `RawFeatures::measured` for one value, and returns it as an array of the type that bounds have.
    pub(crate) fn at_position(&self, position: f64, origin: f64) -> Result<ArrayRef> {
        self.measures(&[Some(self.unscaled(origin + position))], Unit::Point, Rounding::Nearest)
    }

    /// Converts a number in the column's unit to a count of its smallest steps.
    pub(crate) fn unscaled(&self, position: f64) -> Scalar {
        Scalar::Float(position * self.scale_factor())
    }
}
