//! The options of one call, as its method reads them.

use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;

use super::choices::Choice;
use super::options::{OptionSpec, Setting};

/// The options that a call has given, by their names. They have been checked, and the others have their defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OptionValues(pub Vec<(&'static str, Setting)>);

impl OptionValues {
    #[inline(always)]
    pub fn given(&self, option: &OptionSpec) -> Option<&Setting> {
        self.0.iter().find(|(name, _)| *name == option.name).map(|(_, setting)| setting)
    }

    pub fn given_number(&self, option: &OptionSpec) -> Option<DecimalLiteral> {
        match self.given(option) {
            Some(Setting::Number(number)) => Some(*number),
            _ => None,
        }
    }

    /// For an option whose default is a number.
    #[inline(always)]
    pub fn number(&self, option: &OptionSpec) -> DecimalLiteral {
        match self.given(option).unwrap_or(&option.default) {
            Setting::Number(number) => *number,
            other => unreachable!("{} is declared as a number, but is {other}", option.name),
        }
    }

    #[inline(always)]
    pub fn whole(&self, option: &OptionSpec) -> u64 {
        self.number(option).float as u64
    }

    /// Gives `None` if the option has no default and is not given, or is set to an expression.
    pub fn choice<C: Choice>(&self, option: &OptionSpec) -> Option<C> {
        match self.given(option).unwrap_or(&option.default) {
            Setting::Word(word) => C::from_word(word),
            _ => None,
        }
    }

    pub fn is_true(&self, option: &OptionSpec) -> bool {
        self.choice(option) == Some(true)
    }
}
