//! Runs the cases in `tests/sql`, in every layout.
//!
//! Floats are compared at 9 significant digits, and other values as Arrow prints them.

use std::path::{Path, PathBuf};

use arrow::array::{ArrayRef, RecordBatch};
use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionContext;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::{LAYOUTS, floats, texts, try_query};

struct Session(SessionContext);

#[async_trait]
impl AsyncDB for Session {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, DataFusionError> {
        Ok(output(&try_query(&self.0, sql).await?))
    }

    async fn shutdown(&mut self) {}
}

pub(crate) fn output(result: &RecordBatch) -> DBOutput<DefaultColumnType> {
    let columns: Vec<Vec<String>> = result.columns().iter().map(cells).collect();
    let rows = (0..result.num_rows()).map(|row| columns.iter().map(|column| column[row].clone()).collect());
    DBOutput::Rows { types: vec![DefaultColumnType::Any; columns.len()], rows: rows.collect() }
}

pub(crate) fn case_files() -> Vec<PathBuf> {
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql").read_dir().unwrap();
    let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    files
}

fn cells(column: &ArrayRef) -> Vec<String> {
    if !column.data_type().is_floating() {
        return texts(column);
    }
    let rounded = |float: f64| {
        format!("{:?}", format!("{float:.8e}").parse::<f64>().unwrap() + 0.0).trim_end_matches(".0").to_string()
    };
    floats(column).into_iter().map(|cell| cell.map_or("NULL".into(), rounded)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_cases() {
    let mut failures = Vec::new();
    for file in case_files() {
        for layout in LAYOUTS {
            if let Err(failure) = Runner::new(|| async { Ok(Session(layout.session())) }).run_file_async(&file).await {
                failures.push(format!("{layout:?}: {failure}"));
                break;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
