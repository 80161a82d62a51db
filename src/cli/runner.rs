//! Running statements one after another, until the first that fails.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal};
use std::panic::AssertUnwindSafe;

use crate::UsageError;
use crate::{Format, Outcome, Session, Statement, Target, message};
use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::dataframe::DataFrame;
use futures::FutureExt;

use crate::cli::arguments::{self, Arguments};
use crate::cli::interrupt::Interrupts;
use crate::cli::terminal::{Results, Watching, tell, terminal_width};

const ROWS_ON_A_TERMINAL: usize = 40;

pub(crate) enum Failure {
    Error(String),
    /// With the number of the signal.
    Interrupted(std::ffi::c_int),
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Error(cause) => write!(f, "error: {cause}"),
            Self::Interrupted(_) => f.write_str("Cancelled."),
        }
    }
}

impl<E: Into<DataFusionError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let advice = match (UsageError::of(&error), error.find_root()) {
            (Some(UsageError::NoTables { .. }), _) => ", name one on the command line, or add --demo".into(),
            (Some(UsageError::UnboundVariable { name, .. }), _) => format!(". Give it one: --var {name}=VALUE"),
            (_, DataFusionError::ResourcesExhausted(_)) => ". The limit is set by --memory-limit".into(),
            _ => String::new(),
        };
        Self::Error(format!("{}{advice}", message(&error)))
    }
}

pub(crate) struct Runner<'a> {
    pub session: Session,
    pub arguments: &'a Arguments,
    pub interrupts: Interrupts,
    /// The format of results, which the shell can change.
    pub format: Option<arguments::Format>,
    is_shell: bool,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(session: Session, arguments: &'a Arguments, is_shell: bool) -> Result<Self> {
        if !arguments.quiet {
            session.on_notice(|notice| tell(notice));
        }
        Ok(Self {
            interrupts: Interrupts::listen(session.clone(), is_shell)?,
            session,
            arguments,
            format: arguments.format,
            is_shell,
        })
    }

    pub(crate) fn tell(&self, message: impl Display) {
        if !self.arguments.quiet {
            tell(message);
        }
    }

    /// With a progress bar, until Ctrl-C.
    pub(crate) async fn watched<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T, Failure> {
        let _watching = (!self.arguments.quiet).then(|| Watching::start(&self.session));
        let outcome = self.interrupts.unless_interrupted(AssertUnwindSafe(work).catch_unwind()).await;
        let outcome = outcome.map_err(Failure::Interrupted)?.map_err(|panic| panicked(&*panic))?;
        // Work that saw the cancellation first ends with an error of its own.
        outcome.map_err(|error| self.interrupts.received().map_or_else(|| error.into(), Failure::Interrupted))
    }

    pub(crate) async fn script(&self, sql: &str) -> Result<(), Failure> {
        let statements = Statement::parse_all(sql, &self.arguments.variables)?;
        if statements.is_empty() && !self.is_shell {
            return Err(Failure::Error(
                "there is no SQL to run. Give some with -c SQL, with -f SCRIPT or through a pipe".into(),
            ));
        }
        if self.arguments.output.is_some() && statements.last().is_some_and(Statement::is_copy) {
            return Err(no_query().into());
        }
        let (count, has_lines) =
            (statements.len(), self.arguments.file.is_some() || (sql.trim().contains('\n') && statements.len() > 1));
        for (number, statement) in statements.into_iter().enumerate() {
            let (line, output) = (statement.line(), self.arguments.output.as_ref().filter(|_| number + 1 == count));
            match self.watched(self.statement(statement, output)).await {
                Err(Failure::Error(cause)) if has_lines => return Err(Failure::Error(format!("line {line}: {cause}"))),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn statement(&self, statement: Statement, output: Option<&Target>) -> Result<()> {
        let wrote =
            |rows, path: &std::path::Path| self.tell(format_args!("Wrote {} to {}.", counted(rows), path.display()));
        if self.arguments.fail_if_rows {
            // A check that could judge no row must not pass, even if an earlier statement computed its flags.
            self.session
                .context()
                .state_ref()
                .write()
                .config_mut()
                .options_mut()
                .set("outliers.fail_if_unscored", "true")?;
        }
        let rows = match (self.session.run(statement).await?, output) {
            (Outcome::Rows(rows), None) => self.print(*rows).await?,
            (Outcome::Rows(rows), Some(target)) => {
                Some(self.session.write(*rows, target).await.inspect(|&rows| wrote(rows, target.path()))?)
            }
            (_, Some(_)) => return Err(no_query()),
            (Outcome::Written { path, rows }, None) => {
                wrote(rows, &path);
                Some(0)
            }
            (Outcome::Done, None) => Some(0),
        };
        match rows {
            Some(1..) | None if self.arguments.fail_if_rows => Err(plan_datafusion_err!(
                "the query gave {}, and --fail-if-rows is set",
                rows.map_or("rows".into(), counted)
            )),
            _ => Ok(()),
        }
    }

    /// Returns how many rows there were, or `None` if there were some and nobody read them all.
    async fn print(&self, rows: DataFrame) -> Result<Option<u64>> {
        let is_terminal = io::stdout().is_terminal();
        let most_rows = if is_terminal { ROWS_ON_A_TERMINAL } else { usize::MAX };
        let table = Format::Table { most_rows, most_width: terminal_width().unwrap_or(usize::MAX) };
        let format = match self.format {
            None if is_terminal => table,
            Some(arguments::Format::Table) => table,
            Some(arguments::Format::Line) => Format::Line { most_rows },
            None | Some(arguments::Format::Csv) => Format::Csv,
            Some(arguments::Format::Json) => Format::Json,
            Some(arguments::Format::Ndjson) => Format::JsonLines,
            Some(arguments::Format::Markdown) => Format::Markdown,
            Some(arguments::Format::Arrow) if is_terminal => {
                return Err(plan_datafusion_err!(
                    "--format arrow is binary. Send it to a pipe, or write a file with -o"
                ));
            }
            Some(arguments::Format::Arrow) => Format::Arrow,
        };
        let mut out = Results::default();
        match self.session.print(rows.clone(), format, &mut out).await {
            // Later statements may still write files, and a check must still be decided.
            Err(_) if out.is_closed && self.arguments.fail_if_rows => {
                Ok((rows.limit(0, Some(1))?.count().await? == 0).then_some(0))
            }
            Err(_) if out.is_closed => Ok(None),
            Ok(count) if matches!(format, Format::Table { .. } | Format::Line { .. }) && count > most_rows as u64 => {
                let remedy = if self.is_shell { "use COPY (...) TO 'rows.csv'" } else { "add --format csv or -o FILE" };
                tell(format_args!("The first {most_rows} of {count} rows. For all, {remedy}."));
                Ok(Some(count))
            }
            outcome => outcome.map(Some),
        }
    }
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> Failure {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Failure::Error(format!("internal error, which is a bug in outliers: {}", cause.unwrap_or_default()))
}

fn counted(rows: u64) -> String {
    format!("{rows} row{}", if rows == 1 { "" } else { "s" })
}

fn no_query() -> datafusion::common::DataFusionError {
    plan_datafusion_err!("-o needs a query as the last statement, such as SELECT")
}
