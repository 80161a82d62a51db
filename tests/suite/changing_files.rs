//! An input that changes during a query gives the old file's answer, or an error that says so.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_outliers::{Session, Target};

use crate::binary::write_parquet;
use crate::support::LAYOUTS;

fn write_table(path: &Path, first: i64) {
    let column = || Arc::new(Int64Array::from_iter_values(first..first + 1000)) as ArrayRef;
    write_parquet(path, &RecordBatch::try_from_iter([("id", column()), ("x", column())]).unwrap());
}

fn replace(path: &Path) {
    // The copy has the size and the time of the original, as one from `cp -p` or rsync may.
    let other = path.with_extension("new");
    fs::copy(path, &other).unwrap();
    File::options()
        .write(true)
        .open(&other)
        .unwrap()
        .set_modified(path.metadata().unwrap().modified().unwrap())
        .unwrap();
    fs::rename(other, path).unwrap();
}

const CHANGES: [fn(&Path); 4] = [
    replace,
    |path| File::options().write(true).open(path).unwrap().set_len(100).unwrap(),
    |path| write_table(path, 1 << 40),
    |path| fs::remove_file(path).unwrap(),
];

/// Changes the file after the query is planned, and gives the error of running it.
async fn error_after(change: fn(&Path), path: &Path, ctx: &SessionContext, sql: &str) -> String {
    let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    change(path);
    collect(plan, ctx.task_ctx()).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_session_notices_any_change_of_a_file_that_it_scans() {
    for (change, name) in CHANGES.into_iter().flat_map(|change| [(change, "t.parquet"), (change, "t.arrow")]) {
        let (folder, session) = (tempfile::tempdir().unwrap(), Session::new().unwrap());
        let path = folder.path().join(name);
        let rows = session.sql("SELECT value AS id, value AS x FROM range(1000)").await.unwrap();
        session.write(rows, &Target::file(&path).unwrap()).await.unwrap();
        session.add_table("t", &path).unwrap();
        let said = error_after(change, &path, session.context(), "SELECT sum(x) FROM t").await;
        assert!(said.contains(&format!("{name} changed while it was read")), "{said}");
    }
}

#[tokio::test]
async fn so_does_a_fit_in_an_application_s_own_session() {
    for change in CHANGES {
        let (folder, ctx) = (tempfile::tempdir().unwrap(), LAYOUTS[2].session());
        let path = folder.path().join("t.parquet");
        write_table(&path, 0);
        ctx.register_parquet("t", path.to_str().unwrap(), Default::default()).await.unwrap();
        let said = error_after(change, &path, &ctx, "SELECT id FROM t WHERE is_outlier_iqr(x)").await;
        assert!(said.contains("t.parquet changed while it was read"), "{said}");
    }
}
