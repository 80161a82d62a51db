//! Making a plan fit for executors: its fits are done, and tables that only the client has are put into it.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned, replace_children_if_necessary};
use futures::TryStreamExt;
use tokio::runtime::Handle;

use super::apply::applied;
use super::client::Client;
use super::pass::Remote;
use super::recipe::Recipe;
use crate::methods::functions::refuse;
use crate::model::afar::Room;
use crate::model::spool::size_of_arrays;
use crate::plan::exec::OutlierExec;
use crate::plan::fit::{reservation_in, room_in, tell_chosen};
use crate::plan::rescan::{most_rows, project};
use crate::plan::threads::{on_pool, thread_pool};
use crate::stats::stop::{Stop, StopOnDrop};

pub type Plan = Arc<dyn ExecutionPlan>;

/// They travel with every pass.
const MOST_CLIENT_BYTES: usize = 64 << 20;

pub async fn resolve(plan: Plan, client: &Client) -> Result<Plan> {
    if let Some(fit) = plan.downcast_ref::<OutlierExec>() {
        check(fit, &plan)?;
    }
    let mut children = Vec::new();
    for child in plan.children() {
        children.push(Box::pin(resolve(Arc::clone(child), client)).await?);
    }
    if let Some(fit) = plan.downcast_ref::<OutlierExec>() {
        return fitted(fit, children, client).await;
    }
    match plan.downcast_ref::<DataSourceExec>() {
        Some(scan) if !scan.data_source().is::<FileScanConfig>() => carried(plan, client).await,
        _ => replace_children_if_necessary(plan, children),
    }
}

fn check(fit: &OutlierExec, plan: &Plan) -> Result<()> {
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

async fn fitted(fit: &OutlierExec, inputs: Vec<Plan>, client: &Client) -> Result<Plan> {
    let (recipe, job) = (Recipe::of(&fit.calls.bound)?, Arc::clone(&fit.calls.job));
    let input = match inputs.get(1) {
        Some(narrow) => Arc::clone(narrow),
        None => Arc::new(project(fit.calls.exprs.clone(), Arc::clone(&inputs[0]))?),
    };
    let rows = most_rows(input.as_ref())?.map(|rows| rows as u64);
    let (guard, context) = (StopOnDrop(Stop::default()), Arc::clone(&client.context));
    let (client, runtime, stop) = (client.clone(), Handle::current(), guard.stop());
    let passes = Remote { job, recipe: recipe.clone(), input, rows, client, runtime, stop };
    let pool = Arc::new(thread_pool(std::thread::available_parallelism().map_or(1, usize::from))?);
    let fitting = on_pool(pool, move || {
        let (bytes, reservation) = (room_in(context.memory_pool().as_ref()) / 2, reservation_in(&context));
        let record = passes.job.fit_afar(&passes, &Room { bytes, reservation: &reservation, stop: &passes.stop })?;
        tell_chosen(&passes.job.fitted_from(&record)?, &context);
        Ok(record)
    });
    applied(Arc::clone(&inputs[0]), &fit.calls.exprs, &fit.schema(), recipe, &fitting.await?)
}

async fn carried(scan: Plan, client: &Client) -> Result<Plan> {
    let (mut partitions, mut bytes) = (Vec::new(), 0);
    for mut batches in execute_stream_partitioned(Arc::clone(&scan), Arc::clone(&client.context))? {
        let mut own = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            bytes += size_of_arrays(batch.columns())?;
            if bytes > MOST_CLIENT_BYTES {
                return exec_err!(
                    "a cluster reads Parquet and Arrow files where they lie. Other tables are sent to it, which ends \
                     at {} MiB. Write this one to a Parquet file first, without --cluster",
                    MOST_CLIENT_BYTES >> 20
                );
            }
            own.push(batch);
        }
        partitions.push(own);
    }
    Ok(MemorySourceConfig::try_new_exec(&partitions, scan.schema(), None)?)
}
