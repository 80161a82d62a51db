//! Checks a call again once its parameters are bound and its types are final, and converts it for the engine.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column as PhysicalColumn;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use super::signature::{CallSignature, Role};
use crate::catalog::functions::Output;
use crate::catalog::settings::{ArgValue, Settings};
use crate::engine::fit_plan::arguments::Arguments;
use crate::engine::fit_plan::plan::FitPlan;
use crate::engine::series::time::TimeColumn;
use crate::engine::spec::{CallSpec, Column};
use crate::engine::window::frame::Frame;
use crate::methods::options::{EXCLUDE_CURRENT, MODEL, Setting, WITH};
use crate::methods::series::TIME;

/// Converts a call into the engine's `CallSpec` and `Arguments`. `place` maps an argument's position to the index of
/// its array in a batch. It is not called for constant options.
pub(crate) fn bind(
    shape: &CallSignature,
    types: &[DataType],
    given: impl Fn(usize) -> Result<ArgValue>,
    mut place: impl FnMut(usize) -> usize,
) -> Result<(CallSpec, Arguments)> {
    let function = shape.function;
    // An episode has a condition in place of a column of values, and no options.
    let is_episode = function.output == Output::Episode;
    let mut spec = CallSpec {
        function,
        settings: if is_episode { Settings::default() } else { shape.typed_settings(types, given)? },
        columns: Vec::new(),
        keys: shape.key_names().map(String::from).collect(),
        chooses_columns: shape.chooses_columns,
        table: shape.table.clone(),
    };
    let (mut arguments, mut order, mut first_key) = (Arguments::default(), Vec::new(), None);
    for (number, (role, data_type)) in shape.roles.iter().zip(types).enumerate() {
        match role {
            Role::Column(_) if is_episode => arguments.columns.push(place(number)),
            Role::Column(name) => {
                spec.columns.push(Column::new(function, spec.settings.method, name, data_type)?);
                arguments.columns.push(place(number));
            }
            Role::Key(_) => arguments.keys.push(place(number), data_type.clone()),
            Role::KeyCandidates => {
                if let DataType::Struct(fields) = data_type {
                    spec.keys = fields.iter().map(|field| field.name().clone()).collect();
                    arguments.key_candidates = Some(place(number));
                }
            }
            Role::Order(options) => {
                first_key.get_or_insert(data_type);
                order.push((place(number), *options));
            }
            Role::Filter => arguments.filter = Some(place(number)),
            Role::Option(name) if name == MODEL.name => arguments.model = Some(place(number)),
            Role::Option(name) if name == TIME.name => {
                arguments.time = Some((place(number), TimeColumn::new(function, data_type)?));
            }
            Role::Option(name) if name == WITH.name && spec.settings.given(&WITH) == Some(&Setting::Expression) => {
                let column = &spec.columns[0].kind;
                if !column.accepts(data_type) {
                    let wanted = column.declared();
                    return function.refuse(format!(
                        "with is {data_type}, which cannot replace {wanted} values. Give \
                        'median', 'mean' or a {wanted} value"
                    ));
                }
                arguments.replacement = Some(place(number));
            }
            Role::Option(_) => {}
        }
    }
    arguments.frame = match shape.frame.as_ref().zip(first_key) {
        Some((frame, key)) => Some(Frame::new(function, frame, order, key)?),
        None if is_episode => Some(Frame::ordered(order)),
        None => spec.settings.is_true(&EXCLUDE_CURRENT).then(|| Frame::ordered(Vec::new())),
    };
    Ok((spec, arguments))
}

/// Runs [`bind`] on arguments that are physical expressions over `schema`.
pub(crate) fn bind_exprs(
    shape: &CallSignature,
    exprs: &[Arc<dyn PhysicalExpr>],
    schema: &Schema,
    place: impl FnMut(usize) -> usize,
) -> Result<(CallSpec, Arguments)> {
    let types: Vec<DataType> = exprs.iter().map(|expr| expr.data_type(schema)).collect::<Result<_>>()?;
    bind(shape, &types, |number| given(&exprs[number], None), place)
}

fn given(expr: &Arc<dyn PhysicalExpr>, input: Option<&Arc<dyn ExecutionPlan>>) -> Result<ArgValue> {
    // Arithmetic on a parameter that two calls share is moved into the projection below them.
    if let Some(column) =
        expr.downcast_ref::<PhysicalColumn>().filter(|column| column.name().starts_with("__common_expr"))
        && let Some(projection) = input.and_then(|input| input.downcast_ref::<ProjectionExec>())
    {
        return given(&projection.expr()[column.index()].expr, Some(projection.input()));
    }
    if !collect_columns(expr).is_empty() || is_volatile(expr) {
        return Ok(ArgValue::Varying);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let one_row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
    match expr.evaluate(&one_row) {
        Ok(value) => Ok(ArgValue::Constant(ScalarValue::try_from_array(&value.into_array(1)?, 0)?)),
        Err(_) if expr.exists(|node| Ok(node.is::<ScalarSubqueryExpr>()))? => Ok(ArgValue::Varying),
        Err(error) => Err(error),
    }
}

/// A call whose arguments are resolved to constants or array indices, so that it no longer depends on a plan.
#[derive(Clone, Debug)]
pub(crate) struct BoundCall {
    pub shape: CallSignature,
    pub slots: Vec<Slot>,
}

/// One argument of a [`BoundCall`].
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub data_type: DataType,
    pub constant: Option<ScalarValue>,
    /// The index of the argument's array among the arrays of a batch, if it has one.
    pub place: Option<usize>,
}

impl BoundCall {
    /// Binds a call to `input`. `place` returns the index that an expression's array will have in a batch.
    pub(crate) fn new(
        shape: &CallSignature,
        exprs: &[Arc<dyn PhysicalExpr>],
        input: &Arc<dyn ExecutionPlan>,
        mut place: impl FnMut(&Arc<dyn PhysicalExpr>) -> usize,
    ) -> Result<Self> {
        let slot = |(role, expr): (&Role, &Arc<dyn PhysicalExpr>)| {
            let (constant, is_array) = match role {
                Role::Option(name) => match given(expr, Some(input))? {
                    // A replacement or a model is an array even if all rows have the same.
                    ArgValue::Constant(value) => {
                        let is_replacement = name == WITH.name && value.try_as_str().is_none();
                        (Some(value), is_replacement || name == MODEL.name)
                    }
                    ArgValue::Varying | ArgValue::Later => (None, true),
                },
                _ => (None, true),
            };
            Ok(Slot { data_type: expr.data_type(&input.schema())?, constant, place: is_array.then(|| place(expr)) })
        };
        Ok(Self { shape: shape.clone(), slots: shape.roles.iter().zip(exprs).map(slot).collect::<Result<_>>()? })
    }
}

pub(crate) fn fit_plan_of(calls: &[BoundCall]) -> Result<FitPlan> {
    let mut fit_plan = FitPlan::default();
    for BoundCall { shape, slots } in calls {
        let types: Vec<DataType> = slots.iter().map(|slot| slot.data_type.clone()).collect();
        let given = |number: usize| Ok(slots[number].constant.clone().map_or(ArgValue::Varying, ArgValue::Constant));
        let (spec, arguments) = bind(shape, &types, given, |number| slots[number].place.unwrap_or_default())?;
        fit_plan.add(spec, arguments)?;
    }
    Ok(fit_plan)
}
