//! Making a plan fit for executors: its fits are done, and tables that only the client has are put into it.

use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned, replace_children_if_necessary};
use futures::TryStreamExt;
use tokio::runtime::Handle;

use super::apply::applied;
use super::client::Client;
use super::pass::Remote;
use super::recipe::Recipe;
use super::refusals::check;
use super::subqueries::run_subqueries;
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
    check(&plan)?;
    if plan.is::<ScalarSubqueryExec>() {
        run_subqueries(&plan, client).await?;
        return Box::pin(resolve(Arc::clone(plan.children()[0]), client)).await;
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
    let chooses_columns = fit.calls.bound.iter().any(|call| call.shape.chooses_columns);
    let fitting = on_pool(pool, move || {
        let (bytes, reservation) = (room_in(context.memory_pool().as_ref()) / 2, reservation_in(&context));
        let record = passes.job.fit_afar(&passes, &Room { bytes, reservation: &reservation, stop: &passes.stop })?;
        if chooses_columns {
            tell_chosen(&passes.job.fitted_from(&record)?, &context);
        }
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
