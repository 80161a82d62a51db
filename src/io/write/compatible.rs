//! Checks that the new files of a folder can be read together with those that stay.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::execution::TaskContext;
use datafusion_outliers_kernels::cancel::CancellationToken;

use super::replace::Contents;
use super::target::Target;
use crate::common::message::message;
use crate::common::threads::{blocking_pool, on_pool};
use crate::io::read::listing::FileEntry;
use crate::io::read::options::ReadOptions;
use crate::io::read::reader::Reader;

/// Fails unless the files in the folder `staged` go with those that are `kept`.
pub(super) async fn check_compatible(
    kept: Vec<FileEntry>,
    staged: &Path,
    target: &Target,
    context: &TaskContext,
) -> Result<()> {
    let entry =
        |path: &std::path::PathBuf| Ok(FileEntry { name: path.clone(), ..FileEntry::new(&staged.join(path), staged)? });
    if kept.is_empty() {
        return Ok(());
    }
    let new: Vec<FileEntry> = Contents::of(staged)?.data_files().map(entry).collect::<Result<_>>()?;
    let Some(first_new) = new.first() else { return Ok(()) };
    let own_columns = |file: &FileEntry| columns(vec![FileEntry { keys: Vec::new(), ..file.clone() }], target, context);
    let (old_names, new_names) = (own_columns(&kept[0]).await?, own_columns(first_new).await?);
    let mut keys = target.partition_by.iter().map(|key| key.trim_matches('"').to_lowercase());
    if old_names.is_disjoint(&new_names) || keys.any(|key| old_names.contains(&key) != new_names.contains(&key)) {
        return exec_err!(
            "the new rows do not go with those that stay: their files have other columns. Write both with the same \
             header and execution.keep_partition_by_columns"
        );
    }
    // A column that is text in the old files and a number in the new ones would make the whole folder unreadable.
    if !target.kind.is_text() {
        columns([kept, new].concat(), target, context).await?;
    }
    Ok(())
}

async fn columns(files: Vec<FileEntry>, target: &Target, context: &TaskContext) -> Result<HashSet<String>> {
    let (options, kind) = (ReadOptions::default(), target.kind);
    let reader = Reader::new(files, options, &context.runtime_env(), Arc::default(), CancellationToken::default());
    let opened = on_pool(blocking_pool(context.session_config().target_partitions())?, move || reader.open(kind)).await;
    let opened = opened
        .map_err(|error| exec_datafusion_err!("the new rows do not go with those that stay: {}", message(&error)))?;
    Ok(opened.table.schema().fields().iter().map(|field| field.name().to_lowercase()).collect())
}
