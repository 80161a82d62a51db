//! What the shell says of its commands, functions and tables.

use crate::{DOC_SECTION, Session};
use arrow::datatypes::Fields;
use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::Documentation;

pub(crate) const COMMANDS: [(&str, &str); 7] = [
    (".help [FUNCTION]", "This list, or what a function does and takes"),
    (".tables", "The names of the tables"),
    (".schema [TABLE]", "The columns and types of a table, a 'path' or all tables"),
    (".report TABLE", "Each numeric column's outliers, with a box plot and a histogram"),
    (
        ".mode FORMAT",
        "Print results as a table, or as line for one field on each line, or as csv, json, ndjson or markdown",
    ),
    (".timer [on|off]", "Say how long each entry takes"),
    (".quit", "Leave, as Ctrl-D does"),
];

const WIDTH: usize = 100;

pub(crate) fn table_names(session: &Session) -> Vec<String> {
    let (context, options) = (session.context(), session.context().copied_config().options().catalog.clone());
    let schema = context.catalog(&options.default_catalog).and_then(|catalog| catalog.schema(&options.default_schema));
    schema.iter().flat_map(|schema| schema.table_names()).map(|name| as_typed(&name)).collect()
}

/// In quotes only where it needs them.
pub(crate) fn as_typed(name: &str) -> String {
    if quote_identifier(&name.to_ascii_lowercase()).starts_with('"') {
        quote_identifier(name).into()
    } else {
        name.into()
    }
}

pub(crate) fn overview(session: &Session) -> String {
    let mut lines = vec![String::new()];
    for (name, _) in session
        .functions()
        .into_iter()
        .filter(|(_, about)| about.as_ref().is_some_and(|about| about.doc_section == DOC_SECTION))
    {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() + 2 <= WIDTH => *line += &format!("  {name}"),
            _ => lines.push(format!("  {name}")),
        }
    }
    format!(
        "{}\n\nSQL ends with a semicolon. Tab completes a name, and Ctrl-C cancels a query.\n\nOutlier functions:\n{}",
        aligned(COMMANDS.map(|(command, about)| (command.into(), about.into())).into()),
        lines.join("\n")
    )
}

pub(crate) fn of_function(session: &Session, name: &str) -> Result<String> {
    let (name, functions) = (name.trim_end_matches(['(', ')']).to_lowercase(), session.functions());
    if let Some(Some(Documentation { syntax_example, description, arguments, .. })) = functions.get(&name) {
        return Ok(format!("{syntax_example}\n\n{description}\n\n{}", aligned(arguments.clone().unwrap_or_default())));
    }
    match functions.keys().filter(|known| known.contains(&name)).map(String::as_str).collect::<Vec<_>>()[..] {
        [] => plan_err!("there is no function {name}. .help lists ours, and SHOW FUNCTIONS all"),
        ref alike => plan_err!("there is no help for {name}. Like it are {}", alike.join(", ")),
    }
}

pub(crate) fn columns(fields: &Fields) -> String {
    aligned(fields.iter().map(|field| (as_typed(field.name()), field.data_type().to_string())).collect())
}

fn aligned(rows: Vec<(String, String)>) -> String {
    let width = rows.iter().map(|(first, _)| first.chars().count()).max().unwrap_or(0).min(WIDTH);
    rows.iter().map(|(first, second)| format!("  {first:width$}  {second}")).collect::<Vec<_>>().join("\n")
}
