//! Sessions, tables and results for the tests.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use proptest::sample::select;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// A way of running a query that must not change its result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub batch_size: usize,
    pub partitions: usize,
    pub lowering: &'static str,
}

pub(crate) const PLAIN: Layout = Layout { batch_size: 8192, partitions: 1, lowering: "auto" };

pub(crate) const LAYOUTS: [Layout; 3] = [
    PLAIN,
    Layout { batch_size: 2, partitions: 3, lowering: "replay" },
    Layout { batch_size: 3, partitions: 2, lowering: "rescan" },
];

impl Layout {
    pub(crate) fn session(self) -> SessionContext {
        let config = SessionConfig::new()
            .with_information_schema(true)
            .with_batch_size(self.batch_size)
            .with_target_partitions(self.partitions);
        let ctx = SessionContext::new_with_config(config);
        datafusion_outliers::register_all(&ctx).unwrap();
        ctx.state_ref().write().config_mut().options_mut().set("outliers.lowering", self.lowering).unwrap();
        ctx
    }

    /// A session with these columns as the table `t`, after a column `id` that numbers the rows.
    pub(crate) fn with_table(self, columns: &[(&str, ArrayRef)]) -> SessionContext {
        let rows = columns[0].1.len();
        let ids: ArrayRef = Arc::new(arrow::array::Int64Array::from_iter_values(0..rows as i64));
        let columns =
            [("id", ids)].into_iter().chain(columns.iter().cloned()).map(|(name, column)| (name, column, true));
        let table = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let mut partitions = vec![Vec::new(); self.partitions];
        for (number, first) in (0..rows).step_by(self.batch_size).enumerate() {
            partitions[number % self.partitions].push(table.slice(first, self.batch_size.min(rows - first)));
        }
        let ctx = self.session();
        ctx.register_table("t", Arc::new(MemTable::try_new(table.schema(), partitions).unwrap())).unwrap();
        ctx
    }
}

pub(crate) async fn try_query(ctx: &SessionContext, sql: &str) -> Result<RecordBatch> {
    let result = ctx.sql(sql).await?;
    let planned = Arc::clone(result.schema().inner());
    let batches = result.collect().await?;
    Ok(concat_batches(&batches.first().map_or(planned, RecordBatch::schema), &batches)?)
}

pub(crate) async fn query(ctx: &SessionContext, sql: &str) -> RecordBatch {
    try_query(ctx, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

pub(crate) fn floats(column: &ArrayRef) -> Vec<Option<f64>> {
    cast(column, &DataType::Float64).unwrap().as_primitive::<Float64Type>().iter().collect()
}

pub(crate) fn texts(column: &ArrayRef) -> Vec<String> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL")).unwrap();
    (0..column.len()).map(|row| formatter.value(row).to_string()).collect()
}

/// Within `tolerance` of the larger of 1 and the expected size.
pub(crate) fn is_close(found: f64, expected: f64, tolerance: f64) -> bool {
    found == expected || (found - expected).abs() <= tolerance * expected.abs().max(1.0) && expected.is_finite()
}

pub(crate) fn layouts() -> impl Strategy<Value = Layout> {
    let parts = (select(vec![1, 2, 7, 8192]), 1..5usize, select(vec!["replay", "rescan"]));
    parts.prop_map(|(batch_size, partitions, lowering)| Layout { batch_size, partitions, lowering })
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

/// Runs `sql` on the table `t` of these columns, from a test that is not async.
pub(crate) fn run(layout: Layout, columns: &[(&str, ArrayRef)], sql: &str) -> RecordBatch {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(query(&layout.with_table(columns), sql))
}

/// The rows as the columns `x0`, `x1` and so on of `t`, whose list stands for `COLUMNS` in `sql`.
pub(crate) fn run_on_rows(layout: Layout, rows: &[Vec<f64>], sql: &str) -> RecordBatch {
    let names: Vec<String> = (0..rows[0].len()).map(|column| format!("x{column}")).collect();
    let column =
        |place: usize| Arc::new(rows.iter().map(|row| row[place]).collect::<arrow::array::Float64Array>()) as ArrayRef;
    let columns: Vec<(&str, ArrayRef)> =
        names.iter().enumerate().map(|(place, name)| (name.as_str(), column(place))).collect();
    run(layout, &columns, &sql.replace("COLUMNS", &names.join(", ")))
}

pub(crate) fn uniform_rows(count: usize, width: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count).map(|_| (0..width).map(|_| random.random()).collect()).collect()
}

pub(crate) fn normal_rows(count: usize, width: usize, seed: u64) -> Vec<Vec<f64>> {
    let box_muller = |pair: &[f64]| (-2.0 * (1.0 - pair[0]).ln()).sqrt() * (std::f64::consts::TAU * pair[1]).cos();
    uniform_rows(count, 2 * width, seed).iter().map(|row| row.chunks(2).map(box_muller).collect()).collect()
}

pub(crate) fn flagged(flags: &ArrayRef) -> Vec<usize> {
    floats(flags).into_iter().enumerate().filter(|(_, flag)| *flag == Some(1.0)).map(|(row, _)| row).collect()
}

/// The methods of the catalogue that have a function with this suffix.
pub(crate) fn methods_with(suffix: &str) -> Vec<String> {
    let state = PLAIN.session().state();
    let has_flag = |name: &&str| state.aggregate_functions().contains_key(&format!("is_outlier_{name}"));
    let mut names: Vec<String> = state
        .aggregate_functions()
        .keys()
        .filter_map(|name| name.strip_suffix(suffix))
        .filter(has_flag)
        .filter(|name| !["series", "consistency"].contains(name))
        .map(String::from)
        .collect();
    names.sort();
    assert!(names.len() >= 7);
    names
}

/// Equal, but for the last digits that means and deviations may differ in.
pub(crate) fn assert_alike(a: &ArrayRef, b: &ArrayRef, context: &str) {
    assert_eq!(a.len(), b.len(), "{context}");
    for (a, b) in texts(a).into_iter().zip(texts(b)) {
        let ratio = a.parse::<f64>().ok().zip(b.parse::<f64>().ok()).map(|(a, b)| a / b);
        assert!(a == b || ratio.is_some_and(|ratio| is_close(ratio, 1.0, 1e-12)), "{context}: {a} and {b}");
    }
}

/// Each row as its cells, with bars between them.
pub(crate) fn rows_of(result: &RecordBatch) -> Vec<String> {
    let columns: Vec<Vec<String>> = result.columns().iter().map(texts).collect();
    (0..result.num_rows()).map(|row| Vec::from_iter(columns.iter().map(|own| own[row].clone())).join(" | ")).collect()
}
