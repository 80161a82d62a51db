//! Numbers the runs of flagged rows, so that `GROUP BY` can aggregate each run.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{Documentation, PartitionEvaluator, Signature, Volatility, WindowUDFImpl};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::catalog::functions::EPISODE;
use crate::engine::window::episodes::episodes;
use crate::exec::calls::Calls;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::physical::{Plan, window_udf};
use crate::exec::signature::{CallSignature, Role};
use crate::planner::udf::DOC_SECTION;

/// The window function `episode`, which numbers each run of consecutive true rows in a partition, starting at 1.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Episode(Signature);

impl Default for Episode {
    fn default() -> Self {
        Self(Signature::exact(vec![DataType::Boolean], Volatility::Immutable))
    }
}

impl WindowUDFImpl for Episode {
    fn name(&self) -> &str {
        &EPISODE.name
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(arguments.name(), DataType::Int64, true)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Self::default()))
    }

    fn documentation(&self) -> Option<&Documentation> {
        static DOCUMENTATION: LazyLock<Documentation> = LazyLock::new(|| {
            let about = "Numbers each run of consecutive true rows in a partition, from 1 up. A gap in time ends a run. \
                NULL for the other rows.";
            let syntax = "episode(flag) OVER (PARTITION BY ... ORDER BY ...)";
            Documentation::builder(DOC_SECTION, about, syntax).with_argument("flag", "A condition").build()
        });
        Some(&DOCUMENTATION)
    }
}

impl PartitionEvaluator for Episode {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        Ok(Arc::new(episodes(&arguments[0], None, std::iter::once(0..rows))?))
    }
}

/// A rule that runs `episode` windows in `OutlierExec`, the operator for window frames. That operator detects rows that
/// are in order already, where DataFusion would sort and merge them, and it keeps the order of the input.
#[derive(Debug)]
pub(crate) struct SubstituteEpisodes;

impl PhysicalOptimizerRule for SubstituteEpisodes {
    fn name(&self) -> &str {
        "substitute_episodes"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| match node.downcast_ref::<WindowAggExec>() {
            Some(window) if window.window_expr().iter().any(is_episode) && !node.boundedness().is_unbounded() => {
                substitute(window).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        })
        .data()
    }
}

fn is_episode(window: &Arc<dyn WindowExpr>) -> bool {
    window_udf::<Episode>(window).is_some() && !window.order_by().is_empty()
}

/// Leaves the other window functions in DataFusion's operator, computes the episodes above it, and restores the order of
/// the columns.
fn substitute(window: &WindowAggExec) -> Result<Plan> {
    let (all, width) = (window.window_expr(), window.input().schema().fields().len());
    let (ours, others): (Vec<usize>, Vec<usize>) = (0..all.len()).partition(|&index| is_episode(&all[index]));
    let pick = |indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| Arc::clone(&all[index])));
    let mut input = Arc::clone(window.input());
    if !others.is_empty() {
        input = Arc::new(WindowAggExec::try_new(pick(&others), input, !window.partition_keys().is_empty())?);
    }
    let order = Vec::from_iter((0..width).chain(others.iter().chain(&ours).map(|index| width + index)));
    let (calls, schema) = (Arc::new(calls_of(&pick(&ours), &input)?), window.schema());
    let fitted = Arc::new(OutlierExec::new(calls, Arc::new(schema.project(&order)?), input, None)?);
    if order.is_sorted() {
        return Ok(fitted);
    }
    let mut places = Vec::from_iter(0..order.len());
    places.sort_by_key(|&place| order[place]);
    let column = |(field, place): (&FieldRef, usize)| {
        (Arc::new(Column::new(field.name(), place)) as Arc<dyn PhysicalExpr>, field.name().clone())
    };
    Ok(Arc::new(ProjectionExec::try_new(schema.fields().iter().zip(places).map(column), fitted)?))
}

fn calls_of(windows: &[Arc<dyn WindowExpr>], input: &Plan) -> Result<Calls> {
    let call = |window: &Arc<dyn WindowExpr>| {
        let flags = window.expressions().into_iter().map(|flag| (Role::Column(flag.to_string()), flag));
        let keys = window.partition_by().iter().map(|key| (Role::Key(key.to_string()), Arc::clone(key)));
        let order = window.order_by().iter().map(|key| (Role::Order(key.options), Arc::clone(&key.expr)));
        let (roles, arguments) = flags.chain(keys).chain(order).unzip();
        (CallSignature { roles, ..CallSignature::unread(&EPISODE) }, arguments)
    };
    Calls::bind(windows.iter().map(call), input)
}
