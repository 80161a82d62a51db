//! Small pieces from which the cluster's plans are built.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, PlanProperties};
use serde_bytes::ByteBuf;

use crate::common::spill::{from_bytes, to_bytes};
use crate::common::types::cast;
use crate::exec::physical::Plan;

/// A shared physical expression.
pub(super) type Expr = Arc<dyn PhysicalExpr>;

/// Returns the number of a plan's columns.
pub(super) fn width(plan: &Plan) -> usize {
    plan.schema().fields().len()
}

pub(super) fn column(plan: &Plan, index: usize) -> Expr {
    Arc::new(Column::new(plan.schema().field(index).name(), index))
}

/// Returns a projection of the columns of `input` at `indices`, and then of `exprs`.
pub(super) fn select(
    input: Plan,
    indices: impl IntoIterator<Item = usize>,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<Plan> {
    let schema = input.schema();
    let kept = indices.into_iter().map(|index| (column(&input, index), schema.field(index).name().clone()));
    let added = exprs.into_iter().zip(width(&input)..).map(|(expr, index)| (expr, format!("outlier_{index}")));
    let all = Vec::from_iter(kept.chain(added));
    Ok(Arc::new(ProjectionExec::try_new(all, input)?))
}

/// Returns the columns of `input`, and then `exprs`.
pub(super) fn extended(input: Plan, exprs: impl IntoIterator<Item = Expr>) -> Result<Plan> {
    let all = 0..width(&input);
    select(input, all, exprs)
}

/// Returns the properties of an operator that has these columns, and as many partitions as its `input`.
pub(super) fn properties_with(schema: SchemaRef, input: &Plan) -> Arc<PlanProperties> {
    let partitions = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
    let columns = EquivalenceProperties::new(schema);
    Arc::new(PlanProperties::new(columns, partitions, input.pipeline_behavior(), input.boundedness()))
}

/// Casts the columns of a batch to `schema`.
pub(super) fn with_schema(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (_, columns, rows) = batch.into_parts();
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let rows = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.collect::<Result<_>>()?, &rows)?)
}

/// Serialises types as empty arrays.
pub(super) fn types_to_bytes<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<ByteBuf> {
    Ok(to_bytes(&Vec::from_iter(types.map(new_empty_array)))?.into())
}

pub(super) fn types_from_bytes(bytes: &[u8]) -> Result<Vec<DataType>> {
    Ok(from_bytes(bytes.to_vec())?.iter().map(|array| array.data_type().clone()).collect())
}
