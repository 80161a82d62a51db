//! The notices and the progress that a session reports while it works.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};
use datafusion_outliers_kernels::cancel::CancellationToken;

use crate::common::helpers::locked;
use crate::exec::observer::Observer;

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// The holder of a session's notice listener, current progress and cancellation token.
#[derive(Default)]
pub(crate) struct ProgressReporter {
    listener: Mutex<Option<Listener>>,
    stage: Mutex<Option<Stage>>,
    /// The fraction that a neighbour search of the running query has done, until it ends.
    search: Mutex<Option<f64>>,
    /// The cancellation flag of the queries that were planned since the last cancellation.
    cancellation: Mutex<CancellationToken>,
}

impl std::fmt::Debug for ProgressReporter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("ProgressReporter").finish_non_exhaustive()
    }
}

enum Stage {
    Reading { done: Weak<AtomicU64>, total: u64 },
    Running(Weak<dyn ExecutionPlan>),
}

/// How far the work at hand has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// The fraction of the bytes of text files that has been parsed.
    Reading(f64),
    /// The fraction of the rows of a query's tables that has been scanned.
    Running(f64),
    /// The fraction of a long search for neighbours that is done.
    Searching(f64),
    /// There is no work, or none whose size is known.
    Unknown,
}

impl ProgressReporter {
    pub(crate) fn cancellation(&self) -> CancellationToken {
        locked(&self.cancellation).clone()
    }

    pub(crate) fn cancel(&self) {
        std::mem::take(&mut *locked(&self.cancellation)).raise();
    }

    pub(crate) fn observer(self: &Arc<Self>) -> Observer {
        let (told, searching) = (Arc::clone(self), Arc::clone(self));
        Observer {
            on_notice: Box::new(move |notice| told.tell(notice)),
            on_search: Box::new(move |fraction| *locked(&searching.search) = (fraction < 1.0).then_some(fraction)),
        }
    }

    pub(crate) fn listen(&self, listener: Listener) {
        *locked(&self.listener) = Some(listener);
    }

    pub(crate) fn tell(&self, notice: &str) {
        let listener = locked(&self.listener).clone();
        listener.inspect(|listener| listener(notice));
    }

    /// Starts the reading stage and returns its counter of bytes read. The stage ends when the counter is dropped.
    pub(crate) fn start_reading(&self, total: u64) -> Arc<AtomicU64> {
        let done = Arc::default();
        *locked(&self.stage) = Some(Stage::Reading { done: Arc::downgrade(&done), total });
        done
    }

    /// Starts the running stage, which ends when the plan is dropped.
    pub(crate) fn start_running(&self, plan: &Arc<dyn ExecutionPlan>) {
        *locked(&self.search) = None;
        *locked(&self.stage) = Some(Stage::Running(Arc::downgrade(plan)));
    }

    pub(crate) fn progress(&self) -> Progress {
        let share = |done: u64, total: u64| (done < total).then(|| done as f64 / total as f64);
        let progress = match &*locked(&self.stage) {
            Some(Stage::Reading { done, total }) => {
                done.upgrade().and_then(|done| share(done.load(Ordering::Relaxed), *total)).map(Progress::Reading)
            }
            Some(Stage::Running(_)) if let Some(fraction) = *locked(&self.search) => {
                Some(Progress::Searching(fraction))
            }
            Some(Stage::Running(plan)) => plan
                .upgrade()
                .and_then(|plan| rows_scanned(plan.as_ref()))
                .and_then(|(done, total)| share(done, total))
                .map(Progress::Running),
            None => None,
        };
        progress.unwrap_or(Progress::Unknown)
    }
}

/// Returns how many rows the plan's leaves have produced, and their expected total.
fn rows_scanned(plan: &dyn ExecutionPlan) -> Option<(u64, u64)> {
    if plan.children().is_empty() {
        let total = *StatisticsContext::new().compute(plan, &StatisticsArgs::new()).ok()?.num_rows.get_value()?;
        return Some((plan.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0) as u64, total as u64));
    }
    plan.children().into_iter().try_fold((0, 0), |(done, total), child| {
        rows_scanned(child.as_ref()).map(|(more_done, more)| (done + more_done, total + more))
    })
}
