//! The options of one call, as its method reads them.

use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;

use super::choices::Choice;
use super::options::{OptionSpec, Setting};

/// The validated options that a call has given, by name. Options that are not listed have their defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OptionValues(pub Vec<(&'static str, Setting)>);

impl OptionValues {
    #[inline(always)]
    pub(crate) fn given(&self, option: &OptionSpec) -> Option<&Setting> {
        self.0.iter().find(|(name, _)| *name == option.name).map(|(_, setting)| setting)
    }

    pub(crate) fn given_number(&self, option: &OptionSpec) -> Option<DecimalLiteral> {
        match self.given(option) {
            Some(Setting::Number(number)) => Some(*number),
            _ => None,
        }
    }

    /// Returns the given number or the default. The option's default must be a number.
    #[inline(always)]
    pub(crate) fn number(&self, option: &OptionSpec) -> DecimalLiteral {
        match self.given(option).unwrap_or(&option.default) {
            Setting::Number(number) => *number,
            other => unreachable!("{} is declared as a number, but is {other}", option.name),
        }
    }

    #[inline(always)]
    pub(crate) fn whole(&self, option: &OptionSpec) -> u64 {
        self.number(option).float as u64
    }

    /// Returns the chosen word as a `C`, or `None` if the option is an expression or has neither a value nor a default.
    pub(crate) fn choice<C: Choice>(&self, option: &OptionSpec) -> Option<C> {
        match self.given(option).unwrap_or(&option.default) {
            Setting::Word(word) => C::from_word(word),
            _ => None,
        }
    }

    pub(crate) fn is_true(&self, option: &OptionSpec) -> bool {
        self.choice(option) == Some(true)
    }
}
