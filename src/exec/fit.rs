//! Reads the input and runs a fit plan on it: in memory if there is room, and otherwise in several passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream_partitioned};
use datafusion_outliers_kernels::cancel::{CancelOnDrop, CancellationToken};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use rayon::ThreadPool;
use tokio::runtime::Handle;

use super::budget::{reservation_in, room_in};
use super::calls::Calls;
use super::config::{ColumnListener, Lowering, OutlierOptions};
use super::fence_filter::with_fence_filter;
use super::metrics::FitMetrics;
use super::observer::Observer;
use super::pages::ParquetColumn;
use super::physical::Plan;
use super::replay::Replay;
use super::rescan::{MIN_ROWS_FOR_PAGES, most_rows};
use crate::common::spill::SpillWriter;
use crate::common::threads::{blocking_pool, finished, on_pool, shared_pool};
use crate::engine::fit_plan::accumulator::PartitionAccumulator;
use crate::engine::fit_plan::fitted::FittedPlan;
use crate::engine::multipass::local::{Batches, Local};
use crate::engine::multipass::pass::MemoryBudget;
use crate::engine::multipass::wire::decoded;
use crate::engine::pages::PageOptions;
use crate::engine::pages::source::ColumnPages;

/// A finished fit, with the buffered batches and the thread pool that the transform step uses.
pub(crate) struct CompletedFit {
    pub fitted: FittedPlan,
    pub rows: RowSource,
    pub pool: Arc<ThreadPool>,
    _of_fitted: MemoryReservation,
}

/// Where the rows that a fit is applied to come from.
pub(crate) enum RowSource {
    Replay {
        batches: Arc<Replay>,
        /// Whether the fit ran in memory, so that its group indices and scores match the replayed rows.
        knows_rows: bool,
    },
    Scan(Plan),
    /// No row is read, since only the flags are wanted and the fit has counted them.
    Counts {
        rows: u64,
        flagged: u64,
    },
}

/// The first read of the input. If `replays` is false, the input's columns are already the calls' expressions.
struct FirstRead {
    calls: Arc<Calls>,
    input: Arc<dyn ExecutionPlan>,
    replays: bool,
    context: Arc<TaskContext>,
    replay: Arc<Replay>,
    /// Whether the values collected for the fit do not fit in memory.
    overflowed: AtomicBool,
    metrics: FitMetrics,
    /// The bytes that all partitions have reserved for their collected values.
    reserved: AtomicUsize,
}

/// Fits the calls on `fit_input`, or without one on `input`, whose batches are then kept.
pub(crate) async fn fit(
    calls: Arc<Calls>,
    input: Plan,
    fit_input: Option<Plan>,
    context: Arc<TaskContext>,
    metrics: FitMetrics,
) -> Result<CompletedFit> {
    let _timer = metrics.fit_time.timer();
    let completed = match fit_on_pages(&calls, &input, fit_input.is_none(), &context).await? {
        Some(completed) => {
            metrics.page_columns.add(calls.exprs.len());
            completed
        }
        None => fit_on_batches(calls, input, fit_input, Arc::clone(&context), metrics.clone()).await?,
    };
    tell_chosen(&completed.fitted, &context);
    Ok(completed)
}

/// Returns `None` if the pages cannot be read, or if `would_replay` and that is quicker than reading the input after them.
async fn fit_on_pages(
    calls: &Arc<Calls>,
    input: &Plan,
    would_replay: bool,
    context: &TaskContext,
) -> Result<Option<CompletedFit>> {
    let Some(scan) = calls.pages.clone() else { return Ok(None) };
    let (guard, pool) =
        (CancelOnDrop(CancellationToken::default()), shared_pool(context.session_config().target_partitions())?);
    let (calls, input, cancellation) = (Arc::clone(calls), Arc::clone(input), guard.cancellation());
    let (reservation, bytes) = (reservation_in(context), room_in(context.memory_pool().as_ref()));
    let is_forced = OutlierOptions::of(context.session_config().options()).lowering == Lowering::Pages;
    let work = {
        let pool = Arc::clone(&pool);
        move || {
            let Some(columns) = scan.open()? else { return Ok(None) };
            let rows = columns[0].rows();
            let reads_again = would_replay && !calls.gives_only_flags && !calls.gives_one_row_per_group;
            let is_quicker =
                rows >= MIN_ROWS_FOR_PAGES && (!reads_again || columns.iter().all(ParquetColumn::is_quick_to_read));
            if !is_quicker && !is_forced {
                return Ok(None);
            }
            let budget = MemoryBudget { bytes, reservation: &reservation, cancellation: &cancellation };
            let options = PageOptions {
                counts_flags: calls.gives_only_flags || (calls.required_flag.is_some() && calls.fit_plan.is_one_flag()),
                // A replay of one column holds no more than this would, and reads it only once.
                may_hold: is_forced || !would_replay || columns.len() > 1,
            };
            let outcome = calls.fit_plan.fit_on_pages(&columns, options, &budget)?;
            scan.check()?;
            reservation.try_grow(outcome.as_ref().map_or(0, |(fitted, _)| fitted.size(pool.current_num_threads())))?;
            Ok(outcome.map(|(fitted, flagged)| {
                let rows = match flagged {
                    Some(flagged) if calls.gives_only_flags => RowSource::Counts { rows, flagged },
                    _ => RowSource::Scan(with_fence_filter(
                        input,
                        &calls,
                        &fitted,
                        flagged.map(|flagged| flagged as f64 / rows as f64),
                    )),
                };
                CompletedFit { fitted, rows, pool, _of_fitted: reservation }
            }))
        }
    };
    // Whatever stops this, a decoder's panic included, stops the scan too, and that explains it with the file's name.
    Ok(on_pool(pool, work).await.unwrap_or(None))
}

async fn fit_on_batches(
    calls: Arc<Calls>,
    input: Plan,
    fit_input: Option<Plan>,
    context: Arc<TaskContext>,
    metrics: FitMetrics,
) -> Result<CompletedFit> {
    let (replays, rescanned) = (fit_input.is_none(), Arc::clone(&input));
    let input = fit_input.unwrap_or(input);
    let (fit_plan, partitions) = (Arc::clone(&calls.fit_plan), input.output_partitioning().partition_count());
    let reservation = reservation_in(&context);
    let replay = Arc::new(Replay::new(
        partitions,
        reservation.new_empty(),
        SpillWriter::new(&context.runtime_env(), metrics.spilled_bytes.clone()),
    ));
    let mut rows = most_rows(input.as_ref())?;
    let is_too_large = rows
        .is_some_and(|rows| rows.saturating_mul(fit_plan.bytes_per_row()) > room_in(context.memory_pool().as_ref()));
    let must_read_again = !replays && is_too_large && fit_plan.requires_in_memory().is_none();
    // Only a fit in passes can go on from a state.
    let overflowed = (must_read_again || calls.ungrouped_state.is_some()).into();
    let reading = Arc::new(FirstRead {
        calls: Arc::clone(&calls),
        input,
        replays,
        context: Arc::clone(&context),
        replay: Arc::clone(&replay),
        overflowed,
        metrics: metrics.clone(),
        reserved: AtomicUsize::new(0),
    });

    let mut gathered = Vec::new();
    if !must_read_again {
        metrics.passes.add(1);
        let start =
            |partition| finished(SpawnedTask::spawn(Arc::clone(&reading).gather(partition, reservation.new_empty())));
        let counts: Vec<usize>;
        (counts, gathered) = try_join_all((0..partitions).map(start)).await?.into_iter().unzip();
        if replays || fit_plan.requires_in_memory().is_some() {
            rows = Some(counts.into_iter().sum());
        }
    }
    let knows_rows = !reading.has_overflowed();
    if !knows_rows && fit_plan.requires_in_memory().is_some() {
        return fit_plan.refuse_for_memory(rows.unwrap_or(0) * fit_plan.bytes_per_row());
    }
    let (guard, runtime) = (CancelOnDrop(Observer::token_for(&context)), Handle::current());
    let (cancellation, threads) = (guard.cancellation(), context.session_config().target_partitions());
    let pool = shared_pool(threads)?;
    let fitting = on_pool(if knows_rows { Arc::clone(&pool) } else { blocking_pool(threads)? }, move || {
        let fitted = if knows_rows {
            let (accumulators, _held_during_the_fit): (Vec<_>, Vec<_>) = gathered.into_iter().flatten().unzip();
            fit_plan.fit(accumulators, replays, &cancellation)?
        } else {
            drop(gathered);
            reading.fit_in_passes(rows, &reservation.new_empty(), &runtime, &cancellation)?
        };
        reservation.try_grow(fitted.size(partitions)).or_else(|_| fit_plan.refuse_for_groups())?;
        Ok((fitted, reservation))
    });
    let (fitted, reservation) = fitting.await?;
    metrics.peak_mem_used.set_max(reservation.size() + replay.size());
    let rows = match replays {
        true => RowSource::Replay { batches: replay, knows_rows },
        false => RowSource::Scan(with_fence_filter(rescanned, &calls, &fitted, None)),
    };
    Ok(CompletedFit { fitted, rows, pool, _of_fitted: reservation })
}

pub(crate) fn tell_chosen(fitted: &FittedPlan, context: &TaskContext) {
    if let (Some(names), Some(listener)) =
        (&fitted.chosen_names, context.session_config().get_extension::<ColumnListener>())
    {
        listener.0(names);
    }
}

impl FirstRead {
    fn has_overflowed(&self) -> bool {
        self.overflowed.load(Ordering::Relaxed)
    }

    /// Reads one partition. Returns its row count and its accumulator, which may have been dropped on overflow.
    async fn gather(
        self: Arc<Self>,
        partition: usize,
        reservation: MemoryReservation,
    ) -> Result<(usize, Option<(PartitionAccumulator, MemoryReservation)>)> {
        let (fit_plan, replay, memory) = (&self.calls.fit_plan, &self.replay, self.context.memory_pool().as_ref());
        let (mut accumulator, mut rows) = (Some(fit_plan.accumulator_of(None)?), 0);
        let is_held = fit_plan.requires_in_memory().is_some();
        let mut batches = self.input.execute(partition, Arc::clone(&self.context))?;
        while let Some(batch) = batches.try_next().await? {
            rows += batch.num_rows();
            if self.has_overflowed() {
                accumulator = None;
                reservation.free();
                match (is_held, self.replays) {
                    // The remaining rows are counted only so that the error can say how much memory is needed.
                    (true, _) => continue,
                    (false, false) => break,
                    (false, true) => {}
                }
            }
            if batch.num_rows() == 0 {
                continue;
            }
            let arrays = if self.replays {
                evaluate_expressions_to_arrays(&self.calls.exprs, &batch)?
            } else {
                batch.columns().to_vec()
            };
            let numbers =
                accumulator.as_mut().map(|accumulator| accumulator.add(&arrays)).transpose()?.unwrap_or_default();
            if self.replays {
                replay.keep(partition, &batch, &arrays, numbers, |bytes| bytes <= room_in(memory))?;
            }
            let before = reservation.size();
            let fits = |accumulator: &PartitionAccumulator| {
                let size = accumulator.size(self.replays && !replay.is_spilled());
                // A fit that cannot fall back to several passes may take the whole pool.
                (is_held || size.saturating_sub(reservation.size()) <= room_in(memory))
                    && reservation.try_resize(size).is_ok()
            };
            if accumulator.as_ref().is_some_and(|accumulator| !fits(accumulator)) {
                replay.spill()?;
                self.overflowed.fetch_or(!accumulator.as_ref().is_some_and(fits), Ordering::Relaxed);
            }
            let grown = reservation.size().saturating_sub(before);
            self.metrics
                .peak_mem_used
                .set_max(self.reserved.fetch_add(grown, Ordering::Relaxed) + grown + replay.size());
        }
        Ok((rows, accumulator.map(|accumulator| (accumulator, reservation))))
    }

    fn fit_in_passes(
        &self,
        rows: Option<usize>,
        reservation: &MemoryReservation,
        runtime: &Handle,
        cancellation: &CancellationToken,
    ) -> Result<FittedPlan> {
        let read = || {
            self.metrics.passes.add(1);
            if self.replays {
                return Ok(self.replay.read_arrays());
            }
            let _entered = runtime.enter();
            let partitions =
                execute_stream_partitioned(reset_plan_states(Arc::clone(&self.input))?, Arc::clone(&self.context))?;
            Ok(partitions.into_iter().map(|batches| blocking_iter(batches, runtime.clone())).collect())
        };
        let budget =
            MemoryBudget { bytes: room_in(self.context.memory_pool().as_ref()) / 2, reservation, cancellation };
        let fit_plan = &self.calls.fit_plan;
        let passes = Local {
            fit_plan,
            read: &read,
            rows: rows.map(|rows| rows as u64),
            spill_writer: &self.replay.spill_writer,
            budget: &budget,
        };
        let mut state = match &self.calls.ungrouped_state {
            Some(known) => decoded(known)?,
            None => fit_plan.fit_ungrouped(&passes, &budget)?,
        };
        fit_plan.fit_groupings(&passes, &mut state)?;
        fit_plan.fitted_from(&state)
    }
}

/// Turns a stream into a blocking iterator. It is for threads outside the runtime, which then drive the scan
/// themselves.
pub(crate) fn blocking_iter(mut batches: SendableRecordBatchStream, runtime: Handle) -> Batches<'static> {
    Box::new(std::iter::from_fn(move || runtime.block_on(batches.next())).map(|batch| Ok(batch?.into_parts().1)))
}
