//! Applies a finished fit as a scalar function, which any stage of a Ballista job can compute.

use std::sync::{Arc, OnceLock};

use arrow::array::StructArray;
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{DataFusionError, Result, SharedResult};
use datafusion::functions::core::get_field;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::lit;
use datafusion_outliers_kernels::cancel::CancellationToken;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::plans::{Expr, column, extended, select, types_from_bytes, types_to_bytes, width};
use super::serialized_calls::SerializedCalls;
use crate::engine::fit_plan::fitted::FittedPlan;
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::multipass::state::FitState;
use crate::engine::multipass::wire::{decoded, encoded};
use crate::exec::calls::Calls;
use crate::exec::physical::Plan;
use crate::planner::udf::UNCOERCED;

/// Returns the columns of `input`, and then the results of each of `calls`.
pub(super) fn applied(input: Plan, calls: &Calls, learned: Learned) -> Result<Plan> {
    let call = |udf, arguments, input: &Plan| {
        let call = ScalarFunctionExpr::try_new(udf, arguments, &input.schema(), Arc::default());
        Ok::<Expr, DataFusionError>(Arc::new(call?))
    };
    let (own, fields) = (width(&input), learned.result_fields()?);
    let udf = ScalarUDF::from(Applier { learned, fit_plan: Arc::clone(&calls.fit_plan), fitted: OnceLock::new() });
    let all = call(Arc::new(udf), calls.exprs.clone(), &input)?;
    let together = extended(input, [all])?;
    let result =
        |field: &Arc<Field>| call(get_field(), vec![column(&together, own), lit(field.name().as_str())], &together);
    let results: Vec<_> = fields.iter().map(result).collect::<Result<_>>()?;
    select(together, 0..own, results)
}

const RESULTS: &str = "outlier_results";

/// A finished fit in serialised form, from which an executor rebuilds the transform.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Learned {
    pub serialized_calls: SerializedCalls,
    /// The serialised `FitState`.
    pub record: ByteBuf,
    /// The type of each call's results.
    types: ByteBuf,
}

impl Learned {
    pub(super) fn new(serialized_calls: SerializedCalls, record: &FitState, types: &[&DataType]) -> Result<Self> {
        let types = types_to_bytes(types.iter().copied())?;
        Ok(Self { serialized_calls, record: encoded(record)?.into(), types })
    }

    pub(super) fn result_fields(&self) -> Result<Fields> {
        Ok(fields_of(types_from_bytes(&self.types)?.iter()))
    }
}

/// A scalar function that applies a finished fit, and returns a struct with a field for each call's results.
pub(crate) struct Applier {
    pub learned: Learned,
    pub fit_plan: Arc<FitPlan>,
    /// The fitted transforms. They are built on first use, so the scheduler never builds them.
    fitted: OnceLock<SharedResult<FittedPlan>>,
}

impl Applier {
    pub(crate) fn new(learned: Learned) -> Result<Self> {
        Ok(Self { fit_plan: learned.serialized_calls.fit_plan()?, learned, fitted: OnceLock::new() })
    }
}

fn fields_of<'a>(types: impl Iterator<Item = &'a DataType>) -> Fields {
    types.enumerate().map(|(number, data_type)| Field::new(number.to_string(), data_type.clone(), true)).collect()
}

impl ScalarUDFImpl for Applier {
    fn name(&self) -> &str {
        RESULTS
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Struct(self.learned.result_fields()?))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let restore = || self.fit_plan.fitted_from(&decoded(&self.learned.record)?);
        let fitted = self.fitted.get_or_init(|| restore().map_err(Arc::new));
        let fitted = fitted.as_ref().map_err(|error| DataFusionError::Shared(Arc::clone(error)))?;
        let arrays = call.args.iter().map(|value| value.to_array(call.number_rows)).collect::<Result<_>>()?;
        let results = fitted.apply(&fitted.group_new(arrays)?, &CancellationToken::default())?;
        let fields = fields_of(results.iter().map(|array| array.data_type()));
        Ok(ColumnarValue::Array(Arc::new(StructArray::try_new(fields, results, None)?)))
    }
}

impl std::fmt::Debug for Applier {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(RESULTS)
    }
}

impl PartialEq for Applier {
    fn eq(&self, other: &Self) -> bool {
        self.learned == other.learned
    }
}

impl Eq for Applier {}

impl std::hash::Hash for Applier {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.learned.serialized_calls.hash(state);
    }
}
