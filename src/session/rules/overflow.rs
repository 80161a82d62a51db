//! Makes integer arithmetic fail where DataFusion's would wrap around and give a wrong number.

use std::sync::Arc;

use arrow::compute::kernels::numeric::{add, mul, sub};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::error::ArrowError;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{
    Column, DFSchema, DataFusionError, Result, ScalarValue, exec_datafusion_err, internal_datafusion_err,
};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::expr::{ScalarFunction, WindowFunctionDefinition};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, cast,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;
use serde::{Deserialize, Serialize};

use crate::planner::udf::UNCOERCED;

/// An analyzer rule that checks `+`, `-`, `*` and `sum` on integers. It must run once the types are coerced.
#[derive(Debug)]
pub(crate) struct CheckOverflow;

impl AnalyzerRule for CheckOverflow {
    fn name(&self) -> &str {
        "check_overflow"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.transform_up_with_subqueries(|node| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            let checked = node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(|expr| Ok(checked(expr, &schema)))?.update_data(|expr| name.restore(expr)))
            })?;
            checked.transform_data(|node| with_exact_sums(node, &schema))
        })
        .data()
    }
}

fn integer_type(expr: &Expr, schema: &DFSchema) -> Option<DataType> {
    expr.get_type(schema).ok().filter(DataType::is_integer)
}

fn checked(expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if let Some(step) = Step::of(op)
                && integer_type(&right, schema).is_some_and(|own| Some(own) == integer_type(&left, schema)) =>
        {
            Transformed::yes(then(*left, step, Some(*right)))
        }
        Expr::Negative(value) if integer_type(&value, schema).is_some() => {
            Transformed::yes(then(*value, Step::Negate, None))
        }
        other => Transformed::no(other),
    }
}

/// Applies one more step to `left`. A chain becomes one call, since DataFusion plans nested calls in cubic time.
fn then(left: Expr, step: Step, right: Option<Expr>) -> Expr {
    let (mut steps, mut operands) = match left {
        Expr::ScalarFunction(call) => match call.func.inner().downcast_ref() {
            Some(Checked(steps)) => (steps.clone(), call.args),
            None => (Vec::new(), vec![Expr::ScalarFunction(call)]),
        },
        other => (Vec::new(), vec![other]),
    };
    steps.push(step);
    operands.extend(right);
    Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(Checked(steps).into()), operands))
}

/// Sums integers as decimals, which have room for any sum, and narrows the results again in a projection.
fn with_exact_sums(node: LogicalPlan, input: &DFSchema) -> Result<Transformed<LogicalPlan>> {
    if !matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(node));
    }
    let schema = Arc::clone(node.schema());
    let widened = node.map_expressions(|expr| expr.transform_down(|expr| Ok(widened(expr, input))))?;
    if !widened.transformed {
        return Ok(widened);
    }
    let widened = widened.data.recompute_schema()?;
    let narrowed = |(column, (field, wide)): (Column, (&FieldRef, &FieldRef))| {
        let (relation, name) = (column.relation.clone(), column.name.clone());
        match field.data_type() == wide.data_type() {
            true => Expr::Column(column),
            false => ScalarUDF::from(NarrowSum { is_signed: field.data_type().is_signed_integer() })
                .call(vec![Expr::Column(column)])
                .alias_qualified(relation, name),
        }
    };
    let fields = schema.fields().iter().zip(widened.schema().fields());
    let columns = widened.schema().columns().into_iter().zip(fields).map(narrowed).collect();
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(widened))?)))
}

fn widened(mut expr: Expr, input: &DFSchema) -> Transformed<Expr> {
    /// The narrowest decimal that holds every integer.
    const EXACT: DataType = DataType::Decimal128(20, 0);
    let call = match &mut expr {
        Expr::AggregateFunction(call) => Some((&call.func, &mut call.params.args)),
        // DataFusion has no `sum(DISTINCT)` of decimals over a sliding frame.
        Expr::WindowFunction(call) if call.params.distinct && !call.params.window_frame.is_ever_expanding() => None,
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => Some((function, &mut call.params.args)),
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    };
    match call.map(|(function, arguments)| (function.inner().is::<Sum>(), &mut arguments[..])) {
        Some((true, [value])) if integer_type(value, input).is_some() && !is_too_small_to_overflow(value, input) => {
            *value = cast(std::mem::take(value), EXACT);
            Transformed::yes(expr)
        }
        _ => Transformed::no(expr),
    }
}

/// Returns whether the values are flags or 16-bit integers, whose sum overflows only beyond 2⁴⁷ rows.
fn is_too_small_to_overflow(value: &Expr, input: &DFSchema) -> bool {
    use DataType::{Boolean, Int8, Int16, UInt8, UInt16};
    matches!(value.get_type(input), Ok(Boolean | Int8 | Int16 | UInt8 | UInt16))
        || matches!(value, Expr::Cast(cast) if is_too_small_to_overflow(&cast.expr, input))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Step {
    Add,
    Subtract,
    Multiply,
    /// The only step that takes no further operand.
    Negate,
}

impl Step {
    fn of(operator: Operator) -> Option<Self> {
        match operator {
            Operator::Plus => Some(Self::Add),
            Operator::Minus => Some(Self::Subtract),
            Operator::Multiply => Some(Self::Multiply),
            _ => None,
        }
    }
}

fn overflow(what: &str, data_type: &DataType) -> DataFusionError {
    let wider = if data_type.primitive_width() < Some(8) { "BIGINT" } else { "DECIMAL(38, 0)" };
    exec_datafusion_err!("{what} overflows {data_type}. Cast to {wider} or DOUBLE first")
}

/// A function that takes its first argument through these steps, with the others as their operands. All have one type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Checked(Vec<Step>);

impl Checked {
    /// Folds the steps over the arguments. `apply` gets the result so far twice for a step without an operand.
    fn fold<T: Clone>(&self, arguments: &[T], apply: impl Fn(Step, T, T) -> Result<T>) -> Result<T> {
        let mut arguments = arguments.iter().cloned();
        let mut next = || arguments.next().ok_or_else(|| internal_datafusion_err!("an operand is missing"));
        let first = next()?;
        self.0.iter().try_fold(first, |left, &step| {
            let right = if step == Step::Negate { left.clone() } else { next()? };
            apply(step, left, right)
        })
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        "checked_arithmetic"
    }

    /// The name is that of the expression as it was written, since a member of `ROLLUP` or `CUBE` can have no alias.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let written = self.fold(arguments, |step, left, right| {
            Ok(match step {
                Step::Add => left + right,
                Step::Subtract => left - right,
                Step::Multiply => left * right,
                Step::Negate => -left,
            })
        })?;
        Ok(written.schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), call.arg_fields[0].data_type().clone(), is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let result = self.fold(&call.args, |step, left, right| match step {
            Step::Add => apply(&left, &right, add),
            Step::Subtract => apply(&left, &right, sub),
            Step::Multiply => apply(&left, &right, mul),
            Step::Negate => apply(&ScalarValue::new_zero(call.return_type())?.into(), &left, sub),
        });
        result.map_err(|error| match &error {
            DataFusionError::ArrowError(cause, _) if let ArrowError::ArithmeticOverflow(said) = cause.as_ref() => {
                overflow(said.trim_start_matches("Overflow happened on: "), call.return_type())
            }
            _ => error,
        })
    }
}

/// A function that turns an exact sum into a 64-bit integer.
#[derive(Debug, PartialEq, Eq, Hash)]
struct NarrowSum {
    is_signed: bool,
}

impl ScalarUDFImpl for NarrowSum {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn signature(&self) -> &Signature {
        &UNCOERCED
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.is_signed { DataType::Int64 } else { DataType::UInt64 })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        call.args[0].cast_to(call.return_type(), None).map_err(|_| overflow("a sum", call.return_type()))
    }
}
