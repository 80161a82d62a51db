//! The SQL functions that fit something. Each is an output of a method, or a statistic.

use std::fmt::Display;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use datafusion::common::{DataFusionError, Result};

use crate::methods::METHODS;
use crate::methods::choices::Action;
use crate::methods::method::{Method, MethodKind};
use crate::methods::multivariate::dbscan;
use crate::methods::options::{
    Allowed, EXCLUDE_CURRENT, MAX, MIN, MIN_ROWS, MIN_VALUES, MODEL, OptionSpec, Setting, TAIL, WITH, listed,
};
use crate::methods::series::NEEDS_TIME;
use crate::methods::univariate::rule::Needs;
use crate::methods::univariate::statistics::{STATISTICS, Statistic};
use crate::methods::univariate::{mad, percentile, zscore};

/// The declaration of a SQL function: what it fits and which output it returns.
#[derive(Debug)]
pub(crate) struct Function {
    pub name: String,
    pub about: String,
    pub subject: FitTarget,
    pub output: Output,
    /// The table function that is planned as this call, if there is one.
    pub table: Option<&'static TableFunction>,
}

/// The declaration of a table function, such as `detect_outliers`.
#[derive(Debug)]
pub(crate) struct TableFunction {
    pub name: &'static str,
    pub about: &'static str,
    /// The options that it takes in addition to `method`, `by` and the method's own.
    pub options: &'static [&'static OptionSpec],
    /// The outputs of the calls that it is planned as.
    pub outputs: &'static [Output],
}

pub(crate) const TEXT_IS_NOT_CAPPED: &str = "text has no fences to be capped at. Drop it, make it NULL or impute it";

pub(crate) static METHOD: OptionSpec = OptionSpec {
    name: "method",
    about: "The method, whose own options may follow",
    allowed: Allowed::Method(|| METHODS.iter().map(|method| method.name).collect()),
    default: Setting::Absent(
        "'iqr' for one column, 'ensemble' for several, 'series' with time, 'consistency' for one of text",
    ),
};

/// The method or statistic that a function fits.
#[derive(Clone, Copy, Debug)]
pub(crate) enum FitTarget {
    Method(&'static Method),
    /// The method that the call's `method` option names.
    AnyMethod,
    Statistic(&'static Statistic),
}

/// The kind of result that a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Output {
    Flag,
    /// A score that is higher for more unusual rows.
    Score,
    SignedScore,
    Reason,
    Cluster,
    Cap,
    Null,
    Impute,
    Bounds,
    Statistic,
    Model,
    Summary,
    /// A column after a stored model's markers have become NULL and its action has been taken.
    Cleaned,
    /// A list of each row's outlying cells.
    Cells,
    /// What a summary needs to know of how a stored model judges a cell.
    Verdict,
    /// The expected value and the bounds of each row of a time series.
    Band,
    /// A list of the incidents of a time series that start in each row.
    Events,
    /// What a summary needs to know of whether each cell of a row is consistent.
    Marks,
    /// The output of `episode`, which fits nothing but needs its rows in order, as a window frame does.
    Episode,
}

impl Output {
    /// Returns the treatment of cells that an action stands for. Dropping rows is none.
    pub(crate) fn of_action(action: Action) -> Option<Self> {
        match action {
            Action::Drop => None,
            Action::Cap => Some(Self::Cap),
            Action::Null => Some(Self::Null),
            Action::Impute => Some(Self::Impute),
        }
    }
}

/// The function `episode`. DataFusion plans it as a window function, so it is not among `FUNCTIONS`.
pub(crate) static EPISODE: LazyLock<Function> =
    LazyLock::new(|| Function::new("episode", FitTarget::AnyMethod, Output::Episode, ""));

pub(crate) static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let of_methods = METHODS.iter().flat_map(|&method| {
        let (Method { name, outlier_is, .. }, subject) = (method, FitTarget::Method(method));
        let flag = |what| {
            Function::new(
                format!("is_outlier_{name}"),
                subject,
                Output::Flag,
                format!("True for a {what} {outlier_is}. Never NULL."),
            )
        };
        match method.kind {
            MethodKind::Series => {
                let score = "How far the value, or its stretch of time, is from what is expected, in deviations.";
                let band = "Each row's struct of expected, lower and upper. A value beyond these bounds is an outlier.";
                vec![
                    flag("value"),
                    Function::new(format!("{name}_score"), subject, Output::Score, score),
                    Function::new(format!("{name}_bounds"), subject, Output::Band, band),
                ]
            }
            MethodKind::Consistency => {
                let score = "0 for a consistent row. Otherwise 1 or more, by the odds against its worst cell.";
                vec![flag("row"), Function::new(format!("{name}_score"), subject, Output::Score, score)]
            }
            MethodKind::Rule { .. } => {
                let about =
                    format!("The fences as a struct of lower and upper, where an outlier is a value {outlier_is}.");
                vec![flag("value"), Function::new(format!("{name}_bounds"), subject, Output::Bounds, about)]
            }
            MethodKind::Detector { score_is, .. } => {
                vec![flag("row"), Function::new(format!("{name}_score"), subject, Output::Score, score_is)]
            }
        }
    });
    let of_statistics = STATISTICS.iter().map(|statistic| {
        Function::new(statistic.name, FitTarget::Statistic(statistic), Output::Statistic, statistic.about)
    });
    let any = FitTarget::AnyMethod;
    let others = [
        ("is_outlier", any, Output::Flag, "True for an outlier by any method. Never NULL."),
        ("outlier_score", any, Output::Score, "How unusual the row is by any method. Higher is more unusual."),
        (
            "outlier_reason",
            any,
            Output::Reason,
            "NULL for an inlier, and for an outlier the column most responsible, and how.",
        ),
        ("fit_outliers", any, Output::Model, "A fitted model as bytes, to be stored and later given as model = ..."),
        (
            "zscore",
            FitTarget::Method(&zscore::METHOD),
            Output::SignedScore,
            "The signed distance from the mean, in standard deviations.",
        ),
        (
            "modified_zscore",
            FitTarget::Method(&mad::METHOD),
            Output::SignedScore,
            "The signed distance from the median, in median absolute deviations scaled to match a z-score.",
        ),
        (
            "dbscan_cluster",
            FitTarget::Method(&dbscan::METHOD),
            Output::Cluster,
            "The row's DBSCAN cluster, from 0 up, or NULL for noise.",
        ),
        ("winsorize", FitTarget::Method(&percentile::METHOD), Output::Cap, "The value, clipped to two quantiles."),
        ("cap_outliers", any, Output::Cap, "The value, clipped to a rule's fences."),
        ("null_outliers", any, Output::Null, "The value, or NULL in place of an outlier."),
        ("impute_outliers", any, Output::Impute, "The value, or a replacement in place of an outlier."),
    ];
    let others = others.map(|(name, subject, output, about)| Function::new(name, subject, output, about));
    of_methods.chain(others).chain(of_statistics).collect()
});

impl Function {
    pub(crate) fn new(name: impl Into<String>, subject: FitTarget, output: Output, about: impl Into<String>) -> Self {
        Self { name: name.into(), about: about.into(), subject, output, table: None }
    }

    /// Looks up a function by name, and panics if it is not in the catalogue.
    pub(crate) fn named(name: &str) -> &'static Self {
        FUNCTIONS
            .iter()
            .find(|function| function.name == name)
            .unwrap_or_else(|| unreachable!("{name} is not in the catalogue"))
    }

    /// Returns whether the function gives one result for a group of rows, and not one for each row.
    pub(crate) fn is_aggregate(&self) -> bool {
        matches!(self.output, Output::Bounds | Output::Statistic | Output::Model | Output::Summary)
    }

    pub(crate) fn is_treatment(&self) -> bool {
        matches!(self.output, Output::Cap | Output::Null | Output::Impute)
    }

    /// Returns whether the result concerns one column, whatever other columns a stored model has.
    pub(crate) fn is_for_one_column(&self) -> bool {
        self.is_treatment() || matches!(self.output, Output::Cleaned | Output::Verdict | Output::Band)
    }

    /// Returns whether the function leaves alone likely sentinels for missing data, which capping or imputing would
    /// turn into plausible readings.
    pub(crate) fn spares_markers(&self) -> bool {
        self.table.is_some() && matches!(self.output, Output::Cap | Output::Impute)
    }

    /// Returns whether the rows that the function flags are removed.
    pub(crate) fn drops_rows(&self) -> bool {
        self.output == Output::Flag && self.table.is_some_and(|table| table.outputs.contains(&Output::Cap))
    }

    pub(crate) fn takes_several_columns(&self) -> bool {
        match self.subject {
            FitTarget::Method(method) => method.is_detector() || method.is_consistency(),
            FitTarget::AnyMethod => !self.is_for_one_column(),
            FitTarget::Statistic(_) => false,
        }
    }

    /// Returns whether the function accepts text and booleans. `method` is `None` if it is not known yet.
    pub(crate) fn takes_categories(&self, method: Option<&Method>) -> bool {
        match self.subject {
            FitTarget::Method(method) => method.takes_categories(),
            FitTarget::AnyMethod => self.output != Output::Cap && method.is_none_or(Method::takes_categories),
            FitTarget::Statistic(_) => false,
        }
    }

    pub(crate) fn takes_by(&self) -> bool {
        !self.is_aggregate() || matches!(self.output, Output::Model | Output::Summary)
    }

    pub(crate) fn takes_model(&self) -> bool {
        !self.is_aggregate()
    }

    /// Returns whether the function accepts a window frame. `method` is `None` if it is not known yet.
    pub(crate) fn takes_frames(&self, method: Option<&Method>) -> bool {
        match self.subject {
            _ if self.table.is_some() || self.output == Output::Model => false,
            FitTarget::Statistic(statistic) => statistic.needs != Needs::Sorted,
            _ => method.is_none_or(Method::takes_frames),
        }
    }

    pub(crate) fn check_frame(&self, method: Option<&Method>) -> Result<()> {
        if self.takes_frames(method) {
            return Ok(());
        }
        let able = METHODS.iter().filter(|method| method.takes_frames()).map(|method| format!("'{}'", method.name));
        self.refuse(format!(
            "{} cannot use ORDER BY or a frame inside OVER, which the methods {} can. To learn from all rows, write \
             OVER () or OVER (PARTITION BY g)",
            method
                .filter(|method| !method.takes_frames())
                .map_or("it".into(), |method| format!("method '{}'", method.name)),
            listed(able, "and")
        ))
    }

    /// Refuses a method that cannot give this function's result.
    pub(crate) fn check_method(&self, method: &Method) -> Result<()> {
        let remedy = match (self.output, self.table) {
            (Output::Events, _) if !method.is_series() => return self.refuse(NEEDS_TIME),
            (Output::Cap, _) if method.is_consistency() => return self.refuse(TEXT_IS_NOT_CAPPED),
            (Output::Summary, _) if method.is_consistency() => {
                return self.refuse("the summary counts inconsistent cells by itself. Leave method out");
            }
            _ if !method.is_detector() => return Ok(()),
            (Output::Summary | Output::Verdict, _) => "count the rows of detect_outliers",
            (Output::Cells, _) => "detect_outliers",
            (_, Some(_)) if self.is_treatment() => "action = 'drop'",
            _ if self.is_treatment() => "drop rows with WHERE NOT is_outlier(...)",
            _ => return Ok(()),
        };
        let rules = METHODS.iter().filter(|rule| rule.is_rule()).map(|rule| format!("'{}'", rule.name));
        self.refuse(format!(
            "method '{}' judges whole rows and has no fences. Use {}, or {remedy}",
            method.name,
            listed(rules, "or")
        ))
    }

    /// Returns the options that may be given by position after the column.
    pub(crate) fn positional(&self) -> Vec<&'static OptionSpec> {
        match self.subject {
            _ if self.takes_several_columns() => vec![],
            FitTarget::Method(method) if method.is_series() => vec![],
            FitTarget::AnyMethod if matches!(self.output, Output::Impute | Output::Cleaned) => vec![&WITH],
            FitTarget::AnyMethod => vec![&METHOD],
            FitTarget::Method(method) => self.own_options(method),
            FitTarget::Statistic(statistic) => statistic.options.to_vec(),
        }
    }

    fn own_options(&self, method: &'static Method) -> Vec<&'static OptionSpec> {
        let has_no_cut =
            matches!((self.subject, self.output), (FitTarget::Method(_), Output::Score | Output::SignedScore));
        method.options.iter().copied().filter(|option| !(has_no_cut && OptionSpec::is_threshold(option.name))).collect()
    }

    /// Returns all options except `by`, including those of `method`.
    pub(crate) fn options(&self, method: Option<&'static Method>) -> Vec<&'static OptionSpec> {
        let mut all = self.positional();
        all.extend(matches!(self.subject, FitTarget::AnyMethod).then_some(&METHOD));
        all.extend(method.into_iter().flat_map(|method| self.own_options(method)));
        match (method.map(Method::is_rule), self.output) {
            (_, Output::Statistic) => all.extend([&MIN, &MAX, &MIN_VALUES]),
            (Some(true), Output::SignedScore) => all.extend([&MIN, &MAX, &MIN_ROWS]),
            (Some(true), _) => all.extend([&TAIL, &MIN, &MAX, &MIN_ROWS]),
            _ => all.push(&MIN_ROWS),
        }
        all.extend(self.takes_frames(method).then_some(&EXCLUDE_CURRENT));
        all.extend(self.takes_model().then_some(&MODEL));
        let is_first =
            |(index, option): &(usize, &&OptionSpec)| all[..*index].iter().all(|earlier| earlier.name != option.name);
        all.iter().enumerate().filter(is_first).map(|(_, &option)| option).collect()
    }

    /// Returns the options that apply whichever method a call names.
    pub(crate) fn documented_options(&self) -> Vec<&'static OptionSpec> {
        self.options(if let FitTarget::Method(method) = self.subject { Some(method) } else { None })
    }

    /// Formats an example call with every option at its default.
    pub(crate) fn syntax(&self) -> String {
        let options = self.documented_options().into_iter().map(|option| match &option.default {
            Setting::Absent(_) => format!(", {} = ...", option.name),
            default => format!(", {} = {default}", option.name),
        });
        let columns = if self.takes_several_columns() { "x, y, ..." } else { "x" };
        format!(
            "{}({columns}{}{})",
            self.name,
            options.collect::<String>(),
            if self.takes_by() { ", by = ..." } else { "" }
        )
    }

    /// Returns a planning error that starts with the function's name.
    pub(crate) fn refuse<T>(&self, problem: impl Display) -> Result<T> {
        refuse(&self.name, problem)
    }
}

pub(crate) fn refuse<T>(name: &str, problem: impl Display) -> Result<T> {
    Err(DataFusionError::Plan(format!("{name}: {problem}")))
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.output == other.output
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // DataFusion merges calls of one name whose hashes and arguments are equal.
        (&self.name, self.output).hash(state);
    }
}
