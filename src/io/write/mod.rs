//! Writes rows in their order, in such a way that a failure leaves the old output intact.

mod arrow_file;
mod atomic_output;
pub(crate) mod copy_options;
mod folder;
mod formulas;
mod lineage;
mod out_of_range_dates;
mod output;
mod parquet;
pub(crate) mod print;
mod reopening_file;
mod replace;
pub(crate) mod target;
mod text;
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
use datafusion_outliers_kernels::cancel::CancellationToken;
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::config::default_config;
use super::file_format::FileKind;
use super::progress::ProgressReporter;
use super::read::listing::list;
use super::read::options::ReadOptions;
use super::read::reader::Reader;
use crate::common::message::message;
use crate::common::threads::finished;
use crate::exec::order::in_order;
use crate::planner::validate::NO_COLUMNS;
use atomic_output::AtomicOutput;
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
        let staged = AtomicOutput::beside(&target.path, target.is_folder)?;
        let path = if target.is_folder { staged.path.join(folder::part_name(target)) } else { staged.path.clone() };
        let rows = if let Some(PassthroughPlan { splice, plan: narrow }) = passthrough {
            let mut output = Output::new(path, target, plan.schema(), &context, true)?;
            let rows = output.splice(&splice, in_order(&narrow, Arc::clone(&context))?).await?;
            output.finish(Vec::new()).await.map(|()| rows)?
        } else if target.is_folder && !target.partition_by.is_empty() {
            folder::write(in_order(plan, Arc::clone(&context))?, &staged.path, target, &context).await?
        } else {
            write_file(plan, Arc::clone(&context), target, path, &staged).await?
        };
        if rows == 0 && target.is_folder && target.partition_by.is_empty() {
            replace::renumber(&staged.path.join(folder::part_name(target)), 0)?;
        }
        staged.sync()?;
        if target.is_folder {
            publish_folder(staged, target, &context, reporter).await?
        } else {
            staged.publish()?
        }
        target.formulas.iter().for_each(|formulas| formulas.tell(reporter));
        Ok(rows)
    };
    written.await.map_err(|error: DataFusionError| {
        exec_datafusion_err!("cannot write {}: {}", target.path.display(), message(&error))
    })
}

async fn publish_folder(
    staged: AtomicOutput,
    target: &Target,
    context: &TaskContext,
    reporter: &ProgressReporter,
) -> Result<()> {
    let _lock = staged.lock_target().await?;
    let merged = replace::merge(&staged.path, &staged.target, target.mode)?;
    let columns = |path: &Path| {
        let (mut files, kind) = list(path, Some(target.kind))?;
        for file in &mut files {
            file.name = file.name.strip_prefix(&staged.path).unwrap_or(&file.name).into();
        }
        let reader = Reader::new(
            files,
            ReadOptions::default(),
            &context.runtime_env(),
            Arc::default(),
            CancellationToken::default(),
        );
        let schema = reader.open(kind).map(|opened| opened.table.schema());
        let names = schema.map(|schema| schema.fields().iter().map(|field| field.name().to_lowercase()).collect());
        names.map_err(|error| exec_datafusion_err!("the new rows do not go with those that stay: {}", message(&error)))
    };
    if let Some([old, new]) = &merged.old_and_new {
        let (old, new): (HashSet<String>, HashSet<String>) = (columns(old)?, columns(new)?);
        let mut keys = target.partition_by.iter().map(|key| key.trim_matches('"').to_lowercase());
        if old.is_disjoint(&new) || keys.any(|key| old.contains(&key) != new.contains(&key)) {
            return exec_err!(
                "the new rows do not go with those that stay: their files have other columns. Write both with the same \
                 header and execution.keep_partition_by_columns"
            );
        }
        // A column that is text in the old files and a number in the new ones would make the whole folder unreadable.
        if !target.kind.is_text() {
            columns(&staged.path)?;
        }
    }
    staged.publish()?;
    merged.summary.iter().for_each(|summary| reporter.tell(&format!("{}: {summary}.", target.path.display())));
    Ok(())
}

#[cfg(feature = "report")]
pub(crate) fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = AtomicOutput::beside(path, false).and_then(|staged| {
        std::fs::write(&staged.path, bytes).and_then(|()| staged.sync()).and_then(|()| staged.publish())
    });
    written.map_err(|error| exec_datafusion_err!("cannot write {}: {error}", path.display()))
}

/// Each partition is computed and encoded into a file of its own, and those are then joined.
async fn write_file(
    plan: &Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    target: &Target,
    path: PathBuf,
    staged: &AtomicOutput,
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
