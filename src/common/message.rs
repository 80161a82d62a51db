//! Formats errors and users' text for display.

use datafusion::common::DataFusionError;

/// Returns an error's cause, without the names of the planner's rules and stages that passed it on.
pub fn message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
        DataFusionError::SQL(cause, _) => cause.to_string().replace("sql parser error: ", ""),
        DataFusionError::ResourcesExhausted(cause) => format!("the memory limit is too low. {cause}"),
        DataFusionError::IoError(cause) => cause.to_string(),
        DataFusionError::External(cause) => cause.to_string(),
        DataFusionError::ArrowError(cause, _) => cause.to_string(),
        DataFusionError::ParquetError(cause) => cause.to_string(),
        other => other.strip_backtrace(),
    }
}

/// Escapes the control characters that could drive a terminal or change the direction of the text.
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
