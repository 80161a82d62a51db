//! One execution of the operator: read, fit, then apply to each partition.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, SharedResult};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt};

use rayon::ThreadPool;

use super::config::ColumnListener;
use super::exec::Calls;
use super::threads::{finished, on_pool, thread_pool};
use crate::model::job::{Fitted, Gatherer, Numbers, Placed};
use crate::stats::stop::{Stop, StopOnDrop};

#[derive(Clone, Debug)]
pub struct Run {
    calls: Arc<Calls>,
    /// The input, if it is read after the fit.
    rescanned: Option<Arc<dyn ExecutionPlan>>,
    context: Arc<TaskContext>,
    outcome: Shared<BoxFuture<'static, SharedResult<Arc<Outcome>>>>,
}

struct Outcome {
    fitted: Fitted,
    /// Each partition takes its own.
    replays: Mutex<Vec<Option<Replay>>>,
    pool: Arc<ThreadPool>,
}

/// One partition's batches, kept so that the input is read only once.
struct Replay {
    batches: Vec<Kept>,
    reservation: MemoryReservation,
}

struct Kept {
    batch: RecordBatch,
    /// The values that were fitted. Evaluating `random()` again would give others.
    arrays: Vec<ArrayRef>,
    numbers: Numbers,
    size: usize,
}

impl Run {
    /// Nothing is read until a partition's results are polled.
    pub fn new(
        calls: Arc<Calls>,
        input: Arc<dyn ExecutionPlan>,
        fit_input: Option<Arc<dyn ExecutionPlan>>,
        context: Arc<TaskContext>,
    ) -> Self {
        let rescanned = fit_input.is_some().then(|| Arc::clone(&input));
        let outcome = fit(Arc::clone(&calls), fit_input.unwrap_or(input), rescanned.is_none(), Arc::clone(&context));
        Self { calls, rescanned, context, outcome: outcome.map_ok(Arc::new).map_err(Arc::new).boxed().shared() }
    }

    pub fn results(
        self,
        partition: usize,
        schema: SchemaRef,
        metrics: BaselineMetrics,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        let results = async move {
            let outcome = self.outcome.clone().await.map_err(DataFusionError::Shared)?;
            let (is_slow, stop) = (self.calls.job.has_detectors(), StopOnDrop(Stop::default()));
            let results = self.batches(Arc::clone(&outcome), partition)?.and_then(move |(batch, placed)| {
                let (outcome, schema, metrics, stop) =
                    (Arc::clone(&outcome), Arc::clone(&schema), metrics.clone(), stop.stop());
                let pool = Arc::clone(&outcome.pool);
                let extend = move || {
                    let _timing = metrics.elapsed_compute().timer();
                    let results = outcome.fitted.apply(&placed, &stop)?;
                    Ok(RecordBatch::try_new(schema, [batch.columns(), &results].concat())?.record_output(&metrics))
                };
                async move { if is_slow { on_pool(pool, extend).await } else { extend() } }
            });
            Ok::<_, DataFusionError>(results)
        };
        results.try_flatten_stream()
    }

    fn batches(
        self,
        outcome: Arc<Outcome>,
        partition: usize,
    ) -> Result<BoxStream<'static, Result<(RecordBatch, Placed)>>> {
        if let Some(input) = self.rescanned {
            let mut lookups = outcome.fitted.lookups()?;
            return Ok(Box::pin(input.execute(partition, self.context)?.map(move |batch| {
                let batch = batch?;
                let placed = outcome
                    .fitted
                    .place_new(evaluate_expressions_to_arrays(&self.calls.exprs, &batch)?, &mut lookups)?;
                Ok((batch, placed))
            })));
        }
        let replay = outcome.replays.lock().unwrap_or_else(PoisonError::into_inner)[partition].take();
        let Some(Replay { batches, reservation }) = replay else { return Ok(stream::empty().boxed()) };
        let mut rows = 0;
        Ok(Box::pin(stream::iter(batches).map(move |Kept { batch, arrays, numbers, size }| {
            let placed = outcome.fitted.place_gathered(arrays, &numbers, partition, rows);
            reservation.shrink(size);
            rows += batch.num_rows();
            Ok((batch, placed))
        })))
    }
}

async fn fit(
    calls: Arc<Calls>,
    input: Arc<dyn ExecutionPlan>,
    replays: bool,
    context: Arc<TaskContext>,
) -> Result<Outcome> {
    let readers = (0..input.output_partitioning().partition_count()).map(|partition| {
        finished(SpawnedTask::spawn(gather(
            Arc::clone(&calls),
            Arc::clone(&input),
            partition,
            replays,
            Arc::clone(&context),
        )))
    });
    let (mut gatherers, mut reservations, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    for (gatherer, reservation, replay) in try_join_all(readers).await? {
        gatherers.push(gatherer);
        reservations.push(reservation);
        kept.push(Some(replay));
    }
    let guard = StopOnDrop(Stop::default());
    let (stop, pool) = (guard.stop(), Arc::new(thread_pool(context.session_config().target_partitions())?));
    let fitted = on_pool(Arc::clone(&pool), move || {
        let _held_during_the_fit = reservations;
        calls.job.fit(gatherers, replays, &stop)
    });
    let fitted = fitted.await?;
    if let (Some(names), Some(listener)) =
        (&fitted.chosen_names, context.session_config().get_extension::<ColumnListener>())
    {
        listener.0(names);
    }
    Ok(Outcome { fitted, replays: Mutex::new(kept), pool })
}

/// The first round. Unless it `replays`, the input's columns are the calls' expressions already.
async fn gather(
    calls: Arc<Calls>,
    input: Arc<dyn ExecutionPlan>,
    partition: usize,
    replays: bool,
    context: Arc<TaskContext>,
) -> Result<(Gatherer, MemoryReservation, Replay)> {
    let reservation = MemoryConsumer::new(format!("OutlierExec[{partition}]")).register(context.memory_pool());
    let mut replay = Replay { batches: Vec::new(), reservation: reservation.new_empty() };
    let mut gatherer = calls.job.gatherer()?;
    let mut batches = input.execute(partition, context)?;
    while let Some(batch) = batches.try_next().await? {
        if batch.num_rows() == 0 {
            continue;
        }
        if replays {
            let arrays = evaluate_expressions_to_arrays(&calls.exprs, &batch)?;
            let numbers = gatherer.add(&arrays)?;
            let computed =
                arrays.iter().filter(|array| !batch.columns().iter().any(|column| Arc::ptr_eq(column, array)));
            let sizes = batch.columns().iter().chain(computed).map(|array| array.to_data().get_slice_memory_size());
            let size =
                sizes.sum::<Result<usize, _>>()? + numbers.iter().map(|numbers| numbers.inner().len()).sum::<usize>();
            replay.reservation.try_grow(size)?;
            replay.batches.push(Kept { batch, arrays, numbers, size });
        } else {
            gatherer.add(batch.columns())?;
        }
        reservation.try_resize(gatherer.size(replays))?;
    }
    Ok((gatherer, reservation, replay))
}
