//! Advice for planning errors.
//!
//! DataFusion gives these errors only as text, so this module matches their wording. The command line's tests trigger
//! each of them, and so fail if an upgrade changes the wording.

use datafusion::common::DataFusionError;

use crate::common::error::UsageError;
use crate::common::message::message;
use crate::engine::spec::is_text;
use crate::io::read::reader::TextColumn;

/// Adds what to type instead to the planning errors that our users meet most.
pub(crate) fn with_remedy(
    error: DataFusionError,
    sql: &str,
    tables: &[String],
    text_columns: &[TextColumn],
) -> DataFusionError {
    let message = message(&error);
    for TextColumn { name, because, .. } in text_columns {
        if let Some((function, _)) = message.split_once(&is_text(name)) {
            return DataFusionError::Plan(format!("{function}{}. {because}", is_text(name)));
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
    } else if message.starts_with("Invalid function 'episode'") {
        return DataFusionError::Plan("episode needs the rows' order, as in episode(flag) OVER (ORDER BY ts)".into());
    } else if message.starts_with("Invalid function") {
        let remedy = "A column with brackets in its name needs double quotes, as in \"CO(GT)\"";
        return DataFusionError::Plan(format!("{} {remedy}", message.replace('\n', " ")));
    } else if message.contains("window function") && message.to_lowercase().contains("aggregate function") {
        "Inside an aggregate, write by = g in place of OVER (PARTITION BY g)".into()
    } else {
        return error;
    };
    DataFusionError::Plan(format!("{message}. {remedy}"))
}
