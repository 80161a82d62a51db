//! The operator that fits calls on all rows of its input, and adds their results as columns.

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ColumnStatistics, Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{EmissionType, apply_expression_roots};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties, StatisticsArgs,
};

use super::calls::Calls;
use super::metrics::FitMetrics;
use super::shared_fit::SharedFit;
use crate::common::helpers::locked;

/// Fits calls on all rows of its input, and adds their results as columns. It keeps the input's partitions and their
/// order.
///
/// ```text
///                 fit_input (a narrow scan)          input
///                           │                          │
///   1. gather     each partition's values              │  (without fit_input, the batches of step 1
///                           │                          │   are buffered, and come back here)
///   2. fit        one fit for all partitions           │
///                           │                          │
///   3. transform            └──────────► each batch gains a column for each call
/// ```
///
/// 1. The first partition that is polled starts the fit, and the others await the same future. The fit reads all
///    partitions at once, and reserves the memory for what it collects of them.
/// 2. If that fits, the methods run on the collected values, on a Rayon pool. Otherwise those are dropped, and the fit
///    reads its input again for each pass.
/// 3. Each partition then streams its rows through the fitted transforms.
///
/// With a `fit_input`, which `EXPLAIN` shows as `lowering=rescan`, no row is buffered. Without one
/// (`lowering=replay`), the input's batches wait in memory or in spill files until the fit is done.
#[derive(Debug)]
pub(crate) struct OutlierExec {
    pub calls: Arc<Calls>,
    input: Arc<dyn ExecutionPlan>,
    /// The plan that the fit reads, so that `input` can stream. If it is `None`, `input` is read once and buffered.
    fit_input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    /// The fit that some partitions have joined, and for each partition whether it has yet to join.
    joining: Mutex<Option<(SharedFit, Vec<bool>)>>,
}

impl OutlierExec {
    pub(crate) fn new(
        calls: Arc<Calls>,
        schema: SchemaRef,
        input: Arc<dyn ExecutionPlan>,
        fit_input: Option<Arc<dyn ExecutionPlan>>,
    ) -> Result<Self> {
        let equivalences = EquivalenceProperties::new(schema).extend(input.equivalence_properties().clone())?;
        let partitioning = input.output_partitioning().clone();
        let properties =
            Arc::new(PlanProperties::new(equivalences, partitioning, EmissionType::Final, input.boundedness()));
        Ok(Self {
            calls,
            input,
            fit_input,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
            joining: Mutex::default(),
        })
    }

    /// Returns the fit that all partitions share. The operator releases it when the last partition has joined, so that
    /// dropping the streams cancels it and frees its memory.
    fn join(&self, partition: usize, context: &Arc<TaskContext>) -> SharedFit {
        let mut joining = locked(&self.joining);
        let (run, mut missing) = joining.take().filter(|(_, missing)| missing[partition]).unwrap_or_else(|| {
            let run = SharedFit::new(
                Arc::clone(&self.calls),
                Arc::clone(&self.input),
                self.fit_input.clone(),
                Arc::clone(context),
                FitMetrics::new(&self.metrics),
            );
            (run, vec![true; self.input.output_partitioning().partition_count()])
        });
        missing[partition] = false;
        *joining = missing.contains(&true).then(|| (run.clone(), missing));
        run
    }
}

impl DisplayAs for OutlierExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let lowering = if self.fit_input.is_some() { "rescan" } else { "replay" };
        let lowering = format!("{lowering}{}", if self.calls.pages.is_some() { " or pages" } else { "" });
        let calls =
            self.calls.bound.iter().map(|call| call.shape.function.name.as_str()).collect::<Vec<_>>().join(", ");
        match format {
            DisplayFormatType::TreeRender => write!(f, "calls={calls}\nlowering={lowering}"),
            _ => write!(f, "OutlierExec: calls=[{calls}], lowering={lowering}"),
        }
    }
}

impl ExecutionPlan for OutlierExec {
    fn name(&self) -> &str {
        "OutlierExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        [&self.input].into_iter().chain(&self.fit_input).collect()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        [true].into_iter().chain(self.fit_input.is_some().then_some(false)).collect()
    }

    /// Declines round-robin repartitioning, which would lose the order of batches to spread work that is already light.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children().len()]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.calls.exprs, visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            Arc::clone(&self.calls),
            self.schema(),
            Arc::clone(&children[0]),
            children.get(1).cloned(),
        )?))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = self.join(partition, &context).results(partition, self.schema(), metrics);
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        [ChildStats::At(partition)].into_iter().chain(self.fit_input.is_some().then_some(ChildStats::Skip)).collect()
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let mut statistics = inputs[0].as_ref().clone();
        statistics.column_statistics.resize(self.schema().fields().len(), ColumnStatistics::new_unknown());
        statistics.total_byte_size = statistics.total_byte_size.to_inexact();
        Ok(Arc::new(if self.calls.gives_one_row_per_group { statistics.to_inexact() } else { statistics }))
    }

    // The cardinality effect stays unknown: were it "equal", a limit would pass into an aggregate below the fit.
}
