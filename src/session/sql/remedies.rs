//! Advice for planning errors.
//!
//! DataFusion gives these errors only as text, so this module matches their wording. The command line's tests trigger
//! each of them, and so fail if an upgrade changes the wording.

use datafusion::common::DataFusionError;
use datafusion::common::utils::datafusion_strsim::levenshtein;
use datafusion::common::utils::quote_identifier;

use crate::catalog::functions::TEXT_IS_NOT_CAPPED;
use crate::catalog::tables::TABLE_FUNCTIONS;
use crate::common::error::UsageError;
use crate::common::message::message;
use crate::engine::spec::is_text;
use crate::io::read::reader::TextColumn;

/// Adds what to type instead to the planning errors that our users meet most.
pub(crate) fn with_remedy(
    error: DataFusionError,
    sql: &str,
    tables: &[String],
    columns: &[String],
    text_columns: &[TextColumn],
) -> DataFusionError {
    let message = message(&error);
    for TextColumn { name, because, .. } in text_columns {
        if let Some((function, _)) = message.split_once(&is_text(name)) {
            return DataFusionError::Plan(format!("{function}{}. {because}", is_text(name)));
        }
        if message.ends_with(&format!(": {name}: {TEXT_IS_NOT_CAPPED}")) {
            return DataFusionError::Plan(format!("{message}. {because}"));
        }
    }
    // DataFusion's own functions and operators name only the type.
    let call = message.split_once("No function matches the given name and argument types '");
    let misuse =
        call.and_then(|(_, rest)| rest.split_once("'. ")).map(|(call, _)| format!("{call} cannot be computed"));
    let misuse = misuse.or_else(|| message.starts_with("Cannot coerce arithmetic").then(|| message.clone()));
    if let Some(misuse) = misuse.filter(|misuse| misuse.contains("Utf8"))
        && let Some(column) = text_columns.iter().find(|column| sql.contains(&column.name))
    {
        return DataFusionError::Plan(format!("{misuse}. Column {} is text. {}", column.name, column.because));
    }
    if let Some((cause, _)) = message.split_once("\nColumn names are case sensitive") {
        return DataFusionError::Plan(format!("{cause} A name in double quotes must have its column's case"));
    }
    let remedy = if message.starts_with("table '") && message.ends_with("not found") {
        match tables {
            [] => return UsageError::NoTables { cause: message }.into(),
            _ => format!("The tables are {}", tables.join(", ")),
        }
    } else if let Some((name, rest)) = message.strip_prefix("Invalid function '").and_then(|rest| rest.split_once('\''))
    {
        return DataFusionError::Plan(unknown_function(name, rest.split('\'').nth(1), columns));
    } else if message.contains("window function") && message.to_lowercase().contains("aggregate function") {
        "Inside an aggregate, write by = g in place of OVER (PARTITION BY g)".into()
    } else {
        return error;
    };
    DataFusionError::Plan(format!("{message}. {remedy}"))
}

/// Says what was probably meant by a function that does not exist. `nearest` is DataFusion's guess, however far off.
fn unknown_function(name: &str, nearest: Option<&str>, columns: &[String]) -> String {
    const DATE_PARTS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];
    /// These are functions of DuckDB, SQLite or Spark, each with what does the same here.
    const ELSEWHERE: [(&str, &str); 10] = [
        ("dayofweek", "date_part('dow', ts)"),
        ("dayofyear", "date_part('doy', ts)"),
        ("epoch", "date_part('epoch', ts)"),
        ("date", "CAST(ts AS DATE)"),
        ("strftime", "to_char(ts, '%Y-%m-%d')"),
        ("strptime", "to_timestamp(text, '%d/%m/%Y')"),
        ("time_bucket", "date_bin(INTERVAL '1 hour', ts)"),
        ("quantile", "quantile_cont(x, 0.9)"),
        ("std", "stddev(x)"),
        ("count_if", "count(*) FILTER (WHERE condition)"),
    ];
    let has_brackets =
        |column: &&String| column.split_once('(').is_some_and(|(start, _)| start.trim().eq_ignore_ascii_case(name));
    let remedy = if name == "episode" {
        return "episode needs the rows' order, as in episode(flag) OVER (ORDER BY ts)".into();
    } else if TABLE_FUNCTIONS.iter().any(|function| function.name == name) {
        return format!("{name} gives a table, so it belongs after FROM, as in SELECT * FROM {name}(trips)");
    } else if let Some(column) = columns.iter().find(has_brackets) {
        format!("A column with brackets in its name needs double quotes, as in {}", quote_identifier(column))
    } else if DATE_PARTS.contains(&name) {
        format!("Write date_part('{name}', ts)")
    } else if let Some((_, here)) = ELSEWHERE.iter().find(|(known, _)| *known == name) {
        format!("Write {here}")
    } else if let Some(nearest) = nearest.filter(|nearest| levenshtein(name, nearest) <= name.len().div_ceil(4)) {
        format!("Did you mean {nearest}?")
    } else {
        "SHOW FUNCTIONS lists them".into()
    };
    format!("there is no function {name}. {remedy}")
}
