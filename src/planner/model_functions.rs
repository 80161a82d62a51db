//! The scalar functions on models that table functions are planned with. They are not registered for SQL.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, ListArray, UInt32Array, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::udf::UNCOERCED;
use crate::common::helpers::locked;
use crate::common::types::{cast, joined, plain};
use crate::engine::stored::describe::{describe, description_fields};
use crate::engine::stored::save::combined;

/// Joins models of rules into one. Each argument must have the same model in all its rows.
pub(crate) fn combine_models(mut models: Vec<Expr>) -> Expr {
    if models.len() == 1 { models.swap_remove(0) } else { ScalarUDF::from(CombineModels::default()).call(models) }
}

/// The function behind [`combine_models`].
#[derive(Debug, Default)]
pub(crate) struct CombineModels {
    /// The last arguments and their result, each of one row. Every batch of a query brings the same models.
    last: Mutex<Option<(Vec<ArrayRef>, BinaryViewArray)>>,
}

fn model_in(array: &ArrayRef) -> &[u8] {
    array.as_binary_view().value(0)
}

impl ScalarUDFImpl for CombineModels {
    fn name(&self) -> &str {
        "combine_models"
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::BinaryView)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&DataType::BinaryView)));
        }
        let first_row = |models: &ColumnarValue| Ok(models.to_array(1)?.slice(0, 1));
        let models: Vec<ArrayRef> = call.args.iter().map(first_row).collect::<Result<_>>()?;
        let is_same =
            |(a, b): (&ArrayRef, &ArrayRef)| std::ptr::eq(model_in(a), model_in(b)) || model_in(a) == model_in(b);
        let mut last = locked(&self.last);
        let model = match last
            .take()
            .filter(|(known, _)| known.len() == models.len() && known.iter().zip(&models).all(is_same))
        {
            Some((_, model)) => model,
            None => BinaryViewArray::from_iter_values([combined(models.iter().map(model_in))?]),
        };
        let (_, model) = last.insert((models, model));
        Ok(ColumnarValue::Array(take(model, &UInt32Array::from_value(0, call.number_rows), None)?))
    }
}

impl PartialEq for CombineModels {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for CombineModels {}

impl Hash for CombineModels {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// The function that gives the rows of `describe_model` for each model, as a list.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct DescribeModel;

fn description_field() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Struct(description_fields()), true))
}

impl ScalarUDFImpl for DescribeModel {
    fn name(&self) -> &str {
        "describe_model"
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::List(description_field()))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let models = cast(&plain(&call.args[0].to_array(call.number_rows)?)?, &DataType::BinaryView)?;
        let mut rows = vec![new_empty_array(description_field().data_type())];
        for model in models.as_binary_view() {
            let Some(model) = model else { return exec_err!("describe_model: the model is NULL") };
            rows.push(Arc::new(describe(model)?));
        }
        let offsets = OffsetBuffer::from_lengths(rows[1..].iter().map(|rows| rows.len()));
        Ok(ColumnarValue::Array(Arc::new(ListArray::try_new(description_field(), offsets, joined(&rows)?, None)?)))
    }
}
