//! Makes a plan ready for executors: its fits are run in passes, and replaced by functions that apply them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion_outliers_kernels::cancel::{CancelOnDrop, CancellationToken};
use tokio::runtime::Handle;

use super::apply::applied;
use super::client::Client;
use super::remote::Remote;
use super::serialized_calls::SerializedCalls;
use crate::common::threads::{blocking_pool, on_pool};
use crate::engine::multipass::pass::MemoryBudget;
use crate::exec::budget::{reservation_in, room_in};
use crate::exec::fit::tell_chosen;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::physical::Plan;
use crate::exec::rescan::{most_rows, project};

pub(crate) async fn resolve(plan: Plan, client: &Client) -> Result<Plan> {
    let Some(&input) = plan.children().first() else { return Ok(plan) };
    let input = Box::pin(resolve(Arc::clone(input), client)).await?;
    match plan.downcast_ref::<OutlierExec>() {
        Some(fit) => fitted(fit, input, client).await,
        None => replace_children_if_necessary(plan, vec![input]),
    }
}

async fn fitted(fit: &OutlierExec, rows_to_judge: Plan, client: &Client) -> Result<Plan> {
    let (serialized_calls, fit_plan, exprs) =
        (SerializedCalls::of(&fit.calls.bound)?, Arc::clone(&fit.calls.fit_plan), &fit.calls.exprs);
    let input = match fit.children().get(1) {
        Some(narrow) => Arc::clone(narrow),
        None => Arc::new(project(exprs.clone(), Arc::clone(&rows_to_judge))?),
    };
    let rows = most_rows(input.as_ref())?.map(|rows| rows as u64);
    let (guard, context) = (CancelOnDrop(CancellationToken::default()), Arc::clone(&client.context));
    let (client, runtime, cancellation) = (client.clone(), Handle::current(), guard.cancellation());
    let passes =
        Remote { fit_plan, serialized_calls: serialized_calls.clone(), input, rows, client, runtime, cancellation };
    let pool = blocking_pool(std::thread::available_parallelism().map_or(1, usize::from))?;
    let chooses_columns = fit.calls.bound.iter().any(|call| call.shape.chooses_columns);
    let fitting = on_pool(pool, move || {
        let (bytes, reservation) = (room_in(context.memory_pool().as_ref()) / 2, reservation_in(&context));
        let record = passes.fit_plan.fit_multipass(
            &passes,
            &MemoryBudget { bytes, reservation: &reservation, cancellation: &passes.cancellation },
        )?;
        if chooses_columns {
            tell_chosen(&passes.fit_plan.fitted_from(&record)?, &context);
        }
        Ok(record)
    });
    applied(rows_to_judge, fit, serialized_calls, &fitting.await?)
}
