//! One execution of the operator: all partitions share a fit, and each then applies it to its own rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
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
use super::fit::{CompletedFit, fit};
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
    /// The input, if it is read after the fit.
    rescanned: Option<Arc<dyn ExecutionPlan>>,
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
        let rescanned = fit_input.is_some().then(|| Arc::clone(&input));
        let outcome =
            fit(Arc::clone(&calls), fit_input.unwrap_or(input), rescanned.is_none(), Arc::clone(&context), metrics);
        Self { calls, rescanned, context, outcome: outcome.map_ok(Arc::new).map_err(Arc::new).boxed().shared() }
    }

    pub(crate) fn results(
        self,
        partition: usize,
        schema: SchemaRef,
        metrics: BaselineMetrics,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        let results = async move {
            let outcome = self.outcome.clone().await.map_err(DataFusionError::Shared)?;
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
            Ok::<_, DataFusionError>(results)
        };
        results.try_flatten_stream()
    }

    fn batches(self, outcome: Arc<CompletedFit>, partition: usize) -> Result<BoxStream<'static, Result<Batch>>> {
        let knows_rows = outcome.knows_rows && self.rescanned.is_none();
        if let Some(input) = self.rescanned {
            return Ok(Box::pin(input.execute(partition, self.context)?.map(move |batch| {
                let batch = batch?;
                let arrays = evaluate_expressions_to_arrays(&self.calls.exprs, &batch)?;
                Ok((batch.into_parts().1, outcome.fitted.group_new(arrays)?))
            })));
        }
        let mut before = 0;
        Ok(Box::pin(stream::iter(outcome.replay.take(partition)).map(move |replayed| {
            let Replayed { columns, arrays, numbers, rows } = replayed?;
            let placed = match knows_rows {
                true => outcome.fitted.group_gathered(arrays, &numbers, partition, before),
                false => outcome.fitted.group_new(arrays)?,
            };
            before += rows;
            Ok((columns, placed))
        })))
    }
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
