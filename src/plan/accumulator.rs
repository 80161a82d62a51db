//! An ordinary accumulator, for the aggregates that are not lowered: those under grouping sets or
//! in correlated subqueries. It collects a group's values and fits them with the same code.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;

use super::call::Shape;
use super::substitute::request_of;
use crate::model::job::{Arguments, Job};
use crate::stats::stop::Stop;

#[derive(Debug)]
pub struct Collector {
    job: Arc<Job>,
    data_type: DataType,
    arrays: Vec<ArrayRef>,
    size: usize,
}

impl Collector {
    pub fn new(shape: &Shape, arguments: &AccumulatorArgs) -> Result<Self> {
        let request = request_of(shape, arguments.exprs, arguments.schema, None)?;
        let data_type = request.column.declared().clone();
        let mut job = Job::default();
        job.add(request, Arguments::default());
        Ok(Self { job: Arc::new(job), data_type, arrays: Vec::new(), size: 0 })
    }

    fn keep(&mut self, array: ArrayRef) -> Result<()> {
        // A copy, since a slice would keep the batch of all groups alive.
        let array = arrow::array::make_array(datafusion::common::scalar::copy_array_data(&array.to_data()));
        self.size += array.get_array_memory_size();
        self.arrays.push(array);
        Ok(())
    }

    fn values(&self) -> Result<ArrayRef> {
        if self.arrays.is_empty() {
            return Ok(new_empty_array(&self.data_type));
        }
        Ok(concat(&self.arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
    }
}

impl Accumulator for Collector {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.keep(Arc::clone(&arguments[0]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(self.values()?).build_large_list_scalar()])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i64>().iter().flatten().try_for_each(|values| self.keep(values))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut gatherer = self.job.gatherer()?;
        gatherer.add(&[self.values()?])?;
        let fitted = self.job.fit(vec![gatherer], &Stop::default())?;
        let results = fitted.apply_to_new(&[new_null_array(&self.data_type, 1)], &mut [])?;
        ScalarValue::try_from_array(&results[0], 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.size
    }
}
