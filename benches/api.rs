//! Scoring with a stored model, directly and through SQL: `cargo bench --bench api`.

use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use datafusion_outliers::{Method, Model, Options};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const COLUMNS: [&str; 4] = ["a", "b", "c", "d"];

fn batch(rows: usize, random: &mut Xoshiro256PlusPlus) -> Result<RecordBatch> {
    let mut column =
        || Arc::new(Float64Array::from_iter_values((0..rows).map(|_| -random.random::<f64>().ln()))) as ArrayRef;
    Ok(RecordBatch::try_from_iter(COLUMNS.map(|name| (name, column())))?)
}

fn time_all(criterion: &mut Criterion) -> Result<()> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let (past, new, runtime) =
        (batch(100_000, &mut random)?, batch(8192, &mut random)?, tokio::runtime::Runtime::new()?);
    let (ctx, one_row) = (SessionContext::new(), new.slice(0, 1));
    datafusion_outliers::register_all(&ctx)?;
    ctx.register_batch("new", new.clone())?;
    for method in [Method::Iqr, Method::IForest, Method::Lof, Method::Ensemble] {
        let model = Model::fit([&past], &COLUMNS, Options::new().method(method))?;
        let bytes = vec![ScalarValue::BinaryView(Some(model.as_bytes().to_vec()))];
        // Planned once and with its model decoded, which is the best case for SQL.
        let query = runtime
            .block_on(ctx.sql("SELECT outlier_score(a, b, c, d, model = $1) FROM new"))?
            .with_param_values(bytes)?;
        let plan = runtime.block_on(query.create_physical_plan())?;
        let run_plan = || {
            let fresh = datafusion::physical_plan::execution_plan::reset_plan_states(Arc::clone(&plan));
            runtime
                .block_on(datafusion::physical_plan::collect(fresh.expect("a plan"), ctx.task_ctx()))
                .expect("scores")
        };

        let mut timed = criterion.benchmark_group(method.word());
        timed.sample_size(20);
        timed.bench_function("8,192 rows through SQL", |timer| timer.iter(run_plan));
        timed.bench_function("8,192 rows directly", |timer| timer.iter(|| model.scores(&new).expect("scores")));
        timed.bench_function("one row directly", |timer| timer.iter(|| model.scores(&one_row).expect("scores")));
    }
    Ok(())
}

fn scoring(criterion: &mut Criterion) {
    time_all(criterion).expect("the models fit and the query plans");
}

criterion_group!(benches, scoring);
criterion_main!(benches);
