//! Option declarations: the values that each allows, its default, and the options that many functions share.

use std::fmt;

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::ScalarValue;
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;

use crate::common::constants::{number, seconds};

/// The declaration of an option: its name, description, allowed values and default.
#[derive(Debug)]
pub(crate) struct OptionSpec {
    pub name: &'static str,
    pub about: &'static str,
    pub allowed: Allowed,
    pub default: Setting,
}

/// The values that an option accepts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Allowed {
    Number {
        holds: fn(f64) -> bool,
        in_words: &'static str,
    },
    Whole {
        least: u64,
        most: u64,
    },
    Word(&'static [&'static str]),
    /// The name of a method. The function lists them.
    Method(fn() -> Vec<&'static str>),
    /// A value of the column, which can be checked only against the column's type.
    Limit,
    /// One of these words, or any expression that gives a value for each row.
    WordOrExpression(&'static [&'static str]),
    /// The result of `fit_outliers`, which may differ from row to row.
    Model,
    /// An expression that gives the time of each row.
    Time,
    /// A positive interval or number, which can be checked only against the type of the times.
    Period,
    /// A value that is not a scalar, described in words. The code that reads the option validates it.
    Other(&'static str),
}

/// A validated value of an option.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting {
    Number(DecimalLiteral),
    Word(&'static str),
    Limit(ScalarValue),
    Expression,
    /// A default that is not a fixed value, described in words.
    Absent(&'static str),
}

pub(crate) static TAIL: OptionSpec = OptionSpec {
    name: "tail",
    about: "Which fences count",
    allowed: Allowed::Word(&["both", "lower", "upper"]),
    default: Setting::Word("both"),
};

pub(crate) static MIN: OptionSpec = OptionSpec {
    name: "min",
    about: "A known limit: lower values are outliers and are left out of the fit",
    allowed: Allowed::Limit,
    default: Setting::Absent("none"),
};

pub(crate) static MAX: OptionSpec = OptionSpec {
    name: "max",
    about: "A known limit: higher values are outliers and are left out of the fit",
    allowed: Allowed::Limit,
    default: Setting::Absent("none"),
};

pub(crate) static MIN_ROWS: OptionSpec = OptionSpec {
    name: "min_rows",
    about: "The fewest values to fit on: the rows of a smaller group are unscored and unflagged",
    allowed: Allowed::Whole { least: 1, most: u64::MAX },
    default: Setting::number(2, 0),
};

/// The `min_rows` option as statistics take it, with a default of 1.
pub(crate) static MIN_VALUES: OptionSpec = OptionSpec {
    about: "The fewest values to compute it from: with fewer it is NULL",
    default: Setting::number(1, 0),
    ..MIN_ROWS
};

pub(crate) static EXCLUDE_CURRENT: OptionSpec = OptionSpec {
    name: "exclude_current",
    about: "Leaves each row out of its own fit",
    allowed: Allowed::Word(&["true", "false"]),
    default: Setting::Word("false"),
};

pub(crate) static MODEL: OptionSpec = OptionSpec {
    name: "model",
    about: "A result of fit_outliers, which is applied in place of a new fit",
    allowed: Allowed::Model,
    default: Setting::Absent("none"),
};

pub(crate) static WITH: OptionSpec = OptionSpec {
    name: "with",
    about: "What replaces an outlier: the median or mean of the inliers, or an expression",
    allowed: Allowed::WordOrExpression(&["median", "mean"]),
    default: Setting::Word("median"),
};

impl OptionSpec {
    /// Returns whether the named option only decides what is flagged, and changes no score.
    pub(crate) fn is_threshold(name: &str) -> bool {
        matches!(name, "threshold" | "contamination")
    }
}

impl Setting {
    pub(crate) const fn number(digits: i32, places: u32) -> Self {
        Self::Number(DecimalLiteral::constant(digits, places))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{}", number.float),
            Self::Word(word) => f.write_str(&quoted(word)),
            Self::Limit(value) => f.write_str(&as_typed(value)),
            Self::Expression => f.write_str("an expression"),
            Self::Absent(in_words) => f.write_str(in_words),
        }
    }
}

impl Allowed {
    pub(crate) const POSITIVE: Self =
        Self::Number { holds: |number| number > 0.0, in_words: "a finite number above 0" };
    pub(crate) const NOT_NEGATIVE: Self =
        Self::Number { holds: |number| number >= 0.0, in_words: "a finite number, 0 or more" };
    pub(crate) const QUANTILE: Self = Self::Number {
        holds: |number| (0.0..=1.0).contains(&number),
        in_words: "a quantile from 0 to 1, such as 0.05 for the 5th percentile",
    };

    /// Converts a constant to a setting, or returns `None` if the value is not allowed.
    pub(crate) fn admit(&self, value: &ScalarValue) -> Option<Setting> {
        let word = || {
            let text = match value {
                ScalarValue::Boolean(truth) => {
                    if (*truth)? {
                        "true"
                    } else {
                        "false"
                    }
                }
                _ => value.try_as_str()??,
            };
            self.words().into_iter().find(|word| word.eq_ignore_ascii_case(text)).map(Setting::Word)
        };
        match self {
            Self::Number { holds, .. } => number(value).filter(|number| holds(number.float)).map(Setting::Number),
            Self::Whole { least, most } => number(value)
                .filter(|number| number.float.fract() == 0.0 && (*least as f64..=*most as f64).contains(&number.float))
                .map(Setting::Number),
            Self::Word(_) | Self::Method(_) => word(),
            Self::Limit => (!value.is_null()).then(|| Setting::Limit(value.clone())),
            Self::WordOrExpression(_) if value.try_as_str().is_some() => word(),
            Self::WordOrExpression(_) => Some(Setting::Expression),
            Self::Period => match value.try_as_str() {
                Some(_) => value.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)).ok(),
                None => Some(value.clone()),
            }
            .filter(|period| seconds(period).or_else(|| Some(number(period)?.float)).is_some_and(|length| length > 0.0))
            .map(Setting::Limit),
            Self::Time | Self::Other(_) => None,
            Self::Model => holds_models(&value.data_type()).then_some(Setting::Expression),
        }
    }

    pub(crate) fn words(&self) -> Vec<&'static str> {
        match self {
            Self::Word(words) | Self::WordOrExpression(words) => words.to_vec(),
            Self::Method(names) => names(),
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let quoted = self.words().into_iter().map(quoted);
        match self {
            Self::Number { in_words, .. } | Self::Other(in_words) => f.write_str(in_words),
            Self::Whole { least, most: u64::MAX } => write!(f, "a whole number, {least} or more"),
            Self::Whole { least, most } => write!(f, "a whole number from {least} to {most}"),
            Self::Word(_) | Self::Method(_) => f.write_str(&listed(quoted, "or")),
            Self::Model => f.write_str("a result of fit_outliers, as in model = (SELECT m FROM models)"),
            Self::Time => f.write_str("a column of timestamps, dates or numbers"),
            Self::Period => f.write_str("an interval such as '1 day', or a number above 0 if the times are numbers"),
            Self::Limit => f.write_str("a value that the column could hold"),
            Self::WordOrExpression(_) => {
                f.write_str(&listed(quoted.chain(["an expression of the column's kind".into()]), "or"))
            }
        }
    }
}

/// Formats a word as it is written in SQL.
fn quoted(word: &str) -> String {
    if matches!(word, "true" | "false") { word.into() } else { format!("'{word}'") }
}

pub(crate) fn holds_models(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => holds_models(values),
        _ => matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::Null),
    }
}

/// Formats a constant as it would be written in SQL.
pub(crate) fn as_typed(value: &ScalarValue) -> String {
    match (value, value.try_as_str()) {
        (_, Some(Some(text))) => format!("'{}'", text.replace('\'', "''")),
        (ScalarValue::Float64(Some(float)), _) => format!("{float:?}"),
        (ScalarValue::Binary(Some(bytes)) | ScalarValue::BinaryView(Some(bytes)), _) => {
            format!("<bytes {:08x}>", crc32fast::hash(&bytes[..bytes.len().saturating_sub(4)]))
        }
        _ if value.data_type().is_decimal() => number(value).map_or("NULL".into(), |number| number.float.to_string()),
        _ => value.to_string(),
    }
}

/// Joins items into a phrase such as "a, b or c".
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>, conjunction: &str) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
