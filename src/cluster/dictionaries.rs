//! Takes dictionaries with small keys through a shuffle.
//!
//! A shuffle merges batches, whose values together can be more than such keys can number. pandas gives every categorical
//! with few values keys of 8 bits.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use serde_bytes::ByteBuf;

use super::plans::{properties_with, types_from_bytes, types_to_bytes, with_schema};
use crate::exec::physical::{Plan, UnaryExec, UnaryOperator};
use crate::io::nested::map_leaf_types;

/// Unpacks the small dictionaries of `input` for `shuffle`, and packs them again after it.
pub(super) fn unpacked_during(input: Plan, shuffle: impl FnOnce(Plan) -> Result<Plan>) -> Result<Plan> {
    let unpack = &mut |leaf: &DataType| match leaf {
        DataType::Dictionary(keys, values) if keys.primitive_width() < Some(4) => values.as_ref().clone(),
        other => other.clone(),
    };
    let packed = input.schema().fields().to_vec();
    let unpacked = Vec::from_iter(packed.iter().map(|field| map_leaf_types(field, unpack)));
    if unpacked == packed {
        return shuffle(input);
    }
    let convert = |fields: &[FieldRef], input| {
        Convert::plan(types_to_bytes(fields.iter().map(|field| field.data_type()))?, input)
    };
    convert(&packed, shuffle(convert(&unpacked, input)?)?)
}

/// The operator that casts all columns to these serialised types. It splits a batch that has too many different values.
#[derive(Clone, Debug)]
pub(super) struct Convert {
    pub serialized: ByteBuf,
    types: Vec<DataType>,
}

impl Convert {
    pub(super) fn plan(serialized: ByteBuf, input: Plan) -> Result<Plan> {
        Ok(UnaryExec::plan(Self { types: types_from_bytes(&serialized)?, serialized }, input))
    }

    fn schema(&self, input: &Plan) -> SchemaRef {
        let convert = |(field, to): (&FieldRef, &DataType)| field.as_ref().clone().with_data_type(to.clone());
        Arc::new(Schema::new(Vec::from_iter(input.schema().fields().iter().zip(&self.types).map(convert))))
    }
}

fn converted(batch: RecordBatch, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    let (rows, half) = (batch.num_rows(), batch.num_rows() / 2);
    match with_schema(batch.clone(), schema) {
        Err(_) if half > 0 => {
            Ok([converted(batch.slice(0, half), schema)?, converted(batch.slice(half, rows - half), schema)?].concat())
        }
        whole => Ok(vec![whole?]),
    }
}

impl UnaryOperator for Convert {
    const NAME: &'static str = "ConvertDictionariesExec";

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        properties_with(self.schema(input), input)
    }

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema(input);
        let parts = input.execute(partition, context)?.map(move |batch| converted(batch?, &schema));
        let batches = parts.map_ok(|parts| stream::iter(parts).map(Ok)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(input), batches)))
    }
}
