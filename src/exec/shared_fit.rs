//! One execution of the operator: all partitions share a fit, and each then applies it to its own rows.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, make_array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::{DataFusionError, Result, SharedResult};
use datafusion::execution::TaskContext;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use datafusion_outliers_kernels::cancel::{CancelOnDrop, CancellationToken};
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::calls::Calls;
use super::fit::{CompletedFit, RowSource, fit};
use super::metrics::FitMetrics;
use super::replay::Replayed;
use crate::common::threads::on_pool;
use crate::engine::fit_plan::fitted::{FirstRowPerGroup, GroupedBatch};

/// The input's columns, and the same rows as the fitted plan takes them.
type Batch = (Vec<ArrayRef>, GroupedBatch);

/// A handle to the one fit that all partitions of an execution await.
#[derive(Clone, Debug)]
pub(crate) struct SharedFit {
    calls: Arc<Calls>,
    context: Arc<TaskContext>,
    outcome: Shared<BoxFuture<'static, SharedResult<Arc<CompletedFit>>>>,
}

impl SharedFit {
    /// Prepares the fit. Nothing is read until a partition's results are polled.
    pub(crate) fn new(
        calls: Arc<Calls>,
        input: Arc<dyn ExecutionPlan>,
        fit_input: Option<Arc<dyn ExecutionPlan>>,
        context: Arc<TaskContext>,
        metrics: FitMetrics,
    ) -> Self {
        let outcome = fit(Arc::clone(&calls), input, fit_input, Arc::clone(&context), metrics);
        Self { calls, context, outcome: outcome.map_ok(Arc::new).map_err(Arc::new).boxed().shared() }
    }

    pub(crate) fn results(
        self,
        partition: usize,
        schema: SchemaRef,
        metrics: BaselineMetrics,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        let results = async move {
            let outcome = self.outcome.clone().await.map_err(DataFusionError::Shared)?;
            requeue().await;
            if let RowSource::Counts { rows, flagged } = outcome.rows {
                let counts = if partition == 0 { [flagged, rows - flagged] } else { [0, 0] };
                let batches = counted_flags(outcome, schema, counts)?.map(move |batch| batch.record_output(&metrics));
                return Ok(stream::iter(batches).boxed());
            }
            let (is_slow, cancellation) =
                (self.calls.fit_plan.has_detectors(), CancelOnDrop(CancellationToken::default()));
            let firsts = self.calls.gives_one_row_per_group.then(|| outcome.fitted.firsts());
            let mut batches = self.batches(Arc::clone(&outcome), partition)?;
            if let Some(firsts) = firsts {
                batches = one_row_per_group(batches, firsts);
            }
            let results = batches.and_then(move |(columns, placed)| {
                let (outcome, schema, metrics, cancellation) =
                    (Arc::clone(&outcome), Arc::clone(&schema), metrics.clone(), cancellation.cancellation());
                let pool = Arc::clone(&outcome.pool);
                let extend = move || {
                    let _timing = metrics.elapsed_compute().timer();
                    let results = outcome.fitted.apply(&placed, &cancellation)?;
                    Ok(RecordBatch::try_new(schema, [columns, results].concat())?.record_output(&metrics))
                };
                async move { if is_slow { on_pool(pool, extend).await } else { extend() } }
            });
            Ok::<_, DataFusionError>(results.boxed())
        };
        results.try_flatten_stream()
    }

    fn batches(self, outcome: Arc<CompletedFit>, partition: usize) -> Result<BoxStream<'static, Result<Batch>>> {
        if let RowSource::Scan(input) = &outcome.rows {
            return Ok(Box::pin(input.execute(partition, self.context)?.map(move |batch| {
                let batch = batch?;
                let arrays = evaluate_expressions_to_arrays(&self.calls.exprs, &batch)?;
                Ok((batch.into_parts().1, outcome.fitted.group_new(arrays)?))
            })));
        }
        let RowSource::Replay { batches, knows_rows } = &outcome.rows else { return Ok(stream::empty().boxed()) };
        let (mut before, knows_rows) = (0, *knows_rows);
        Ok(Box::pin(stream::iter(batches.take(partition)).map(move |replayed| {
            let Replayed { columns, arrays, numbers, rows } = replayed?;
            let placed = match knows_rows {
                true => outcome.fitted.group_gathered(arrays, &numbers, partition, before),
                false => outcome.fitted.group_replayed(arrays, partition, before)?,
            };
            before += rows;
            Ok((columns, placed))
        })))
    }
}

/// Puts the task at the back of its thread's queue, where an idle thread can take it.
///
/// The partition that finishes the fit wakes the others. Tokio keeps the last one woken for the same thread, so it would
/// wait until this partition yields, which a scan that drops most rows may never do. Tokio's own `yield_now` would make this
/// partition wait instead.
async fn requeue() {
    let mut is_queued = false;
    poll_fn(|context| match std::mem::replace(&mut is_queued, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}

/// Returns batches whose flag is true for `counts[0]` rows and false for `counts[1]`. Their other columns hold zeros,
/// which nothing reads.
fn counted_flags(
    outcome: Arc<CompletedFit>,
    schema: SchemaRef,
    counts: [u64; 2],
) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    const ROWS: usize = 1 << 16;
    let zeros = |field: &FieldRef| {
        Ok(make_array(new_null_array(field.data_type(), ROWS).to_data().into_builder().nulls(None).build()?))
    };
    let columns: Vec<ArrayRef> =
        schema.fields()[..schema.fields().len() - 1].iter().map(zeros).collect::<Result<_>>()?;
    let mut batches = Vec::new();
    for (flags, count) in [BooleanBuffer::new_set(ROWS), BooleanBuffer::new_unset(ROWS)].into_iter().zip(counts) {
        let flags = Arc::new(BooleanArray::new(flags, None));
        batches.push((RecordBatch::try_new(Arc::clone(&schema), [columns.clone(), vec![flags]].concat())?, count));
    }
    let slices = |(batch, count): (RecordBatch, u64)| {
        (0..count).step_by(ROWS).map(move |first| batch.slice(0, (count - first).min(ROWS as u64) as usize))
    };
    Ok(batches
        .into_iter()
        .flat_map(slices)
        .map(move |batch| outcome.fitted.count_rows(&batch.columns()[..1]).map(|()| batch)))
}

/// Keeps only the first row of each group, and stops reading once every group has been seen.
fn one_row_per_group(
    batches: BoxStream<'static, Result<Batch>>,
    firsts: FirstRowPerGroup,
) -> BoxStream<'static, Result<Batch>> {
    Box::pin(stream::try_unfold((batches, firsts), |(mut batches, mut firsts)| async move {
        if firsts.are_complete() {
            return Ok(None);
        }
        let Some((columns, placed)) = batches.try_next().await? else { return Ok(None) };
        Ok(Some((firsts.among(&columns, &placed)?, (batches, firsts))))
    }))
}
