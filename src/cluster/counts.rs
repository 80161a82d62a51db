//! Brings back what calls count on the executors, so that a cluster gives the same notices as one machine.
//!
//! A stage of a Ballista job can return nothing but rows. So its plan gets one more column, which is NULL except in
//! rows that hold counts and no data. One comes before each batch, so a reader that stops early, as under `LIMIT`, has the
//! counts of all that led to its rows.

use std::future::ready;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch, new_null_array};
use arrow::compute::{filter_record_batch, is_null};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::apply::Applier;
use super::keyed_fit::KeyedFit;
use super::plans::properties_with;
use crate::common::notices::{CallCounts, Counts};
use crate::engine::multipass::wire::{decoded, encoded};
use crate::exec::physical::{Plan, UnaryExec, UnaryOperator};
use crate::planner::model_udf::ModelUdf;
use crate::session::for_each_function;

/// Returns the counters of a plan's calls, in an order that is the same on the client and on an executor.
fn counts_of(plan: &Plan) -> Result<Vec<Arc<CallCounts>>> {
    let mut counts = Vec::new();
    plan.apply(|node| {
        if let Some(fit) = node.downcast_ref::<UnaryExec<KeyedFit>>() {
            counts.extend(fit.operator.calls.fit_plan.counts());
        }
        if let Some(receiver) = node.downcast_ref::<UnaryExec<ReceiveCounts>>() {
            counts.extend(receiver.operator.0.iter().cloned());
            return Ok(TreeNodeRecursion::Jump);
        }
        for_each_function(node, |function| {
            let function = function.fun().inner();
            counts.extend(function.downcast_ref::<ModelUdf>().and_then(|scorer| scorer.counts.clone()));
            counts.extend(
                function.downcast_ref::<Applier>().into_iter().flat_map(|transform| transform.fit_plan.counts()),
            );
        })
    })?;
    Ok(counts)
}

/// The operator that adds the rows of counts on an executor.
#[derive(Clone, Debug)]
pub(crate) struct SendCounts;

fn schema_with_counts(input: &Plan) -> SchemaRef {
    let nullable = |field: &Arc<Field>| field.as_ref().clone().with_nullable(true);
    let mut fields: Vec<Field> = input.schema().fields().iter().map(nullable).collect();
    fields.push(Field::new("outlier_counts", DataType::Binary, true));
    Arc::new(Schema::new(fields))
}

impl UnaryOperator for SendCounts {
    const NAME: &'static str = "SendCountsExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        properties_with(schema_with_counts(input), input)
    }

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, counts) = (schema_with_counts(input), counts_of(input)?);
        let own_schema = Arc::clone(&schema);
        let with_counts = move |batch: Option<Result<RecordBatch>>| {
            let counted = row_of_counts(&counts, &own_schema);
            let rows = batch.map(|batch| rows_of_data(batch?, &own_schema));
            stream::iter([counted].into_iter().chain(rows))
        };
        let batches_and_end = input.execute(partition, context)?.map(Some).chain(stream::iter([None]));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches_and_end.flat_map(with_counts))))
    }
}

/// Returns a row with what the calls have counted since the last such row.
fn row_of_counts(calls: &[Arc<CallCounts>], schema: &SchemaRef) -> Result<RecordBatch> {
    let bytes = encoded(&calls.iter().map(|call| call.take()).collect::<Vec<Counts>>())?;
    let mut columns = Vec::from_iter(schema.fields().iter().map(|field| new_null_array(field.data_type(), 1)));
    columns.pop();
    columns.push(Arc::new(BinaryArray::from_iter_values([bytes])));
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}

fn rows_of_data(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (_, mut columns, rows) = batch.into_parts();
    columns.push(new_null_array(&DataType::Binary, rows));
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}

/// Returns `input` with its rows of counts if it has any counters, and those counters.
pub(super) fn sending_counts(input: Plan) -> Result<(Plan, Vec<Arc<CallCounts>>)> {
    let counts = counts_of(&input)?;
    Ok((if counts.is_empty() { input } else { UnaryExec::plan(SendCounts, input) }, counts))
}

/// The operator that takes the rows of counts out of a shuffle. Its counters stand for those of all earlier stages.
#[derive(Clone, Debug)]
pub(super) struct ReceiveCounts(pub Vec<Arc<CallCounts>>);

fn schema_without_counts(input: &Plan) -> SchemaRef {
    let fields = input.schema().fields().clone();
    Arc::new(Schema::new(&fields[..fields.len() - 1]))
}

impl UnaryOperator for ReceiveCounts {
    const NAME: &'static str = "ReceiveCountsExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        properties_with(schema_without_counts(input), input)
    }

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = receiving_counts(input.execute(partition, context)?, self.0.clone());
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema_without_counts(input), rows)))
    }
}

/// Adds the counts in the batches to `calls`, and returns the rows of data. Without calls there is no column of counts.
pub(super) fn receiving_counts(
    batches: impl Stream<Item = Result<RecordBatch>>,
    calls: Vec<Arc<CallCounts>>,
) -> impl Stream<Item = Result<RecordBatch>> {
    let receive = move |mut batch: RecordBatch| {
        if calls.is_empty() {
            return Ok(batch);
        }
        let sent = batch.remove_column(batch.num_columns() - 1);
        for bytes in sent.as_binary::<i32>().iter().flatten() {
            calls.iter().zip(decoded::<Vec<Counts>>(bytes)?).for_each(|(call, counts)| call.merge(counts));
        }
        Ok(filter_record_batch(&batch, &is_null(&sent)?)?)
    };
    batches.map(move |batch| receive(batch?)).try_filter(|batch| ready(batch.num_rows() > 0))
}
