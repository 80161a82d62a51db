//! A real scheduler and two executors on loopback, against one machine.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::binary::{command, complaint, folder_with, names_in, printed};
use crate::large::{DETECTORS, GROUPS, RULES, TABLES, assert_same_answer, write_table};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

struct Cluster {
    address: String,
    /// Each with its temporary folder.
    executors: Vec<(Server, TempDir)>,
    _scheduler: Server,
    folder: TempDir,
}

fn has_files(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.path().is_file() || has_files(&entry.path()))
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "{what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Cluster {
    fn start() -> Self {
        let folder = folder_with(&[]);
        let mut scheduler = command(folder.path(), &["scheduler", "--port", "0"]);
        let mut scheduler = Server(scheduler.stdout(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(scheduler.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address = said.strip_prefix("listening on ").unwrap().to_string();
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        let executor = |_| {
            let (own, arguments) = (folder_with(&[]), ["executor", "--scheduler", &address, "--threads", "1"]);
            (Server(command(folder.path(), &arguments).env("TMPDIR", own.path()).spawn().unwrap()), own)
        };
        let executors = (0..2).map(executor).collect();
        write_table(folder.path());
        Self { address, executors, _scheduler: scheduler, folder }
    }

    fn flags(&self) -> [&str; 2] {
        ["--cluster", &self.address]
    }

    fn assert_unchanged(&self, queries: &[&str]) {
        queries.iter().for_each(|sql| assert_same_answer(self.folder.path(), "t.parquet", sql, &self.flags()));
    }

    fn arguments<'a>(&'a self, sql: &'a str) -> [&'a str; 7] {
        ["t.parquet", "--threads", "4", "--cluster", &self.address, "-c", sql]
    }
}

#[test]
fn rules_equal_one_machine_and_both_executors_work() {
    let cluster = Cluster::start();
    cluster.assert_unchanged(&RULES);
    cluster.assert_unchanged(&GROUPS);
    cluster.assert_unchanged(&[
        // Rounding gives both 0 and -0.
        "SELECT count(*), sum(id) FROM t WHERE is_outlier_iqr(y, by = tied)",
        "SELECT id, impute_outliers(y, with = 0) FROM t WHERE is_outlier_iqr(y) LIMIT 5",
        "SELECT count(*) FROM t WHERE is_outlier_iqr(log1p(x)) AND y > (SELECT mad(y) FROM t)",
        "SELECT count(*) FROM (SELECT * FROM t WHERE NOT is_outlier_iqr(x)) WHERE is_outlier_iqr(x)",
    ]);
    assert!(cluster.executors.iter().all(|(_, own)| has_files(own.path())));
}

#[test]
fn detectors_models_and_table_functions_equal_one_machine() {
    let cluster = Cluster::start();
    cluster.assert_unchanged(&DETECTORS);
    cluster.assert_unchanged(&TABLES);
    cluster.assert_unchanged(&[
        "SELECT count(*), sum(id) FROM t WHERE is_outlier(y, model = (SELECT fit_outliers(y, by = same) FROM t), by \
         = same)",
        "SELECT id FROM t ORDER BY outlier_score(y, model = (SELECT fit_outliers(y) FROM t)) DESC LIMIT 3",
        "SELECT id FROM t WHERE is_outlier(y, model = (SELECT fit_outliers(y) FROM t WHERE y < (SELECT max(y) \
         FROM t)))",
        "SELECT id FROM t WHERE is_outlier(y, model = (SELECT fit_outliers(y) FROM t)) LIMIT 3",
        "SELECT unnest([y, 2 * y]) AS u FROM t ORDER BY u LIMIT 2",
    ]);
}

#[test]
fn copy_writes_the_same_file_and_small_csv_is_sent_along() {
    let cluster = Cluster::start();
    let (folder, query) = (cluster.folder.path(), "SELECT id, cap_outliers(x) FROM t WHERE NOT is_outlier_mad(y)");
    printed(folder, &["t.parquet", "-c", &format!("COPY ({query}) TO 'one.csv'")]);
    printed(folder, &cluster.arguments(&format!("COPY ({query}) TO 'many.csv'")));
    assert!(fs::read(folder.join("one.csv")).unwrap() == fs::read(folder.join("many.csv")).unwrap());
    assert_same_answer(folder, "one.csv", "SELECT iqr_bounds(id) FROM one", &cluster.flags());

    for (sql, cause) in [
        ("COPY (SELECT lof_score(x, y) FROM t) TO 'many.csv'", "lof_score: method 'lof' holds all its rows"),
        ("SELECT zscore(x) OVER (ORDER BY id ROWS 9 PRECEDING) FROM t", "zscore: a frame holds"),
        ("SELECT count(*) FROM t WHERE y > (SELECT y FROM t WHERE id < 3)", "more than one row"),
        ("SELECT count(*) FROM t WHERE x NOT IN (SELECT y FROM t)", "NOT IN (SELECT ...)"),
        ("SELECT count(*) FROM (VALUES (1), (77)) a(v) FULL JOIN t ON v < y", "without an equality"),
        ("SELECT zscore(x) FROM t WHERE random() < 0.5", "random() may give other rows"),
    ] {
        let said = complaint(folder, &cluster.arguments(sql));
        assert!(said.contains(cause), "{said}");
    }
    assert!(fs::read(folder.join("one.csv")).unwrap() == fs::read(folder.join("many.csv")).unwrap());
    assert_eq!(names_in(folder), ["many.csv", "one.csv", "t.parquet"]);
}

#[test]
fn with_an_executor_killed_the_answer_is_right_or_an_error() {
    let mut cluster = Cluster::start();
    let (folder, sql) = (cluster.folder.path(), DETECTORS[0]);
    let mut client = command(folder, &cluster.arguments(sql));
    let mut client = client.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (executor, own) = cluster.executors.pop().unwrap();
    wait_until("the executor got no work", || has_files(own.path()));
    assert!(client.try_wait().unwrap().is_none(), "the query ended too soon");
    drop(executor);
    wait_until("the query hangs", || client.try_wait().unwrap().is_some());
    let output = client.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        assert_eq!(String::from_utf8_lossy(&output.stdout), printed(folder, &["t.parquet", "-c", sql]));
    } else {
        assert!(output.stdout.is_empty() && said.contains("did not finish the query"), "{said}");
    }
}
