//! Brings back what calls count on the executors, so that a cluster gives the same notices as one machine.
//!
//! A stage of a Ballista job can return nothing but rows. So its plan gets one more column, which is NULL except in a
//! last row that holds the counts and no data. Whoever reads the stage takes those rows out again.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, new_null_array};
use arrow::compute::{filter_record_batch, is_null};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};

use super::apply::Applier;
use super::keyed_fit::KeyedFit;
use super::plans::properties_with;
use crate::common::notices::{CallCounts, Counts};
use crate::engine::multipass::wire::{decoded, encoded};
use crate::exec::physical::{Plan, UnaryExec, UnaryOperator};
use crate::planner::model_udf::ModelUdf;
use crate::session::for_each_function;

/// Returns the counters of a plan's calls, in an order that is the same on the client and on an executor.
pub(crate) fn counts_of(plan: &Plan) -> Result<Vec<Arc<CallCounts>>> {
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

/// The operator that appends the row of counts to each partition on an executor.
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
        let (of_rows, of_counts) = (Arc::clone(&schema), Arc::clone(&schema));
        let rows = input.execute(partition, context)?.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(new_null_array(&DataType::Binary, rows));
            Ok(RecordBatch::try_new(Arc::clone(&of_rows), columns)?)
        });
        let last = async move {
            let bytes = encoded(&counts.iter().map(|call| call.take()).collect::<Vec<Counts>>())?;
            let mut columns: Vec<ArrayRef> =
                of_counts.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
            columns.pop();
            columns.push(Arc::new(BinaryArray::from_iter_values([bytes])));
            Ok(RecordBatch::try_new(of_counts, columns)?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows.chain(stream::once(last)))))
    }
}

/// Passes on the counts of `input` through the shuffle that `shuffle` adds. That must keep the last column last.
pub(super) fn carrying_counts(input: Plan, shuffle: impl FnOnce(Plan) -> Result<Plan>) -> Result<Plan> {
    let counts = counts_of(&input)?;
    match counts.is_empty() {
        true => shuffle(input),
        false => Ok(UnaryExec::plan(ReceiveCounts(counts), shuffle(UnaryExec::plan(SendCounts, input))?)),
    }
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
        let counts = self.0.clone();
        let rows = input.execute(partition, context)?.map(move |batch| receive_counts(batch?, &counts));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema_without_counts(input), rows)))
    }
}

/// Adds the counts in a batch to `calls`, and returns the batch's rows of data.
pub(crate) fn receive_counts(mut batch: RecordBatch, calls: &[Arc<CallCounts>]) -> Result<RecordBatch> {
    let sent = batch.remove_column(batch.num_columns() - 1);
    for bytes in sent.as_binary::<i32>().iter().flatten() {
        calls.iter().zip(decoded::<Vec<Counts>>(bytes)?).for_each(|(call, counts)| call.merge(counts));
    }
    Ok(filter_record_batch(&batch, &is_null(&sent)?)?)
}
