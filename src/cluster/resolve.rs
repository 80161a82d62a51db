//! Makes a plan ready for executors: its fits are run in passes, and replaced by what applies them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary};
use datafusion_outliers_kernels::cancel::{CancelOnDrop, CancellationToken};
use tokio::runtime::Handle;

use super::apply::{Learned, applied};
use super::client::Client;
use super::keyed_fit::fitted_by_key;
use super::plans::{column, width};
use super::positions::with_positions;
use super::remote::Remote;
use super::serialized_calls::SerializedCalls;
use super::shuffle::to_positions;
use crate::common::threads::{blocking_pool, on_pool};
use crate::engine::multipass::pass::MemoryBudget;
use crate::exec::budget::{reservation_in, room_in};
use crate::exec::calls::Calls;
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

/// Returns a plan with the same output as `fit`: the input's columns, and then each call's results.
async fn fitted(fit: &OutlierExec, rows: Plan, client: &Client) -> Result<Plan> {
    let (input_columns, schema) = (width(&rows), fit.schema());
    let arguments = match fit.children().get(1) {
        Some(narrow) => Arc::clone(narrow),
        None => Arc::new(project(fit.calls.exprs.clone(), Arc::clone(&rows))?),
    };
    // The calls are divided by the keys that their rows are shuffled by.
    let mut calls_by_keys = BTreeMap::<_, Vec<usize>>::new();
    for (index, call) in fit.calls.fit_plan.calls.iter().enumerate() {
        calls_by_keys.entry(call.grouping_of_neighbours().map(|grouping| grouping.0)).or_default().push(index);
    }
    let calls_without_shuffle = calls_by_keys.remove(&None);
    let fit_calls = async |indices: &[usize]| {
        let calls = fit.calls.only(indices)?;
        let types = Vec::from_iter(indices.iter().map(|index| schema.field(input_columns + index).data_type()));
        let learned = learn(&calls, &types, Arc::clone(&arguments), client).await?;
        Ok::<_, DataFusionError>((calls, learned))
    };
    // Each step adds the results of its calls as the last columns.
    let (mut plan, mut column_of_call) = (Arc::clone(&rows), BTreeMap::new());
    if !calls_by_keys.is_empty() {
        let positions = input_columns;
        plan = with_positions(plan)?;
        for indices in calls_by_keys.into_values() {
            let (calls, learned) = fit_calls(&indices).await?;
            column_of_call.extend(indices.into_iter().zip(width(&plan)..));
            plan = fitted_by_key(plan, positions, &calls, learned, client.context.session_config())?;
        }
        plan = to_positions(plan, positions, rows.output_partitioning().partition_count())?;
    }
    if let Some(indices) = calls_without_shuffle {
        let (calls, learned) = fit_calls(&indices).await?;
        column_of_call.extend(indices.into_iter().zip(width(&plan)..));
        plan = applied(plan, &calls, learned)?;
    }
    let columns = (0..input_columns).chain(column_of_call.into_values()).map(|index| column(&plan, index));
    let output = Vec::from_iter(columns.zip(schema.fields().iter().map(|field| field.name().clone())));
    Ok(Arc::new(ProjectionExec::try_new(output, plan)?))
}

/// Fits `calls` in passes over `arguments`. If their rows are shuffled, their groups are left to the tasks that get them.
async fn learn(calls: &Calls, types: &[&DataType], arguments: Plan, client: &Client) -> Result<Learned> {
    let (serialized_calls, fit_plan) = (SerializedCalls::of(&calls.bound)?, Arc::clone(&calls.fit_plan));
    let rows = most_rows(arguments.as_ref())?.map(|rows| rows as u64);
    let (guard, context) = (CancelOnDrop(CancellationToken::default()), Arc::clone(&client.context));
    let (client, runtime, cancellation) = (client.clone(), Handle::current(), guard.cancellation());
    let sent = serialized_calls.clone();
    let passes = Remote { fit_plan, serialized_calls: sent, input: arguments, rows, client, runtime, cancellation };
    let pool = blocking_pool(std::thread::available_parallelism().map_or(1, usize::from))?;
    let chooses_columns = calls.bound.iter().any(|call| call.shape.chooses_columns);
    let fitting = on_pool(pool, move || {
        let (bytes, reservation) = (room_in(context.memory_pool().as_ref()) / 2, reservation_in(&context));
        let budget = MemoryBudget { bytes, reservation: &reservation, cancellation: &passes.cancellation };
        let mut record = passes.fit_plan.fit_ungrouped(&passes, &budget)?;
        if !passes.fit_plan.needs_neighbours_by_key() {
            passes.fit_plan.fit_groupings(&passes, &mut record)?;
        }
        if chooses_columns {
            tell_chosen(&passes.fit_plan.fitted_from(&record)?, &context);
        }
        Ok(record)
    });
    Learned::new(serialized_calls, &fitting.await?, types)
}
