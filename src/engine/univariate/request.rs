//! Fits a rule on one group of one column, and derives inliers, bounds, scales and treatments from the fit.

use datafusion::common::Result;
use datafusion::common::utils::quote_identifier;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::{Bounds, Scalar};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use serde::{Deserialize, Serialize};

use crate::catalog::functions::{FitTarget, Output};
use crate::catalog::settings::Settings;
use crate::common::notices::Finding;
use crate::common::types::downcast_native;
use crate::engine::spec::{CallSpec, Column};
use crate::methods::choices::{Fill, Tail};
use crate::methods::method::{Method, MethodKind};
use crate::methods::options::{EXCLUDE_CURRENT, MAX, MIN, MIN_ROWS, MIN_VALUES, OptionSpec, Setting, TAIL, WITH};
use crate::methods::univariate::auto;
use crate::methods::univariate::column_names::names_a_measure;
use crate::methods::univariate::column_selection::Candidate;
use crate::methods::univariate::noise::beyond_noise;
use crate::methods::univariate::rule::{Fit, Needs, Scale};
use crate::methods::univariate::statistics::Statistic;

/// A request for one output of one column, with the settings that are needed to fit it.
#[derive(Clone, Debug)]
pub(crate) struct ColumnFit {
    pub task: FitOutput,
    /// Whether only the known limits apply to a group whose fences meet.
    pub skips_flat_groups: bool,
    /// Whether it is fitted on all groups together, even though the call has `by`.
    pub is_pooled: bool,
    /// Whether the fit is applied to exactly the rows that it was made on, which bounds their z-scores.
    pub judges_own_rows: bool,
    /// Whether it is part of a table function, which reports how many cells it changed.
    pub is_of_table: bool,
    /// Whether it is one of the three requests that make up a reason.
    pub is_of_reason: bool,
    pub column: Column,
    /// The index of that column among those of the call.
    pub column_index: usize,
    pub statistic: Option<&'static Statistic>,
    pub sides: TailAndLimits,
    pub settings: Settings,
}

/// The kind of output that a `ColumnFit` asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FitOutput {
    Flag,
    Score {
        is_signed: bool,
    },
    Cap,
    Null,
    Impute,
    Bounds,
    Statistic,
    /// Everything that a stored model needs.
    Learn,
    /// Whether the whole column is a measurement.
    Choose,
    /// Which values look like markers for a missing one.
    Markers,
    /// The descriptive statistics of a summary.
    Describe,
    /// The rule's results in a summary, such as its bounds and outlier counts.
    Judge,
    /// The mean, the extremes and the infinities of one field of a stored model's verdicts, for a summary.
    Tally,
    /// How many rows a flag would be true for.
    Count,
}

impl FitOutput {
    pub(crate) fn touches_only_outliers(self) -> bool {
        matches!(self, Self::Flag | Self::Cap | Self::Null | Self::Impute)
    }
}

/// The `tail`, `min` and `max` options of one column.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TailAndLimits {
    /// Whether the lower fence and the upper fence apply.
    pub watched: [bool; 2],
    /// The known limits, which are infinite where none was given.
    pub limits: Bounds,
}

/// The fitted state of a rule for one group of one column.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FittedRule {
    pub fit: Option<Fit>,
    /// The centers of the inliers and of all values within the known limits. Only the required ones are computed.
    pub centers: [Centers; 2],
    /// The number of values that were fitted on. Models of format version 1 do not store it.
    pub rows: Option<u64>,
}

/// The median and the mean of some values, which imputation uses as replacements.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Centers {
    pub median: Option<Scalar>,
    pub mean: Option<Scalar>,
}

/// What a treatment does to one group.
pub(crate) struct Treatment {
    pub kept: Bounds,
    /// The replacement for the values outside `kept`. If it is `None`, they are clipped to `kept`.
    pub fill: Option<Scalar>,
}

impl ColumnFit {
    /// Creates a request. It takes the tail and the limits from `stored` if that is given, and otherwise from the call.
    pub(crate) fn new(
        spec: &CallSpec,
        column_index: usize,
        task: FitOutput,
        stored: Option<TailAndLimits>,
    ) -> Result<Self> {
        let (CallSpec { function, settings, .. }, column) = (spec, &spec.columns[column_index]);
        let limit = |option: &OptionSpec, open: Scalar| match settings.given(option) {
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
        let limits = Bounds { lower: limit(&MIN, Scalar::NEG_INFINITY)?, upper: limit(&MAX, Scalar::INFINITY)? };
        let sides = stored.unwrap_or(TailAndLimits {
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
        if matches!(task, FitOutput::Cap | FitOutput::Impute)
            && downcast_native!(column.kind.native_type, T => Interval::<T>::of(possible).is_empty())
        {
            let (name, data_type) = (quote_identifier(&column.name), column.kind.declared());
            return function.refuse(format!(
                "no {data_type} value lies within {}. Widen the limits, or write CAST({name} AS DOUBLE)",
                given()
            ));
        }
        let statistic = if let FitTarget::Statistic(statistic) = function.subject { Some(statistic) } else { None };
        let sides = if matches!(task, FitOutput::Describe | FitOutput::Choose | FitOutput::Markers) {
            TailAndLimits { limits: Bounds::ALL, ..sides }
        } else {
            sides
        };
        Ok(Self {
            task,
            skips_flat_groups: spec.chooses_columns,
            is_pooled: task == FitOutput::Choose,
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

    pub(crate) fn needs(&self) -> Needs {
        match self.settings.method {
            _ if let Some(statistic) = self.statistic => statistic.needs,
            _ if matches!(self.task, FitOutput::Choose | FitOutput::Markers) => Needs::Values,
            _ if self.task == FitOutput::Tally => Needs::Moments,
            Some(method) if method.holds_rows() && method.is_rule() => Needs::Sorted,
            _ if matches!(self.task, FitOutput::Describe | FitOutput::Judge) => Needs::Values,
            Some(Method { kind: MethodKind::Rule { needs, .. }, .. })
                if !self.wants(Fill::Median) && !self.wants(Fill::Mean) =>
            {
                *needs
            }
            _ => Needs::Values,
        }
    }

    /// Describes the column for the decision whether it is a measurement.
    pub(crate) fn candidate(&self) -> Candidate {
        let Column { name, kind } = &self.column;
        Candidate {
            precision: kind.precision(),
            may_be_code: kind.scale() == 0 && !names_a_measure(name),
            needs_spread: self.settings.method.is_none_or(|method| method != &auto::METHOD && !method.is_series()),
        }
    }

    /// Whether no value affects the fit, as with known limits.
    pub(crate) fn is_data_independent(&self) -> bool {
        self.needs() == Needs::Count
    }

    /// Whether the inliers' `median` or `mean` is needed.
    fn wants(&self, center: Fill) -> bool {
        self.task == FitOutput::Learn || (self.task == FitOutput::Impute && self.settings.choice(&WITH) == Some(center))
    }

    pub(crate) fn fewest_values(&self) -> u64 {
        match self.settings.method {
            Some(Method { kind: MethodKind::Rule { needs: Needs::Count, .. }, .. }) => 0,
            _ => self.settings.whole(if self.statistic.is_some() { &MIN_VALUES } else { &MIN_ROWS }),
        }
    }

    pub(crate) fn learn(&self, stats: &mut dyn ColumnStats) -> StatResult<FittedRule> {
        let fit = match self.settings.method {
            Some(Method { kind: MethodKind::Rule { fit, .. }, .. }) if stats.count() >= self.fewest_values() => {
                fit(&self.settings, stats)?
            }
            _ => None,
        };
        self.with_centers(fit, stats)
    }

    #[inline(always)]
    pub(crate) fn with_centers(&self, fit: Option<Fit>, stats: &mut dyn ColumnStats) -> StatResult<FittedRule> {
        if !matches!(self.task, FitOutput::Learn | FitOutput::Impute) {
            return Ok(FittedRule { fit, rows: Some(stats.count()), ..FittedRule::default() });
        }
        let limits = Some(self.sides.limits).filter(|&limits| limits != Bounds::ALL);
        let centers = [fit.map(|fit| self.sides.sided(fit.fences)), limits]
            .map(|span| span.map_or(Ok(Centers::default()), |span| self.centers(stats, span)));
        let [of_inliers, within_limits] = centers;
        Ok(FittedRule { fit, centers: [of_inliers?, within_limits?], rows: Some(stats.count()) })
    }

    fn centers(&self, stats: &mut dyn ColumnStats, span: Bounds) -> StatResult<Centers> {
        let moments = self.wants(Fill::Mean).then(|| stats.moments(span));
        let median =
            match self.wants(Fill::Median).then(|| (stats.count_in(Bounds::below(span.lower)), stats.count_in(span))) {
                None | Some((_, Ok(0))) => None,
                Some((below, inliers)) => Some(stats.median_of_ranks(below?, inliers?)?),
            };
        Ok(Centers {
            median,
            mean: moments.transpose()?.filter(|inliers| inliers.count > 0).map(|inliers| inliers.mean()),
        })
    }

    pub(crate) fn compute(&self, stats: &mut dyn ColumnStats) -> StatResult<Option<Scalar>> {
        self.statistic
            .filter(|_| stats.count() >= self.fewest_values())
            .map(|statistic| (statistic.compute)(&self.settings, stats))
            .transpose()
    }

    /// Returns the bounds of the values that are not flagged.
    #[inline(always)]
    pub(crate) fn inliers(&self, learned: &FittedRule) -> Bounds {
        match learned.fit {
            Some(fit) if self.is_of_table && self.has_no_spread(&fit) => {
                self.sides.sided(beyond_noise(fit.fences).within(Bounds::FINITE))
            }
            Some(fit) => self.sides.sided(fit.fences.within(Bounds::FINITE)),
            None => self.sides.limits,
        }
    }

    #[inline(always)]
    pub(crate) fn scale(&self, Fit { fences, scale }: Fit) -> Scale {
        let scale = scale.unwrap_or_else(|| {
            let fences = fences.within(self.sides.limits);
            let width = Some((fences.upper - fences.lower).float()).filter(|width| width.is_finite());
            Scale::beyond(fences.within(Bounds::FINITE), [width.unwrap_or(1.0); 2])
        });
        Scale { zero: self.sides.watched(scale.zero), ..scale }
    }

    pub(crate) fn has_no_spread(&self, fit: &Fit) -> bool {
        fit.has_no_spread(self.column.kind.precision())
    }

    /// Whether a treatment by these fences leaves more than one value of the column's type.
    fn has_room<T: NativeNumeric>(&self, fit: &Fit) -> bool {
        let kept = Interval::<T>::of(fit.fences.within(self.sides.limits).within(self.column.kind.range()));
        kept.lower < kept.upper && !self.has_no_spread(fit)
    }

    /// Returns the finding to report for the rows to which `learned` is applied, if there is one.
    pub(crate) fn finding<T: NativeNumeric>(&self, learned: &FittedRule) -> Option<Finding> {
        let Some(fit) = &learned.fit else { return Some(Finding::TooFewRows) };
        match self.task {
            _ if !self.task.touches_only_outliers() || fit.fences == Bounds::ALL => None,
            FitOutput::Flag if self.has_no_spread(fit) => {
                Some(if self.skips_flat_groups { Finding::LeftAlone } else { Finding::FencesMeet })
            }
            FitOutput::Cap | FitOutput::Null | FitOutput::Impute if !self.has_room::<T>(fit) => {
                Some(Finding::LeftAlone)
            }
            _ => self.cannot_pass(learned.rows?).then_some(Finding::ZscoreCannotPass),
        }
    }

    /// Whether this is a z-score's flag or treatment, which nothing among `count` values can trigger.
    pub(crate) fn cannot_pass(&self, count: u64) -> bool {
        self.judges_own_rows && self.task.touches_only_outliers() && self.settings.zscore_cannot_pass(count)
    }

    /// Returns how to treat a group. Only the known limits apply if the fences would flatten the group to one value, or
    /// leave nothing to impute from.
    pub(crate) fn treatment<T: NativeNumeric>(&self, learned: &FittedRule) -> Treatment {
        // An infinity cannot be clipped to a fence that is infinite too.
        let reach = if self.task == FitOutput::Cap { Bounds::ALL } else { Bounds::FINITE };
        let fences =
            learned.fit.filter(|fit| self.has_room::<T>(fit)).map(|fit| self.sides.sided(fit.fences.within(reach)));
        let imputes = self.wants(Fill::Median) || self.wants(Fill::Mean);
        let treatments =
            [fences, Some(self.sides.limits)].into_iter().zip(learned.centers).filter_map(|(kept, centers)| {
                let fill = if self.wants(Fill::Median) { centers.median } else { centers.mean }.filter(|_| imputes);
                kept.filter(|_| fill.is_some() || !imputes).map(|kept| Treatment { kept, fill })
            });
        treatments.into_iter().next().unwrap_or(Treatment { kept: self.sides.limits, fill: None })
    }
}

impl TailAndLimits {
    /// Makes the bounds infinite on a side that the `tail` option turns off.
    #[inline(always)]
    fn watched(&self, span: Bounds) -> Bounds {
        let [lower, upper] = self.watched;
        Bounds {
            lower: if lower { span.lower } else { Scalar::NEG_INFINITY },
            upper: if upper { span.upper } else { Scalar::INFINITY },
        }
    }

    /// Applies the tail and the known limits to `fences`.
    #[inline(always)]
    fn sided(&self, fences: Bounds) -> Bounds {
        self.watched(fences).within(self.limits)
    }

    /// Returns the bounds to report, or `None` if there is neither a fit nor a known limit.
    pub(crate) fn bounds(&self, learned: &FittedRule) -> Option<Bounds> {
        learned.fit.map(|fit| self.sided(fit.fences)).or(Some(self.limits).filter(|&limits| limits != Bounds::ALL))
    }
}

impl FittedRule {
    /// Converts the rule to another column's units. `point` converts a value, and `stretch` multiplies a distance.
    pub(crate) fn moved(self, point: impl Fn(Scalar) -> Scalar + Copy, stretch: f64) -> Self {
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
