//! What a request keeps of each group, in the form that its output reads fastest.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::StructArray;
use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::{Interval, Value};
use datafusion_outliers_kernels::numeric::scalar::{Real, Rounding, Span};
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts};
use serde::{Deserialize, Serialize};

use super::column_summary::{LeftOut, Survey};
use super::markers::MarkerValues;
use super::request::{Learned, Request, Sides, Task, Treatment};
use crate::common::notices::Finding;
use crate::common::types::ColumnType;
use crate::engine::stored::save::LearnedColumn;
use crate::engine::transform::column::{Apply, Flag, PerGroup, Score, Scoring, Treat, WithFindings};
use crate::methods::univariate::column_selection::ruled_out_by_values;
use crate::methods::univariate::describe::markers;
use crate::methods::univariate::rule::Fit;
use crate::methods::univariate::statistics::Unit;

/// A request's task fills some of these, each with an entry for every group.
pub struct Table<T> {
    everything: Interval<T>,
    inliers: Vec<Interval<T>>,
    /// What replaces the values below the inliers, and those above.
    substitutes: Vec<[T; 2]>,
    scorings: Vec<Scoring<T>>,
    bounds: Vec<Option<Span>>,
    statistics: Vec<Option<Real>>,
    findings: Vec<Option<Finding>>,
    /// What needs no conversion goes straight here.
    fitted: FittedColumn,
}

/// What the requests of one call have made of one of its columns.
#[derive(Default)]
pub struct FittedColumn {
    /// One for each request that gives a result for each row, in the order of the requests.
    pub appliers: Vec<Box<dyn Apply>>,
    pub sides: Option<Sides>,
    /// The fits for a stored model, and the markers.
    pub learned: LearnedColumn,
    /// The two halves of a summary, each with an entry for every group.
    pub described: Vec<Survey>,
    pub judged: Vec<Survey>,
    /// Why the column is no measurement.
    pub ruled_out: Option<String>,
}

impl FittedColumn {
    /// Adds the results of later groups, or of another request.
    pub fn append(&mut self, later: Self) {
        self.appliers.extend(later.appliers);
        self.sides = self.sides.or(later.sides);
        self.learned.groups.extend(later.learned.groups);
        self.learned.pooled = self.learned.pooled.or(later.learned.pooled);
        let (markers, more) = (&mut self.learned.markers, later.learned.markers);
        markers.by_group.extend(more.by_group);
        markers.pooled = [0, 1].map(|end| markers.pooled[end].or(more.pooled[end]));
        self.described.extend(later.described);
        self.judged.extend(later.judged);
        self.ruled_out = self.ruled_out.take().or(later.ruled_out);
    }

    /// Gives the appliers, made to leave the column's markers alone.
    pub fn into_appliers(self, column: &ColumnType) -> Vec<Box<dyn Apply>> {
        let limits = self.sides.map_or(Span::ALL, |sides| sides.limits);
        self.appliers.into_iter().map(|applier| self.learned.markers.protect(column, limits, applier)).collect()
    }
}

impl<T: Value> Default for Table<T> {
    fn default() -> Self {
        Self {
            everything: Interval::of(Span::ALL),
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

/// What a request has learned of one group.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one for each group, and a box would allocate for each")]
pub enum Outcome {
    Learned(Learned),
    Statistic(Option<Real>),
    Survey(Survey),
    Markers(MarkerValues),
    RuledOut(Option<String>),
}

impl Outcome {
    pub fn of(request: &Request, facts: &mut dyn Facts, left_out: LeftOut) -> Asked<Self> {
        Ok(match request.task {
            Task::Statistic => Self::Statistic(request.compute(facts)?),
            Task::Choose => Self::RuledOut(ruled_out_by_values(facts, request.column.kind.precision())?),
            Task::Markers => Self::Markers(markers(facts)?.map(|marker| Some(marker?.value))),
            Task::Describe => Self::Survey(Survey::describe(facts, left_out)?),
            Task::Judge => Self::Survey(Survey::judge(request, facts, left_out)?),
            _ => Self::Learned(request.learn(facts)?),
        })
    }
}

/// Lets every request ask, even after one is pending, so that their questions share a round.
pub fn outcomes(requests: &[Request], facts: &mut dyn Facts, left_out: LeftOut) -> Asked<Vec<Outcome>> {
    requests.iter().map(|request| Outcome::of(request, facts, left_out)).collect::<Vec<_>>().into_iter().collect()
}

/// Takes a request's outcome for one group after another.
pub trait Ledger: Default + Send {
    fn add(&mut self, request: &Request, outcome: &Outcome);

    fn append(&mut self, later: Self);
}

impl<T: Value> Ledger for Table<T> {
    fn add(&mut self, request: &Request, outcome: &Outcome) {
        match outcome {
            Outcome::Learned(learned) => self.add_with_finding(request, learned, request.finding::<T>(learned)),
            Outcome::Markers(markers) if request.is_pooled => self.fitted.learned.markers.pooled = *markers,
            Outcome::Markers(markers) => self.fitted.learned.markers.by_group.push(*markers),
            Outcome::Statistic(statistic) => self.add_statistic(*statistic),
            Outcome::Survey(survey) if request.task == Task::Describe => self.fitted.described.push(*survey),
            Outcome::Survey(survey) => self.fitted.judged.push(*survey),
            Outcome::RuledOut(reason) => self.fitted.ruled_out.clone_from(reason),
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

impl<T: Value> Table<T> {
    pub fn add_statistic(&mut self, statistic: Option<Real>) {
        self.statistics.push(statistic);
    }

    #[inline(always)]
    pub fn add_scoring(&mut self, scoring: Scoring<T>) {
        self.scorings.push(scoring);
    }

    /// For a flag or a treatment: groups in which nothing is an outlier.
    #[inline(always)]
    pub fn add_untouched(&mut self, request: &Request, groups: usize) {
        self.inliers.extend(repeat_n(self.everything, groups));
        if request.task != Task::Flag {
            self.substitutes.extend(repeat_n([T::default(); 2], groups));
        }
    }

    /// For a flag: a group in which everything is an outlier.
    pub fn add_flagged(&mut self) {
        self.inliers.push(Interval::EMPTY);
    }

    /// Adds a group whose rows are counted under `finding` when they are judged.
    pub fn add_with_finding(&mut self, request: &Request, learned: &Learned, finding: Option<Finding>) {
        self.add_group(request, Some(learned));
        self.findings.push(finding);
    }

    /// Without `learned`, a group in which nothing is scored, flagged or treated.
    pub fn add_group(&mut self, request: &Request, learned: Option<&Learned>) {
        let counts = |fit: &Fit| !(request.skips_flat_groups && request.has_no_spread(fit));
        let learned = learned.map(|learned| Learned { fit: learned.fit.filter(counts), ..*learned });
        let learned = learned.as_ref();
        match request.task {
            Task::Flag => {
                self.inliers.push(Interval::of(learned.map_or(Span::ALL, |learned| request.inliers(learned))));
            }
            Task::Score { .. } => {
                self.add_scoring(Scoring::new(learned.and_then(|learned| learned.fit).map(|fit| request.scale(fit))))
            }
            Task::Cap | Task::Null | Task::Impute => {
                let untouched = Treatment { kept: Span::ALL, fill: None };
                let Treatment { kept, fill } = learned.map_or(untouched, |learned| request.treatment::<T>(learned));
                // The mean of whole numbers that are kept rounds to one that is kept.
                let (kept, fill) = (Interval::<T>::of(kept), fill.map(|fill| T::rounded(fill, Rounding::Nearest)));
                self.inliers.push(kept);
                self.substitutes.push(fill.map_or([kept.lower, kept.upper], |fill| [fill; 2]));
            }
            Task::Bounds => self.bounds.push(learned.and_then(|learned| request.bounds(learned))),
            Task::Statistic => self.statistics.push(None),
            Task::Learn if request.is_pooled => {
                self.fitted.learned.pooled = self.fitted.learned.pooled.or(learned.copied())
            }
            Task::Learn => self.fitted.learned.groups.extend(learned),
            Task::Choose | Task::Markers | Task::Describe | Task::Judge => {}
        }
    }

    /// Adds a group after the last, for the keys that the fit never saw.
    pub fn finish(mut self, request: &Request) -> Result<FittedColumn> {
        self.add_group(request, None);
        let (column, task) = (request.column.kind.clone(), request.task);
        let mut applier: Box<dyn Apply> = match task {
            Task::Markers | Task::Describe | Task::Judge | Task::Choose => return Ok(self.fitted),
            Task::Learn => return Ok(FittedColumn { sides: Some(request.sides), ..self.fitted }),
            Task::Flag => Box::new(Flag { column, inliers: self.inliers }),
            Task::Score { is_signed } => Box::new(Score { column, scorings: self.scorings, is_signed }),
            Task::Cap | Task::Null | Task::Impute => {
                let substitutes = (task != Task::Null).then_some(self.substitutes);
                let counted_as = request.is_of_table.then(|| request.column.name.clone());
                Box::new(Treat { flag: Flag { column, inliers: self.inliers }, counted_as, substitutes })
            }
            Task::Bounds => {
                let side = |of: fn(Span) -> Real, inward| {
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
            Task::Statistic => {
                let unit = request.statistic.map_or(Unit::Ratio, |statistic| statistic.unit);
                Box::new(PerGroup(column.measures(&self.statistics, unit, Rounding::Nearest)?))
            }
        };
        // Bounds show by themselves that there is no fit.
        if task != Task::Bounds && self.findings.iter().any(Option::is_some) {
            applier =
                Box::new(WithFindings { column: request.column.name.clone(), findings: self.findings, inner: applier });
        }
        Ok(FittedColumn { appliers: vec![applier], sides: Some(request.sides), ..self.fitted })
    }
}
