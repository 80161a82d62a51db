//! Implements `TABLESAMPLE`, which DataFusion parses and then ignores.
//!
//! Each row gets a draw between 0 and 1 that is a hash of the seed and the row's position in the table. So the same
//! table gives the same sample with any number of threads, and equal rows are drawn independently.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Result, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl, lit,
};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlanProperties, PlanProperties};
use datafusion::sql::sqlparser::ast::{TableFactor, TableSample, TableSampleKind, TableSampleMethod, TableSampleUnit};
use futures::StreamExt;

use crate::common::constants::number;
use crate::exec::order::in_order;
use crate::exec::physical::{Plan, UnaryExec, UnaryOperator, window_udf};

/// Plans a relation that has a sample clause.
#[derive(Debug)]
pub(crate) struct SamplePlanner;

impl RelationPlanner for SamplePlanner {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let sample = match &mut relation {
            TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } => sample.take(),
            _ => None,
        };
        let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) = sample else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let (size, seed) = (size_of_sample(&sample, context)?, seed_of(&sample)?);
        let plan = sampled(context.plan(relation)?, size, seed)?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, None))))
    }
}

enum Size {
    Share(f64),
    Rows(usize),
}

fn size_of_sample(sample: &TableSample, context: &mut dyn RelationPlannerContext) -> Result<Size> {
    let refusal = || {
        plan_err!(
            "{sample} is not supported. Write TABLESAMPLE (10 PERCENT), with a number from 0 to 100, or TABLESAMPLE \
             (1000 ROWS)"
        )
    };
    let Some(quantity) = sample.quantity.as_ref().filter(|_| sample.bucket.is_none() && sample.offset.is_none()) else {
        return refusal();
    };
    let amount = context.sql_to_expr(quantity.value.clone(), &DFSchema::empty())?;
    // As in standard SQL, a number after a method is a percentage. Without either, dialects disagree on its meaning.
    let unit = quantity.unit.or(sample.name.map(|_: TableSampleMethod| TableSampleUnit::Percent));
    match (amount.as_literal().and_then(number).map(|amount| amount.float), unit) {
        (Some(percent @ 0.0..=100.0), Some(TableSampleUnit::Percent)) => Ok(Size::Share(percent / 100.0)),
        (Some(rows @ 0.0..=1e15), Some(TableSampleUnit::Rows)) if rows.fract() == 0.0 => Ok(Size::Rows(rows as usize)),
        _ => refusal(),
    }
}

fn seed_of(sample: &TableSample) -> Result<u64> {
    let Some(seed) = &sample.seed else { return Ok(0) };
    seed.value.to_string().parse().or_else(|_| plan_err!("{seed} is not allowed. Give a whole number, 0 or more"))
}

fn sampled(input: LogicalPlan, size: Size, seed: u64) -> Result<LogicalPlan> {
    let columns: Vec<Expr> = input.schema().columns().into_iter().map(Expr::Column).collect();
    let [draw, position] = ["__sample_draw", "__sample_position"].map(|name| Expr::Column(Column::from_name(name)));
    let numbering = |numbers: RowNumbers, column: &Expr| {
        WindowUDF::from(numbers).call(Vec::new()).alias(column.schema_name().to_string())
    };
    let (draws, positions) =
        (numbering(RowNumbers::Draws { seed }, &draw), numbering(RowNumbers::Positions, &position));
    let plan = LogicalPlanBuilder::from(input);
    let plan = match size {
        Size::Share(share) => plan.window([draws])?.filter(draw.lt(lit(share)))?,
        // The limit on the last sort keeps the optimizer from dropping it, so the rows stay in the table's order.
        Size::Rows(rows) => plan
            .window([draws, positions])?
            .sort([draw.sort(true, false)])?
            .limit(0, Some(rows))?
            .sort([position.sort(true, false)])?
            .limit(0, Some(rows))?,
    };
    plan.project(columns)?.build()
}

/// A window function of a row's position. [`substitute_samples`] makes it stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum RowNumbers {
    Positions,
    Draws { seed: u64 },
}

impl RowNumbers {
    fn of_rows(self, positions: std::ops::Range<u64>) -> ArrayRef {
        let Self::Draws { seed } = self else { return Arc::new(UInt64Array::from_iter_values(positions)) };
        // This is the SplitMix64 generator, whose nth value needs none of those before it.
        let mix = |mut bits: u64| {
            bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            bits ^ (bits >> 31)
        };
        let draw = |position: u64| {
            let bits = mix(mix(seed).wrapping_add((position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
            (bits >> 11) as f64 / (1u64 << 53) as f64
        };
        Arc::new(Float64Array::from_iter_values(positions.map(draw)))
    }
}

impl WindowUDFImpl for RowNumbers {
    fn name(&self) -> &str {
        if *self == Self::Positions { "sample_position" } else { "sample_draw" }
    }

    fn signature(&self) -> &Signature {
        static NO_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::nullary(Volatility::Immutable));
        &NO_ARGUMENTS
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        let data_type = if *self == Self::Positions { DataType::UInt64 } else { DataType::Float64 };
        Ok(Arc::new(Field::new(arguments.name(), data_type, false)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(*self))
    }
}

impl PartitionEvaluator for RowNumbers {
    fn evaluate_all(&mut self, _: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        Ok(self.of_rows(0..rows as u64))
    }
}

/// Replaces DataFusion's window operator, which would hold all rows and number them in the order of their arrival.
pub(crate) fn substitute_samples(plan: Plan) -> Result<Plan> {
    let substitute = |node: Plan| {
        let Some(window) = node.downcast_ref::<WindowAggExec>() else { return Ok(Transformed::no(node)) };
        let columns = window.window_expr().iter().map(|expr| window_udf::<RowNumbers>(expr).copied()).collect();
        let Some(columns) = columns else { return Ok(Transformed::no(node)) };
        Ok(Transformed::yes(UnaryExec::plan(NumberRows { columns, schema: node.schema() }, Arc::clone(window.input()))))
    };
    plan.transform_up(substitute).data()
}

#[derive(Clone, Debug)]
struct NumberRows {
    columns: Vec<RowNumbers>,
    schema: SchemaRef,
}

impl UnaryOperator for NumberRows {
    const NAME: &'static str = "SampleDrawExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        let (columns, one) =
            (EquivalenceProperties::new(Arc::clone(&self.schema)), Partitioning::UnknownPartitioning(1));
        Arc::new(PlanProperties::new(columns, one, input.pipeline_behavior(), input.boundedness()))
    }

    fn execute(&self, input: &Plan, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // A scan whose partitions take files from one queue gives its rows in another order each time.
        let mut config = context.session_config().clone();
        config.options_mut().execution.enable_file_stream_work_stealing = false;
        let context = TaskContext::new(
            context.task_id(),
            context.session_id(),
            config,
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        );
        let (Self { columns, schema }, mut next) = (self.clone(), 0);
        let batches = in_order(input, Arc::new(context))?.map(move |batch| {
            let (_, mut arrays, rows) = batch?.into_parts();
            let positions = next..next + rows as u64;
            next = positions.end;
            arrays.extend(columns.iter().map(|column| column.of_rows(positions.clone())));
            Ok(RecordBatch::try_new(Arc::clone(&schema), arrays)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches)))
    }
}
