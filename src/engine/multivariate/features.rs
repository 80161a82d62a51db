//! Columns as the doubles that detectors work in.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion_outliers_kernels::features::{FARTHEST, PARALLEL_VALUES, Points};
use datafusion_outliers_kernels::numeric::native::Value;
use datafusion_outliers_kernels::numeric::scalar::{Real, Rounding};
use datafusion_outliers_kernels::numeric::scan::any;
use datafusion_outliers_kernels::simd::vectorised;
use rayon::prelude::*;

use crate::common::types::{ColumnType, with_lane};
use crate::engine::spec::Column;
use crate::methods::univariate::statistics::Unit;

/// From here on, doubles skip whole numbers.
pub const COARSE: f64 = (1u64 << 53) as f64;

/// Some rows' cells, with nothing lost. NaN stands for a missing one.
pub struct Positions {
    /// In each column's steps, rounded to doubles.
    pub steps: Points,
    /// What that rounding left out. Empty for a column where it left out nothing.
    rests: Vec<Vec<f64>>,
    steps_a_unit: Vec<f64>,
}

impl Positions {
    /// `arrays(column)` gives a column's `count` rows, in pieces.
    pub fn read<'a, A: Iterator<Item = &'a ArrayRef>>(
        columns: &[Column],
        count: usize,
        arrays: impl Fn(usize) -> A + Sync,
    ) -> Result<Self> {
        let read = |(place, column): (usize, &Column)| {
            let (mut steps, mut rests) = (Vec::with_capacity(count), Vec::new());
            for array in arrays(place) {
                with_lane!(column.kind.lane, T => append::<T>(&column.kind, array, &mut steps, &mut rests))?;
            }
            rests.resize(if rests.is_empty() { 0 } else { count }, 0.0);
            Ok((steps, rests))
        };
        let together = (PARALLEL_VALUES / count.max(1)).max(1);
        let (steps, rests) = columns.par_iter().with_min_len(together).enumerate().map(read).collect::<Result<_>>()?;
        Ok(Self {
            steps: Points { columns: steps },
            rests,
            steps_a_unit: columns.iter().map(|column| column.kind.steps_a_unit()).collect(),
        })
    }

    /// The rows that have some value, and no infinite one.
    pub fn usable_rows(&self) -> Vec<u32> {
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

    pub fn select(&self, rows: &[u32]) -> Self {
        let of_rows = |rests: &Vec<f64>| rows.iter().filter_map(|&row| rests.get(row as usize)).copied().collect();
        Self {
            steps: self.steps.select(rows),
            rests: self.rests.iter().map(of_rows).collect(),
            steps_a_unit: self.steps_a_unit.clone(),
        }
    }

    /// Each cell's distance from its column's origin, in the column's unit.
    pub fn measured(mut self, origins: &[f64]) -> Points {
        self.measure_from(origins);
        self.steps
    }

    /// Does the same in place.
    pub fn measure_from(&mut self, origins: &[f64]) {
        for (((values, rests), &steps_a_unit), origin) in
            self.steps.columns.iter_mut().zip(&self.rests).zip(&self.steps_a_unit).zip(origins)
        {
            if *origin != 0.0 || steps_a_unit != 1.0 || !rests.is_empty() {
                let rests = rests.iter().chain(std::iter::repeat(&0.0));
                values
                    .iter_mut()
                    .zip(rests)
                    .for_each(|(value, rest)| *value = held((*value - origin * steps_a_unit + rest) / steps_a_unit));
            }
        }
    }
}

/// Adding zero turns -0 into 0, so that equal values have equal bits.
#[inline(always)]
fn held(position: f64) -> f64 {
    position.clamp(-FARTHEST, FARTHEST) + 0.0
}

fn append<T: Value>(column: &ColumnType, array: &ArrayRef, steps: &mut Vec<f64>, rests: &mut Vec<f64>) -> Result<()> {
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
    for (row, &step) in steps.iter().enumerate().skip(first).filter(|(_, step)| T::EXACT && step.abs() >= COARSE) {
        rests.resize(row, 0.0);
        rests.push((values[row - first].real() - Real::Float(step)).float());
    }
    Ok(())
}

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

    /// Gives 0, or the `median` in the column's unit if it is too large for doubles to keep the differences.
    pub fn origin(&self, median: f64) -> f64 {
        if median.abs() >= COARSE { median / self.steps_a_unit() } else { 0.0 }
    }

    fn steps_a_unit(&self) -> f64 {
        10f64.powi(self.places())
    }

    /// The inverse of `Positions::measured`, as one value of the type that bounds have.
    pub fn at_position(&self, position: f64, origin: f64) -> Result<ArrayRef> {
        self.measures(&[Some(Real::Float((origin + position) * self.steps_a_unit()))], Unit::Point, Rounding::Nearest)
    }
}
