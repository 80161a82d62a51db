//! The aggregate that takes any one row's value, from a column that is constant in each group.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, BooleanArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, Volatility,
};

use crate::common::types::joined;

pub(crate) fn pick(value: Expr) -> Expr {
    AggregateUDF::from(AnyValue).call(vec![value])
}

/// An aggregate that returns any row's value. Unlike `first_value`, it has a vectorised form for many groups that needs
/// no `ORDER BY`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct AnyValue;

impl AggregateUDFImpl for AnyValue {
    fn name(&self) -> &str {
        "fitted_value"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(One(ScalarValue::try_from(arguments.return_field.data_type())?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(OneOfEach { field: arguments.return_field, picked: Vec::new(), groups: 0, size: 0 }))
    }
}

#[derive(Debug)]
struct One(ScalarValue);

impl Accumulator for One {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        // The state of a partition without rows is NULL, and must not win.
        if self.0.is_null()
            && values[0].null_count() < values[0].len()
            && let Some(row) = (0..values[0].len()).find(|&row| values[0].is_valid(row))
        {
            self.0 = ScalarValue::try_from_array(&values[0], row)?.compacted();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        // Only a model has this type. It is NULL if the optimizer saw that there are no rows, and removed the fit.
        if self.0 == ScalarValue::BinaryView(None) {
            return exec_err!("fit_outliers: there are no rows to learn from. Such a model would flag nothing");
        }
        Ok(self.0.clone())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.0.clone()])
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

struct OneOfEach {
    field: FieldRef,
    /// Arrays that, when concatenated, hold one value for each group seen so far.
    picked: Vec<ArrayRef>,
    groups: usize,
    size: usize,
}

impl GroupsAccumulator for OneOfEach {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        if total > self.groups {
            let mut rows = vec![0; total - self.groups];
            for (row, group) in groups.iter().enumerate() {
                if let Some(new) = group.checked_sub(self.groups) {
                    rows[new] = row as u64;
                }
            }
            let picked = take(&values[0], &UInt64Array::from(rows), None)?;
            self.size += picked.get_array_memory_size();
            self.picked.push(picked);
            self.groups = total;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.update_batch(states, groups, None, total)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let all = match &self.picked[..] {
            [] => arrow::array::new_empty_array(self.field.data_type()),
            picked => joined(picked)?,
        };
        let emitted = match emit_to {
            EmitTo::All => self.groups,
            EmitTo::First(count) => count,
        };
        self.groups -= emitted;
        self.picked = Vec::from_iter((self.groups > 0).then(|| all.slice(emitted, self.groups)));
        self.size = self.picked.iter().map(|rest| rest.get_array_memory_size()).sum();
        Ok(all.slice(0, emitted))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(values.to_vec())
    }

    fn size(&self) -> usize {
        self.size
    }
}
