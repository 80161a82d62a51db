//! The table functions' entries in the catalogue.

use std::fmt::Display;
use std::sync::LazyLock;

use datafusion::common::Result;

use super::functions::{FitTarget, Function, Output, TableFunction, refuse};
use crate::methods::options::{Allowed, OptionSpec, Setting};

pub(crate) static TABLE_FUNCTIONS: [&TableFunction; 3] = [&DETECT, &CLEAN, &SUMMARY];

pub(crate) static DETECT: TableFunction = TableFunction {
    name: "detect_outliers",
    about: "Every column of the table, and then is_outlier, outlier_score and outlier_reason.",
    options: &[&COLUMNS, &EXCLUDE, &MISSING, &PREFIX],
    outputs: &[Output::Flag, Output::Score, Output::Reason],
};

pub(crate) static CLEAN: TableFunction = TableFunction {
    name: "clean_outliers",
    about: "The table with its outliers dropped, capped, set to NULL or imputed.",
    options: &[&ACTION, &AUDIT, &COLUMNS, &EXCLUDE, &MISSING, &PREFIX],
    outputs: &[Output::Flag, Output::Cap, Output::Null, Output::Impute],
};

pub(crate) static SUMMARY: TableFunction = TableFunction {
    name: "outlier_summary",
    about: "A row for each numeric column and group, with its statistics, its fences and its outliers.",
    options: &[&COLUMNS, &DETAILS, &EXCLUDE, &MISSING, &PREFIX],
    outputs: &[Output::Summary],
};

pub(crate) static ACTION: OptionSpec = OptionSpec {
    name: "action",
    about: "What is done with outliers",
    allowed: Allowed::Word(&["drop", "cap", "null", "impute"]),
    default: Setting::Absent("none, it must be given"),
};

pub(crate) static AUDIT: OptionSpec = OptionSpec {
    name: "audit",
    about: "Adds <column>_original, which holds the old value of each changed cell",
    allowed: Allowed::Word(&["true", "false"]),
    default: Setting::Word("false"),
};

pub(crate) static DETAILS: OptionSpec = OptionSpec {
    name: "details",
    about: "Adds what the note says as columns for programs: left_out, marker, marker_count and too_few_values",
    allowed: AUDIT.allowed,
    default: Setting::Word("false"),
};

pub(crate) static COLUMNS: OptionSpec = OptionSpec {
    name: "columns",
    about: "The columns to use",
    allowed: Allowed::Other("a list of columns, as in [a, b]"),
    default: Setting::Absent("those that are measurements"),
};

pub(crate) static EXCLUDE: OptionSpec =
    OptionSpec { name: "exclude", about: "Columns to leave alone", default: Setting::Absent("none"), ..COLUMNS };

pub(crate) static MISSING: OptionSpec = OptionSpec {
    name: "missing",
    about: "Values that stand for a missing one, and are turned into NULL first",
    allowed: Allowed::Other(
        "a list of numbers for each of some columns, as in {age: [999]}, or one list for all, as in [-200]",
    ),
    default: Setting::Absent("none"),
};

pub(crate) static PREFIX: OptionSpec = OptionSpec {
    name: "prefix",
    about: "Goes before the names of the added columns",
    allowed: Allowed::Other("a text, as in 'fare_'"),
    default: Setting::Absent("none"),
};

/// The function calls that table functions are planned as. Each has its table function's name, for error messages.
pub(crate) static CALLS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let calls = |&table: &&'static TableFunction| {
        table.outputs.iter().map(move |&output| Function {
            table: Some(table),
            ..Function::new(table.name, FitTarget::AnyMethod, output, table.about)
        })
    };
    TABLE_FUNCTIONS.iter().flat_map(calls).collect()
});

impl TableFunction {
    pub(crate) fn call(&self, output: Output) -> &'static Function {
        let found = CALLS.iter().find(|call| call.name == self.name && call.output == output);
        found.unwrap_or_else(|| unreachable!("{} is not declared to have {output:?}", self.name))
    }

    pub(crate) fn refuse<T>(&self, problem: impl Display) -> Result<T> {
        refuse(self.name, problem)
    }
}
