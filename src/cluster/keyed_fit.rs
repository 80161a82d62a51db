//! Runs window frames and time series on the executors.
//!
//! A row's result depends on its neighbours, so no fitted state can carry it to where the row is. The rows go to their
//! groups instead, and come back with their results:
//!
//! ```text
//! stage 1   scan ─ add positions ─ shuffle by key
//! stage 2   sort by position ─ fit and apply ─ shuffle by position
//! stage 3   sort by position ─ the rest of the plan
//! ```
//!
//! The first sort makes ties fall as they do on one machine. Stage 2 is repeated for each different key.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};

use super::apply::Learned;
use super::plans::{column, extended, properties_with, select, width};
use super::shuffle::by_key;
use super::task_context::for_this_executor;
use crate::engine::fit_plan::plan::FitPlan;
use crate::exec::calls::Calls;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::physical::{Plan, UnaryExec, UnaryOperator};

/// Returns the rows of `input` in the partitions of their groups, with a column for each of `calls`.
///
/// The calls must all have the same keys. `learned` is what they have learned of all rows together.
pub(super) fn fitted_by_key(
    input: Plan,
    positions: usize,
    calls: &Calls,
    learned: Learned,
    config: &SessionConfig,
) -> Result<Plan> {
    let [grouping] = &calls.fit_plan.groupings[..] else { return internal_err!("the calls have different keys") };
    let keys = grouping.columns.iter().map(|&index| Arc::clone(&calls.exprs[index]));
    let sorted = by_key(input, keys, Some(positions), config)?;
    let first_argument = width(&sorted);
    let arguments = extended(sorted, calls.exprs.iter().cloned())?;
    let first_result = width(&arguments);
    let task = KeyedTask { learned, first_argument };
    let fitted = UnaryExec::plan(KeyedFit::new(task, Arc::clone(&calls.fit_plan), &arguments)?, arguments);
    let kept = (0..first_argument).chain(first_result..width(&fitted));
    select(fitted, kept, [])
}

/// A [`KeyedFit`] as it is sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct KeyedTask {
    pub learned: Learned,
    /// The index of the first input column that is an array of the fit plan. All later columns are too.
    first_argument: usize,
}

/// The operator that fits each partition by itself, as one machine would, and adds the results as columns.
#[derive(Clone, Debug)]
pub(super) struct KeyedFit {
    pub task: KeyedTask,
    pub calls: Arc<Calls>,
    results: Vec<Arc<Field>>,
}

impl KeyedFit {
    pub(super) fn new(task: KeyedTask, fit_plan: Arc<FitPlan>, input: &Plan) -> Result<Self> {
        let exprs = (task.first_argument..width(input)).map(|index| column(input, index)).collect();
        let ungrouped_state = fit_plan.has_ungrouped_rules().then(|| task.learned.record.to_vec());
        let calls = Arc::new(Calls { ungrouped_state, ..Calls::new(fit_plan, exprs, Vec::new()) });
        Ok(Self { results: task.learned.result_fields()?.to_vec(), task, calls })
    }

    fn schema(&self, input: &Plan) -> SchemaRef {
        Arc::new(Schema::new([input.schema().fields(), &self.results[..]].concat()))
    }
}

impl UnaryOperator for KeyedFit {
    const NAME: &'static str = "KeyedFitExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        properties_with(self.schema(input), input)
    }

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let own_rows = UnaryExec::plan(OnePartition(partition), Arc::clone(input));
        let fit = OutlierExec::new(Arc::clone(&self.calls), self.schema(input), own_rows, None)?;
        fit.execute(0, for_this_executor(&context))
    }
}

/// The operator that gives only the partition at this index.
#[derive(Clone, Debug)]
struct OnePartition(usize);

impl UnaryOperator for OnePartition {
    const NAME: &'static str = "OnePartitionExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        Arc::new(input.properties().as_ref().clone().with_partitioning(Partitioning::UnknownPartitioning(1)))
    }

    fn execute(&self, input: &Plan, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        input.execute(self.0, context)
    }
}
