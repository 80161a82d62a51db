//! The log transform, which DataFusion lacks.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::scalar_doc_sections::DOC_SECTION_MATH;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

use crate::common::types::{ColumnType, cast};
use crate::engine::spec::wrong_type;

/// The scalar function `log1p`, which computes ln(1 + x).
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Log1p(Signature);

impl Default for Log1p {
    fn default() -> Self {
        // The signature accepts any type, so that the later type check can name the column in its error.
        let types = vec![TypeSignature::Exact(vec![DataType::Float64]), TypeSignature::Any(1)];
        Self(Signature::one_of(types, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Log1p {
    fn name(&self) -> &str {
        "log1p"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let column = &arguments.arg_fields[0];
        if ColumnType::new(column.data_type()).is_none_or(|column| column.is_temporal()) {
            return plan_err!("log1p: {}", wrong_type(column.name(), column.data_type(), "numbers"));
        }
        Ok(Arc::new(arrow::datatypes::Field::new(self.name(), DataType::Float64, true)))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = cast(&arguments.args[0].to_array(arguments.number_rows)?, &DataType::Float64)?;
        Ok(ColumnarValue::Array(Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::ln_1p))))
    }

    fn documentation(&self) -> Option<&Documentation> {
        static DOCUMENTATION: LazyLock<Documentation> = LazyLock::new(|| {
            let about = "ln(1 + x), accurate for small x. Pulls in a long upper tail. NaN below -1.";
            Documentation::builder(DOC_SECTION_MATH, about, "log1p(x)").with_argument("x", "A number").build()
        });
        Some(&DOCUMENTATION)
    }
}
