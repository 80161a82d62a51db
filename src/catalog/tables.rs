//! The table functions' entries in the catalogue.

use std::fmt::Display;
use std::sync::LazyLock;

use datafusion::common::Result;

use super::functions::{FitTarget, Function, Output, TableFunction, refuse};
use crate::methods::options::{Allowed, OptionSpec, Setting};

pub(crate) static TABLE_FUNCTIONS: [&TableFunction; 7] = [&DETECT, &CLEAN, &SUMMARY, &CELLS, &EVENTS, &FIT, &DESCRIBE];

pub(crate) static DETECT: TableFunction = TableFunction {
    name: "detect_outliers",
    about: "Every column of the table, and then is_outlier, outlier_score and outlier_reason. With time, each checked \
        column's expected value and bounds follow.",
    options: &[&COLUMNS, &EXCLUDE, &MISSING, &PREFIX, &RULES],
    outputs: &[Output::Flag, Output::Score, Output::Reason, Output::Band, Output::Model],
};

pub(crate) static CLEAN: TableFunction = TableFunction {
    name: "clean_outliers",
    about: "The table with its outliers dropped, capped, set to NULL or imputed.",
    options: &[&ACTION, &AUDIT, &COLUMNS, &EXCLUDE, &MISSING, &PREFIX, &RULES],
    outputs: &[Output::Flag, Output::Cap, Output::Null, Output::Impute, Output::Cleaned, Output::Model],
};

pub(crate) static SUMMARY: TableFunction = TableFunction {
    name: "outlier_summary",
    about: "A row for each column and group, with its statistics, its fences and its outliers.",
    options: &[&COLUMNS, &DETAILS, &EXCLUDE, &MISSING, &PREFIX, &RULES],
    outputs: &[Output::Summary, Output::Cleaned, Output::Verdict, Output::Marks, Output::Model],
};

pub(crate) static CELLS: TableFunction = TableFunction {
    name: "outlier_cells",
    about: "A row for each outlying cell, with its row's number, its value, its fences, its score and the reason. \
        Text is checked too.",
    options: &[&COLUMNS, &EXCLUDE, &KEEP, &MISSING, &PREFIX, &RULES],
    outputs: &[Output::Cells, Output::Model],
};

pub(crate) static EVENTS: TableFunction = TableFunction {
    name: "outlier_events",
    about: "A row for each incident of a time series, with its keys, column, start, end, rows, peak score and kind.",
    options: &[&COLUMNS, &EXCLUDE, &MISSING, &PREFIX],
    outputs: &[Output::Events],
};

pub(crate) static FIT: TableFunction = TableFunction {
    name: "fit_outliers",
    about: "One row, whose column model holds the fitted rules of the table with their keys and markers.",
    options: &[&COLUMNS, &EXCLUDE, &MISSING, &RULES],
    outputs: &[Output::Model],
};

pub(crate) static DESCRIBE: TableFunction = TableFunction {
    name: "describe_model",
    about: "A row for each column and group of the stored models in a table, with the method and the fences.",
    options: &[],
    outputs: &[],
};

pub(crate) static RULES: OptionSpec = OptionSpec {
    name: "rules",
    about: "The columns to use, each with options that override those of the call",
    allowed: Allowed::Other("options for each of some columns, as in {fare: {min: 0}, tip: {method: 'mad'}}"),
    default: Setting::Absent("none"),
};

pub(crate) static KEEP: OptionSpec = OptionSpec {
    name: "keep",
    about: "Columns to show beside each cell, such as an identifier",
    default: Setting::Absent("none"),
    ..COLUMNS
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

    /// Returns the options that its documentation lists.
    #[cfg(any(test, feature = "files"))]
    pub(crate) fn documented_options(&self) -> Vec<&'static OptionSpec> {
        static TABLE_METHOD: OptionSpec = OptionSpec { default: Setting::Word("auto"), ..super::functions::METHOD };
        match self.outputs {
            [] => Vec::new(),
            [Output::Events] => [self.options, crate::methods::series::METHOD.options].concat(),
            _ => [self.options, &[&TABLE_METHOD]].concat(),
        }
    }

    pub(crate) fn refuse<T>(&self, problem: impl Display) -> Result<T> {
        refuse(self.name, problem)
    }
}

impl PartialEq for TableFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
