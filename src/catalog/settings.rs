//! One call's options, checked once against its function.

use std::ops::Deref;

use datafusion::common::{Result, ScalarValue};
use datafusion_outliers_kernels::rolling::prefilter::ZscoreLimit;

use super::functions::{FitTarget, Function, METHOD, Output};
use crate::methods::choices::Choice;
use crate::methods::method::Method;
use crate::methods::options::{Allowed, OptionSpec, Setting, as_typed, listed};
use crate::methods::series::TIME;
use crate::methods::values::OptionValues;
use crate::methods::{METHODS, options};

/// The argument of an option, as far as it is known during planning.
pub(crate) enum ArgValue {
    Constant(ScalarValue),
    /// A value that differs from row to row, which only `with`, `model` and `time` allow.
    Varying,
    /// A parameter that is not bound yet, or an expression that is not folded to a constant yet.
    Later,
}

/// The method and the validated options of one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    /// The method. It is `None` for a statistic, or if a stored model or an unbound parameter will determine it.
    pub method: Option<&'static Method>,
    values: OptionValues,
}

impl Deref for Settings {
    type Target = OptionValues;

    fn deref(&self) -> &OptionValues {
        &self.values
    }
}

impl Settings {
    /// Validates the options of a call, as far as their values are known.
    pub(crate) fn new(function: &Function, columns: usize, given: &[(&str, ArgValue)]) -> Result<Self> {
        let value_of =
            |option: &OptionSpec| given.iter().find(|(name, _)| *name == option.name).map(|(_, value)| value);
        let has_time = value_of(&TIME).is_some();
        let takes_model = function.takes_model() || (has_time && function.output == Output::Summary);
        let has_model = value_of(&options::MODEL).is_some() && takes_model;
        let mut settings = Self::default();
        // The method decides which other options exist.
        settings.method = match (function.subject, value_of(&METHOD)) {
            (FitTarget::Method(method), _) => Some(method),
            (FitTarget::AnyMethod, Some(ArgValue::Later)) => return Ok(settings),
            (FitTarget::AnyMethod, Some(value)) => {
                settings.set(function, &METHOD, value)?;
                settings.choice(&METHOD)
            }
            (FitTarget::AnyMethod, None) => (!has_model || has_time).then(|| Method::default_for(columns, has_time)),
            (FitTarget::Statistic(_), _) => None,
        };
        settings.values.0.clear();
        let method = settings.method;
        method.map_or(Ok(()), |method| function.check_method(method))?;
        let known = [function.options(method), Vec::from_iter(has_model.then_some(&options::MODEL))].concat();
        if let Some(method) = method.filter(|method| !method.is_rule() && value_of(&options::WITH).is_some())
            && function.is_treatment()
        {
            return function
                .refuse(format!("method '{}' imputes the expected value, so it takes no with", method.name));
        }
        let mut is_complete = !has_model;
        for (index, (name, value)) in given.iter().enumerate() {
            if given[..index].iter().any(|(earlier, _)| earlier == name) {
                return function.refuse(format!("{name} is given twice. Give it once, by position or by name"));
            }
            if has_model && ![&options::MODEL, &METHOD, &options::WITH, &TIME].iter().any(|option| option.name == *name)
            {
                return function.refuse(format!(
                    "{name} cannot be given with model, which has its own options. Give it to fit_outliers"
                ));
            }
            match known.iter().find(|option| option.name == *name) {
                Some(option) => is_complete &= settings.set(function, option, value)?,
                None => return function.refuse(unknown_option(function, method, name, value)),
            }
        }
        match method.filter(|_| is_complete).map(|method| (method.check)(&settings)) {
            Some(Err(problem)) => function.refuse(problem),
            _ => Ok(settings),
        }
    }

    /// Returns the name and value of each given option, as they would be written in SQL.
    pub(crate) fn as_typed(&self) -> Vec<(String, String)> {
        let constants = self.values.0.iter().filter(|(name, _)| *name != TIME.name);
        constants.map(|(name, setting)| (name.to_string(), setting.to_string())).collect()
    }

    /// Returns the settings without the options that only decide what is flagged, so that calls can share a fit.
    pub(crate) fn for_scores(&self) -> Self {
        let mut given = self.values.0.clone();
        given.retain(|(name, _)| !OptionSpec::is_threshold(name) && *name != METHOD.name);
        given.sort_by_key(|(name, _)| *name);
        Self { values: OptionValues(given), ..*self }
    }

    /// Returns how far from the mean an inlier may lie, if the method is the z-score.
    pub(crate) fn reach(&self) -> Option<ZscoreLimit> {
        Some(self.method?.framed()?.reach?(self))
    }

    /// Returns whether the method is the z-score and `count` values are too few for any to exceed its threshold.
    pub(crate) fn zscore_cannot_pass(&self, count: u64) -> bool {
        let count = count as f64;
        self.reach().is_some_and(|ZscoreLimit { deviations, ddof }| {
            ((count - 1.0) * (count - ddof as f64) / count).sqrt() <= deviations
        })
    }

    /// Validates and stores an option. Returns `false` if its value is not known yet.
    fn set(&mut self, function: &Function, option: &'static OptionSpec, value: &ArgValue) -> Result<bool> {
        let OptionSpec { name, allowed, .. } = option;
        let setting = match (value, allowed) {
            (ArgValue::Later, _) => return Ok(false),
            (ArgValue::Varying, Allowed::WordOrExpression(_) | Allowed::Model | Allowed::Time) => Setting::Expression,
            (ArgValue::Varying, _) => {
                return function
                    .refuse(format!("{name} must be a constant, not a column or a subquery. Give {allowed}"));
            }
            (ArgValue::Constant(value), _) => match allowed.admit(value) {
                Some(setting) => setting,
                None => return function.refuse(format!("{name} = {} is not allowed. Give {allowed}", as_typed(value))),
            },
        };
        self.values.0.push((name, setting));
        Ok(true)
    }
}

impl Choice for &'static Method {
    fn from_word(word: &str) -> Option<Self> {
        Method::named(word)
    }
}

fn unknown_option(function: &Function, method: Option<&'static Method>, name: &str, value: &ArgValue) -> String {
    let given = match value {
        ArgValue::Constant(value) => format!("{name} = {}", as_typed(value)),
        _ => name.to_string(),
    };
    let mut names: Vec<&str> = function.options(method).iter().map(|option| option.name).collect();
    names.extend(function.table.iter().flat_map(|table| table.options).map(|option| option.name));
    if function.takes_by() {
        names.push("by");
    }
    let owners: Vec<String> = METHODS
        .iter()
        .filter(|other| {
            function.check_method(other).is_ok()
                && function.options(Some(other)).iter().any(|option| option.name == name)
        })
        .map(|other| format!("method = '{}'", other.name))
        .collect();
    match (function.subject, method) {
        (FitTarget::AnyMethod, Some(method)) if !owners.is_empty() => format!(
            "{given} is not an option of method '{}'. Write {}, or use {}",
            method.name,
            listed(owners, "or"),
            listed(names, "or")
        ),
        _ => format!("unknown option {given}. The options are {}", listed(names, "and")),
    }
}
