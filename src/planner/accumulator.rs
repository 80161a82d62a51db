//! An ordinary accumulator, for the aggregates that are not lowered: those under grouping sets or
//! in correlated subqueries, and a model for each group. It collects a group's rows and fits them
//! with the same code.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array, new_empty_array};
use datafusion::common::scalar::copy_array_data;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;

use crate::common::types::joined;
use crate::engine::fit_plan::plan::Job;
use crate::exec::bind::bind_exprs;
use crate::exec::signature::Shape;

#[derive(Debug)]
pub struct Collector {
    job: Arc<Job>,
    /// For each argument that is no option, its number and its arrays, the first of them empty.
    kept: Vec<(usize, Vec<ArrayRef>)>,
    size: usize,
}

impl Collector {
    pub fn new(shape: &Shape, arguments: &AccumulatorArgs) -> Result<Self> {
        let (mut job, mut kept) = (Job::default(), Vec::new());
        let (spec, places) = bind_exprs(shape, arguments.exprs, arguments.schema, |number| {
            kept.push((number, vec![new_empty_array(arguments.expr_fields[number].data_type())]));
            kept.len() - 1
        })?;
        job.add(spec, places)?;
        job.allows_empty_models = true;
        Ok(Self { job: Arc::new(job), kept, size: 0 })
    }

    fn keep(&mut self, place: usize, array: &ArrayRef) {
        // A copy, since a slice would keep the batch of all groups alive.
        let array = make_array(copy_array_data(&array.to_data()));
        self.size += array.get_array_memory_size();
        self.kept[place].1.push(array);
    }

    fn arrays(&self) -> Result<Vec<ArrayRef>> {
        self.kept.iter().map(|(_, arrays)| joined(arrays)).collect()
    }
}

impl Accumulator for Collector {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        (0..self.kept.len()).for_each(|place| self.keep(place, &arguments[self.kept[place].0]));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self
            .arrays()?
            .into_iter()
            .map(|array| SingleRowListArrayBuilder::new(array).build_large_list_scalar())
            .collect())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for (place, lists) in states.iter().enumerate() {
            lists.as_list::<i64>().iter().flatten().for_each(|array| self.keep(place, &array));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.job.aggregate([self.arrays()])?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.size
    }
}
