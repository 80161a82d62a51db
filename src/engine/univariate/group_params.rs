//! The fitted parameters of each group, stored in the form that the transform reads fastest.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::StructArray;
use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Rounding, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use serde::{Deserialize, Serialize};

use super::column_summary::{ColumnSummary, ExcludedCounts};
use super::markers::MarkerValues;
use super::request::{ColumnFit, FitOutput, FittedRule, TailAndLimits, Treatment};
use crate::common::notices::Finding;
use crate::common::types::{ColumnType, Unit};
use crate::engine::stored::save::StoredColumnFit;
use crate::engine::transform::column::{Flag, PerGroup, Score, Scoring, Transform, Treat, WithFindings};
use crate::methods::univariate::column_selection::excluded_by_values;
use crate::methods::univariate::describe::markers;
use crate::methods::univariate::rule::Fit;

/// The parameters of one `ColumnFit`. Its `task` decides which vectors are filled, each with an entry for every group.
pub(crate) struct GroupParams<T> {
    everything: Interval<T>,
    inliers: Vec<Interval<T>>,
    /// The replacements for the values below the inliers and for those above them.
    substitutes: Vec<[T; 2]>,
    scorings: Vec<Scoring<T>>,
    bounds: Vec<Option<Bounds>>,
    statistics: Vec<Option<Scalar>>,
    findings: Vec<Option<Finding>>,
    /// The results that need no conversion to the native type.
    fitted: FittedColumn,
}

/// The results of all of one call's requests for one of its columns.
#[derive(Default)]
pub(crate) struct FittedColumn {
    /// One transform for each request that gives a result for each row, in the order of the requests.
    pub transforms: Vec<Box<dyn Transform>>,
    pub sides: Option<TailAndLimits>,
    /// The fits for a stored model, and the markers.
    pub learned: StoredColumnFit,
    /// The two halves of a summary, each with an entry for every group.
    pub described: Vec<ColumnSummary>,
    pub judged: Vec<ColumnSummary>,
    /// What a summary notes of each group besides, such as the seasons of a time series. The list may be empty.
    pub notes: Vec<String>,
    /// The reason why the column is not a measurement, if it was excluded.
    pub excluded_reason: Option<String>,
}

impl FittedColumn {
    /// Adds the results of later groups, or of another request.
    pub(crate) fn append(&mut self, later: Self) {
        self.transforms.extend(later.transforms);
        self.sides = self.sides.or(later.sides);
        self.learned.groups.extend(later.learned.groups);
        self.learned.pooled = self.learned.pooled.or(later.learned.pooled);
        let (markers, more) = (&mut self.learned.markers, later.learned.markers);
        markers.by_group.extend(more.by_group);
        markers.pooled = [0, 1].map(|end| markers.pooled[end].or(more.pooled[end]));
        for (own, mut more) in [(&mut self.described, later.described), (&mut self.judged, later.judged)] {
            // With a million groups, a copy into an empty list would double the peak of memory.
            if own.is_empty() { *own = more } else { own.append(&mut more) }
        }
        self.excluded_reason = self.excluded_reason.take().or(later.excluded_reason);
    }

    /// Returns the transforms, wrapped so that they leave the column's missing-value markers unchanged.
    pub(crate) fn into_transforms(self, column: &ColumnType) -> Vec<Box<dyn Transform>> {
        let limits = self.sides.map_or(Bounds::ALL, |sides| sides.limits);
        self.transforms.into_iter().map(|transform| self.learned.markers.protect(column, limits, transform)).collect()
    }
}

impl<T: NativeNumeric> Default for GroupParams<T> {
    fn default() -> Self {
        Self {
            everything: Interval::of(Bounds::ALL),
            inliers: Vec::new(),
            substitutes: Vec::new(),
            scorings: Vec::new(),
            bounds: Vec::new(),
            statistics: Vec::new(),
            findings: Vec::new(),
            fitted: FittedColumn::default(),
        }
    }
}

/// The result of one request for one group.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one for each group, and a box would allocate for each")]
pub(crate) enum GroupResult {
    Learned(FittedRule),
    Statistic(Option<Scalar>),
    Summary(ColumnSummary),
    Markers(MarkerValues),
    Excluded(Option<String>),
}

impl GroupResult {
    pub(crate) fn of(request: &ColumnFit, stats: &mut dyn ColumnStats, left_out: ExcludedCounts) -> StatResult<Self> {
        Ok(match request.task {
            FitOutput::Statistic => Self::Statistic(request.compute(stats)?),
            FitOutput::Choose => Self::Excluded(excluded_by_values(stats, &request.candidate())?),
            FitOutput::Markers => Self::Markers(markers(stats)?.map(|marker| Some(marker?.value))),
            FitOutput::Describe => Self::Summary(ColumnSummary::describe(stats, left_out)?),
            FitOutput::Judge => Self::Summary(ColumnSummary::judge(request, stats, left_out)?),
            FitOutput::Count => Self::Summary(ColumnSummary::count(request, stats, left_out)?),
            FitOutput::Tally => Self::Summary(ColumnSummary::tally(stats, left_out)?),
            _ => Self::Learned(request.learn(stats)?),
        })
    }
}

/// Returns the result of each request. It evaluates all of them even if one is still pending, so that the statistics
/// that they need are computed in the same pass.
pub(crate) fn outcomes(
    requests: &[ColumnFit],
    stats: &mut dyn ColumnStats,
    left_out: ExcludedCounts,
) -> StatResult<Vec<GroupResult>> {
    requests.iter().map(|request| GroupResult::of(request, stats, left_out)).collect::<Vec<_>>().into_iter().collect()
}

/// A collector of one request's results, which receives the groups in order.
pub(crate) trait GroupSink: Default + Send {
    fn add(&mut self, request: &ColumnFit, outcome: &GroupResult);

    fn append(&mut self, later: Self);
}

impl<T: NativeNumeric> GroupSink for GroupParams<T> {
    fn add(&mut self, request: &ColumnFit, outcome: &GroupResult) {
        match outcome {
            GroupResult::Learned(learned) => self.add_with_finding(request, learned, request.finding::<T>(learned)),
            GroupResult::Markers(markers) if request.is_pooled => self.fitted.learned.markers.pooled = *markers,
            GroupResult::Markers(markers) => self.fitted.learned.markers.by_group.push(*markers),
            GroupResult::Statistic(statistic) => self.add_statistic(*statistic),
            GroupResult::Summary(column_summary) if request.task == FitOutput::Describe => {
                self.fitted.described.push(column_summary.clone())
            }
            GroupResult::Summary(column_summary) => self.fitted.judged.push(column_summary.clone()),
            GroupResult::Excluded(reason) => self.fitted.excluded_reason.clone_from(reason),
        }
    }

    fn append(&mut self, later: Self) {
        self.inliers.extend(later.inliers);
        self.substitutes.extend(later.substitutes);
        self.scorings.extend(later.scorings);
        self.bounds.extend(later.bounds);
        self.statistics.extend(later.statistics);
        self.fitted.append(later.fitted);
        self.findings.extend(later.findings);
    }
}

impl<T: NativeNumeric> GroupParams<T> {
    pub(crate) fn add_statistic(&mut self, statistic: Option<Scalar>) {
        self.statistics.push(statistic);
    }

    #[inline(always)]
    pub(crate) fn add_scoring(&mut self, scoring: Scoring<T>) {
        self.scorings.push(scoring);
    }

    /// Adds `groups` groups in which nothing is an outlier. The request must be a flag or a treatment.
    #[inline(always)]
    pub(crate) fn add_untouched(&mut self, request: &ColumnFit, groups: usize) {
        self.inliers.extend(repeat_n(self.everything, groups));
        if request.task != FitOutput::Flag {
            self.substitutes.extend(repeat_n([T::default(); 2], groups));
        }
    }

    /// Adds a group in which every value is an outlier. The request must be a flag.
    pub(crate) fn add_flagged(&mut self) {
        self.inliers.push(Interval::EMPTY);
    }

    /// Adds a group whose rows are counted under `finding` when the transform is applied to them.
    pub(crate) fn add_with_finding(&mut self, request: &ColumnFit, learned: &FittedRule, finding: Option<Finding>) {
        self.add_group(request, Some(learned));
        self.findings.push(finding);
    }

    /// Adds a group. If `learned` is `None`, nothing in it is scored, flagged or treated.
    pub(crate) fn add_group(&mut self, request: &ColumnFit, learned: Option<&FittedRule>) {
        // A model keeps every fit, so that applying it can tell why a group is left alone.
        let skips_flat_groups = request.skips_flat_groups && request.task != FitOutput::Learn;
        let counts = |fit: &Fit| !(skips_flat_groups && request.has_no_spread(fit));
        let learned = learned.map(|learned| FittedRule { fit: learned.fit.filter(counts), ..*learned });
        let learned = learned.as_ref();
        match request.task {
            FitOutput::Flag => {
                self.inliers.push(Interval::of(learned.map_or(Bounds::ALL, |learned| request.inliers(learned))));
            }
            FitOutput::Score { .. } => {
                self.add_scoring(Scoring::new(learned.and_then(|learned| learned.fit).map(|fit| request.scale(fit))))
            }
            FitOutput::Cap | FitOutput::Null | FitOutput::Impute => {
                let untouched = Treatment { kept: Bounds::ALL, fill: None };
                let Treatment { kept, fill } = learned.map_or(untouched, |learned| request.treatment::<T>(learned));
                // The mean of integer inliers rounds to an integer that is an inlier too.
                let (kept, fill) = (Interval::<T>::of(kept), fill.map(|fill| T::rounded(fill, Rounding::Nearest)));
                self.inliers.push(kept);
                self.substitutes.push(fill.map_or([kept.lower, kept.upper], |fill| [fill; 2]));
            }
            FitOutput::Bounds => self.bounds.push(learned.and_then(|learned| request.sides.bounds(learned))),
            FitOutput::Statistic => self.statistics.push(None),
            FitOutput::Learn if request.is_pooled => {
                self.fitted.learned.pooled = self.fitted.learned.pooled.or(learned.copied())
            }
            FitOutput::Learn => self.fitted.learned.groups.extend(learned),
            FitOutput::Choose
            | FitOutput::Markers
            | FitOutput::Describe
            | FitOutput::Judge
            | FitOutput::Tally
            | FitOutput::Count => {}
        }
    }

    /// Builds the fitted column, after adding one last group for the keys that the fit never saw.
    pub(crate) fn finish(mut self, request: &ColumnFit) -> Result<FittedColumn> {
        self.add_group(request, None);
        let (column, task) = (request.column.kind.clone(), request.task);
        let mut transform: Box<dyn Transform> = match task {
            FitOutput::Markers
            | FitOutput::Describe
            | FitOutput::Judge
            | FitOutput::Tally
            | FitOutput::Count
            | FitOutput::Choose => {
                return Ok(self.fitted);
            }
            FitOutput::Learn => return Ok(FittedColumn { sides: Some(request.sides), ..self.fitted }),
            FitOutput::Flag => Box::new(Flag { column, inliers: self.inliers }),
            FitOutput::Score { is_signed } => Box::new(Score { column, scorings: self.scorings, is_signed }),
            FitOutput::Cap | FitOutput::Null | FitOutput::Impute => {
                let substitutes = (task != FitOutput::Null).then_some(self.substitutes);
                let counted_as = request.is_of_table.then(|| request.column.name.clone());
                Box::new(Treat { flag: Flag { column, inliers: self.inliers }, counted_as, substitutes })
            }
            FitOutput::Bounds => {
                let side = |of: fn(Bounds) -> Scalar, inward| {
                    column.measures(
                        &self.bounds.iter().map(|bounds| bounds.map(of)).collect::<Vec<_>>(),
                        Unit::Point,
                        inward,
                    )
                };
                let sides =
                    vec![side(|bounds| bounds.lower, Rounding::Up)?, side(|bounds| bounds.upper, Rounding::Down)?];
                let nulls = self.bounds.iter().map(Option::is_some).collect();
                Box::new(PerGroup(Arc::new(StructArray::try_new(request.column.bounds_fields(), sides, Some(nulls))?)))
            }
            FitOutput::Statistic => {
                let unit = request.statistic.map_or(Unit::Ratio, |statistic| statistic.unit);
                Box::new(PerGroup(column.measures(&self.statistics, unit, Rounding::Nearest)?))
            }
        };
        // Bounds need no finding, because they show by themselves that there is no fit.
        if task != FitOutput::Bounds && self.findings.iter().any(Option::is_some) {
            transform = Box::new(WithFindings {
                column: request.column.name.clone(),
                findings: self.findings,
                inner: transform,
            });
        }
        Ok(FittedColumn { transforms: vec![transform], sides: Some(request.sides), ..self.fitted })
    }
}
