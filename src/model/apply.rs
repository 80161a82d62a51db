//! Turning a fit into a table with a row for each group, and a batch into results by that table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, Float64Array, StructArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{filter, take};
use datafusion::common::{Result, exec_datafusion_err};

use super::column::{Cells, ColumnType};
use super::request::{Request, Treatment, bounds_fields};
use crate::methods::Standard;
use crate::methods::functions::{Output, Subject};
use crate::methods::statistics::Unit;
use crate::stats::facts::{Asked, Facts};
use crate::stats::kernels::{bitmap, bitmap_by_group, map_into};
use crate::stats::real::{Real, Rounding, Span};
use crate::stats::value::{Interval, Value};

/// One batch's arguments of a call.
pub struct Rows<'a> {
    pub values: &'a ArrayRef,
    pub replacements: Option<&'a ArrayRef>,
    /// Each row's group. Without groups, all rows are in group 0.
    pub groups: Option<&'a [u32]>,
}

pub trait Apply: Send + Sync {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef>;
}

/// What one call keeps of each group, in the form that its output reads fastest.
pub enum Table<T> {
    Flag(Vec<Interval<T>>),
    Score(Vec<Scoring<T>>),
    /// The values that are kept, and what replaces those below and those above.
    Treat(Vec<Interval<T>>, Vec<[T; 2]>),
    Bounds(Vec<Option<Real>>, Vec<Option<Real>>),
    Statistic(Vec<Option<Real>>),
}

impl<T: Value> Table<T> {
    pub fn new(request: &Request) -> Self {
        match request.function.output {
            Output::Flag => Self::Flag(Vec::new()),
            Output::Score => Self::Score(Vec::new()),
            Output::Cap | Output::Null | Output::Impute => Self::Treat(Vec::new(), Vec::new()),
            Output::Bounds => Self::Bounds(Vec::new(), Vec::new()),
            Output::Statistic => Self::Statistic(Vec::new()),
        }
    }

    /// Fits one more group. Adds nothing while an answer is pending.
    pub fn fit_group(&mut self, request: &Request, facts: &mut dyn Facts) -> Asked<()> {
        match self {
            Self::Flag(inliers) => inliers.push(Interval::of(request.inliers(facts)?)),
            Self::Score(scorings) => scorings.push(Scoring::new(request.standard(facts)?)),
            Self::Treat(intervals, substitutes) => {
                let Treatment { kept, fill } = request.treatment::<T>(facts)?;
                let kept = Interval::<T>::of(kept);
                intervals.push(kept);
                // The mean of whole numbers that are kept rounds to one that is kept.
                substitutes
                    .push(fill.map_or([kept.lower, kept.upper], |fill| [T::rounded(fill, Rounding::Nearest); 2]));
            }
            Self::Bounds(lowers, uppers) => {
                let bounds: Option<Span> = request.bounds(facts)?;
                lowers.push(bounds.map(|bounds| bounds.lower));
                uppers.push(bounds.map(|bounds| bounds.upper));
            }
            Self::Statistic(results) => results.push(request.statistic(facts)?),
        }
        Ok(())
    }

    pub fn append(&mut self, later: Self) {
        match (self, later) {
            (Self::Flag(a), Self::Flag(b)) => a.extend(b),
            (Self::Score(a), Self::Score(b)) => a.extend(b),
            (Self::Statistic(a), Self::Statistic(b)) => a.extend(b),
            (Self::Treat(a, more_a), Self::Treat(b, more_b)) => {
                a.extend(b);
                more_a.extend(more_b);
            }
            (Self::Bounds(a, more_a), Self::Bounds(b, more_b)) => {
                a.extend(b);
                more_a.extend(more_b);
            }
            _ => unreachable!("both tables are of one request"),
        }
    }

    pub fn finish(self, request: &Request) -> Result<Box<dyn Apply>> {
        let column = request.column.clone();
        Ok(match self {
            Self::Flag(inliers) => Box::new(Flag { column, inliers }),
            Self::Score(scorings) => Box::new(Score { column, scorings }),
            Self::Treat(inliers, substitutes) => {
                let substitutes = (request.function.output != Output::Null).then_some(substitutes);
                Box::new(Treat { flag: Flag { column, inliers }, substitutes })
            }
            Self::Bounds(lowers, uppers) => {
                let nulls = lowers.iter().map(Option::is_some).collect();
                let sides = vec![
                    column.measures(&lowers, Unit::Point, Rounding::Up)?,
                    column.measures(&uppers, Unit::Point, Rounding::Down)?,
                ];
                Box::new(PerGroup(Arc::new(StructArray::try_new(bounds_fields(&column), sides, Some(nulls))?)))
            }
            Self::Statistic(results) => {
                let unit = match request.function.subject {
                    Subject::Statistic(statistic) => statistic.unit,
                    _ => Unit::Ratio,
                };
                Box::new(PerGroup(column.measures(&results, unit, Rounding::Nearest)?))
            }
        })
    }
}

pub fn to_bits(mut words: Vec<u64>, length: usize) -> BooleanBuffer {
    words.iter_mut().for_each(|word| *word = word.to_le());
    BooleanBuffer::new(Buffer::from_vec(words), 0, length)
}

struct Flag<T> {
    column: ColumnType,
    inliers: Vec<Interval<T>>,
}

impl<T: Value> Flag<T> {
    fn outliers(&self, cells: &Cells<T>, groups: Option<&[u32]>) -> BooleanBuffer {
        let words = match groups {
            None => {
                let inliers = self.inliers[0];
                bitmap(&cells.values, move |value| inliers.excludes(value))
            }
            Some(groups) => bitmap_by_group(&cells.values, groups, &self.inliers),
        };
        let outside = to_bits(words, cells.values.len());
        cells.nulls.as_ref().map_or_else(|| outside.clone(), |nulls| &outside & nulls.inner())
    }
}

impl<T: Value> Apply for Flag<T> {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let outliers = self.outliers(&self.column.cells(rows.values)?, rows.groups);
        Ok(Arc::new(BooleanArray::new(outliers, None)))
    }
}

/// A `Standard` in a machine type. NaN marks a group without a fit.
#[derive(Clone, Copy)]
pub struct Scoring<T> {
    near_center: T,
    rest_of_center: f64,
    factor: f64,
    spread: f64,
}

impl<T: Value> Scoring<T> {
    fn new(standard: Option<Standard>) -> Self {
        let Standard { center, factor, spread } =
            standard.unwrap_or(Standard { center: Real::ZERO, factor: f64::NAN, spread: 1.0 });
        let near_center = T::rounded(center, Rounding::Nearest);
        Self { near_center, rest_of_center: (center - near_center.real()).float(), factor, spread }
    }

    #[inline(always)]
    fn score(self, value: T) -> f64 {
        let gap = value.minus(self.near_center) - self.rest_of_center;
        // At the center of a constant column the quotient would be 0 / 0.
        if gap == 0.0 { 0.0 * self.factor } else { self.factor * gap / self.spread }
    }

    /// For a value whose distance from the center is beyond the largest double.
    fn far_score(self, value: T) -> f64 {
        let half = |value: T| value.minus(T::default()) / 2.0;
        self.factor * (half(value) - half(self.near_center)) / self.spread * 2.0
    }
}

struct Score<T> {
    column: ColumnType,
    scorings: Vec<Scoring<T>>,
}

impl<T: Value> Apply for Score<T> {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let Cells { values, nulls } = self.column.cells::<T>(rows.values)?;
        let scoring_of = |row: usize| self.scorings[rows.groups.map_or(0, |groups| groups[row] as usize)];
        let mut scores = Vec::new();
        if rows.groups.is_none() {
            let scoring = self.scorings[0];
            map_into(&values, &mut scores, move |value| scoring.score(value));
        } else {
            scores.extend(values.iter().enumerate().map(|(row, &value)| scoring_of(row).score(value)));
        }
        for row in to_bits(bitmap(&scores, f64::is_infinite), scores.len()).set_indices() {
            scores[row] = scoring_of(row).far_score(values[row]);
        }
        let scored = NullBuffer::new(to_bits(bitmap(&scores, |score| !score.is_nan()), scores.len()));
        let nulls = NullBuffer::union(nulls.as_ref(), Some(&scored)).filter(|nulls| nulls.null_count() > 0);
        Ok(Arc::new(Float64Array::new(scores.into(), nulls)))
    }
}

struct Treat<T> {
    flag: Flag<T>,
    /// `None` turns outliers into NULL.
    substitutes: Option<Vec<[T; 2]>>,
}

impl<T: Value> Apply for Treat<T> {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let column = &self.flag.column;
        let cells = column.cells::<T>(rows.values)?;
        let outliers = self.flag.outliers(&cells, rows.groups);
        if outliers.count_set_bits() == 0 {
            return Ok(Arc::clone(rows.values));
        }
        let Some(substitutes) = &self.substitutes else {
            let nulls = NullBuffer::union(cells.nulls.as_ref(), Some(&NullBuffer::new(!&outliers)));
            return column.array(Cells { nulls, ..cells });
        };
        let (mut values, mut nulls) = (cells.values.to_vec(), cells.nulls);
        if let Some(replacements) = rows.replacements {
            // Only those that are used are converted, so the others need not fit the type.
            let used = column
                .convert::<T>(&filter(replacements, &BooleanArray::new(outliers.clone(), None))?)
                .map_err(|cause| {
                    exec_datafusion_err!(
                        "with gives a value that {} cannot hold ({}). Cast the column to a wider type",
                        column.declared(),
                        cause.message()
                    )
                })?;
            let mut present = BooleanBufferBuilder::new(values.len());
            present.append_n(values.len(), true);
            for (place, row) in outliers.set_indices().enumerate() {
                values[row] = used.values[place];
                present.set_bit(row, used.is_valid(place));
            }
            nulls = NullBuffer::union(nulls.as_ref(), used.nulls.map(|_| NullBuffer::new(present.finish())).as_ref());
        } else {
            for row in outliers.set_indices() {
                let group = rows.groups.map_or(0, |groups| groups[row] as usize);
                values[row] = substitutes[group][usize::from(values[row] > self.flag.inliers[group].upper)];
            }
        }
        column.array(Cells { values: values.into(), nulls })
    }
}

/// Gives every row its group's result.
struct PerGroup(ArrayRef);

impl Apply for PerGroup {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let groups = rows.groups.map_or_else(|| vec![0; rows.values.len()], <[u32]>::to_vec);
        Ok(take(&self.0, &UInt32Array::from(groups), None)?)
    }
}
