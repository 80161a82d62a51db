//! Reads the columns of a Parquet scan page by page, for `FitPlan::fit_on_pages`.
//!
//! `PageScan` is what planning learns of a scan: its files and the columns that the calls take from them. When the query
//! runs, it opens them as `ParquetColumn`s. Whatever those cannot read, a damaged file included, is left to the scan.

mod column;
mod decode;
mod file;

use std::fs::File;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetSource;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, ParquetRowSelection};
use datafusion::physical_expr::expressions::Column;
use parquet::file::metadata::ParquetMetaDataReader;
use rayon::prelude::*;

use super::checked_scan::{FileVersion, local_scan};
use super::physical::Plan;
use column::Footer;
pub(crate) use column::ParquetColumn;

/// A scan that gives some columns of all rows of local Parquet files.
#[derive(Debug)]
pub(crate) struct PageScan {
    files: Vec<FileVersion>,
    fields: Vec<FieldRef>,
}

impl PageScan {
    /// Returns `None` unless `plan` is such a scan. It must not have been split into partitions yet.
    pub(crate) fn of(plan: &Plan) -> Option<Self> {
        let scan = local_scan(plan)?;
        let source = scan.file_source();
        let is_plain = source.is::<ParquetSource>() && source.filter().is_none() && scan.expr_adapter_factory.is_none();
        (is_plain && scan.limit.is_none()).then_some(())?;
        let file = |file: &PartitionedFile| {
            let is_selected =
                file.extension::<ParquetAccessPlan>().is_some() || file.extension::<ParquetRowSelection>().is_some();
            (file.range.is_none() && !is_selected).then(|| FileVersion::of(&file.object_meta).ok())?
        };
        // The columns that come from the names of folders lie beyond the files' own.
        let own = scan.file_schema().fields();
        let fields =
            source.projection()?.iter().map(|item| own.get(item.expr.downcast_ref::<Column>()?.index()).cloned());
        let files = scan.file_groups.iter().flat_map(|group| group.iter()).map(file).collect::<Option<_>>()?;
        Some(Self { files, fields: fields.collect::<Option<_>>()? })
    }

    /// Reads the footers. Returns `None` if a file lacks a column, or stores it in another type than the table's.
    pub(crate) fn open(&self) -> Result<Option<Vec<ParquetColumn>>> {
        let footer = |file: &FileVersion| {
            let metadata = ParquetMetaDataReader::new().parse_and_finish(&File::open(&file.path)?)?;
            Ok(Arc::new(Footer { path: file.path.clone(), metadata }))
        };
        let footers: Vec<Arc<Footer>> = self.files.par_iter().map(footer).collect::<Result<_>>()?;
        Ok(self.fields.iter().map(|field| ParquetColumn::new(&footers, field)).collect())
    }

    /// Fails if a file is no longer the one that the plan was made for.
    pub(crate) fn check(&self) -> Result<()> {
        self.files.iter().try_for_each(FileVersion::check)
    }
}
