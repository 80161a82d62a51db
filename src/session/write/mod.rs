//! Writing rows in their order, so that a failure leaves the old output whole.

mod draft;
mod far_times;
mod folder;
mod output;
mod parquet;
mod print;
mod target;
mod text;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::kind::Kind;
use super::message::message;
use super::order::in_order;
use crate::plan::threads::finished;
use draft::Draft;
use output::Output;
pub use print::{Format, print};
pub use target::{Target, option_text};

pub async fn write(plan: &Arc<dyn ExecutionPlan>, context: Arc<TaskContext>, target: &Target) -> Result<u64> {
    let (schema, mut names) = (plan.schema(), HashSet::new());
    if let Some(repeated) =
        schema.fields().iter().find(|field| !names.insert(field.name()) && target.kind.family() != Kind::Csv)
    {
        return exec_err!(
            "two columns are named {}, and a file keeps only one of them. Rename one with AS",
            repeated.name()
        );
    }
    let written = async {
        let draft = Draft::beside(&target.path, target.is_folder)?;
        let rows = match (target.is_folder, &target.partition_by[..]) {
            (false, _) => write_file(plan, context, target, draft.path.clone(), &draft).await?,
            (true, []) => write_file(plan, context, target, draft.path.join(folder::part_name(target)), &draft).await?,
            (true, _) => folder::write(in_order(plan, Arc::clone(&context))?, &draft.path, target, &context).await?,
        };
        draft.publish()?;
        Ok(rows)
    };
    written.await.map_err(|error: DataFusionError| {
        exec_datafusion_err!("cannot write {}: {}", target.path.display(), message(&error))
    })
}

#[cfg(feature = "report")]
pub fn write_bytes(path: &std::path::Path, bytes: &[u8]) -> Result<()> {
    let written =
        Draft::beside(path, false).and_then(|draft| std::fs::write(&draft.path, bytes).and_then(|()| draft.publish()));
    written.map_err(|error| exec_datafusion_err!("cannot write {}: {error}", path.display()))
}

/// Each partition is computed and encoded into a file of its own, and those are then joined.
async fn write_file(
    plan: &Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    target: &Target,
    path: PathBuf,
    draft: &Draft,
) -> Result<u64> {
    let mut partitions = match Output::can_append(target) {
        true => execute_stream_partitioned(Arc::clone(plan), Arc::clone(&context))?,
        false => vec![in_order(plan, Arc::clone(&context))?],
    };
    if partitions.is_empty() {
        partitions.push(in_order(plan, Arc::clone(&context))?);
    }
    let mut tasks = Vec::new();
    for (number, mut batches) in partitions.into_iter().enumerate() {
        let path = if number == 0 { path.clone() } else { draft.scratch(number) };
        let mut output = Output::new(path, target, plan.schema(), &context, number == 0)?;
        tasks.push(finished(SpawnedTask::spawn(async move {
            let mut rows = 0;
            while let Some(batch) = batches.try_next().await? {
                rows += batch.num_rows() as u64;
                output.write(batch).await?;
            }
            output.pause().await?;
            Ok((output, rows))
        })));
    }
    let (mut outputs, rows): (Vec<Output>, Vec<u64>) = try_join_all(tasks).await?.into_iter().unzip();
    outputs.remove(0).finish(outputs).await?;
    Ok(rows.into_iter().sum())
}
