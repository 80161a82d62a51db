//! A session, and how it is set up.

use std::path::Path;
use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::future::BoxFuture;

use super::catalog::Catalog;
use super::memory;
use super::rules::cancel::with_cancellable_joins;
use super::rules::query_notices::with_notices;
use super::rules::{keep_order, nan_pruning, overflow, query_notices};
use crate::exec::budget::limit_sort_reservation;
use crate::exec::checked_scan::check_all_scans;
use crate::exec::physical::physical_rule;
use crate::functions::{on_columns_chosen, register_all};
use crate::io::config::default_config;
use crate::io::progress::{Progress, ProgressReporter};
use crate::io::read::source::Source;
use crate::io::read::split_scan::ShareRows;
use crate::io::store;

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
    pub(super) context: SessionContext,
    pub(super) catalog: Arc<Catalog>,
    pub(super) reporter: Arc<ProgressReporter>,
}

impl Session {
    /// Creates a session with a thread for each core.
    pub fn new() -> Result<Self> {
        Self::with_config(Self::config(), None)
    }

    /// Returns the settings that [`Session::new`] uses.
    pub fn config() -> SessionConfig {
        default_config()
    }

    /// Creates a session from `config`, overriding the few settings that would reorder rows or change their types.
    /// Beyond `memory_limit` bytes, work continues in several passes or on disk. The default limit is 60% of the memory
    /// of the machine or its container.
    pub fn with_config(mut config: SessionConfig, memory_limit: Option<usize>) -> Result<Self> {
        let partitions = config.target_partitions();
        let options = config.options_mut();
        // Both settings would distribute rows to partitions in an order that cannot be restored.
        options.execution.enable_file_stream_work_stealing = false;
        options.optimizer.enable_round_robin_repartition = false;
        options.execution.parquet.schema_force_view_types = false;
        options.sql_parser.map_string_types_to_utf8view = false;
        // The minima and maxima of a Parquet footer leave out NaN, and would answer `max(x)` wrongly.
        options.execution.collect_statistics = false;
        options.catalog.newlines_in_values = true;
        options.catalog.create_default_catalog_and_schema = true;
        let defaults = options.catalog.clone();

        limit_sort_reservation(&mut config, memory_limit.unwrap_or(usize::MAX));

        let (reporter, (runtime, stores)) = (Arc::<ProgressReporter>::default(), memory::runtime(memory_limit)?);
        let catalog = Arc::new(Catalog::new(Arc::clone(&reporter), Arc::clone(&runtime), stores, partitions));
        config.set_extension(Arc::new(reporter.observer()));
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features();
        let (told, cancelled) = (Arc::clone(&reporter), Arc::clone(&reporter));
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
                .with_physical_optimizer_rule(Arc::new(ShareRows))
                .with_physical_optimizer_rule(physical_rule("cancellable_joins", move |plan, _| {
                    with_cancellable_joins(plan, &cancelled.cancellation())
                }))
                .with_physical_optimizer_rule(physical_rule("check_all_scanned_files", |plan, _| check_all_scans(plan)))
                .build(),
        );
        context.register_object_store(
            ObjectStoreUrl::local_filesystem().as_ref(),
            Arc::new(store::DirectFiles::new(memory_limit)),
        );
        register_all(&context)?;
        context.add_analyzer_rule(Arc::new(query_notices::CountModelCalls));
        context.add_analyzer_rule(Arc::new(overflow::CheckOverflow));
        let catalogs = context
            .catalog(&defaults.default_catalog)
            .ok_or_else(|| plan_datafusion_err!("there is no default catalog"))?;
        catalogs.register_schema(&defaults.default_schema, Arc::clone(&catalog) as _)?;
        let listener = Arc::clone(&reporter);
        on_columns_chosen(&context, move |columns| match columns {
            [] => listener
                .tell("No column that the query reads looks like a measurement. To use some, add columns = [a, b]."),
            _ => listener.tell(&format!("Columns used: {}.", columns.join(", "))),
        });
        Ok(Self { context, catalog, reporter })
    }

    /// Returns the underlying DataFusion session, which has the same tables. Its own `COPY` and `write_parquet` lack
    /// the safeguards of [`Session::write`].
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Makes a table of a file, a folder, a pattern, a URL, or `-` for standard input. It is read when first used.
    pub fn add_table(&self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        self.catalog.add(name, Source::at(path.as_ref())?)
    }

    /// Calls `listener` with each choice that a user should know of, such as a row of totals that was left out.
    pub fn on_notice(&self, listener: impl Fn(&str) + Send + Sync + 'static) {
        self.reporter.listen(Arc::new(listener));
    }

    /// Makes the queries that are running fail soon. Dropping a query's future does that too, except inside a join
    /// that finds no matches. Later queries are not affected.
    pub fn cancel(&self) {
        self.reporter.cancel();
    }

    /// Returns the progress of the latest file read or query.
    pub fn progress(&self) -> Progress {
        self.reporter.progress()
    }

    /// Returns the names of the tables' columns, except those of large text files that no query has read yet.
    pub fn column_names<'f>(&'f self) -> BoxFuture<'f, Vec<String>> {
        Box::pin(async move { self.catalog.known_columns().await })
    }
}
