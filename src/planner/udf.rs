//! The user-defined functions that represent a call in a DataFusion expression.

use std::sync::{Arc, LazyLock, OnceLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, DocSection, Documentation, Expr, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};

use super::accumulator::BufferingAccumulator;
use crate::catalog::functions::Function;
use crate::engine::result_type::result_field;
use crate::engine::spec::Column;
use crate::exec::signature::{CallSignature, Role, describe_filter, describe_over};
use crate::methods::options::{MODEL, WITH, holds_models};
use crate::methods::series::TIME;

/// A signature that never coerces arguments, so that each column is computed in its own type.
pub(crate) static UNCOERCED: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

/// The documentation section of the outlier functions, which distinguishes them from a session's other functions.
pub const DOC_SECTION: DocSection = DocSection { include: true, label: "Outlier Functions", description: None };

/// Checks the arguments' types, and returns the field of the result.
pub(crate) fn result(shape: &CallSignature, fields: &[FieldRef]) -> Result<FieldRef> {
    let function = shape.function;
    let Some(first) = fields.first() else { return function.refuse("needs a column") };
    let (mut with, mut time, mut keys) = (None, &DataType::Null, Vec::new());
    for (role, field) in shape.roles.iter().zip(fields) {
        match (role, field.data_type()) {
            (Role::Column(name), data_type) => drop(Column::new(function, None, name, data_type)?),
            (Role::Key(_), data_type) => keys.push(data_type),
            (Role::Option(name), other) if name == WITH.name && !other.is_string() => with = Some(field.as_ref()),
            (Role::Option(name), data_type) if name == TIME.name => time = data_type,
            (Role::Filter, other) if !matches!(other, DataType::Boolean | DataType::Null) => {
                return function
                    .refuse(format!("FILTER needs a condition, as in FILTER (WHERE x > 0), but got {other}"));
            }
            (Role::Option(name), other) if name == MODEL.name && !holds_models(other) => {
                return function.refuse(format!("model is {other}. Give {}", MODEL.allowed));
            }
            _ => {}
        }
    }
    let width = shape.roles.iter().filter(|role| matches!(role, Role::Column(_))).count();
    Ok(Arc::new(result_field(
        function,
        (&Column::new(function, None, first.name(), first.data_type())?, width),
        first,
        with,
        &keys,
        time,
        shape.has_model(),
    )))
}

pub(crate) fn result_type(shape: &CallSignature, types: &[DataType]) -> Result<DataType> {
    let fields: Vec<FieldRef> =
        types.iter().map(|data_type| Arc::new(Field::new("x", data_type.clone(), true))).collect();
    Ok(result(shape, &fields)?.data_type().clone())
}

fn not_lowered<T>(function: &Function) -> Result<T> {
    function.refuse(
        "cannot be computed here, because it must first see all rows. Call it in SELECT, WHERE, GROUP BY, HAVING or \
         ORDER BY, in a session that was set up by register_all",
    )
}

/// A row function without `OVER`. It looks like a scalar function, so SQL lets it stand in every
/// clause, until the lowering rule replaces it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PlaceholderUdf {
    shape: CallSignature,
}

impl PlaceholderUdf {
    pub(crate) fn new(shape: CallSignature) -> Self {
        Self { shape }
    }

    pub(crate) fn shape_of(udf: &ScalarUDF) -> Option<&CallSignature> {
        udf.inner().downcast_ref::<Self>().map(|marker| &marker.shape)
    }
}

impl ScalarUDFImpl for PlaceholderUdf {
    fn name(&self) -> &str {
        &self.shape.function.name
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(self.shape.describe(arguments))
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        result_type(&self.shape, types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        result(&self.shape, arguments.arg_fields)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        not_lowered(self.shape.function)
    }
}

/// An outlier function as an aggregate or window function. All are registered in this form, because a scalar function
/// of the same name would take precedence, and silently drop `OVER` and `FILTER`.
#[derive(Debug)]
pub(crate) struct Aggregate {
    shape: CallSignature,
    signature: Signature,
    documentation: OnceLock<Documentation>,
}

impl Aggregate {
    pub(crate) fn new(shape: CallSignature) -> Self {
        Self { shape, signature: UNCOERCED.clone(), documentation: OnceLock::new() }
    }

    pub(crate) fn registered(function: &'static Function) -> Self {
        let names = ["x"].into_iter().chain(function.positional().into_iter().map(|option| option.name));
        let signature = Signature {
            // SHOW FUNCTIONS lists only functions that have a signature with concrete types.
            type_signature: TypeSignature::OneOf(vec![
                TypeSignature::Exact(vec![DataType::Float64]),
                TypeSignature::VariadicAny,
            ]),
            volatility: Volatility::Immutable,
            parameter_names: Some(names.map(String::from).collect()),
        };
        Self { signature, ..Self::new(CallSignature::unread(function)) }
    }

    pub(crate) fn shape_of(udaf: &AggregateUDF) -> Option<&CallSignature> {
        udaf.inner().downcast_ref::<Self>().map(|aggregate| &aggregate.shape)
    }
}

impl PartialEq for Aggregate {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
    }
}

impl Eq for Aggregate {}

impl std::hash::Hash for Aggregate {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.shape.hash(state);
    }
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        &self.shape.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn schema_name(&self, params: &AggregateFunctionParams) -> Result<String> {
        Ok(self.shape.describe(&params.args) + &describe_filter(params.filter.as_deref()))
    }

    fn window_function_schema_name(&self, params: &WindowFunctionParams) -> Result<String> {
        let over = describe_over(&params.partition_by, &params.order_by, &params.window_frame);
        Ok(self.shape.describe(&params.args) + &describe_filter(params.filter.as_deref()) + &over)
    }

    fn window_function_display_name(&self, params: &WindowFunctionParams) -> Result<String> {
        self.window_function_schema_name(params)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        result_type(&self.shape, types)
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        result(&self.shape, fields)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let kept = self
            .shape
            .roles
            .iter()
            .zip(arguments.input_fields)
            .enumerate()
            .filter(|(_, (role, _))| !matches!(role, Role::Option(name) if name != TIME.name));
        let list = |(number, (_, field)): (usize, (_, &FieldRef))| {
            let value = Field::new_list_field(field.data_type().clone(), true);
            Arc::new(Field::new_large_list(format_state_name(arguments.name, &number.to_string()), value, true))
        };
        Ok(kept.map(list).collect())
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let CallSignature { function, roles, column, .. } = &self.shape;
        if !function.is_aggregate() || roles.is_empty() || !column.is_empty() {
            return not_lowered(self.shape.function);
        }
        Ok(Box::new(BufferingAccumulator::new(&self.shape, &arguments)?))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(self.documentation.get_or_init(|| {
            let function = self.shape.function;
            let options = function.documented_options();
            let builder = Documentation::builder(DOC_SECTION, &function.about, function.syntax())
                .with_argument("x", "A column of numbers, dates, times or durations");
            let builder = options.iter().fold(builder, |builder, option| {
                builder.with_argument(option.name, format!("{}. Default: {}", option.about, option.default))
            });
            builder.build()
        }))
    }
}
