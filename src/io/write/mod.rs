//! Writes rows in their order, in such a way that a failure leaves the old output intact.

mod arrow_file;
mod atomic_output;
mod compatible;
pub(crate) mod copy_options;
mod destination;
mod folder;
mod formulas;
mod lineage;
mod out_of_range_dates;
mod output;
mod parquet;
pub(crate) mod print;
mod remote_folder;
mod reopening_file;
mod replace;
mod table;
pub(crate) mod target;
mod text;
mod upload;
mod xlsx;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::dataframe::DataFrame;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::config::default_config;
use super::file_format::FileKind;
use super::progress::ProgressReporter;
use super::remote::stores::Stores;
use super::remote::url::ObjectUrl;
use crate::common::message::message;
use crate::common::threads::finished;
use crate::exec::order::in_order;
use crate::planner::validate::NO_COLUMNS;
use destination::Destination;
use lineage::lineage;
use output::Output;
use parquet::splice::Splice;
pub(crate) use print::print;
use target::Target;

/// A way to write a Parquet file by copying columns from its input, with a plan that computes only the others.
pub(crate) struct PassthroughPlan {
    splice: Splice,
    pub plan: Arc<dyn ExecutionPlan>,
}

impl PassthroughPlan {
    /// Looks for columns to copy. `plan` is the physical plan of `rows`. Nothing is copied if the user set Parquet
    /// options, since those must apply to all columns.
    pub(crate) async fn find(rows: DataFrame, plan: &Arc<dyn ExecutionPlan>, target: &Target) -> Result<Option<Self>> {
        if target.kind != FileKind::Parquet || !target.partition_by.is_empty() {
            return Ok(None);
        }
        let usual = default_config().options().execution.parquet.clone();
        let options = target.parquet_options(&rows.task_ctx());
        let is_usual = !target.has_parquet_options
            && options.global.max_row_group_bytes.is_none()
            && options.global.compression == usual.compression
            && options.global.max_row_group_size == usual.max_row_group_size
            && parquet::properties::leaves_pages_open(&options);
        let Some(whole) = lineage(plan).filter(|_| is_usual) else { return Ok(None) };
        let Some(splice) = Splice::new(&whole, &plan.schema()) else { return Ok(None) };
        let column = |&index: &usize| Expr::from(rows.schema().qualified_field(index));
        let computed: Vec<Expr> = splice.computed.iter().map(column).collect();
        let plan = rows.select(computed)?.create_physical_plan().await?;
        Ok(lineage(&plan).filter(|narrow| narrow.files == whole.files).map(|_| Self { splice, plan }))
    }
}

pub(crate) async fn write(
    plan: &Arc<dyn ExecutionPlan>,
    passthrough: Option<PassthroughPlan>,
    context: Arc<TaskContext>,
    target: &Target,
    reporter: &ProgressReporter,
    stores: &Stores,
) -> Result<u64> {
    let (schema, mut names) = (plan.schema(), HashSet::new());
    if schema.fields().is_empty() {
        return exec_err!("{NO_COLUMNS}");
    }
    if let Some(repeated) = schema
        .fields()
        .iter()
        .find(|field| !names.insert(field.name()) && !matches!(target.kind.family(), FileKind::Csv | FileKind::Xlsx))
    {
        return exec_err!(
            "two columns are named {}, and a file keeps only one of them. Rename one with AS",
            repeated.name()
        );
    }
    let written = async {
        let staged = Destination::new(&target.path, target.is_folder, stores)?;
        if target.is_folder {
            staged.check_folder(target).await?;
        }
        let path = if target.is_folder { staged.path().join(folder::part_name(target)) } else { staged.path() };
        let rows = if let Some(PassthroughPlan { splice, plan: narrow }) = passthrough {
            let mut output = Output::new(path, target, plan.schema(), &context, true)?;
            let rows = output.splice(&splice, in_order(&narrow, Arc::clone(&context))?).await?;
            output.finish(Vec::new()).await.map(|()| rows)?
        } else if target.is_folder && !target.partition_by.is_empty() {
            folder::write(in_order(plan, Arc::clone(&context))?, &staged.path(), target, &context).await?
        } else {
            write_file(plan, Arc::clone(&context), target, path, &staged).await?
        };
        if rows == 0 && target.is_folder && target.partition_by.is_empty() {
            replace::renumber(&staged.path().join(folder::part_name(target)), 0)?;
        }
        if target.is_folder {
            let summary = staged.publish_folder(target, &context).await?;
            summary.inspect(|summary| reporter.tell(&format!("{}: {summary}.", target.path.display())));
        } else {
            staged.publish_file().await?;
        }
        target.formulas.iter().for_each(|formulas| formulas.tell(reporter));
        Ok(rows)
    };
    written.await.map_err(|error| cannot_write(&target.path, &error))
}

/// Writes one file, all or nothing.
pub(crate) async fn write_bytes(path: &Path, bytes: &[u8], stores: &Stores) -> Result<()> {
    ObjectUrl::parse(path)?;
    let written = async {
        let staged = Destination::new(path, false, stores)?;
        std::fs::write(staged.path(), bytes)?;
        staged.publish_file().await
    };
    written.await.map_err(|error| cannot_write(path, &error))
}

fn cannot_write(path: &Path, error: &DataFusionError) -> DataFusionError {
    exec_datafusion_err!("cannot write {}: {}", path.display(), message(error))
}

/// Each partition is computed and encoded into a file of its own, and those are then joined.
async fn write_file(
    plan: &Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    target: &Target,
    path: PathBuf,
    staged: &Destination,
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
        let path = if number == 0 { path.clone() } else { staged.scratch(number) };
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
