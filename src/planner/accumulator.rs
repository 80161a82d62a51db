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
use crate::engine::fit_plan::plan::FitPlan;
use crate::exec::bind::bind_exprs;
use crate::exec::signature::CallSignature;

/// An accumulator that buffers all rows of a group, and fits them when it is evaluated.
#[derive(Debug)]
pub(crate) struct BufferingAccumulator {
    fit_plan: Arc<FitPlan>,
    /// The position and the buffered arrays of each argument that is not an option. The first array is always empty.
    kept: Vec<(usize, Vec<ArrayRef>)>,
    size: usize,
}

impl BufferingAccumulator {
    pub(crate) fn new(shape: &CallSignature, arguments: &AccumulatorArgs) -> Result<Self> {
        let (mut fit_plan, mut kept) = (FitPlan::default(), Vec::new());
        let (spec, places) = bind_exprs(shape, arguments.exprs, arguments.schema, |number| {
            kept.push((number, vec![new_empty_array(arguments.expr_fields[number].data_type())]));
            kept.len() - 1
        })?;
        fit_plan.add(spec, places)?;
        fit_plan.allows_empty_models = true;
        Ok(Self { fit_plan: Arc::new(fit_plan), kept, size: 0 })
    }

    fn keep(&mut self, index: usize, array: &ArrayRef) {
        // The array is copied, because a slice would keep the batch of all groups alive.
        let array = make_array(copy_array_data(&array.to_data()));
        self.size += array.get_array_memory_size();
        self.kept[index].1.push(array);
    }

    fn arrays(&self) -> Result<Vec<ArrayRef>> {
        self.kept.iter().map(|(_, arrays)| joined(arrays)).collect()
    }
}

impl Accumulator for BufferingAccumulator {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        (0..self.kept.len()).for_each(|index| self.keep(index, &arguments[self.kept[index].0]));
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
        for (index, lists) in states.iter().enumerate() {
            lists.as_list::<i64>().iter().flatten().for_each(|array| self.keep(index, &array));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.fit_plan.aggregate([self.arrays()])?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.size
    }
}
