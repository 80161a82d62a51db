//! What the line editor needs to know of SQL: which names exist, and when an entry is complete.

use crate::{Session, Statement, visible};
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper, Result};

use crate::cli::help::{COMMANDS, as_typed, table_names};

const KEYWORDS: &str = "SELECT FROM WHERE GROUP HAVING QUALIFY ORDER LIMIT PARTITION BETWEEN PRECEDING FOLLOWING \
                        DISTINCT EXCLUDE DESCRIBE EXPLAIN CREATE TABLE VIEW COPY";

pub(crate) struct Words {
    tables: Vec<String>,
    all: Vec<String>,
}

impl Words {
    pub(crate) async fn of(session: &Session) -> Self {
        let tables = table_names(session);
        let mut all: Vec<String> = session.column_names().await.iter().map(|name| as_typed(name)).collect();
        all.extend(
            tables.iter().cloned().chain(session.functions().into_keys()).chain(KEYWORDS.split(' ').map(String::from)),
        );
        all.retain(|word| visible(word) == *word);
        Self { tables, all }
    }
}

impl Completer for Words {
    type Candidate = Pair;

    fn complete(&self, line: &str, place: usize, _: &Context) -> Result<(usize, Vec<Pair>)> {
        let typed = &line[..place];
        let open = |quote| typed.rfind(quote).filter(|_| typed.matches(quote).count() % 2 == 1);
        if open('\'').is_some() {
            return FilenameCompleter::new().complete_path(line, place);
        }
        let start =
            open('"').unwrap_or(typed.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').len());
        let (before, prefix) = (typed[..start].trim().to_lowercase(), typed[start..].to_lowercase());
        let commands = COMMANDS.map(|(command, _)| command[1..].split(' ').next().unwrap_or_default().to_string());
        let is_fitting = |word: &&String| {
            [word.as_str(), word.trim_start_matches('"')].iter().any(|word| word.to_lowercase().starts_with(&prefix))
        };
        let names_a_table =
            matches!(before.split_whitespace().last(), Some("from" | "join" | ".schema" | ".report" | "describe"));
        let words = match before.as_str() {
            "." => &commands[..],
            _ if names_a_table && self.tables.iter().any(|table| is_fitting(&table)) => &self.tables,
            _ => &self.all,
        };
        let mut fitting: Vec<&String> = words.iter().filter(is_fitting).collect();
        fitting.sort();
        fitting.dedup();
        Ok((start, fitting.into_iter().map(|word| Pair { display: word.clone(), replacement: word.clone() }).collect()))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext) -> Result<ValidationResult> {
        let entry = context.input().trim();
        let is_complete =
            entry.starts_with('.') || matches!(entry, "quit" | "exit" | "help") || Statement::is_complete(entry);
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}
