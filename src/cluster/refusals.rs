//! What cannot run on a cluster.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, plan_err};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode, PiecewiseMergeJoinExec};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::resolve::Plan;
use crate::methods::functions::refuse;
use crate::plan::exec::OutlierExec;

pub fn check(node: &Plan) -> Result<()> {
    let what = match node.downcast_ref::<OutlierExec>() {
        Some(fit) => return check_fit(fit, node),
        None if node.is::<RecursiveQueryExec>() => "WITH RECURSIVE",
        None if shares_matches(node) => "NOT IN (SELECT ...), or an outer join or EXISTS without an equality,",
        None => return Ok(()),
    };
    plan_err!("{what} cannot run on a cluster. Run it without --cluster")
}

/// Whether a join's partitions must tell one another which rows of its left side found a match. Tasks cannot.
fn shares_matches(node: &Plan) -> bool {
    let hashed =
        node.downcast_ref::<HashJoinExec>().filter(|join| *join.partition_mode() == PartitionMode::CollectLeft);
    let kind = (hashed.map(|join| *join.join_type()))
        .or_else(|| node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()))
        .or_else(|| node.downcast_ref::<PiecewiseMergeJoinExec>().map(PiecewiseMergeJoinExec::join_type));
    matches!(kind, Some(JoinType::Left | JoinType::Full | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark))
        && node.children()[1].output_partitioning().partition_count() > 1
}

fn check_fit(fit: &OutlierExec, plan: &Plan) -> Result<()> {
    if let Some((function, holder)) = fit.calls.job.held_by() {
        return refuse(
            function,
            format!(
                "{holder} holds all its rows in one place, so it cannot run on a cluster. Run it without --cluster, \
                 or use method = 'iqr', 'mad', 'iforest', 'mahalanobis' or 'hbos' without a frame"
            ),
        );
    }
    let mut cause = None;
    plan.exists(|node| {
        cause = unrepeatable(node)?;
        Ok(cause.is_some())
    })?;
    cause.map_or(Ok(()), |cause| {
        fit.calls.bound[0].shape.function.refuse(format!(
            "on a cluster its rows are read several times, and {cause} may give other rows each time. Write them to \
             a Parquet file first"
        ))
    })
}

fn unrepeatable(node: &Plan) -> Result<Option<String>> {
    let mut has_volatile = false;
    node.apply_expressions(&mut |expr| {
        has_volatile |= is_volatile(expr);
        Ok(TreeNodeRecursion::Continue)
    })?;
    // Sums of doubles depend on the order of their terms.
    let aggregates = node.downcast_ref::<AggregateExec>().map_or(&[][..], AggregateExec::aggr_expr);
    let unsteady = aggregates.iter().find(|aggregate| match aggregate.fun().name() {
        "count" | "min" | "max" | "fitted_value" => false,
        "sum" | "avg" => aggregate.field().data_type().is_floating(),
        _ => true,
    });
    Ok(match unsteady {
        Some(aggregate) => Some(aggregate.fun().name().into()),
        None if has_volatile => Some("a function such as random()".into()),
        None if node.fetch().is_some() => Some("LIMIT".into()),
        None => (node.is::<WindowAggExec>() || node.is::<BoundedWindowAggExec>()).then(|| "a window function".into()),
    })
}
