//! What a summary reports of one group of one column.

use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use serde::{Deserialize, Serialize};

use super::request::ColumnFit;
use crate::common::types::ColumnType;
use crate::methods::univariate::describe::Description;

/// The counts of a group's cells that are excluded from the fit.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct ExcludedCounts {
    pub missing: u64,
    /// The number of values that are negative infinity or below the known minimum. `above` counts the other end.
    pub below: u64,
    pub above: u64,
}

impl ExcludedCounts {
    /// Returns how many of these cells are outliers on each side. An excluded value is infinite or beyond a limit, so it
    /// is one if that side has a bound.
    fn beyond(self, inliers: Bounds) -> [u64; 2] {
        [
            self.below * u64::from(inliers.lower > Scalar::NEG_INFINITY),
            self.above * u64::from(inliers.upper < Scalar::INFINITY),
        ]
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { missing: self.missing + other.missing, below: self.below + other.below, above: self.above + other.above }
    }
}

/// The summary of one group of one column: either its descriptive statistics or a rule's results for it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ColumnSummary {
    pub left_out: ExcludedCounts,
    /// It is boxed, since it is most of the size and half of all summaries have none.
    pub description: Option<Box<Description>>,
    pub bounds: Option<Bounds>,
    pub fences_meet: bool,
    /// The numbers of outliers below and above the inliers.
    pub outliers: [u64; 2],
    pub mean_of_inliers: Option<Scalar>,
    /// The number of finite values, which only a tally has.
    pub finite: u64,
}

impl ColumnSummary {
    pub(crate) fn describe(stats: &mut dyn ColumnStats, left_out: ExcludedCounts) -> StatResult<Self> {
        Ok(Self { left_out, description: Description::of(stats)?.map(Box::new), ..Self::default() })
    }

    /// Summarises one field of a stored model's verdicts. Its bounds are the lowest and the highest value.
    pub(crate) fn tally(stats: &mut dyn ColumnStats, left_out: ExcludedCounts) -> StatResult<Self> {
        let finite = Some(stats.moments(Bounds::ALL)?).filter(|moments| moments.count > 0);
        let ends = [
            (left_out.below > 0).then_some(Scalar::NEG_INFINITY),
            finite.map(|moments| moments.min),
            finite.map(|moments| moments.max),
            (left_out.above > 0).then_some(Scalar::INFINITY),
        ];
        let ends = || ends.into_iter().flatten();
        Ok(Self {
            bounds: ends().next().zip(ends().next_back()).map(|(lower, upper)| Bounds { lower, upper }),
            outliers: [left_out.below, left_out.above],
            mean_of_inliers: finite.map(|moments| moments.mean()),
            finite: finite.map_or(0, |moments| moments.count),
            left_out,
            ..Self::default()
        })
    }

    /// Combines the tallies of the three fields of a verdict. The result has bounds only if all rows had the same.
    pub(crate) fn of_verdicts([marked, lower, upper]: [&Self; 3], column: &ColumnType) -> Self {
        let in_steps = |value: Scalar| value.moved(0, (!column.is_float()).then(|| column.scale()));
        let only = |tally: &Self| tally.bounds.filter(|ends| ends.lower == ends.upper).map(|ends| in_steps(ends.lower));
        Self {
            bounds: only(lower).zip(only(upper)).map(|(lower, upper)| Bounds { lower, upper }),
            mean_of_inliers: marked.mean_of_inliers.map(in_steps),
            ..marked.clone()
        }
    }

    /// Counts the outliers without telling the sides apart, so only the sum of `outliers` has a meaning.
    pub(crate) fn count(
        request: &ColumnFit,
        stats: &mut dyn ColumnStats,
        left_out: ExcludedCounts,
    ) -> StatResult<Self> {
        let inliers = request.inliers(&request.learn(stats)?);
        let [low, high] = left_out.beyond(inliers);
        Ok(Self { outliers: [low, stats.count() - stats.count_in(inliers)? + high], ..Self::default() })
    }

    pub(crate) fn judge(
        request: &ColumnFit,
        stats: &mut dyn ColumnStats,
        left_out: ExcludedCounts,
    ) -> StatResult<Self> {
        let learned = request.learn(stats)?;
        let inliers = request.inliers(&learned);
        let (below, moments) = (stats.count_in(Bounds::below(inliers.lower)), stats.moments(inliers));
        let (below, moments) = (below?, moments?);
        let [excluded_low, excluded_high] = left_out.beyond(inliers);
        Ok(Self {
            bounds: request.sides.bounds(&learned),
            fences_meet: learned.fit.is_some_and(|fit| request.has_no_spread(&fit)),
            outliers: [below + excluded_low, stats.count() - below - moments.count + excluded_high],
            mean_of_inliers: (moments.count > 0).then(|| moments.mean()),
            ..Self::default()
        })
    }
}
