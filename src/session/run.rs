//! Runs statements, and sends their rows to a stream, a printer or a file.
//!
//! The public methods box their futures. An `async fn` is compiled in the crate that awaits it, and these would take much
//! of DataFusion's planner into every caller's build.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr;
use datafusion::logical_expr::{LogicalPlan, WriteOp, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::parser;
use futures::future::BoxFuture;

use super::memory::with_bounded_batches;
use super::snapshot::file_metadata_of;
use super::sql::statement::Statement;
use super::sql::{prepare, unsupported};
use super::state::Session;
use crate::exec::order::in_order;
use crate::io::read::source::read_bytes;
use crate::io::write;
use crate::io::write::print::Format;
use crate::io::write::target::Target;

/// The result of running a statement.
pub enum Outcome {
    /// A query, which has yet to be executed.
    Rows(Box<DataFrame>),
    /// A `COPY` that is complete.
    Written {
        /// The file or folder.
        path: PathBuf,
        /// The number of rows written.
        rows: u64,
    },
    /// Any other statement, which has taken effect.
    Done,
}

impl Session {
    /// Runs the statements of `sql`, and returns the rows of the last. A `COPY` returns one row with its `count`.
    pub fn sql<'f>(&'f self, sql: &'f str) -> BoxFuture<'f, Result<DataFrame>> {
        Box::pin(async move { self.run_all(Statement::parse_all(sql, &[])?).await })
    }

    /// Does what [`Session::sql`] does for statements that are parsed already.
    pub fn run_all<'f>(&'f self, statements: Vec<Statement>) -> BoxFuture<'f, Result<DataFrame>> {
        Box::pin(async move {
            let mut last = None;
            for statement in statements {
                last = Some(self.run(statement).await?);
            }
            match last {
                Some(Outcome::Rows(rows)) => Ok(*rows),
                Some(Outcome::Written { rows, .. }) => self.context.read_empty()?.select([lit(rows).alias("count")]),
                Some(Outcome::Done) => self.context.read_empty()?.limit(0, Some(0)),
                None => plan_err!("there is no SQL to run"),
            }
        })
    }

    /// Runs one statement. Dropping the future cancels it.
    pub fn run<'f>(&'f self, statement: Statement) -> BoxFuture<'f, Result<Outcome>> {
        Box::pin(async move {
            let plan = match statement.parsed {
                parser::Statement::CopyTo(copy) => {
                    let target = Target::of_copy(&copy, &self.context.state())?;
                    let rows = DataFrame::new(self.context.state(), self.plan(prepare::query_of(&copy)?).await?);
                    return Ok(Outcome::Written { rows: self.write(rows, &target).await?, path: copy.target.into() });
                }
                parser::Statement::CreateExternalTable(create) if self.add_external(&create)? => {
                    return Ok(Outcome::Done);
                }
                other => self.plan(other).await?,
            };
            let changes_something = match &plan {
                LogicalPlan::Dml(change) => change.op != WriteOp::Ctas,
                LogicalPlan::Statement(statement) => !matches!(statement, logical_expr::Statement::Execute(_)),
                other => matches!(other, LogicalPlan::Ddl(_)),
            };
            if !unsupported::can_change_rows(&plan, &self.context.state())? {
                return Ok(Outcome::Done);
            }
            let rows = self.context.execute_logical_plan(plan).await?;
            if changes_something {
                rows.collect().await.map(|_| Outcome::Done)
            } else {
                Ok(Outcome::Rows(Box::new(rows)))
            }
        })
    }

    /// Streams the rows in the order of their input, unless the query sorts, joins or aggregates.
    pub fn stream<'f>(&'f self, rows: DataFrame) -> BoxFuture<'f, Result<SendableRecordBatchStream>> {
        Box::pin(async move {
            let (plan, context) = self.start(with_bounded_batches(rows)?).await?;
            in_order(&plan, context)
        })
    }

    /// Writes the rows as text, in the same order as [`Session::stream`]. Returns the number of rows.
    pub fn print<'f>(
        &'f self,
        rows: DataFrame,
        format: Format,
        out: &'f mut (dyn Write + Send),
    ) -> BoxFuture<'f, Result<u64>> {
        Box::pin(async move {
            let (plan, context) = self.start(with_bounded_batches(rows)?).await?;
            let threads = context.session_config().target_partitions();
            write::print(in_order(&plan, context)?, format, threads, out, &self.reporter).await
        })
    }

    /// Writes the rows to `target`, all or nothing, in the same order as [`Session::stream`]. Returns the number of
    /// rows.
    pub fn write<'f>(&'f self, rows: DataFrame, target: &'f Target) -> BoxFuture<'f, Result<u64>> {
        Box::pin(async move {
            let rows = with_bounded_batches(rows)?;
            let (plan, context) = self.start(rows.clone()).await?;
            let target = &target.with_file_metadata(file_metadata_of(rows.logical_plan()));
            let passthrough = write::PassthroughPlan::find(rows, &plan, target).await?;
            passthrough.iter().for_each(|passthrough| self.reporter.start_running(&passthrough.plan));
            write::write(&plan, passthrough, context, target, &self.reporter, &self.catalog.stores).await
        })
    }

    /// Writes bytes, such as a model's, to a path or URL, all or nothing.
    pub fn write_bytes<'f>(&'f self, path: &'f Path, bytes: &'f [u8]) -> BoxFuture<'f, Result<()>> {
        Box::pin(write::write_bytes(path, bytes, &self.catalog.stores))
    }

    /// Reads the bytes of a file at a path or URL.
    pub fn read_bytes<'f>(&'f self, path: &'f Path) -> BoxFuture<'f, Result<Vec<u8>>> {
        Box::pin(read_bytes(path, &self.catalog.stores))
    }

    async fn start(&self, rows: DataFrame) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        let (context, plan) = (Arc::new(rows.task_ctx()), rows.create_physical_plan().await?);
        self.reporter.start_running(&plan);
        Ok((plan, context))
    }
}
