//! A table of files, which refuses to be scanned once its path stands for other files.
//!
//! A view or a prepared statement holds the table that it was made with. Without this check, it would give the old
//! rows of a CSV file that was replaced, and miss the files that were added to a folder.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::TableType;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;

use super::catalog::Source;
use super::read::listing::{Listed, list};

#[derive(Debug)]
pub struct Snapshot {
    pub table: Arc<dyn TableProvider>,
    pub source: Source,
    pub files: Vec<Listed>,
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
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // Text that was parsed outlives its file, and any other scan fails by itself if the file is gone.
        if list(&self.source.path, self.source.options.kind).is_ok_and(|(files, _)| files != self.files) {
            return exec_err!(
                "{} has changed since the view or statement that reads it was made. Make that again",
                self.source.path.display()
            );
        }
        self.table.scan(state, projection, filters, limit).await
    }
}
