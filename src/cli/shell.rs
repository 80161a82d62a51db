//! The interactive shell.

use std::io::Write;
use std::time::Instant;

use crate::{ReportOptions, ReportRows};
use clap::ValueEnum;
use datafusion::common::exec_datafusion_err;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use crate::cli::arguments::Format;
use crate::cli::completion::Words;
use crate::cli::help::{self, table_names};
use crate::cli::report;
use crate::cli::runner::{Failure, Runner};
use crate::cli::terminal::{Results, tell};
use crate::io::remote::url::mentions_credentials;

const MAX_HISTORY: usize = 10_000;

struct Shell<'a> {
    runner: Runner<'a>,
    is_timed: bool,
}

pub(crate) async fn run(runner: Runner<'_>) -> Result<(), Failure> {
    let broken = |error: ReadlineError| exec_datafusion_err!("cannot use the terminal: {error}");
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(MAX_HISTORY);
    let mut editor: Editor<Words, FileHistory> =
        Editor::with_config(config.map_err(broken)?.build()).map_err(broken)?;
    // A shell without history is still of use.
    let history = std::env::home_dir().map(|home| home.join(".outliers_history"));
    history.iter().for_each(|path| drop(editor.load_history(path)));
    runner.tell(format_args!(
        "outliers {}. End SQL with a semicolon. .help lists the rest, and Ctrl-D leaves.",
        env!("CARGO_PKG_VERSION")
    ));
    let mut shell = Shell { runner, is_timed: false };
    loop {
        editor.set_helper(Some(Words::of(&shell.runner.session).await));
        let entry = match editor.readline("outliers> ") {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(broken(error).into()),
        };
        if !may_hold_secret(&entry) {
            drop(editor.add_history_entry(&entry));
            history.iter().for_each(|path| drop(editor.append_history(path)));
        }
        if matches!(entry.trim().trim_end_matches(';'), ".quit" | ".exit" | "quit" | "exit") {
            return Ok(());
        }
        shell.runner.interrupts.reset();
        if let Err(failure) = shell.enter(entry.trim()).await {
            tell(failure);
        }
    }
}

/// Credentials in a URL or an option are refused, but by then they would be in the history's file.
fn may_hold_secret(entry: &str) -> bool {
    let lower = entry.to_lowercase();
    mentions_credentials(entry) || ["secret", "access_key", "session_token"].iter().any(|word| lower.contains(word))
}

impl Shell<'_> {
    async fn enter(&mut self, entry: &str) -> Result<(), Failure> {
        if !entry.starts_with('.') && entry != "help" {
            let start = Instant::now();
            self.runner.script(entry).await?;
            if self.is_timed && !entry.is_empty() {
                tell(format_args!("Took {:.3} s.", start.elapsed().as_secs_f64()));
            }
            return Ok(());
        }
        let entry = entry.trim_end_matches(';');
        let (command, rest) =
            entry.split_once(char::is_whitespace).map_or((entry, ""), |(command, rest)| (command, rest.trim()));
        let (session, show) = (&self.runner.session, |text: &str| writeln!(Results::default(), "{text}"));
        match (command, rest) {
            (".help" | "help", "") => show(&help::overview(session))?,
            (".help", function) => show(&help::of_function(session, function)?)?,
            (".tables", _) => table_names(session).iter().try_for_each(|name| show(name))?,
            (".schema", table) => {
                for table in if table.is_empty() { table_names(session) } else { vec![table.into()] } {
                    let rows = self.runner.watched(session.sql(&format!("SELECT * FROM {table}"))).await?;
                    show(&table)?;
                    show(&help::columns(rows.schema().fields()))?;
                }
            }
            (".report", "") => return Err(Failure::Error("name a table, as in .report trips".into())),
            (".report", rows) => {
                let is_query = rows.starts_with('(') || (rows.contains(' ') && !rows.starts_with(['"', '\'']));
                let rows = if is_query {
                    ReportRows::of_query(rows, &self.runner.arguments.variables)?
                } else {
                    ReportRows::of_table(rows)
                };
                self.runner.watched(report::show(&self.runner, &rows, &ReportOptions::default(), None)).await?;
            }
            (".mode", name) => match Format::from_str(name, true) {
                Ok(Format::Arrow) | Err(_) => {
                    return Err(Failure::Error("give .mode one of table, line, csv, json, ndjson and markdown".into()));
                }
                Ok(format) => self.runner.format = Some(format),
            },
            (".timer", "" | "on" | "off") => {
                self.is_timed = if rest.is_empty() { !self.is_timed } else { rest == "on" };
                show(if self.is_timed { "The timer is on." } else { "The timer is off." })?;
            }
            _ => return Err(Failure::Error(format!("{entry} is no command. .help lists them"))),
        }
        Ok(())
    }
}
