//! Work under a memory limit that the rows do not fit in.

use std::process::Command;

use tempfile::TempDir;

use crate::binary::{complaint, folder_with, names_in, printed};
use crate::large::{DETECTORS, GROUPS, ORDERED, RULES, TABLES, assert_same_answer, write_table};

/// Less than one column of the table.
const TINY: [&str; 2] = ["--memory-limit", "2M"];
/// Its batches are kept, since a second reading might give other rows.
const READ_ONCE: &str = "SELECT id, zone FROM (SELECT * FROM t WHERE random() < 2) WHERE is_outlier_mad(y, by = shop)";

fn table() -> TempDir {
    let folder = folder_with(&[]);
    write_table(folder.path());
    folder
}

fn assert_unchanged(queries: &[&str]) {
    let folder = table();
    queries.iter().for_each(|sql| assert_same_answer(folder.path(), "t.parquet", sql, &TINY));
}

#[test]
fn rules_give_the_unlimited_answers() {
    assert_unchanged(&RULES);
}

#[test]
fn many_groups_and_one_huge_group_give_the_unlimited_answers() {
    assert_unchanged(&GROUPS);
}

#[test]
fn detectors_give_the_unlimited_answers() {
    assert_unchanged(&DETECTORS);
}

#[test]
fn table_functions_give_the_unlimited_answers() {
    assert_unchanged(&TABLES);
}

#[test]
fn frames_and_series_need_only_one_group_in_memory() {
    assert_unchanged(&ORDERED);
}

#[test]
fn a_series_that_does_not_fit_says_what_it_needs() {
    let sql = "SELECT count(*) FROM t WHERE is_outlier_series(y, time = id, by = same)";
    let said = complaint(table().path(), &[&["t.parquet", "-c", sql], &TINY[..]].concat());
    assert!(said.contains("one group has 300000 rows"), "{said}");
}

#[test]
fn rows_that_are_read_once_go_to_disk_and_keep_their_order() {
    assert_unchanged(&[READ_ONCE]);
}

#[test]
fn csv_gives_the_unlimited_answers() {
    let folder = table();
    printed(folder.path(), &["t.parquet", "-c", "SELECT * FROM t", "-o", "t.csv"]);
    [RULES[0], GROUPS[1]].iter().for_each(|sql| assert_same_answer(folder.path(), "t.csv", sql, &TINY));
}

#[test]
fn a_method_that_holds_its_columns_says_what_it_needs() {
    let sql = "SELECT count(*) FROM t WHERE is_outlier_lof(x, y)";
    let said = complaint(table().path(), &[&["t.parquet", "-c", sql], &TINY[..]].concat());
    for part in ["method 'lof' holds its columns", "needs about", " MB", "--memory-limit"] {
        assert!(said.contains(part), "{said}");
    }
}

#[cfg(unix)]
#[test]
fn spill_files_are_gone_after_success_and_after_a_full_disk() {
    let (folder, spills) = (table(), folder_with(&[]));
    for (most_blocks, succeeds) in [("unlimited", true), ("64", false)] {
        let output = Command::new("sh")
            .args(["-c", &format!("trap '' XFSZ; ulimit -f {most_blocks}; exec \"$@\""), "sh"])
            .args([env!("CARGO_BIN_EXE_outliers"), "t.parquet", "-c", READ_ONCE, TINY[0], TINY[1]])
            .current_dir(folder.path())
            .env("TMPDIR", spills.path())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), succeeds, "{said}");
        assert!(succeeds || (said.contains("File too large") && said.contains("TMPDIR")), "{said}");
        assert_eq!(names_in(spills.path()), [""; 0]);
    }
}

#[test]
fn a_long_json_array_is_read_in_blocks() {
    // The texts hold what a split could mistake for the end of a record.
    let record = |id: usize| format!(r#"{{"id":{id},"text":"\\\"}},{{[","inner":[{{"a":1}},{{"a":2}}]}}"#);
    let records = Vec::from_iter((0..60_000).map(record)).join(",");
    let (whole, broken) = (format!("[{records}]"), format!("[{records},{{\"id\":?}}]"));
    let folder = folder_with(&[("t.json", whole.as_bytes()), ("broken.json", broken.as_bytes())]);
    let sql = "SELECT sum(id) AS s, count(DISTINCT text) AS texts, sum(inner[2]['a']) AS a FROM 't.json'"
        .replace("inner", "\"inner\"");
    assert_eq!(printed(folder.path(), &["-c", &sql]), "s,texts,a\n1799970000,1,120000\n");
    let said = complaint(folder.path(), &["-c", "FROM 'broken.json'"]);
    assert!(said.contains(&format!("line 1 column {}", broken.find('?').unwrap() + 1)), "{said}");
}

#[test]
fn a_wide_table_is_written_a_few_columns_at_a_time() {
    let cell = |column: usize| {
        format!(
            "{} AS c{column}",
            if column.is_multiple_of(2) { format!("value + {column}") } else { format!("'a' || (value % {column})") }
        )
    };
    let (folder, query) =
        (folder_with(&[]), format!("SELECT {} FROM range(250)", Vec::from_iter((0..300).map(cell)).join(", ")));
    let sql = format!("COPY ({query}) TO 't.parquet' OPTIONS (max_row_group_size 100); FROM 't.parquet'");
    assert!(printed(folder.path(), &["-c", &sql]) == printed(folder.path(), &["-c", &query]));
}

#[test]
fn the_rows_of_many_partitions_wait_on_disk_and_keep_their_order() {
    let (folder, rows) =
        (folder_with(&[]), "SELECT value AS id, repeat('x', 400) AS text, value % 300 AS k FROM range(100000)");
    printed(folder.path(), &["-c", &format!("COPY ({rows}) TO 'out' PARTITIONED BY (k)"), TINY[0], TINY[1]]);
    let ids = (0..300).flat_map(|key| (key..100_000).step_by(300)).map(|id| format!("{id}\n"));
    assert!(printed(folder.path(), &["-c", "SELECT id FROM 'out'"]) == format!("id\n{}", String::from_iter(ids)));
    (0..300).for_each(|key| assert_eq!(names_in(&folder.path().join(format!("out/k={key}"))).len(), 1));
}
