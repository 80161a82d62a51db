//! The physical rule that puts our operator in place of a window operator over our functions.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{PlainAggregateWindowExpr, WindowExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::call::{Role, Shape};
use super::config::Lowering;
use super::exec::{Calls, OutlierExec};
use super::rescan::scan_for_fit;
use super::udf::Aggregate;
use crate::methods::options::WITH;
use crate::methods::settings::Given;
use crate::model::job::{Arguments, Job, place_of};
use crate::model::request::Request;

/// Must run before the rules that would sort or merge the window operator's input.
#[derive(Debug)]
pub struct SubstituteFits;

impl PhysicalOptimizerRule for SubstituteFits {
    fn name(&self) -> &str {
        "substitute_outlier_fits"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            let Some(window) = node.downcast_ref::<WindowAggExec>() else { return Ok(Transformed::no(node)) };
            let Some(ours) = window.window_expr().iter().map(our_call).collect::<Option<Vec<_>>>() else {
                return Ok(Transformed::no(node));
            };
            let input = Arc::clone(window.input());
            let calls = bind(&ours, &input)?;
            let fit_input = scan_for_fit(&input, &calls, Lowering::of(config))?;
            Ok(Transformed::yes(Arc::new(OutlierExec::new(Arc::new(calls), node.schema(), input, fit_input)?)))
        })
        .data()
    }
}

fn our_call(window: &Arc<dyn WindowExpr>) -> Option<(&Shape, &AggregateFunctionExpr)> {
    let aggregate = window.as_any().downcast_ref::<PlainAggregateWindowExpr>()?.get_aggregate_expr();
    Some((Aggregate::shape_of(aggregate.fun()).filter(|shape| !shape.roles.is_empty())?, aggregate))
}

/// Gives the calls one list of expressions, so that each is evaluated once.
fn bind(ours: &[(&Shape, &AggregateFunctionExpr)], input: &Arc<dyn ExecutionPlan>) -> Result<Calls> {
    let schema = input.schema();
    let (mut job, mut exprs, mut names) = (Job::default(), Vec::new(), Vec::new());
    for (shape, aggregate) in ours {
        if input.boundedness().is_unbounded() {
            return shape.function.refuse("must see all rows, and this input never ends. Fit on a bounded part of it");
        }
        let given = aggregate.expressions();
        let request = request_of(shape, &given, &schema, Some(input))?;
        let mut arguments = Arguments::default();
        for (role, expr) in shape.roles.iter().zip(given) {
            let data_type = expr.data_type(&schema)?;
            let mut place = || place_of(&mut exprs, Arc::clone(&expr), |a, b| a == b && !is_volatile(a));
            match role {
                Role::Column => arguments.value = place(),
                Role::Key => arguments.keys.push((place(), data_type)),
                Role::Filter => arguments.filter = Some(place()),
                Role::Option(name) if name == WITH.name && request.replaces_by_expression() => {
                    request.check_replacement(&data_type)?;
                    arguments.replacement = Some(place());
                }
                Role::Option(_) => {}
            }
        }
        names.push(request.function.name.as_str());
        job.add(request, arguments);
    }
    Ok(Calls { job: Arc::new(job), exprs, names })
}

/// Checks a call again, now that its parameters are bound.
pub fn request_of(
    shape: &Shape,
    arguments: &[Arc<dyn PhysicalExpr>],
    schema: &Schema,
    input: Option<&Arc<dyn ExecutionPlan>>,
) -> Result<Request> {
    let settings = shape.settings(arguments, |argument| given(argument, input))?;
    Request::new(shape.function, arguments[0].return_field(schema)?.as_ref(), settings)
}

fn given(expr: &Arc<dyn PhysicalExpr>, input: Option<&Arc<dyn ExecutionPlan>>) -> Result<Given> {
    // Arithmetic on a parameter that two calls share is moved into the projection below them.
    if let Some(column) = expr.downcast_ref::<Column>().filter(|column| column.name().starts_with("__common_expr"))
        && let Some(projection) = input.and_then(|input| input.downcast_ref::<ProjectionExec>())
    {
        return given(&projection.expr()[column.index()].expr, Some(projection.input()));
    }
    if !collect_columns(expr).is_empty() || is_volatile(expr) {
        return Ok(Given::Varying);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let one_row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
    match expr.evaluate(&one_row) {
        Ok(value) => Ok(Given::Constant(ScalarValue::try_from_array(&value.into_array(1)?, 0)?)),
        Err(_) if expr.exists(|node| Ok(node.is::<ScalarSubqueryExpr>()))? => Ok(Given::Varying),
        Err(error) => Err(error),
    }
}
