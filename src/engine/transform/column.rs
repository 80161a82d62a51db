//! The transforms that apply a fitted rule to one column of a batch, using parameters stored for each group.

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, Float64Array, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{filter, take};
use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::numeric::scan::{bitmap, bitmap_by_group, map_into};
use datafusion_outliers_kernels::rolling::window::Spread;
use datafusion_outliers_kernels::simd::vectorised;

use super::cells::Cell;
use crate::common::helpers::index_or_insert;
use crate::common::notices::{CallCounts, Finding};
use crate::common::types::{ColumnType, PrimitiveValues};
use crate::methods::univariate::rule::Scale;

/// The arguments of a call, evaluated for one batch.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub columns: &'a [ArrayRef],
    pub replacements: Option<&'a ArrayRef>,
    /// Each row's group. Without groups, all rows are in group 0.
    pub groups: Option<&'a [u32]>,
    /// The rows' groups for each column, in place of `groups`, if the columns have different keys.
    pub groups_by_column: Option<&'a [Option<ScalarBuffer<u32>>]>,
    /// The partition of these rows and the number of rows before them in it, if the fit was made on these very rows.
    pub gathered_at: Option<(usize, usize)>,
    /// The cells that hold a marker for a missing value, which a treatment must leave unchanged.
    pub markers: Option<&'a BooleanBuffer>,
    /// The counters for findings, or `None` if they will not be reported.
    pub counts: Option<&'a CallCounts>,
    pub cancellation: &'a CancellationToken,
}

impl<'a> Rows<'a> {
    /// Creates rows that are all in one group and whose findings are not counted.
    pub(crate) fn new(columns: &'a [ArrayRef], cancellation: &'a CancellationToken) -> Self {
        Self {
            columns,
            replacements: None,
            groups: None,
            groups_by_column: None,
            gathered_at: None,
            markers: None,
            counts: None,
            cancellation,
        }
    }

    /// Counts each row under the finding that `of_group` gives for its group, if any.
    pub(crate) fn count_findings(&self, subject: &str, of_group: impl Fn(usize) -> Option<Finding>) {
        let Some(counts) = self.counts else { return };
        let mut found: Vec<(Finding, usize)> = Vec::new();
        match self.groups {
            None => found.extend(of_group(0).map(|finding| (finding, self.columns[0].len()))),
            Some(groups) => {
                for finding in groups.iter().filter_map(|&group| of_group(group as usize)) {
                    let index = index_or_insert(&mut found, (finding, 0), |a, b| a.0 == b.0);
                    found[index].1 += 1;
                }
            }
        }
        found.into_iter().for_each(|(finding, rows)| counts.add(finding, subject, rows));
    }
}

/// The range of one column within which no value is flagged.
pub(crate) struct Inliers {
    /// The column's index among those of the call.
    pub column: usize,
    /// The lowest and the highest inlier, in the column's type.
    pub ends: ArrayRef,
    /// The flag of this column alone.
    pub flag: Box<dyn Transform>,
}

/// A fitted call, or a part of one, that computes one result for each row of a batch.
pub(crate) trait Transform: Send + Sync {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef>;

    /// Returns the outlying cells, if this is a rule's reason or its list of cells.
    fn cells(&self, _: &Rows) -> Result<Vec<Cell<'_>>> {
        Ok(Vec::new())
    }

    /// Returns the inliers of each column, if this is a flag that is false for a row of inliers, and that has nothing to
    /// report of such rows.
    fn inliers(&self) -> Option<Vec<Inliers>> {
        None
    }
}

pub(crate) fn to_bits(mut words: Vec<u64>, length: usize) -> BooleanBuffer {
    words.iter_mut().for_each(|word| *word = word.to_le());
    BooleanBuffer::new(Buffer::from_vec(words), 0, length)
}

/// Builds an array of scores that is NULL where `nulls` says so and where the score is NaN.
pub(crate) fn score_array(scores: Vec<f64>, nulls: Option<&NullBuffer>) -> ArrayRef {
    let scored = NullBuffer::new(to_bits(bitmap(&scores, |score| !score.is_nan()), scores.len()));
    let nulls = NullBuffer::union(nulls, Some(&scored)).filter(|nulls| nulls.null_count() > 0);
    Arc::new(Float64Array::new(scores.into(), nulls))
}

/// A transform that flags the values outside their group's interval of inliers.
pub(crate) struct Flag<T> {
    pub column: ColumnType,
    pub inliers: Vec<Interval<T>>,
}

impl<T: NativeNumeric> Flag<T> {
    fn outliers(&self, cells: &PrimitiveValues<T>, groups: Option<&[u32]>) -> BooleanBuffer {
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

impl<T: NativeNumeric> Transform for Flag<T> {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let outliers = self.outliers(&self.column.cells(&rows.columns[0])?, rows.groups);
        Ok(Arc::new(BooleanArray::new(outliers, None)))
    }

    fn inliers(&self) -> Option<Vec<Inliers>> {
        // The second entry is for unseen groups, so more than two mean that there are groups.
        let [Interval { lower, upper }, _] = self.inliers[..] else { return None };
        let ends = Interval::<T>::of(Bounds { lower: lower.real(), upper: upper.real() }.within(self.column.range()));
        let ends = self.column.array(PrimitiveValues { values: vec![ends.lower, ends.upper].into(), nulls: None });
        let flag = Box::new(Self { column: self.column.clone(), inliers: self.inliers.clone() });
        Some(vec![Inliers { column: 0, ends: ends.ok()?, flag }])
    }
}

/// A `Scale` converted to the column's native type. A factor of NaN marks a group without a fit.
#[derive(Clone, Copy)]
pub(crate) struct Scoring<T> {
    /// The ends of the range that scores 0, each as the nearest native value and the remainder.
    ends: [(T, f64); 2],
    factor: f64,
    spreads: [f64; 2],
}

impl<T: NativeNumeric> Scoring<T> {
    #[inline(always)]
    pub(crate) fn new(scale: Option<Scale>) -> Self {
        let Scale { zero, factor, spreads } = scale.unwrap_or(Scale::around(Scalar::ZERO, f64::NAN, 1.0));
        let lower = T::split(zero.lower);
        Self { ends: [lower, if zero.upper == zero.lower { lower } else { T::split(zero.upper) }], factor, spreads }
    }

    /// Creates a scoring that counts standard deviations from the mean, on both sides.
    #[inline(always)]
    pub(crate) fn of_spread(Spread { origin, to_mean, deviation }: Spread<T>) -> Self {
        Self { ends: [(origin, to_mean); 2], factor: 1.0, spreads: [deviation; 2] }
    }

    #[inline(always)]
    fn score(self, value: T) -> f64 {
        let [below, above] = self.ends.map(
            #[inline(always)]
            |(near, rest)| value.minus(near) - rest,
        );
        let (gap, spread) = select_unpredictable(below < 0.0, (below, self.spreads[0]), (above, self.spreads[1]));
        // At the center of a constant column the quotient would be 0 / 0.
        let inside = if value.partial_cmp(&value).is_some() { 0.0 * self.factor } else { f64::NAN };
        select_unpredictable((below < 0.0) | (above > 0.0), self.factor * gap / spread, inside)
    }

    /// Scores a value whose distance from the end on `side` may overflow a double.
    fn far_score(self, value: T, side: usize) -> f64 {
        let half = |value: T| value.minus(T::default()) / 2.0;
        let gap = half(value) - half(self.ends[side].0);
        if gap.abs() > f64::MAX / 4.0 { self.factor * gap / self.spreads[side] * 2.0 } else { self.score(value) }
    }
}

/// A transform that scores each value with the `Scoring` of its group.
pub(crate) struct Score<T> {
    pub column: ColumnType,
    pub scorings: Vec<Scoring<T>>,
    pub is_signed: bool,
}

impl<T: NativeNumeric> Transform for Score<T> {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let PrimitiveValues { values, nulls } = self.column.cells::<T>(&rows.columns[0])?;
        let scoring_of = |row: usize| self.scorings[rows.groups.map_or(0, |groups| groups[row] as usize)];
        let mut scores = Vec::new();
        if let Some(groups) = rows.groups {
            scores.resize(values.len(), 0.0);
            vectorised(
                #[inline(always)]
                || {
                    for ((score, &value), &group) in scores.iter_mut().zip(&values[..]).zip(groups) {
                        *score = self.scorings[group as usize].score(value);
                    }
                },
            );
        } else {
            let scoring = self.scorings[0];
            map_into(&values, &mut scores, move |value| scoring.score(value));
        }
        for row in to_bits(bitmap(&scores, f64::is_infinite), scores.len()).set_indices() {
            scores[row] = scoring_of(row).far_score(values[row], usize::from(scores[row] > 0.0));
        }
        if !self.is_signed {
            scores.iter_mut().for_each(|score| *score = score.abs());
        }
        Ok(score_array(scores, nulls.as_ref()))
    }
}

/// A transform that counts the rows of the groups that have a finding to report, and then applies `inner`.
pub(crate) struct WithFindings {
    pub column: String,
    /// The finding of each group, if it has one.
    pub findings: Vec<Option<Finding>>,
    pub inner: Box<dyn Transform>,
}

impl Transform for WithFindings {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        rows.count_findings(&self.column, |group| *self.findings.get(group)?);
        self.inner.apply(rows)
    }
}

/// A transform that caps outliers, imputes them or replaces them with NULL.
pub(crate) struct Treat<T> {
    pub flag: Flag<T>,
    /// The column's name, if the changed cells are to be counted.
    pub counted_as: Option<String>,
    /// The replacements for each group's low and high outliers. If this is `None`, outliers become NULL.
    pub substitutes: Option<Vec<[T; 2]>>,
}

impl<T: NativeNumeric> Treat<T> {
    fn count_markers(&self, cells: &PrimitiveValues<T>, kept: &BooleanBuffer, rows: &Rows) {
        let (Some(counts), Some(name)) = (rows.counts, &self.counted_as) else { return };
        let mut values: Vec<T> = kept.set_indices().map(|row| cells.values[row]).collect();
        values.sort_unstable_by(T::order);
        for equal in values.chunk_by(|a, b| a == b) {
            let value = equal[0].real().to_double(self.flag.column.scale());
            counts.add(Finding::MarkerKept, &format!("{}: {value}", quote_identifier(name)), equal.len());
        }
    }
}

impl<T: NativeNumeric> Transform for Treat<T> {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let column = &self.flag.column;
        let cells = column.cells::<T>(&rows.columns[0])?;
        let mut outliers = self.flag.outliers(&cells, rows.groups);
        if let Some(markers) = rows.markers {
            self.count_markers(&cells, &(&outliers & markers), rows);
            outliers = &outliers & &!markers;
        }
        let changed = outliers.count_set_bits();
        if let (Some(counts), Some(name)) = (rows.counts, &self.counted_as) {
            counts.add(Finding::Changed, name, changed);
        }
        if changed == 0 {
            return Ok(Arc::clone(&rows.columns[0]));
        }
        let Some(substitutes) = &self.substitutes else {
            let nulls = NullBuffer::union(cells.nulls.as_ref(), Some(&NullBuffer::new(!&outliers)));
            return column.array(PrimitiveValues { nulls, ..cells });
        };
        let (mut values, mut nulls) = (cells.values.to_vec(), cells.nulls);
        if let Some(replacements) = rows.replacements {
            // Only the replacements that are used are converted, so the others need not fit the column's type.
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
            for (index, row) in outliers.set_indices().enumerate() {
                values[row] = used.values[index];
                present.set_bit(row, used.is_valid(index));
            }
            nulls = NullBuffer::union(nulls.as_ref(), used.nulls.map(|_| NullBuffer::new(present.finish())).as_ref());
        } else {
            for row in outliers.set_indices() {
                let group = rows.groups.map_or(0, |groups| groups[row] as usize);
                values[row] = substitutes[group][usize::from(values[row] > self.flag.inliers[group].upper)];
            }
        }
        column.array(PrimitiveValues { values: values.into(), nulls })
    }
}

/// Gives every row its group's result.
pub(crate) struct PerGroup(pub ArrayRef);

impl Transform for PerGroup {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        let groups = rows.groups.map_or_else(|| vec![0; rows.columns[0].len()], <[u32]>::to_vec);
        Ok(take(&self.0, &UInt32Array::from(groups), None)?)
    }
}
