//! Errors and users' text, as they are shown.

use datafusion::common::DataFusionError;

use super::read::TextColumn;
use crate::model::spec::is_text;

/// An error's cause, without the names of the planner's rules and stages that passed it on.
pub fn message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
        DataFusionError::SQL(cause, _) => cause.to_string().replace("sql parser error: ", ""),
        DataFusionError::ResourcesExhausted(cause) => {
            format!("the query needs more than the memory limit. Raise it (--memory-limit). {cause}")
        }
        DataFusionError::IoError(cause) => cause.to_string(),
        DataFusionError::External(cause) => cause.to_string(),
        DataFusionError::ArrowError(cause, _) => cause.to_string(),
        DataFusionError::ParquetError(cause) => cause.to_string(),
        other => other.strip_backtrace(),
    }
}

/// Spells out the control characters that could drive a terminal, or turn the text around.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if sets_direction || (character.is_control() && character != '\n') {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown
}

/// Adds what to type instead to the planning errors that our users meet most.
pub fn with_remedy(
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
            [] => "There are no tables. Read a file with FROM 'path', or on the command line name one or add --demo"
                .into(),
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
