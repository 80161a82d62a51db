//! Where rows are written, and how.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use arrow::csv::WriterBuilder;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::CopyToStatement;

use super::formulas::FormulaGuard;
use super::replace::Mode;
use super::text::Syntax;
use crate::io::file_format::{Compression, EXTENSIONS, FileKind, in_home};
use crate::io::remote::url::ObjectUrl;

/// A file or folder to write, for [`Session::write`](crate::Session::write).
#[derive(Clone, Debug)]
pub struct Target {
    pub(super) path: PathBuf,
    pub(super) kind: FileKind,
    pub(super) compression: Option<Compression>,
    pub(super) compression_level: Option<u32>,
    pub(super) is_folder: bool,
    pub(super) mode: Mode,
    pub(super) partition_by: Vec<String>,
    pub(super) keeps_keys: bool,
    pub(super) csv: WriterBuilder,
    /// The guard that escapes formulas, or `None` if CSV is to have the exact text.
    pub(super) formulas: Option<FormulaGuard>,
    /// The key-value metadata of the input files.
    pub(super) file_metadata: HashMap<String, String>,
    /// The Parquet options. If they are `None`, the session's are used.
    pub(super) parquet: Option<Box<TableParquetOptions>>,
    /// Whether `COPY` named any Parquet option, even with its default value.
    pub(super) has_parquet_options: bool,
}

impl Target {
    /// One file, in the format of its extension. Text can be compressed, as in `.csv.gz` and `.csv.zst`.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), FileKind::of(path.as_ref()), false)
    }

    fn new(path: &Path, kind: Option<FileKind>, is_folder: bool) -> Result<Self> {
        ObjectUrl::parse(path)?;
        let compression = Compression::of(path);
        let Some(kind) = kind.filter(|&kind| compression.is_none() || kind.is_text()) else {
            return plan_err!(
                "cannot write {}: the name must end in {EXTENSIONS}, and only text can have .gz or .zst after that",
                path.display()
            );
        };
        if kind == FileKind::Xlsx && (is_folder || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("xlsm")))
        {
            return plan_err!("cannot write {}: a workbook is one file, whose name ends in .xlsx", path.display());
        }
        let csv = WriterBuilder::new().with_delimiter(if kind == FileKind::Tsv { b'\t' } else { b',' });
        Ok(Self {
            path: in_home(path),
            kind,
            compression,
            compression_level: None,
            is_folder,
            mode: Mode::default(),
            partition_by: Vec::new(),
            keeps_keys: false,
            csv,
            formulas: Some(FormulaGuard::default()),
            file_metadata: HashMap::new(),
            parquet: None,
            has_parquet_options: false,
        })
    }

    /// The path that was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns a copy for one write, with the given metadata and a fresh count of escaped formulas.
    pub(crate) fn with_file_metadata(&self, file_metadata: HashMap<String, String>) -> Self {
        Self { file_metadata, formulas: self.formulas.as_ref().map(|_| FormulaGuard::default()), ..self.clone() }
    }

    /// Builds the target from a `COPY` statement and its options.
    pub(crate) fn of_copy(copy: &CopyToStatement, state: &SessionState) -> Result<Self> {
        let path = Path::new(&copy.target);
        if copy.target.is_empty() {
            return plan_err!("cannot write '': give a path");
        }
        let is_folder = copy.target.ends_with(std::path::is_separator)
            || !copy.partitioned_by.is_empty()
            || path.extension().is_none();
        let stored_as = |name: &String| {
            FileKind::named(name).ok_or_else(|| {
                plan_datafusion_err!("STORED AS {name} is not known. Give PARQUET, CSV, TSV, JSON, ARROW or XLSX")
            })
        };
        let kind = copy
            .stored_as
            .as_ref()
            .map(stored_as)
            .transpose()?
            .or(FileKind::of(path))
            .or(is_folder.then_some(FileKind::Parquet));
        // DataFusion's and DuckDB's COPY write JSON as lines.
        let kind = kind.map(|kind| if kind == FileKind::Json { FileKind::JsonLines } else { kind });
        let mut target = Self { partition_by: copy.partitioned_by.clone(), ..Self::new(path, kind, is_folder)? };

        target.parquet = Some(Box::new(state.default_table_options().parquet));
        target.set_options(&copy.options)?;
        Ok(target)
    }

    pub(super) fn parquet_options(&self, context: &datafusion::execution::TaskContext) -> TableParquetOptions {
        let global = context.session_config().options().execution.parquet.clone();
        self.parquet.as_deref().cloned().unwrap_or(TableParquetOptions { global, ..Default::default() })
    }

    pub(super) fn syntax(&self) -> Option<Syntax> {
        match self.kind {
            FileKind::Csv | FileKind::Tsv => Some(Syntax::Delimited(Box::new(self.csv.clone()), self.formulas.clone())),
            FileKind::Json => Some(Syntax::JsonArray),
            FileKind::JsonLines => Some(Syntax::JsonLines),
            _ => None,
        }
    }
}
