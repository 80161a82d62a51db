//! Writing rows in their order, so that a failure leaves the old output whole.

mod draft;
mod far_times;
mod folder;
mod lineage;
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
use datafusion::dataframe::DataFrame;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::kind::Kind;
use super::message::message;
use super::order::in_order;
use crate::plan::threads::finished;
use draft::Draft;
use lineage::lineage;
use output::Output;
use parquet::Splice;
pub use print::{Format, print};
pub use target::{Target, option_text};

/// For a Parquet file most of whose columns can be copied, a plan of just the others.
pub struct Shortcut {
    splice: Splice,
    pub plan: Arc<dyn ExecutionPlan>,
}

impl Shortcut {
    /// `plan` is that of `rows`. Whoever sets options for Parquet gets them in all columns.
    pub async fn find(rows: DataFrame, plan: &Arc<dyn ExecutionPlan>, target: &Target) -> Result<Option<Self>> {
        if target.kind != Kind::Parquet || !target.partition_by.is_empty() {
            return Ok(None);
        }
        let usual = super::Session::config().options().execution.parquet.clone();
        let options = target.parquet_options(&rows.task_ctx());
        let is_usual = options.global.compression == usual.compression
            && options.global.max_row_group_size == usual.max_row_group_size
            && parquet::leaves_encodings_open(&options);
        let Some(whole) = lineage(plan).filter(|_| is_usual) else { return Ok(None) };
        let Some(splice) = Splice::new(&whole, &plan.schema()) else { return Ok(None) };
        let column = |&place: &usize| Expr::from(rows.schema().qualified_field(place));
        let computed: Vec<Expr> = splice.computed.iter().map(column).collect();
        let plan = rows.select(computed)?.create_physical_plan().await?;
        Ok(lineage(&plan).filter(|narrow| narrow.files == whole.files).map(|_| Self { splice, plan }))
    }
}

pub async fn write(
    plan: &Arc<dyn ExecutionPlan>,
    shortcut: Option<Shortcut>,
    context: Arc<TaskContext>,
    target: &Target,
) -> Result<u64> {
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
        let path = if target.is_folder { draft.path.join(folder::part_name(target)) } else { draft.path.clone() };
        let rows = if let Some(Shortcut { splice, plan: narrow }) = shortcut {
            let mut output = Output::new(path, target, plan.schema(), &context, true)?;
            let rows = output.splice(&splice, in_order(&narrow, context)?).await?;
            output.finish(Vec::new()).await.map(|()| rows)?
        } else if target.is_folder && !target.partition_by.is_empty() {
            folder::write(in_order(plan, Arc::clone(&context))?, &draft.path, target, &context).await?
        } else {
            write_file(plan, context, target, path, &draft).await?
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
