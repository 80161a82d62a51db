//! A session that reads files as people save them, and writes files that lose nothing.

mod cancel;
mod catalog;
mod functions;
mod keep_order;
mod kind;
mod memory;
mod message;
mod metadata;
mod names;
mod nan_pruning;
mod nested;
mod paths;
mod prepare;
mod query_notices;
mod read;
mod snapshot;
mod spelling;
mod statement;
mod store;
mod syntax;
mod tokens;
mod unsupported;
mod watch;
mod write;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{self, LogicalPlan, WriteOp, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser;

use crate::functions::{on_columns_chosen, register_all};
use crate::plan::checked_scan::check_all_scans;
use crate::plan::order::in_order;
use crate::plan::physical::physical_rule;
use cancel::with_cancellable_joins;
use catalog::{Catalog, Source};
pub use kind::table_name;
pub use message::{message, visible};
use query_notices::with_notices;
pub use statement::Statement;
pub use watch::Progress;
use watch::Watch;
pub use write::{Format, Target};
#[cfg(feature = "cluster")]
pub use {
    keep_order::KEEP_ORDER,
    query_notices::for_each_function,
    read::shares::{RowGroups, SHARE_ROWS},
};
#[cfg(feature = "report")]
pub use {names::meant, query_notices::without_notices, write::write_bytes};

/// Scans are a tenth faster than with DataFusion's 8,192. Just under a power of two, since the
/// allocator rounds a column of exactly 256 KiB up by a quarter.
const BATCH_SIZE: usize = 32_704;

/// A DataFusion session with the outlier functions, and with the command line's ways of reading and writing files.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> datafusion::error::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let (fares, clean) = (folder.path().join("fares.csv"), folder.path().join("clean.parquet"));
/// std::fs::write(&fares, "Fare;Zip\n1,5;00501\n2;00502\nNA;00503\n3;00504\n4;00505\n100;00506\n")?;
///
/// let session = datafusion_outliers::Session::new()?;
/// session.add_table("fares", &fares)?;
/// let kept = session.sql("SELECT * FROM fares WHERE NOT is_outlier_iqr(fare)").await?;
/// assert_eq!(session.write(kept, &datafusion_outliers::Target::file(&clean)?).await?, 5);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    catalog: Arc<Catalog>,
    watch: Arc<Watch>,
}

/// What running a statement gives.
pub enum Outcome {
    /// A query, which has yet to be executed.
    Rows(Box<DataFrame>),
    /// A `COPY` that is complete.
    Written {
        /// The file or folder.
        path: PathBuf,
        /// How many rows it has.
        rows: u64,
    },
    /// Any other statement, which has taken effect.
    Done,
}

impl Session {
    /// With a thread for each core.
    pub fn new() -> Result<Self> {
        Self::with_config(Self::config(), None)
    }

    /// The settings of [`Session::new`].
    pub fn config() -> SessionConfig {
        let mut config = SessionConfig::new().with_information_schema(true).with_batch_size(BATCH_SIZE);
        // Higher levels take much longer, and find little more.
        config.options_mut().execution.parquet.compression = Some("zstd(1)".into());
        config
    }

    /// The few settings that would reorder rows or change their types are overridden. Beyond `memory_limit` bytes,
    /// work goes on in passes or on disk. By default that is 60% of what the machine or its container has.
    pub fn with_config(mut config: SessionConfig, memory_limit: Option<usize>) -> Result<Self> {
        let partitions = config.target_partitions();
        let options = config.options_mut();
        // Both would deal rows out to partitions in an order that cannot be restored.
        options.execution.enable_file_stream_work_stealing = false;
        options.optimizer.enable_round_robin_repartition = false;
        options.execution.parquet.schema_force_view_types = false;
        options.sql_parser.map_string_types_to_utf8view = false;
        // The minima and maxima of a Parquet footer leave out NaN, and would answer `max(x)` wrongly.
        options.execution.collect_statistics = false;
        options.catalog.newlines_in_values = true;
        options.catalog.create_default_catalog_and_schema = true;
        let defaults = options.catalog.clone();

        // Each partition of a sort sets this much aside, even for a few rows.
        let for_merging = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *for_merging = (*for_merging).min(memory_limit.unwrap_or(usize::MAX) / 16 / partitions);

        let (watch, runtime) = (Arc::<Watch>::default(), memory::runtime(memory_limit)?);
        let catalog = Arc::new(Catalog::new(Arc::clone(&watch), Arc::clone(&runtime), partitions));
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features();
        let (told, cancelled) = (Arc::clone(&watch), Arc::clone(&watch));
        let context = SessionContext::new_with_state(
            state
                .with_physical_optimizer_rule(physical_rule("keep_nan_rows", |plan, _| {
                    nan_pruning::keep_nan_rows(plan)
                }))
                .with_physical_optimizer_rule(physical_rule("tell_notices", move |plan, config| {
                    with_notices(plan, config, &told)
                }))
                .with_physical_optimizer_rule(physical_rule(keep_order::KEEP_ORDER, |plan, _| {
                    keep_order::keep_order(plan)
                }))
                .with_physical_optimizer_rule(Arc::new(read::shares::ShareRows))
                .with_physical_optimizer_rule(physical_rule("cancellable_joins", move |plan, _| {
                    with_cancellable_joins(plan, &cancelled.stop())
                }))
                .with_physical_optimizer_rule(physical_rule("check_all_scanned_files", |plan, _| check_all_scans(plan)))
                .build(),
        );
        context.register_object_store(
            ObjectStoreUrl::local_filesystem().as_ref(),
            Arc::new(store::DirectFiles::default()),
        );
        register_all(&context)?;
        context.add_analyzer_rule(Arc::new(query_notices::CountModelCalls));
        let catalogs = context
            .catalog(&defaults.default_catalog)
            .ok_or_else(|| plan_datafusion_err!("there is no default catalog"))?;
        catalogs.register_schema(&defaults.default_schema, Arc::clone(&catalog) as _)?;
        let listener = Arc::clone(&watch);
        on_columns_chosen(&context, move |columns| match columns {
            [] => listener
                .tell("No column that the query reads looks like a measurement. To use some, add columns = [a, b]."),
            _ => listener.tell(&format!("Columns used: {}.", columns.join(", "))),
        });
        Ok(Self { context, catalog, watch })
    }

    /// The DataFusion session within, which has the same tables. Its own `COPY` and `write_parquet` are not safe.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Makes a table of a file, a folder, a pattern, or `-` for standard input. It is read when first used.
    pub fn add_table(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        self.catalog.add(name, Source::at(path.as_ref()))
    }

    /// Calls `listener` with each choice that a user should know of, such as a row of totals that was left out.
    pub fn on_notice(&self, listener: impl Fn(&str) + Send + Sync + 'static) {
        self.watch.listen(Arc::new(listener));
    }

    /// Makes the queries that are running fail soon. Dropping a query's future does that too, except inside a join
    /// that finds no matches. Later queries are not affected.
    pub fn cancel(&self) {
        self.watch.cancel();
    }

    /// How far the latest reading or query has come.
    pub fn progress(&self) -> Progress {
        self.watch.progress()
    }

    /// The names of the tables' columns, but for those of large text files that no query has read yet.
    pub async fn column_names(&self) -> Vec<String> {
        self.catalog.known_columns().await
    }

    /// Runs the statements of `sql`, and returns the rows of the last. Those of a `COPY` are its `count`.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        let mut last = None;
        for statement in Statement::parse_all(sql, &[])? {
            last = Some(self.run(statement).await?);
        }
        match last {
            Some(Outcome::Rows(rows)) => Ok(*rows),
            Some(Outcome::Written { rows, .. }) => self.context.read_empty()?.select([lit(rows).alias("count")]),
            Some(Outcome::Done) => self.context.read_empty()?.limit(0, Some(0)),
            None => plan_err!("there is no SQL to run"),
        }
    }

    /// Runs one statement. Dropping the future cancels it.
    pub async fn run(&self, statement: Statement) -> Result<Outcome> {
        let plan = match statement.parsed {
            parser::Statement::CopyTo(copy) => {
                let target = Target::of_copy(&copy, &self.context.state())?;
                let rows = DataFrame::new(self.context.state(), self.plan(prepare::query_of(&copy)?).await?);
                return Ok(Outcome::Written { rows: self.write(rows, &target).await?, path: copy.target.into() });
            }
            parser::Statement::CreateExternalTable(create) if self.add_external(&create)? => return Ok(Outcome::Done),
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
        if changes_something { rows.collect().await.map(|_| Outcome::Done) } else { Ok(Outcome::Rows(Box::new(rows))) }
    }

    /// The rows in the order of their input, unless the query sorts, joins or aggregates.
    pub async fn stream(&self, rows: DataFrame) -> Result<SendableRecordBatchStream> {
        let (plan, context) = self.start(rows).await?;
        in_order(&plan, context)
    }

    /// Writes the rows as text, in that same order. Returns how many there were.
    pub async fn print(&self, rows: DataFrame, format: Format, out: &mut (dyn Write + Send)) -> Result<u64> {
        let (plan, context) = self.start(rows).await?;
        let threads = context.session_config().target_partitions();
        write::print(in_order(&plan, context)?, format, threads, out, &self.watch).await
    }

    /// Writes the rows in that same order, all or nothing. Returns how many there were.
    pub async fn write(&self, rows: DataFrame, target: &Target) -> Result<u64> {
        let (plan, context) = self.start(rows.clone()).await?;
        let shortcut = write::Shortcut::find(rows, &plan, target).await?;
        shortcut.iter().for_each(|shortcut| self.watch.start_running(&shortcut.plan));
        write::write(&plan, shortcut, context, target, &self.watch).await
    }

    async fn start(&self, rows: DataFrame) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        let (context, plan) = (Arc::new(rows.task_ctx()), rows.create_physical_plan().await?);
        self.watch.start_running(&plan);
        Ok((plan, context))
    }
}
