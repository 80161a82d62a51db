//! One call's options, checked once against its function.

use datafusion::common::{Result, ScalarValue};

use super::functions::{Function, Subject};
use super::options::{self, Allowed, Opt, Setting, as_typed, listed};
use super::{METHODS, Method};
use crate::stats::number::Number;

/// An option's value as far as it is known.
pub enum Given {
    Constant(ScalarValue),
    /// Differs from row to row, which only `with` may.
    Varying,
    /// A parameter that is not bound yet, or arithmetic that is not done yet.
    Later,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(Vec<(&'static str, Setting)>);

impl Settings {
    /// Checks all that can be checked with what is known.
    pub fn new(function: &Function, given: &[(&str, Given)]) -> Result<Self> {
        let mut settings = Self::default();
        // The method decides which other options exist.
        if let Some((_, value)) = given.iter().find(|(name, _)| *name == options::METHOD.name)
            && matches!(function.subject, Subject::AnyMethod)
            && !settings.set(function, &options::METHOD, value)?
        {
            return Ok(settings);
        }
        let method = settings.method(function);
        let known = function.options(method);
        let mut complete = true;
        for (place, (name, value)) in given.iter().enumerate() {
            if given[..place].iter().any(|(earlier, _)| earlier == name) {
                return function.refuse(format!("{name} is given twice. Give it once, by position or by name"));
            }
            match known.iter().find(|option| option.name == *name) {
                Some(option) => complete &= settings.set(function, option, value)?,
                None => return function.refuse(unknown_option(function, method, name, value)),
            }
        }
        match method.filter(|_| complete).map(|method| (method.check)(&settings)) {
            Some(Err(problem)) => function.refuse(problem),
            _ => Ok(settings),
        }
    }

    /// Whether the value is known yet.
    fn set(&mut self, function: &Function, option: &'static Opt, value: &Given) -> Result<bool> {
        let Opt { name, allowed, .. } = option;
        let setting = match (value, allowed) {
            (Given::Later, _) => return Ok(false),
            (Given::Varying, Allowed::WordOrExpression(_)) => Setting::Expression,
            (Given::Varying, _) => {
                return function
                    .refuse(format!("{name} must be a constant, not a column or a subquery. Give {allowed}"));
            }
            (Given::Constant(value), _) => match allowed.admit(value) {
                Some(setting) => setting,
                None => return function.refuse(format!("{name} = {} is not allowed. Give {allowed}", as_typed(value))),
            },
        };
        self.0.push((name, setting));
        Ok(true)
    }

    /// `None` for a statistic.
    pub fn method(&self, function: &Function) -> Option<&'static Method> {
        match function.subject {
            Subject::Method(method) => Some(method),
            Subject::AnyMethod => METHODS.iter().copied().find(|method| method.name == self.word(&options::METHOD)),
            Subject::Statistic(_) => None,
        }
    }

    pub fn given(&self, option: &Opt) -> Option<&Setting> {
        self.0.iter().find(|(name, _)| *name == option.name).map(|(_, setting)| setting)
    }

    pub fn given_number(&self, option: &Opt) -> Option<Number> {
        match self.given(option) {
            Some(Setting::Number(number)) => Some(*number),
            _ => None,
        }
    }

    /// For an option whose default is a number.
    pub fn number(&self, option: &Opt) -> Number {
        match self.given(option).unwrap_or(&option.default) {
            Setting::Number(number) => *number,
            other => unreachable!("{} is declared as a number, but is {other}", option.name),
        }
    }

    pub fn whole(&self, option: &Opt) -> u64 {
        self.number(option).float as u64
    }

    /// Empty if the option is set to something else than a word.
    pub fn word(&self, option: &Opt) -> &'static str {
        match self.given(option).unwrap_or(&option.default) {
            Setting::Word(word) => word,
            _ => "",
        }
    }
}

fn unknown_option(function: &Function, method: Option<&'static Method>, name: &str, value: &Given) -> String {
    let given = match value {
        Given::Constant(value) => format!("{name} = {}", as_typed(value)),
        _ => name.to_string(),
    };
    let mut names: Vec<&str> = function.options(method).iter().map(|option| option.name).collect();
    if !function.is_aggregate() {
        names.push("by");
    }
    let owners: Vec<String> = METHODS
        .iter()
        .filter(|other| other.options.iter().any(|option| option.name == name))
        .map(|other| format!("method = '{}'", other.name))
        .collect();
    match (function.subject, method) {
        (Subject::AnyMethod, Some(method)) if !owners.is_empty() => format!(
            "{given} is not an option of method '{}'. Write {}, or use {}",
            method.name,
            listed(owners, "or"),
            listed(names, "or")
        ),
        _ => format!("unknown option {given}. The options are {}", listed(names, "and")),
    }
}
