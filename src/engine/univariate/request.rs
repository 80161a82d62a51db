//! One output of a rule for one column: what it learns from a group of values, and makes of that.

use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::{Interval, Value};
use datafusion_outliers_kernels::numeric::scalar::{Real, Span};
use datafusion_outliers_kernels::stats::column_stats::{Asked, Facts};
use serde::{Deserialize, Serialize};

use crate::catalog::functions::{Output, Subject};
use crate::catalog::settings::Settings;
use crate::common::notices::Finding;
use crate::common::types::with_lane;
use crate::engine::spec::{Column, Spec};
use crate::methods::choices::{Fill, Tail};
use crate::methods::method::{Kind, Method};
use crate::methods::options::{EXCLUDE_CURRENT, MAX, MIN, MIN_ROWS, MIN_VALUES, Opt, Setting, TAIL, WITH};
use crate::methods::univariate::noise::beyond_noise;
use crate::methods::univariate::rule::{Fit, Needs, Scale};
use crate::methods::univariate::statistics::Statistic;

#[derive(Clone, Debug)]
pub struct Request {
    pub task: Task,
    /// Whether only the known limits apply to a group whose fences meet.
    pub skips_flat_groups: bool,
    /// Whether it is fitted on all groups together, even though the call has `by`.
    pub is_pooled: bool,
    /// Whether the rows that are judged are just those that were learned from, which bounds their z-scores.
    pub judges_own_rows: bool,
    /// Whether it is part of a table function, which says how many cells it changed.
    pub is_of_table: bool,
    /// Whether it is one of the three requests that make up a reason.
    pub is_of_reason: bool,
    pub column: Column,
    /// The index of that column among those of the call.
    pub column_index: usize,
    pub statistic: Option<&'static Statistic>,
    pub sides: Sides,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Flag,
    Score {
        is_signed: bool,
    },
    Cap,
    Null,
    Impute,
    Bounds,
    Statistic,
    /// All that a stored model needs.
    Learn,
    /// Whether the whole column is a measurement.
    Choose,
    /// Which values look like markers for a missing one.
    Markers,
    /// The two halves of a summary: of all values, and of the rule's verdicts.
    Describe,
    Judge,
}

impl Task {
    pub fn touches_only_outliers(self) -> bool {
        matches!(self, Self::Flag | Self::Cap | Self::Null | Self::Impute)
    }
}

/// What the user said of a column's ends.
#[derive(Clone, Copy, Debug)]
pub struct Sides {
    /// Whether the lower fence counts, and the upper.
    pub watched: [bool; 2],
    /// The known limits, or infinities.
    pub limits: Span,
}

/// All that a rule keeps of one group of one column.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Learned {
    pub fit: Option<Fit>,
    /// Of the inliers, and of all values within the known limits. Only those that were asked for.
    pub centers: [Centers; 2],
    /// How many values were learned from. Models of format version 1 do not say.
    pub rows: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Centers {
    pub median: Option<Real>,
    pub mean: Option<Real>,
}

/// What a treatment does to one group.
pub struct Treatment {
    pub kept: Span,
    /// Replaces the other values. Without it they are clipped to `kept`.
    pub fill: Option<Real>,
}

impl Request {
    /// With the tail and the limits that the call gives, or else with those of a stored model.
    pub fn new(spec: &Spec, column_index: usize, task: Task, stored: Option<Sides>) -> Result<Self> {
        let (Spec { function, settings, .. }, column) = (spec, &spec.columns[column_index]);
        let limit = |option: &Opt, open: Real| match settings.given(option) {
            Some(setting @ Setting::Limit(value)) => column.kind.point(value).map_or_else(
                || {
                    let wanted = if column.kind.is_temporal() {
                        format!("a {} value", column.kind.declared())
                    } else {
                        "a number".into()
                    };
                    function.refuse(format!(
                        "{} = {setting} is not allowed for the column {}. Give {wanted}",
                        option.name, column.name
                    ))
                },
                Ok,
            ),
            _ => Ok(open),
        };
        let limits = Span { lower: limit(&MIN, Real::NEG_INFINITY)?, upper: limit(&MAX, Real::INFINITY)? };
        let sides = stored.unwrap_or(Sides {
            watched: [Tail::Upper, Tail::Lower].map(|other| settings.choice(&TAIL) != Some(other)),
            limits,
        });
        let given = || {
            let given =
                [&MIN, &MAX].map(|limit| settings.given(limit).map(|value| format!("{} = {value}", limit.name)));
            given
                .into_iter()
                .flatten()
                .reduce(|min, max| format!("{min}, {max}"))
                .unwrap_or("the model's min and max".into())
        };
        if sides.limits.lower > sides.limits.upper {
            return function.refuse(format!("min must not be above max, but got {}", given()));
        }
        let possible = sides.limits.within(column.kind.range());
        if matches!(task, Task::Cap | Task::Impute)
            && with_lane!(column.kind.lane, T => Interval::<T>::of(possible).is_empty())
        {
            let (name, data_type) = (&column.name, column.kind.declared());
            return function.refuse(format!(
                "no {data_type} value lies within {}. Widen the limits, or write CAST({name} AS DOUBLE)",
                given()
            ));
        }
        let statistic = if let Subject::Statistic(statistic) = function.subject { Some(statistic) } else { None };
        let sides = if matches!(task, Task::Describe | Task::Choose | Task::Markers) {
            Sides { limits: Span::ALL, ..sides }
        } else {
            sides
        };
        Ok(Self {
            task,
            skips_flat_groups: spec.chooses_columns,
            is_pooled: task == Task::Choose,
            judges_own_rows: stored.is_none() && !settings.is_true(&EXCLUDE_CURRENT),
            is_of_table: function.table.is_some(),
            is_of_reason: function.output == Output::Reason,
            column: column.clone(),
            column_index,
            statistic,
            sides,
            settings: settings.clone(),
        })
    }

    pub fn needs(&self) -> Needs {
        match self.settings.method {
            _ if let Some(statistic) = self.statistic => statistic.needs,
            _ if matches!(self.task, Task::Choose | Task::Markers) => Needs::Values,
            Some(method) if method.holds_rows() && method.is_rule() => Needs::Sorted,
            _ if matches!(self.task, Task::Describe | Task::Judge) => Needs::Values,
            Some(Method { kind: Kind::Rule { needs, .. }, .. })
                if !self.wants(Fill::Median) && !self.wants(Fill::Mean) =>
            {
                *needs
            }
            _ => Needs::Values,
        }
    }

    /// Whether no value affects the fit, as with known limits.
    pub fn is_blind(&self) -> bool {
        self.needs() == Needs::Count
    }

    /// Whether the inliers' `median` or `mean` is needed.
    fn wants(&self, center: Fill) -> bool {
        self.task == Task::Learn || (self.task == Task::Impute && self.settings.choice(&WITH) == Some(center))
    }

    pub fn fewest_values(&self) -> u64 {
        match self.settings.method {
            Some(Method { kind: Kind::Rule { needs: Needs::Count, .. }, .. }) => 0,
            _ => self.settings.whole(if self.statistic.is_some() { &MIN_VALUES } else { &MIN_ROWS }),
        }
    }

    pub fn learn(&self, facts: &mut dyn Facts) -> Asked<Learned> {
        let fit = match self.settings.method {
            Some(Method { kind: Kind::Rule { fit, .. }, .. }) if facts.count() >= self.fewest_values() => {
                fit(&self.settings, facts)?
            }
            _ => None,
        };
        self.with_centers(fit, facts)
    }

    #[inline(always)]
    pub fn with_centers(&self, fit: Option<Fit>, facts: &mut dyn Facts) -> Asked<Learned> {
        if !matches!(self.task, Task::Learn | Task::Impute) {
            return Ok(Learned { fit, rows: Some(facts.count()), ..Learned::default() });
        }
        let limits = Some(self.sides.limits).filter(|&limits| limits != Span::ALL);
        let centers = [fit.map(|fit| self.sided(fit.fences)), limits]
            .map(|span| span.map_or(Ok(Centers::default()), |span| self.centers(facts, span)));
        let [of_inliers, within_limits] = centers;
        Ok(Learned { fit, centers: [of_inliers?, within_limits?], rows: Some(facts.count()) })
    }

    fn centers(&self, facts: &mut dyn Facts, span: Span) -> Asked<Centers> {
        let moments = self.wants(Fill::Mean).then(|| facts.moments(span));
        let median =
            match self.wants(Fill::Median).then(|| (facts.count_in(Span::below(span.lower)), facts.count_in(span))) {
                None | Some((_, Ok(0))) => None,
                Some((below, inliers)) => Some(facts.median_of_ranks(below?, inliers?)?),
            };
        Ok(Centers {
            median,
            mean: moments.transpose()?.filter(|inliers| inliers.count > 0).map(|inliers| inliers.mean()),
        })
    }

    pub fn compute(&self, facts: &mut dyn Facts) -> Asked<Option<Real>> {
        self.statistic
            .filter(|_| facts.count() >= self.fewest_values())
            .map(|statistic| (statistic.compute)(&self.settings, facts))
            .transpose()
    }

    /// Open on a side that is not watched.
    #[inline(always)]
    fn watched(&self, span: Span) -> Span {
        let [lower, upper] = self.sides.watched;
        Span {
            lower: if lower { span.lower } else { Real::NEG_INFINITY },
            upper: if upper { span.upper } else { Real::INFINITY },
        }
    }

    /// Fences with the tail and the known limits applied.
    #[inline(always)]
    fn sided(&self, fences: Span) -> Span {
        self.watched(fences).within(self.sides.limits)
    }

    /// The values that are not flagged.
    #[inline(always)]
    pub fn inliers(&self, learned: &Learned) -> Span {
        match learned.fit {
            Some(fit) if self.is_of_table && self.has_no_spread(&fit) => {
                self.sided(beyond_noise(fit.fences).within(Span::FINITE))
            }
            Some(fit) => self.sided(fit.fences.within(Span::FINITE)),
            None => self.sides.limits,
        }
    }

    /// `None` if there is neither a fit nor a known limit.
    pub fn bounds(&self, learned: &Learned) -> Option<Span> {
        learned.fit.map(|fit| self.sided(fit.fences)).or(Some(self.sides.limits).filter(|&limits| limits != Span::ALL))
    }

    #[inline(always)]
    pub fn scale(&self, Fit { fences, scale }: Fit) -> Scale {
        let scale = scale.unwrap_or_else(|| {
            let fences = fences.within(self.sides.limits);
            let width = Some((fences.upper - fences.lower).float()).filter(|width| width.is_finite());
            Scale::beyond(fences.within(Span::FINITE), [width.unwrap_or(1.0); 2])
        });
        Scale { zero: self.watched(scale.zero), ..scale }
    }

    pub fn has_no_spread(&self, fit: &Fit) -> bool {
        fit.has_no_spread(self.column.kind.precision())
    }

    /// Whether a treatment by these fences leaves more than one value of the column's type.
    fn has_room<T: Value>(&self, fit: &Fit) -> bool {
        let kept = Interval::<T>::of(fit.fences.within(self.sides.limits).within(self.column.kind.range()));
        kept.lower < kept.upper && !self.has_no_spread(fit)
    }

    /// What the user should hear of the rows that are judged by `learned`.
    pub fn finding<T: Value>(&self, learned: &Learned) -> Option<Finding> {
        let Some(fit) = &learned.fit else { return Some(Finding::TooFewRows) };
        match self.task {
            _ if !self.task.touches_only_outliers() || fit.fences == Span::ALL => None,
            Task::Flag if self.has_no_spread(fit) => {
                Some(if self.skips_flat_groups { Finding::LeftAlone } else { Finding::FencesMeet })
            }
            Task::Cap | Task::Null | Task::Impute if !self.has_room::<T>(fit) => Some(Finding::LeftAlone),
            _ => self.cannot_pass(learned.rows?).then_some(Finding::ZscoreCannotPass),
        }
    }

    /// Whether this is a z-score's flag or treatment, which nothing among `count` values can trigger.
    pub fn cannot_pass(&self, count: u64) -> bool {
        self.judges_own_rows && self.task.touches_only_outliers() && self.settings.zscore_cannot_pass(count)
    }

    /// Where the fences would flatten the group, or leave nothing to impute from, only the known
    /// limits apply.
    pub fn treatment<T: Value>(&self, learned: &Learned) -> Treatment {
        // An infinity cannot be clipped to a fence that is infinite too.
        let reach = if self.task == Task::Cap { Span::ALL } else { Span::FINITE };
        let fences = learned.fit.filter(|fit| self.has_room::<T>(fit)).map(|fit| self.sided(fit.fences.within(reach)));
        let imputes = self.wants(Fill::Median) || self.wants(Fill::Mean);
        let treatments =
            [fences, Some(self.sides.limits)].into_iter().zip(learned.centers).filter_map(|(kept, centers)| {
                let fill = if self.wants(Fill::Median) { centers.median } else { centers.mean }.filter(|_| imputes);
                kept.filter(|_| fill.is_some() || !imputes).map(|kept| Treatment { kept, fill })
            });
        treatments.into_iter().next().unwrap_or(Treatment { kept: self.sides.limits, fill: None })
    }
}

impl Learned {
    /// On another column's axis, given how its points and its distances change.
    pub fn moved(self, point: impl Fn(Real) -> Real + Copy, stretch: f64) -> Self {
        let scale = |scale: Scale| Scale {
            zero: scale.zero.map(point),
            spreads: scale.spreads.map(|spread| spread * stretch),
            ..scale
        };
        Self {
            fit: self.fit.map(|fit| Fit { fences: fit.fences.map(point), scale: fit.scale.map(scale) }),
            centers: self
                .centers
                .map(|centers| Centers { median: centers.median.map(point), mean: centers.mean.map(point) }),
            rows: self.rows,
        }
    }
}
