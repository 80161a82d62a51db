//! What the plan looks like, and living in an application's own session.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext, col};

use crate::support::{Layout, PLAIN, floats, query, texts, try_query};

fn spiked() -> ArrayRef {
    Arc::new(Float64Array::from(vec![1.0, 2.0, 3.0, 4.0, 100.0]))
}

/// The physical plan's lines for our operator.
async fn fits(ctx: &SessionContext, sql: &str) -> Vec<String> {
    let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let text = displayable(plan.as_ref()).indent(false).to_string();
    text.lines().filter_map(|line| line.trim().strip_prefix("OutlierExec: ")).map(String::from).collect()
}

#[tokio::test]
async fn calls_over_one_input_share_one_operator() {
    let ctx = PLAIN.with_table(&[("x", spiked())]);
    for sql in [
        "SELECT zscore(x), is_outlier_iqr(id, by = x), winsorize(x) OVER (PARTITION BY id) FROM t ORDER BY \
         modified_zscore(x)",
        "SELECT avg(winsorize(x)), mad(x), iqr_bounds(x) FROM t GROUP BY id",
    ] {
        assert_eq!(fits(&ctx, sql).await.len(), 1, "{sql}");
    }
    assert_eq!(fits(&ctx, "SELECT x FROM (SELECT x, zscore(x) FROM t)").await, [""; 0]);
}

#[tokio::test]
async fn only_wide_and_repeatable_parquet_is_read_twice() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = PLAIN.with_table(&[("x", spiked())]);
    let path = folder.path().join("p.parquet").display().to_string();
    query(&ctx, &format!("COPY t TO '{path}'")).await;
    ctx.register_parquet("p", &path, Default::default()).await.unwrap();
    for (from, lowering) in [
        ("p", "rescan"),
        ("(SELECT id, x FROM p WHERE id > 0)", "rescan"),
        ("(SELECT x FROM p)", "replay"),
        ("(SELECT id, x + random() AS x FROM p)", "replay"),
        ("(SELECT * FROM p WHERE random() < 2)", "replay"),
        ("(SELECT * FROM p LIMIT 5)", "replay"),
        ("t", "replay"),
    ] {
        let sql = format!("SELECT *, is_outlier_iqr(x) FROM {from}");
        assert_eq!(fits(&ctx, &sql).await, [format!("calls=[is_outlier_iqr], lowering={lowering}")], "{sql}");
        let flags = texts(query(&ctx, &sql).await.columns().last().unwrap());
        assert_eq!(flags.iter().position(|flag| flag == "true"), Some(flags.len() - 1), "{sql}");
    }
}

#[tokio::test]
async fn aggregates_alone_take_one_row_of_each_group() {
    let ctx = Layout { batch_size: 7, ..PLAIN }.with_table(&[("x", Arc::new(Float64Array::from(vec![1.0; 100])))]);
    // Each group has 25 ids in steps of 1, and so its own number times 25, plus 12, for a median.
    for (more, rows) in [("", 4), (", count(*)", 100)] {
        let sql = format!("SELECT quantile(id, 0.5) AS middle{more} FROM t GROUP BY id / 25 ORDER BY middle");
        assert_eq!(texts(query(&ctx, &sql).await.column(0)), ["12.0", "37.0", "62.0", "87.0"]);
        let plan = texts(query(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await.column(1)).concat();
        let fit = plan.lines().find(|line| line.contains("OutlierExec")).unwrap();
        assert!(fit.contains(&format!("output_rows={rows},")), "{fit}");
    }
}

#[tokio::test]
async fn a_decimal_with_more_digits_than_its_type_is_not_cut_short() {
    let values = Decimal128Array::from(vec![1, 2, 1 << 64]).with_precision_and_scale(9, 2).unwrap();
    let error = try_query(&PLAIN.with_table(&[("x", Arc::new(values))]), "SELECT mad(x) FROM t").await.unwrap_err();
    assert!(error.to_string().contains("more digits than its type"), "{error}");
}

#[derive(Debug)]
struct CountedStream(RecordBatch, Arc<AtomicUsize>);

impl PartitionStream for CountedStream {
    fn schema(&self) -> &SchemaRef {
        self.0.schema_ref()
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.1.fetch_add(1, Ordering::Relaxed);
        Box::pin(RecordBatchStreamAdapter::new(self.0.schema(), futures::stream::iter([Ok(self.0.clone())])))
    }
}

fn stream_table(reads: &Arc<AtomicUsize>) -> StreamingTable {
    let batch = RecordBatch::try_from_iter([("x", spiked())]).unwrap();
    StreamingTable::try_new(batch.schema(), vec![Arc::new(CountedStream(batch, Arc::clone(reads)))]).unwrap()
}

#[tokio::test]
async fn a_stream_is_read_once_however_calls_are_stacked() {
    let (ctx, reads) = (crate::support::LAYOUTS[2].session(), Arc::default());
    ctx.register_table("s", Arc::new(stream_table(&reads))).unwrap();
    let result = query(
        &ctx,
        "SELECT mad(cap_outliers(x)), max(cap_outliers(x)) FROM s WHERE NOT is_outlier_zscore(winsorize(x, 0, 1))",
    )
    .await;
    assert_eq!([0, 1].map(|column| floats(result.column(column))[0]), [Some(1.0), Some(7.0)]);
    assert_eq!(reads.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn an_endless_stream_is_refused() {
    let ctx = PLAIN.session();
    ctx.register_table("s", Arc::new(stream_table(&Arc::default()).with_infinite_table(true))).unwrap();
    let error = try_query(&ctx, "SELECT zscore(x) FROM s").await.unwrap_err().to_string();
    assert!(error.contains("zscore: must see all rows, and this input never ends"), "{error}");
}

#[derive(Debug)]
struct CountingPlanner(Arc<AtomicUsize>);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
    }
}

#[tokio::test]
async fn the_session_keeps_its_id_its_tables_and_its_planner() {
    let plans = Arc::new(AtomicUsize::new(0));
    let state = SessionStateBuilder::new_with_default_features()
        .with_query_planner(Arc::new(CountingPlanner(Arc::clone(&plans))));
    let ctx = SessionContext::new_with_state(state.build());
    ctx.register_batch("t", RecordBatch::try_from_iter([("x", spiked())]).unwrap()).unwrap();
    datafusion_outliers::register_all(&ctx).unwrap();
    let rules = ctx.state().optimizers().len();
    datafusion_outliers::register_all(&ctx).unwrap();

    assert_eq!((ctx.state().session_id(), ctx.state().optimizers().len()), (ctx.session_id().as_str(), rules));
    assert_eq!(floats(query(&ctx, "SELECT x FROM t WHERE is_outlier_iqr(x)").await.column(0)), [Some(100.0)]);
    assert_eq!(plans.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_registered_aggregate_works_in_a_data_frame() {
    let ctx = PLAIN.with_table(&[("x", spiked())]);
    let mad = ctx.state().aggregate_functions()["mad"].call(vec![col("x")]);
    let result = ctx.table("t").await.unwrap().aggregate(vec![], vec![mad]).unwrap().collect().await.unwrap();
    assert_eq!(floats(result[0].column(0)), [Some(1.0)]);
}

#[tokio::test]
async fn kept_rows_count_against_the_memory_pool_and_are_given_back() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0).build_arc().unwrap();
    let ctx = SessionContext::new_with_config_rt(SessionConfig::new(), Arc::clone(&runtime));
    datafusion_outliers::register_all(&ctx).unwrap();
    let sql = |rows: usize| format!("SELECT count(*) FROM range({rows}) WHERE is_outlier_percentile(value, 0.1)");

    assert_eq!(floats(query(&ctx, &sql(1001)).await.column(0)), [Some(200.0)]);
    assert_eq!(runtime.memory_pool.reserved(), 0);
    assert_eq!(floats(query(&ctx, &sql(1_000_000)).await.column(0)), [Some(200_000.0)]);
    assert_eq!(runtime.memory_pool.reserved(), 0);
}

/// Left to run, the search would take many minutes.
#[test]
fn dropping_a_query_stops_its_kernels() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let columns: Vec<String> = (1..=24).map(|column| format!("sin(value * {column}.37 * value)")).collect();
    let sql = format!("SELECT max(lof_score({})) FROM range(300000)", columns.join(", "));
    let memory = runtime.block_on(async {
        let ctx = PLAIN.session();
        let memory = Arc::clone(&ctx.runtime_env().memory_pool);
        let running = tokio::spawn(async move { query(&ctx, &sql).await });
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        assert!(!running.is_finished() && memory.reserved() > 0);
        running.abort();
        memory
    });
    // This waits for blocking tasks, and the fit holds its memory until it returns.
    runtime.shutdown_timeout(std::time::Duration::from_secs(20));
    assert_eq!(memory.reserved(), 0);
}

/// A session with little memory, in which a million rows from `range` must be spilled.
fn spilling_session(quota: u64) -> SessionContext {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(4 << 20, 1.0).with_max_temp_directory_size(quota);
    let state = SessionStateBuilder::new().with_runtime_env(runtime.build_arc().unwrap()).with_default_features();
    SessionContext::new_with_state(
        datafusion_outliers::SessionStateBuilderExt::with_outlier_functions(state).unwrap().build(),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fit_shows_its_metrics_and_spills_within_the_quota() {
    let sql = "SELECT count(*) FROM range(1000000) WHERE is_outlier_iqr(value)";
    let ctx = spilling_session(1 << 30);
    let plan =
        crate::support::texts(crate::support::query(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await.column(1)).concat();
    let line = plan.lines().find(|line| line.contains("OutlierExec")).unwrap();
    for metric in ["fit_time=", "passes=", "spilled_bytes=", "peak_mem_used="] {
        assert!(line.contains(metric) && !line.contains(&format!("{metric}0")), "{line}");
    }
    assert_eq!(ctx.runtime_env().disk_manager.used_disk_space(), 0);

    let error = crate::support::try_query(&spilling_session(1 << 20), sql).await.unwrap_err();
    assert!(error.to_string().contains("max_temp_directory_size"), "{error}");
}
