//! Numbers the rows of a plan, so that a shuffle can be undone.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::plans::{Expr, column, properties_with};
use super::task_context::for_this_executor;
use crate::engine::multipass::spilled_results::position;
use crate::exec::physical::{Plan, UnaryOperator};

fn position_field() -> Arc<Field> {
    Arc::new(Field::new("outlier_position", DataType::UInt64, false))
}

/// Adds a last column to `rows`, which holds each row's partition and its place in it.
pub(super) fn with_positions(rows: Plan) -> Result<Plan> {
    let schema = Arc::new(Schema::new([position_field()]));
    let start = |partition| {
        let start = Arc::new(UInt64Array::from_value(position(partition, 0), 1));
        Ok(vec![RecordBatch::try_new(Arc::clone(&schema), vec![start])?])
    };
    let starts: Vec<_> = (0..rows.output_partitioning().partition_count()).map(start).collect::<Result<_>>()?;
    PositionExec::plan(rows, MemorySourceConfig::try_new_exec(&starts, schema, None)?)
}

/// The operator that adds the positions.
///
/// A task numbers its partitions from zero, whichever they are. So the first position of each comes from a second input,
/// which the scheduler divides among the tasks in the same way as the rows.
#[derive(Debug)]
pub(super) struct PositionExec {
    rows: Plan,
    starts: Plan,
    properties: Arc<PlanProperties>,
}

impl PositionExec {
    pub(super) fn plan(rows: Plan, starts: Plan) -> Result<Plan> {
        if rows.output_partitioning().partition_count() != starts.output_partitioning().partition_count() {
            return internal_err!("the scheduler has changed the partitions of rows whose order must be kept");
        }
        let schema = Schema::new([rows.schema().fields(), &[position_field()][..]].concat());
        Ok(Arc::new(Self { properties: properties_with(Arc::new(schema), &rows), rows, starts }))
    }
}

impl DisplayAs for PositionExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for PositionExec {
    fn name(&self) -> &str {
        "PositionExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.rows, &self.starts]
    }

    /// Keeps the scheduler from removing a sort of the rows.
    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.rows.output_ordering().cloned().map(OrderingRequirements::from), None]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; 2]
    }

    fn apply_expressions(&self, _: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Self::plan(Arc::clone(&children[0]), Arc::clone(&children[1]))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut starts = self.starts.execute(partition, Arc::clone(&context))?;
        let (rows, schema) = (self.rows.execute(partition, context)?, self.schema());
        let batches = async move {
            let start = starts.try_next().await?.ok_or_else(|| internal_datafusion_err!("a partition has no start"))?;
            let mut next = start.column(0).as_primitive::<UInt64Type>().value(0);
            Ok::<_, DataFusionError>(rows.map(move |batch| {
                let (_, mut columns, rows) = batch?.into_parts();
                columns.push(Arc::new(UInt64Array::from_iter_values(next..next + rows as u64)));
                next += rows as u64;
                Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
            }))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}

/// The operator that sorts each partition by the positions in the column at this index. The scheduler would remove a
/// `SortExec`, whose order no operator of its stage asks for.
#[derive(Clone, Debug)]
pub(super) struct SortByPosition(pub usize);

impl UnaryOperator for SortByPosition {
    const NAME: &'static str = "SortByPositionExec";

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let order = [PhysicalSortExpr::new_default(column(input, self.0))].into();
        SortExec::new(order, Arc::clone(input))
            .with_preserve_partitioning(true)
            .execute(partition, for_this_executor(&context))
    }
}
