//! A table of files that refuses to be scanned once the files at its path have changed.
//!
//! A view or a prepared statement holds the table that it was made with. Without this check, it would give the old
//! rows of a CSV file that was replaced, and miss the files that were added to a folder.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_err};
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;

use crate::common::helpers::locked;
use crate::io::read::listing::FileEntry;
use crate::io::read::source::Source;
use crate::io::remote::stores::Stores;

/// A table together with the list of files that it was opened from, which each scan checks again.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub table: Arc<dyn TableProvider>,
    pub file_metadata: HashMap<String, String>,
    pub row_bytes: usize,
    pub source: Source,
    pub files: Vec<FileEntry>,
    pub stores: Arc<Stores>,
    /// When the files were last found to be these.
    pub checked_at: Mutex<SystemTime>,
}

/// One statement plans several scans of a table, and listing a large folder in a bucket takes many requests. So they
/// share a listing that is younger than the statement and than this.
const MAX_AGE_OF_LISTING: Duration = Duration::from_secs(1);

impl Snapshot {
    async fn check_files(&self, state: &dyn Session) -> Result<()> {
        let (checked_at, start) = (*locked(&self.checked_at), state.execution_props().query_execution_start_time);
        let is_of_this_statement = start.is_some_and(|start| checked_at >= SystemTime::from(start));
        let is_recent = checked_at.elapsed().is_ok_and(|age| age < MAX_AGE_OF_LISTING);
        if !self.source.is_on_disk() && is_of_this_statement && is_recent {
            return Ok(());
        }
        // A missing file is no error here: parsed text outlives its file, and any other scan fails by itself.
        if self.source.list(&self.stores).await.is_ok_and(|(files, _)| files != self.files) {
            return exec_err!(
                "{} has changed since the view or statement that reads it was made. Make that again",
                self.source.path.display()
            );
        }
        *locked(&self.checked_at) = SystemTime::now();
        Ok(())
    }
}

/// Returns the metadata entries, such as a licence, that are the same in all files from which a query takes its rows.
pub(crate) fn file_metadata_of(plan: &LogicalPlan) -> HashMap<String, String> {
    if let LogicalPlan::TableScan(scan) = plan {
        let table = source_as_provider(&scan.source).ok();
        let own =
            table.as_ref().and_then(|table| table.downcast_ref::<Snapshot>()).map(|own| own.file_metadata.clone());
        return own.or_else(|| Some(file_metadata_of(scan.source.get_logical_plan()?.as_ref()))).unwrap_or_default();
    }
    let shared = |mut all: HashMap<String, String>, other: HashMap<String, String>| {
        all.retain(|key, value| other.get(key) == Some(value));
        all
    };
    plan.inputs().into_iter().map(file_metadata_of).reduce(shared).unwrap_or_default()
}

/// Returns the bytes of a row of the widest table of files that a query reads.
pub(crate) fn row_bytes_of(plan: &LogicalPlan) -> Result<usize> {
    let mut most = 0;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            let table = source_as_provider(&scan.source).ok();
            let own = table.as_ref().and_then(|table| table.downcast_ref::<Snapshot>()).map_or(0, |own| own.row_bytes);
            let of_view = scan.source.get_logical_plan().map_or(Ok(0), |view| row_bytes_of(&view))?;
            most = own.max(of_view).max(most);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(most)
}

#[async_trait]
impl TableProvider for Snapshot {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.check_files(state).await?;
        self.table.scan(state, projection, filters, limit).await
    }
}
