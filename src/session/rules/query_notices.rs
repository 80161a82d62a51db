//! Reports what a query's outlier calls have counted, once the query has run to its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_err};
#[cfg(feature = "report")]
use datafusion::dataframe::DataFrame;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};

use crate::catalog::functions::Output;
use crate::common::notices::{CallCounts, Counts, describe};
use crate::exec::config::OutlierOptions;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::physical::{Plan, UnaryExec, UnaryOperator};
use crate::io::progress::ProgressReporter;
use crate::planner::model_udf::ModelUdf;

/// An analyzer rule that gives each call with a stored model fresh counters for this query, because the calls in a view
/// outlive any one query.
#[derive(Debug)]
pub(crate) struct CountModelCalls;

impl AnalyzerRule for CountModelCalls {
    fn name(&self) -> &str {
        "count_model_calls"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let counting = |expr: Expr| match expr {
            Expr::ScalarFunction(call)
                if let Some(scorer) = call.func.inner().downcast_ref().map(ModelUdf::counting) =>
            {
                let func = Arc::new(scorer.into());
                Ok(Transformed::yes(Expr::ScalarFunction(ScalarFunction::new_udf(func, call.args))))
            }
            other => Ok(Transformed::no(other)),
        };
        plan.transform_up_with_subqueries(|node| node.map_expressions(|expr| expr.transform_up(counting))).data()
    }
}

/// Puts a [`TellNotices`] on top of a plan that has outlier calls.
pub(crate) fn with_notices(plan: Plan, config: &ConfigOptions, reporter: &Arc<ProgressReporter>) -> Result<Plan> {
    let (plan, mut calls) = (plan.transform_up(without_counts_in_filter).data()?, Vec::new());
    plan.apply(|node| {
        calls.extend(node.downcast_ref::<OutlierExec>().into_iter().flat_map(|fit| fit.calls.fit_plan.counts()));
        for_each_function(node, |function| {
            calls.extend(function.fun().inner().downcast_ref::<ModelUdf>().and_then(|scorer| scorer.counts.clone()));
        })
    })?;
    let options = OutlierOptions::of(config);
    if calls.is_empty() || !(options.notices || options.fail_if_unscored) {
        return Ok(plan);
    }
    let operator = TellNotices { calls, options, reporter: Arc::clone(reporter), ended: Arc::default() };
    Ok(UnaryExec::plan(operator, plan))
}

/// Keeps a filter from counting cleaned cells. DataFusion moves a condition on a cleaned column below the projection
/// that cleans it by copying the call, which would count each cell twice.
fn without_counts_in_filter(node: Plan) -> Result<Transformed<Plan>> {
    let Some(filter) = node.downcast_ref::<FilterExec>() else { return Ok(Transformed::no(node)) };
    let predicate = Arc::clone(filter.predicate()).transform_up(|expr| {
        let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() else { return Ok(Transformed::no(expr)) };
        let udf = call.fun().inner().downcast_ref::<ModelUdf>();
        let Some(udf) = udf.filter(|udf| udf.shape.function.output == Output::Cleaned) else {
            return Ok(Transformed::no(expr));
        };
        let (udf, options) =
            (Arc::new(ModelUdf::new(udf.shape.clone()).into()), Arc::new(call.config_options().clone()));
        let field = expr.return_field(&filter.input().schema())?;
        Ok(Transformed::yes(
            Arc::new(ScalarFunctionExpr::new(call.name(), udf, call.args().to_vec(), field, options)) as _
        ))
    })?;
    if !predicate.transformed {
        return Ok(Transformed::no(node));
    }
    Ok(Transformed::yes(Arc::new(FilterExecBuilder::from(filter).with_predicate(predicate.data).build()?)))
}

/// Visits the scalar functions in one operator's expressions.
pub(crate) fn for_each_function(node: &Plan, mut visit: impl FnMut(&ScalarFunctionExpr)) -> Result<TreeNodeRecursion> {
    node.apply_expressions(&mut |root| {
        root.apply(|expr| {
            expr.downcast_ref().into_iter().for_each(&mut visit);
            Ok(TreeNodeRecursion::Continue)
        })
    })
}

/// Turns notices off for a query that the user did not write, and whose notices would only puzzle them.
#[cfg(feature = "report")]
pub(crate) fn without_notices(rows: DataFrame) -> Result<DataFrame> {
    let (mut state, plan) = rows.into_parts();
    state.config_mut().options_mut().set("outliers.notices", "false")?;
    Ok(DataFrame::new(state, plan))
}

/// An operator that passes its input on, and reports the notices when the last partition has ended without an error.
#[derive(Clone, Debug)]
pub(crate) struct TellNotices {
    calls: Vec<Arc<CallCounts>>,
    options: OutlierOptions,
    reporter: Arc<ProgressReporter>,
    /// How many partitions have ended.
    ended: Arc<AtomicUsize>,
}

impl TellNotices {
    fn tell(&self) -> Result<()> {
        let counts: Vec<Counts> = self.calls.iter().map(|call| call.take()).collect();
        let lines = describe(&counts);
        if self.options.fail_if_unscored && counts.iter().any(Counts::judged_nothing) {
            return exec_err!("the check could not judge any row. {}", lines.join(" "));
        }
        lines.iter().filter(|_| self.options.notices).for_each(|line| self.reporter.tell(line));
        Ok(())
    }
}

impl UnaryOperator for TellNotices {
    const NAME: &'static str = "NoticeExec";

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partitions = input.output_partitioning().partition_count();
        let next = move |(mut batches, operator): (SendableRecordBatchStream, Self)| async move {
            match batches.next().await.transpose()? {
                Some(batch) => Ok(Some((batch, (batches, operator)))),
                None if (operator.ended.fetch_add(1, Ordering::AcqRel) + 1).is_multiple_of(partitions) => {
                    operator.tell().map(|()| None)
                }
                None => Ok(None),
            }
        };
        let batches = stream::try_unfold((input.execute(partition, context)?, self.clone()), next);
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }
}
