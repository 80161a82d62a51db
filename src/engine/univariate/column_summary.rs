//! What a summary reports of one group of one column.

use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use serde::{Deserialize, Serialize};

use super::request::ColumnFit;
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
    pub(crate) fn plus(self, other: Self) -> Self {
        Self { missing: self.missing + other.missing, below: self.below + other.below, above: self.above + other.above }
    }
}

/// The summary of one group of one column: either its descriptive statistics or a rule's results for it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct ColumnSummary {
    pub left_out: ExcludedCounts,
    pub description: Option<Description>,
    pub bounds: Option<Bounds>,
    pub fences_meet: bool,
    /// The numbers of outliers below and above the inliers.
    pub outliers: [u64; 2],
    pub mean_of_inliers: Option<Scalar>,
}

impl ColumnSummary {
    pub(crate) fn describe(stats: &mut dyn ColumnStats, left_out: ExcludedCounts) -> StatResult<Self> {
        Ok(Self { left_out, description: Description::of(stats)?, ..Self::default() })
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
        // An excluded value is infinite or beyond a limit, so it is an outlier if that side has a finite bound.
        let beyond = |bound: Scalar, count: u64| if bound.float().is_finite() { count } else { 0 };
        Ok(Self {
            bounds: request.bounds(&learned),
            fences_meet: learned.fit.is_some_and(|fit| request.has_no_spread(&fit)),
            outliers: [
                below + beyond(inliers.lower, left_out.below),
                stats.count() - below - moments.count + beyond(inliers.upper, left_out.above),
            ],
            mean_of_inliers: (moments.count > 0).then(|| moments.mean()),
            ..Self::default()
        })
    }
}
