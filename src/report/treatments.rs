//! Compares how many values each rule flags in a measurement, and what each treatment does to it.

use datafusion::common::Result;
use serde::Serialize;

use super::column::Column;
use super::source::{RULES, Source, joined, list_option, numbered, quoted, renamed};
use super::summary::{Summary, SummaryRow};

/// The number of values above which the report skips the slow rules and winsorizing.
const LARGE: u64 = 10_000_000;
const SLOW_RULES: [&str; 2] = ["adjbox", "esd"];

/// The number of values that one rule flags in a column.
#[derive(Serialize)]
pub(crate) struct RuleCount {
    method: &'static str,
    flagged: u64,
}

/// One way to treat a column, such as capping, and the column's summary afterwards.
#[derive(Serialize)]
pub(crate) struct Treatment {
    kind: &'static str,
    #[serde(skip)]
    expression: String,
    /// Queries that give the whole table, treated.
    sql: Vec<String>,
    after: Option<Summary>,
}

fn is_small(source: &Source<'_>, columns: &[Column]) -> bool {
    source.row_count.saturating_mul(columns.len() as u64) <= LARGE
}

/// Returns, for each column, how many values each rule flags.
pub(crate) async fn rule_counts(source: &Source<'_>, columns: &[Column]) -> Result<Vec<Vec<RuleCount>>> {
    let is_affordable =
        |rule: &&'static str| is_small(source, columns) || !SLOW_RULES.contains(rule) || source.method == *rule;
    let rules: Vec<&'static str> = RULES.into_iter().filter(is_affordable).collect();
    let mut all: Vec<Vec<RuleCount>> = Vec::new();
    for some in columns.chunks(source.columns_per_query()) {
        let mut calls = Vec::new();
        for name in some.iter().map(|column| quoted(&column.name)) {
            calls.extend(rules.iter().map(|rule| format!("count(*) FILTER (WHERE is_outlier_{rule}({name}))")));
        }
        let counts = source.value::<Vec<u64>>(&format!("[{}]", joined(calls))).await?.unwrap_or_default();
        for of_column in counts.chunks(rules.len()) {
            all.push(rules.iter().zip(of_column).map(|(&method, &flagged)| RuleCount { method, flagged }).collect());
        }
    }
    Ok(all)
}

/// Returns, for each column, the treatments that suit it and their effects.
pub(crate) async fn treatments(source: &Source<'_>, columns: &[Column]) -> Result<Vec<Vec<Treatment>>> {
    let mut all: Vec<Vec<Treatment>> =
        columns.iter().map(|column| suitable(source, column, is_small(source, columns))).collect();
    for some in all.chunks_mut(source.columns_per_query()) {
        let expressions: Vec<String> = some.iter().flatten().map(|treatment| treatment.expression.clone()).collect();
        if expressions.is_empty() {
            continue;
        }
        let (xs, treated) = (numbered("x", expressions.len()), renamed("x", expressions));
        let sql = format!("SELECT * FROM outlier_summary((SELECT {treated} FROM {}), columns = [{xs}])", source.sql);
        let rows = source.query::<SummaryRow>(&sql).await?;
        for (treatment, row) in some.iter_mut().flatten().zip(rows) {
            treatment.after = Some(row.summary);
        }
    }
    Ok(all)
}

fn suitable(source: &Source<'_>, column: &Column, is_small: bool) -> Vec<Treatment> {
    let (rows, name, method) = (&source.offered, quoted(&column.name), source.method_option());
    let replacing = |kind: &'static str, expression: String| Treatment {
        kind,
        sql: vec![format!("SELECT * REPLACE ({expression} AS {name}) FROM {rows}")],
        expression,
        after: None,
    };
    let clean =
        |action: &str| format!("SELECT * FROM clean_outliers({rows}, columns = [{name}], action = '{action}'{method})");
    let cleaning = |action: &'static str| Treatment {
        kind: action,
        expression: format!("{action}_outliers({name}{})", source.explicit_method_option()),
        sql: vec![clean(action)],
        after: None,
    };
    let mut all = Vec::new();
    if let Some(marker) = column.marker {
        all.push(replacing("marker", format!("nullif({name}, {})", marker.value)));
    }
    if column.summary.outliers == 0 || column.summary.fences_meet() {
        return all;
    }
    // Dropping a row leaves its column with the same values as NULL does.
    all.push(Treatment { sql: vec![clean("drop"), clean("null")], ..cleaning("null") });
    all.extend([cleaning("cap"), cleaning("impute")]);
    if is_small {
        all.push(replacing("winsorize", format!("winsorize({name})")));
    }
    all
}

/// Returns a query that sets the sentinels of these measurements to NULL, and then caps their outliers.
pub(crate) fn clean_sql(source: &Source<'_>, columns: &[Column]) -> Option<String> {
    let entry = |column: &Column| Some(format!("{}: [{}]", quoted(&column.name), column.marker?.value));
    let markers = joined(columns.iter().filter_map(entry));
    let sql = format!(
        "SELECT * FROM clean_outliers({}{}, action = 'cap'{}{}{})",
        source.offered,
        list_option("columns", &source.named),
        source.method_option(),
        list_option("by", &source.by),
        if markers.is_empty() { String::new() } else { format!(", missing = {{{markers}}}") }
    );
    (!columns.is_empty()).then_some(sql)
}
