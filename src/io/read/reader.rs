//! What the readers of all formats share while they open one table's files.

use std::collections::HashMap;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use datafusion::catalog::TableProvider;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_outliers_kernels::cancel::CancellationToken;
use rayon::prelude::*;

use super::column_cache::ColumnCache;
use super::listing::FileEntry;
use super::options::ReadOptions;
use crate::common::message::message;
use crate::exec::checked_scan::damaged;
use crate::io::file_format::FileKind;
use crate::io::progress::ProgressReporter;

/// The state shared while one table's files are opened, on the threads of the current Rayon pool.
pub(crate) struct Reader {
    pub files: Vec<FileEntry>,
    pub options: ReadOptions,
    pub cache: ColumnCache,
    pub cancellation: CancellationToken,
    pub reporter: Arc<ProgressReporter>,
    pub bytes_read: Arc<AtomicU64>,
}

/// Why a column is text, for the error of a function that needs numbers.
#[derive(Clone, Debug)]
pub(crate) struct TextColumn {
    pub name: String,
    pub because: String,
    /// Whether it holds dates whose day and month could be swapped.
    pub has_ambiguous_dates: bool,
}

/// A table, and why some of its columns are text.
pub(crate) struct Opened {
    pub table: Arc<dyn TableProvider>,
    pub text_columns: Vec<TextColumn>,
    /// The metadata that all the files share. It is not in the table's schema, where DataFusion would compare it.
    pub file_metadata: HashMap<String, String>,
    /// An estimate of the bytes that a row takes in memory, where rows are largest.
    pub row_bytes: usize,
}

impl Opened {
    pub(crate) fn new(table: Arc<dyn TableProvider>, text_columns: Vec<TextColumn>) -> Self {
        Self { table, text_columns, file_metadata: HashMap::new(), row_bytes: 0 }
    }
}

impl Reader {
    pub(crate) fn new(
        files: Vec<FileEntry>,
        options: ReadOptions,
        runtime: &RuntimeEnv,
        reporter: Arc<ProgressReporter>,
        cancellation: CancellationToken,
    ) -> Self {
        let bytes_read = reporter.start_reading(files.iter().map(|file| file.size).sum());
        Self { files, options, cache: ColumnCache::new(runtime), cancellation, reporter, bytes_read }
    }

    /// Applies `work` to each file and its index, in parallel. An error names its file.
    pub(crate) fn each_file<'a, T: Send>(
        &'a self,
        work: impl Fn(usize, &'a FileEntry) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let blamed = |(number, file)| self.with_context(file, unless_damaged(|| work(number, file)));
        self.files.par_iter().enumerate().map(blamed).collect()
    }

    pub(crate) fn tell(&self, file: &FileEntry, notice: impl Display) {
        self.reporter.tell(&format!("{}: {}.", file.name.display(), self.with_own_function(notice.to_string())));
    }

    /// Makes advice name `read_xlsx` for a worksheet, which is parsed as CSV and so gets advice that names `read_csv`.
    pub(crate) fn with_own_function(&self, advice: String) -> String {
        if self.options.kind == Some(FileKind::Xlsx) {
            advice.replace("read_csv(path", "read_xlsx(path")
        } else {
            advice
        }
    }

    pub(crate) fn with_context<T>(&self, file: &FileEntry, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            cannot_read(&file.name, &DataFusionError::Execution(self.with_own_function(message(&error))))
        })
    }
}

/// Runs another library's decoder, which may panic on a damaged file.
fn unless_damaged<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| Err(damaged(&*panic)))
}

pub(crate) fn cannot_read(path: &std::path::Path, error: &DataFusionError) -> DataFusionError {
    DataFusionError::Execution(format!("cannot read {}: {}", path.display(), message(error)))
}
