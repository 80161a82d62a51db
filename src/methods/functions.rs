//! The SQL functions that fit something. Each is an output of a method, or a statistic.

use std::fmt::Display;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use datafusion::common::{DataFusionError, Result};

use super::options::{MAX, METHOD, MIN, MIN_ROWS, Opt, Setting, TAIL, WITH};
use super::statistics::{STATISTICS, Statistic};
use super::{METHODS, Method, mad, percentile, zscore};

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub about: String,
    pub subject: Subject,
    pub output: Output,
}

/// What is fitted.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Method(&'static Method),
    /// The one that `method =` names.
    AnyMethod,
    Statistic(&'static Statistic),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Flag,
    Score,
    Cap,
    Null,
    Impute,
    Bounds,
    Statistic,
}

pub static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let of_methods = METHODS.iter().flat_map(|&method| {
        let Method { name, outlier_is, .. } = method;
        let flag = format!("True for a value {outlier_is}. Never NULL.");
        let bounds = format!("The fences as a struct of lower and upper, where an outlier is a value {outlier_is}.");
        [
            Function::new(format!("is_outlier_{name}"), Subject::Method(method), Output::Flag, flag),
            Function::new(format!("{name}_bounds"), Subject::Method(method), Output::Bounds, bounds),
        ]
    });
    let of_statistics = STATISTICS.iter().map(|statistic| {
        Function::new(statistic.name, Subject::Statistic(statistic), Output::Statistic, statistic.about)
    });
    let others = [
        ("is_outlier", Subject::AnyMethod, Output::Flag, "True for an outlier by any rule. Never NULL."),
        (
            "zscore",
            Subject::Method(&zscore::METHOD),
            Output::Score,
            "The signed distance from the mean, in standard deviations.",
        ),
        (
            "modified_zscore",
            Subject::Method(&mad::METHOD),
            Output::Score,
            "The signed distance from the median, in median absolute deviations scaled to match a z-score.",
        ),
        ("winsorize", Subject::Method(&percentile::METHOD), Output::Cap, "The value, clipped to two quantiles."),
        ("cap_outliers", Subject::AnyMethod, Output::Cap, "The value, clipped to a rule's fences."),
        ("null_outliers", Subject::AnyMethod, Output::Null, "The value, or NULL in place of an outlier."),
        ("impute_outliers", Subject::AnyMethod, Output::Impute, "The value, or a replacement in place of an outlier."),
    ];
    let others = others.map(|(name, subject, output, about)| Function::new(name, subject, output, about));
    of_methods.chain(others).chain(of_statistics).collect()
});

impl Function {
    fn new(name: impl Into<String>, subject: Subject, output: Output, about: impl Into<String>) -> Self {
        Self { name: name.into(), about: about.into(), subject, output }
    }

    /// Whether it gives one result for a group of rows, and not one for each row.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.output, Output::Bounds | Output::Statistic)
    }

    /// The options that may follow the column without their names.
    pub fn positional(&self) -> Vec<&'static Opt> {
        match (self.subject, self.output) {
            (Subject::AnyMethod, Output::Flag) => vec![],
            (Subject::AnyMethod, Output::Impute) => vec![&WITH],
            (Subject::AnyMethod, _) => vec![&METHOD],
            // A score has no cut.
            (Subject::Method(method), Output::Score) => {
                method.options.iter().copied().filter(|option| option.name != "threshold").collect()
            }
            (Subject::Method(method), _) => method.options.to_vec(),
            (Subject::Statistic(statistic), _) => statistic.options.to_vec(),
        }
    }

    /// All options but `by`, with those of `method` where the call can choose one.
    pub fn options(&self, method: Option<&'static Method>) -> Vec<&'static Opt> {
        let mut more = Vec::new();
        if matches!(self.subject, Subject::AnyMethod) {
            more.push(&METHOD);
            more.extend(method.iter().flat_map(|method| method.options));
        }
        match self.output {
            Output::Statistic => more.extend([&MIN, &MAX]),
            Output::Score => more.extend([&MIN, &MAX, &MIN_ROWS]),
            _ => more.extend([&TAIL, &MIN, &MAX, &MIN_ROWS]),
        }
        let mut options = self.positional();
        for option in more {
            if options.iter().all(|known| known.name != option.name) {
                options.push(option);
            }
        }
        options
    }

    /// A call with every option at its default.
    pub fn syntax(&self) -> String {
        let options = self.options(None).into_iter().map(|option| match &option.default {
            Setting::Absent(_) => format!(", {} = ...", option.name),
            default => format!(", {} = {default}", option.name),
        });
        format!(
            "{}(x{}{})",
            self.name,
            options.collect::<String>(),
            if self.is_aggregate() { "" } else { ", by = ..." }
        )
    }

    /// A planning error that starts with the function's name.
    pub fn refuse<T>(&self, problem: impl Display) -> Result<T> {
        Err(DataFusionError::Plan(format!("{}: {problem}", self.name)))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
