//! Files, folders and patterns as tables.

mod arrow_file;
mod columnar;
mod columns;
mod csv;
mod dremio;
mod json;
mod keeper;
pub mod listing;
pub mod options;
mod parquet_file;
mod parsed;
pub mod shares;
mod text;
mod xlsx;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use datafusion::catalog::TableProvider;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use rayon::prelude::*;

use super::kind::Kind;
use super::message::message;
use super::watch::Watch;
use crate::plan::checked_scan::{changed, damaged};
use crate::stats::stop::Stop;
pub use csv::TextColumn;
use keeper::Keeper;
use listing::Listed;
use options::ReadOptions;

/// One opening of one table's files, on the threads of the current Rayon pool.
pub struct Reader {
    files: Vec<Listed>,
    options: ReadOptions,
    keeper: Keeper,
    stop: Stop,
    watch: Arc<Watch>,
    bytes_read: Arc<AtomicU64>,
}

pub struct Opened {
    pub table: Arc<dyn TableProvider>,
    pub text_columns: Vec<TextColumn>,
}

impl Reader {
    pub fn new(files: Vec<Listed>, options: ReadOptions, runtime: &RuntimeEnv, watch: Arc<Watch>, stop: Stop) -> Self {
        let bytes_read = watch.start_reading(files.iter().map(|file| file.size).sum());
        Self { files, options, keeper: Keeper::new(runtime), stop, watch, bytes_read }
    }

    /// Fails if a file changes meanwhile, since one that is cut short can just seem to have fewer rows.
    pub fn open(self, kind: Kind) -> Result<Opened> {
        let files = self.files.clone();
        let opened = catch_unwind(AssertUnwindSafe(|| self.read(kind)));
        match files.iter().find(|file| !file.is_unchanged()) {
            Some(file) => changed(&file.name),
            None => opened.unwrap_or_else(|panic| Err(cannot_read(&files[0].name, &damaged(&*panic)))),
        }
    }

    fn read(mut self, kind: Kind) -> Result<Opened> {
        let typed = |table| Opened { table, text_columns: Vec::new() };
        match kind {
            Kind::Parquet | Kind::Arrow => columnar::open(&self, kind).map(typed),
            Kind::Json | Kind::JsonLines => Ok(typed(Arc::new(json::open(&self)?))),
            Kind::Csv | Kind::Tsv => csv::open(&self),
            Kind::Xlsx => {
                let sheets = self.each_file(|_, file| xlsx::as_csv(&self, file))?;
                self.files.iter_mut().zip(&sheets).for_each(|(file, sheet)| file.path = sheet.path().into());
                let decimal = self.options.decimal.or(Some(b'.'));
                self.options = ReadOptions {
                    kind: Some(kind),
                    delimiter: Some(xlsx::DELIMITER),
                    pad_rows: true,
                    decimal,
                    ..self.options
                };
                csv::open(&self)
            }
        }
    }

    /// What `work` makes of each file and its number, in parallel. An error names its file.
    fn each_file<'a, T: Send>(&'a self, work: impl Fn(usize, &'a Listed) -> Result<T> + Sync) -> Result<Vec<T>> {
        let blamed = |(number, file)| self.blame(file, unless_damaged(|| work(number, file)));
        self.files.par_iter().enumerate().map(blamed).collect()
    }

    fn tell(&self, file: &Listed, notice: impl Display) {
        self.watch.tell(&format!("{}: {}.", file.name.display(), self.with_own_function(notice.to_string())));
    }

    /// A sheet is read as CSV, whose advice names `read_csv`.
    fn with_own_function(&self, advice: String) -> String {
        if self.options.kind == Some(Kind::Xlsx) { advice.replace("read_csv(path", "read_xlsx(path") } else { advice }
    }

    fn blame<T>(&self, file: &Listed, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            cannot_read(&file.name, &DataFusionError::Execution(self.with_own_function(message(&error))))
        })
    }
}

/// Runs another library's decoder, which may panic on a damaged file.
fn unless_damaged<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| Err(damaged(&*panic)))
}

pub fn cannot_read(path: &std::path::Path, error: &DataFusionError) -> DataFusionError {
    DataFusionError::Execution(format!("cannot read {}: {}", path.display(), message(error)))
}
