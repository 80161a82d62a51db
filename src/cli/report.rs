//! `outliers report`, and the shell's `.report`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use crate::{Report, ReportOptions, ReportRows};
use datafusion::common::Result;

use crate::cli::arguments::{ReportArguments, bad_usage};
use crate::cli::demo;
use crate::cli::runner::{Failure, Runner};
use crate::cli::terminal::{remove_bar, terminal_width};

const USUAL_WIDTH: usize = 100;

pub(crate) async fn run(runner: &Runner<'_>, arguments: &ReportArguments) -> Result<(), Failure> {
    let is_query = |text: &str| {
        text.contains(char::is_whitespace)
            && ["select", "with", "(", "from"].iter().any(|word| text.trim_start().to_lowercase().starts_with(word))
    };
    let typed_query = arguments
        .files
        .last()
        .filter(|last| is_query(last) && !Path::new(last).exists() && arguments.command.is_none());
    let files = &arguments.files[..arguments.files.len() - usize::from(typed_query.is_some())];
    let tables: Vec<_> = files.iter().map(|file| crate::cli::arguments::Table::from(file.as_str())).collect();
    let rows = match (arguments.command.as_ref().or(typed_query), &tables[..]) {
        (Some(query), tables) => {
            tables.iter().try_for_each(|table| runner.session.add_table(&table.name, &table.path))?;
            ReportRows::of_query(query, &runner.arguments.variables)?
        }
        (None, [table]) => ReportRows::of_path(&table.path),
        (None, []) if runner.arguments.demo => ReportRows::of_table(demo::RIDES).with_title("Synthetic taxi rides"),
        _ => bad_usage("give one file, or a query with -c, or --demo"),
    };
    let options = ReportOptions {
        columns: arguments.columns.clone(),
        method: arguments.method.clone(),
        by: arguments.by.clone(),
        pair: arguments.pair.clone(),
        detector: arguments.detector.clone(),
    };
    runner.watched(show(runner, &rows, &options, arguments.output.as_deref())).await
}

pub(crate) async fn show(
    runner: &Runner<'_>,
    rows: &ReportRows,
    options: &ReportOptions,
    page: Option<&Path>,
) -> Result<()> {
    let report = Report::of(&runner.session, rows, options).await?;
    if let Some(path) = page {
        return report.save_html(path).await.map(|()| runner.tell(format_args!("Wrote {}.", path.display())));
    }
    let width = terminal_width().or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).unwrap_or(USUAL_WIDTH);
    let refuses_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    remove_bar();
    // The report has spelled out the control characters of the data, and its own colours must pass.
    match io::stdout().write_all(report.to_text(width, io::stdout().is_terminal() && !refuses_colour).as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
