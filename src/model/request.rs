//! One call with everything checked, and what it learns from a group of values.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;
use datafusion::common::utils::quote_identifier;

use super::column::{ColumnType, with_lane};
use crate::methods::functions::{Function, Output, Subject};
use crate::methods::options::{MAX, MIN, MIN_ROWS, Opt, Setting, TAIL, WITH};
use crate::methods::settings::Settings;
use crate::methods::statistics::Unit;
use crate::methods::{Fit, Method, Needs, Standard};
use crate::stats::facts::{Asked, Facts};
use crate::stats::real::{Real, Span};
use crate::stats::value::{Interval, Value};

#[derive(Clone, Debug)]
pub struct Request {
    pub function: &'static Function,
    pub column: ColumnType,
    /// The known limits, or infinities.
    pub limits: Span,
    method: Option<&'static Method>,
    settings: Settings,
}

/// What a treatment does to one group.
pub struct Treatment {
    pub kept: Span,
    /// Replaces the other values. Without it they are clipped to `kept`.
    pub fill: Option<Real>,
}

impl Request {
    pub fn new(function: &'static Function, column: &Field, settings: Settings) -> Result<Self> {
        let mut request = Self {
            function,
            column: column_type(function, column)?,
            limits: Span::ALL,
            method: settings.method(function),
            settings,
        };
        let (min, max) = (request.limit(&MIN, column)?, request.limit(&MAX, column)?);
        request.limits = Span { lower: min.unwrap_or(Real::NEG_INFINITY), upper: max.unwrap_or(Real::INFINITY) };
        let given = || {
            let limits = [&MIN, &MAX]
                .map(|limit| request.settings.given(limit).map(|value| format!("{} = {value}", limit.name)));
            limits.into_iter().flatten().collect::<Vec<_>>().join(", ")
        };
        if request.limits.lower > request.limits.upper {
            return function.refuse(format!("min must not be above max, but got {}", given()));
        }
        let possible = request.limits.within(request.column.range());
        if matches!(function.output, Output::Cap | Output::Impute)
            && with_lane!(request.column.lane, T => Interval::<T>::of(possible).is_empty())
        {
            let (name, data_type) = (column.name(), column.data_type());
            return function.refuse(format!(
                "no {data_type} value lies within {}. Widen the limits, or write CAST({name} AS DOUBLE)",
                given()
            ));
        }
        Ok(request)
    }

    fn limit(&self, option: &Opt, column: &Field) -> Result<Option<Real>> {
        let Some(setting @ Setting::Limit(value)) = self.settings.given(option) else { return Ok(None) };
        self.column.point(value).map(Some).ok_or(()).or_else(|()| {
            let wanted =
                if self.column.is_temporal() { format!("a {} value", column.data_type()) } else { "a number".into() };
            self.function.refuse(format!(
                "{} = {setting} is not allowed for the column {}. Give {wanted}",
                option.name,
                column.name()
            ))
        })
    }

    pub fn needs(&self) -> Needs {
        match self.method {
            Some(method) if self.fill_word().is_empty() => method.needs,
            _ => Needs::Values,
        }
    }

    /// `median` or `mean` if outliers are replaced by that, and otherwise empty.
    fn fill_word(&self) -> &'static str {
        if self.function.output == Output::Impute { self.settings.word(&WITH) } else { "" }
    }

    pub fn replaces_by_expression(&self) -> bool {
        self.settings.given(&WITH) == Some(&Setting::Expression)
    }

    pub fn check_replacement(&self, data_type: &DataType) -> Result<()> {
        if self.column.accepts(data_type) {
            return Ok(());
        }
        let wanted = self.column.declared();
        self.function.refuse(format!(
            "with is {data_type}, which cannot replace {wanted} values. Give 'median', 'mean' or a {wanted} value"
        ))
    }

    fn fit(&self, facts: &mut dyn Facts) -> Asked<Option<Fit>> {
        match self.method {
            Some(method) if method.needs == Needs::Count || facts.count() >= self.settings.whole(&MIN_ROWS) => {
                (method.fit)(&self.settings, facts)
            }
            _ => Ok(None),
        }
    }

    /// Fences with the tail and the known limits applied.
    fn sided(&self, fences: Span) -> Span {
        let fences = match self.settings.word(&TAIL) {
            "lower" => Span { upper: Real::INFINITY, ..fences },
            "upper" => Span { lower: Real::NEG_INFINITY, ..fences },
            _ => fences,
        };
        fences.within(self.limits)
    }

    /// The values that are not flagged.
    pub fn inliers(&self, facts: &mut dyn Facts) -> Asked<Span> {
        Ok(self.fit(facts)?.map_or(self.limits, |fit| self.sided(fit.fences.within(Span::FINITE))))
    }

    /// `None` if there is neither a fit nor a known limit.
    pub fn bounds(&self, facts: &mut dyn Facts) -> Asked<Option<Span>> {
        Ok(self.fit(facts)?.map(|fit| self.sided(fit.fences)).or((self.limits != Span::ALL).then_some(self.limits)))
    }

    pub fn standard(&self, facts: &mut dyn Facts) -> Asked<Option<Standard>> {
        Ok(self.fit(facts)?.and_then(|fit| fit.standard))
    }

    pub fn statistic(&self, facts: &mut dyn Facts) -> Asked<Option<Real>> {
        match self.function.subject {
            Subject::Statistic(statistic) if facts.count() > 0 => (statistic.compute)(&self.settings, facts).map(Some),
            _ => Ok(None),
        }
    }

    /// Where the fences would flatten the group, or leave nothing to impute from, only the known
    /// limits apply.
    pub fn treatment<T: Value>(&self, facts: &mut dyn Facts) -> Asked<Treatment> {
        let has_room = |fences: &Span| {
            let Interval { lower, upper } = Interval::<T>::of(fences.within(self.limits).within(self.column.range()));
            lower < upper
        };
        // An infinity cannot be clipped to a fence that is infinite too.
        let reach = if self.function.output == Output::Cap { Span::ALL } else { Span::FINITE };
        let fences =
            self.fit(facts)?.map(|fit| fit.fences.within(reach)).filter(has_room).map(|fences| self.sided(fences));
        for kept in fences.into_iter().chain([self.limits]) {
            let fill = match self.fill_word() {
                "mean" => Some(facts.moments(kept)?).filter(|inliers| inliers.count > 0).map(|inliers| inliers.mean()),
                "median" => match (facts.count_in(Span::below(kept.lower)), facts.count_in(kept)?) {
                    (_, 0) => None,
                    (below, inliers) => Some(facts.median_of_ranks(below?, inliers)?),
                },
                _ => return Ok(Treatment { kept, fill: None }),
            };
            if fill.is_some() {
                return Ok(Treatment { kept, fill });
            }
        }
        Ok(Treatment { kept: self.limits, fill: None })
    }
}

fn column_type(function: &Function, column: &Field) -> Result<ColumnType> {
    ColumnType::new(column.data_type())
        .map_or_else(|| function.refuse(wrong_type(column, "numbers, dates, times or durations")), Ok)
}

/// Says that `column` does not hold what is `wanted`, and what to type instead.
pub fn wrong_type(column: &Field, wanted: &str) -> String {
    let (name, data_type) = (column.name(), column.data_type());
    if data_type.is_string() || matches!(data_type, DataType::Dictionary(_, values) if values.is_string()) {
        let quoted = quote_identifier(name);
        return format!(
            "the column {name} is text, not numbers. If it holds numbers, write CAST({quoted} AS DOUBLE), \
             or TRY_CAST({quoted} AS DOUBLE) to read the other cells as NULL"
        );
    }
    format!("the column {name} is {data_type}. Give a column of {wanted}, or CAST it to one")
}

pub fn bounds_fields(column: &ColumnType) -> Fields {
    ["lower", "upper"].map(|name| Arc::new(Field::new(name, column.measure_type(Unit::Point), true))).into()
}

/// The result's type, which no option changes.
pub fn result_field(function: &Function, column: &Field) -> Result<Field> {
    let column_type = column_type(function, column)?;
    let named = |data_type, nullable| Field::new(&function.name, data_type, nullable);
    Ok(match (function.output, function.subject) {
        (_, Subject::Statistic(statistic)) => named(column_type.measure_type(statistic.unit), true),
        (Output::Flag, _) => named(DataType::Boolean, false),
        (Output::Score, _) => named(DataType::Float64, true),
        (Output::Bounds, _) => named(DataType::Struct(bounds_fields(&column_type)), true),
        _ => named(column.data_type().clone(), true).with_metadata(column.metadata().clone()),
    })
}
