//! Compares how many values each rule flags in a measurement, and what each treatment does to it.

use std::slice::from_ref;

use datafusion::common::Result;
use serde::Serialize;

use super::column::{Column, missing_option};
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

/// What each rule flags in a measurement, and the treatments that suit it.
#[derive(Serialize)]
pub(crate) struct Comparison {
    rules: Vec<RuleCount>,
    treatments: Vec<Treatment>,
}

pub(crate) async fn compare(source: &Source<'_>, columns: &[Column]) -> Result<Vec<Comparison>> {
    let (is_small, mut all) = (source.row_count.saturating_mul(columns.len() as u64) <= LARGE, Vec::new());
    for some in columns.chunks(source.columns_per_query()) {
        let narrow = source.narrowed(some.iter().map(|column| &column.name).collect()).await?;
        let both =
            rule_counts(&narrow, some, is_small).await?.into_iter().zip(treatments(&narrow, some, is_small).await?);
        all.extend(both.map(|(rules, treatments)| Comparison { rules, treatments }));
    }
    Ok(all)
}

async fn rule_counts(source: &Source<'_>, columns: &[Column], is_small: bool) -> Result<Vec<Vec<RuleCount>>> {
    let is_affordable = |rule: &&'static str| is_small || !SLOW_RULES.contains(rule) || source.method == *rule;
    let (rules, mut calls) = (Vec::from_iter(RULES.into_iter().filter(is_affordable)), Vec::new());
    for name in columns.iter().map(|column| quoted(&column.name)) {
        calls.extend(rules.iter().map(|rule| format!("count(*) FILTER (WHERE is_outlier_{rule}({name}))")));
    }
    let counts = source.value::<Vec<u64>>(&format!("[{}]", joined(calls))).await?.unwrap_or_default();
    let of_column =
        |counts: &[u64]| rules.iter().zip(counts).map(|(&method, &flagged)| RuleCount { method, flagged }).collect();
    Ok(counts.chunks(rules.len()).map(of_column).collect())
}

async fn treatments(source: &Source<'_>, columns: &[Column], is_small: bool) -> Result<Vec<Vec<Treatment>>> {
    let mut all: Vec<Vec<Treatment>> = columns.iter().map(|column| suitable(source, column, is_small)).collect();
    let expressions: Vec<String> = all.iter().flatten().map(|treatment| treatment.expression.clone()).collect();
    if !expressions.is_empty() {
        let (xs, treated) = (numbered("x", expressions.len()), renamed("x", expressions));
        let sql = format!("SELECT * FROM outlier_summary((SELECT {treated} FROM {}), columns = [{xs}])", source.sql);
        for (treatment, row) in all.iter_mut().flatten().zip(source.query::<SummaryRow>(&sql).await?) {
            treatment.after = Some(row.summary);
        }
    }
    Ok(all)
}

/// Every treatment makes a marker NULL first. It would otherwise move the fences, and so change good values.
fn suitable(source: &Source<'_>, column: &Column, is_small: bool) -> Vec<Treatment> {
    let (rows, name, values) = (&source.offered, quoted(&column.name), column.without_marker());
    let replacing = |kind: &'static str, expression: String| Treatment {
        kind,
        sql: vec![format!("SELECT * REPLACE ({expression} AS {name}) FROM {rows}")],
        expression,
        after: None,
    };
    let clean = |action: &str| format!("SELECT * FROM {}", cleaned(source, rows, from_ref(column), action, &[]));
    let cleaning = |action: &'static str| Treatment {
        kind: action,
        expression: format!("{action}_outliers({values}{})", source.explicit_method_option()),
        sql: vec![clean(action)],
        after: None,
    };
    let mut all = Vec::from_iter(column.marker.map(|_| replacing("marker", values.clone())));
    if column.summary.outliers == 0 || column.summary.fences_meet() {
        return all;
    }
    // Dropping a row leaves its column with the same values as NULL does.
    all.push(Treatment { sql: vec![clean("drop"), clean("null")], ..cleaning("null") });
    all.extend([cleaning("cap"), cleaning("impute")]);
    if is_small {
        all.push(replacing("winsorize", format!("winsorize({values})")));
    }
    all
}

/// Returns the call that makes the markers of exactly these columns NULL, and then treats their outliers.
fn cleaned(source: &Source<'_>, rows: &str, columns: &[Column], action: &str, by: &[String]) -> String {
    let names = list_option("columns", &Vec::from_iter(columns.iter().map(|column| column.name.clone())));
    let (method, by, missing) = (source.method_option(), list_option("by", by), missing_option(columns));
    format!("clean_outliers({rows}{names}, action = '{action}'{method}{by}{missing})")
}

/// The treatments of all measurements together, at the fences of each group if the report has keys.
#[derive(Serialize)]
pub(crate) struct WholeTable {
    cap_sql: String,
    drop_sql: String,
    dropped_rows: u64,
}

pub(crate) async fn whole_table(source: &Source<'_>, columns: &[Column]) -> Result<Option<WholeTable>> {
    if columns.is_empty() {
        return Ok(None);
    }
    let kept = source.with_rows(cleaned(source, &source.sql, columns, "drop", &source.by));
    let dropped_rows = source.row_count.saturating_sub(kept.value("count(*)").await?.unwrap_or(0));
    let offer = |action| format!("SELECT * FROM {}", cleaned(source, &source.offered, columns, action, &source.by));
    Ok(Some(WholeTable { cap_sql: offer("cap"), drop_sql: offer("drop"), dropped_rows }))
}
