//! A write to a folder never removes what the user did not ask to replace.

use std::path::Path;

use crate::binary::{command, complaint, folder_with, outliers, printed};

fn copy(rows: &str, mode: &str) -> String {
    let options = if mode.is_empty() { String::new() } else { format!("OPTIONS (mode '{mode}')") };
    format!("COPY (SELECT * FROM (VALUES {rows}) AS t(x, month)) TO 'lake/' PARTITIONED BY (month) {options}")
}

fn no_rows(mode: &str) -> String {
    copy("(0, 0)", mode).replace(") TO", " WHERE false) TO")
}

fn lake(folder: &Path) -> String {
    printed(folder, &["lake", "-c", "SELECT * FROM lake"]).lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn folder_with_two_months() -> tempfile::TempDir {
    let folder = folder_with(&[("lake/README.md", b"mine")]);
    printed(folder.path(), &["-c", &copy("(1, 11), (2, 12)", "")]);
    folder
}

#[test]
fn each_mode_replaces_what_it_says() {
    for (sql, rows, notice) in [
        (copy("(3, 11), (4, 12), (5, 1)", ""), "5,1 3,11 4,12", "replaced month=11, month=12; added month=1."),
        (copy("(3, 12)", "replace_all"), "3,12", "replaced month=12; removed month=11."),
        (
            copy("(3, 12), (4, 1)", "replace_partitions"),
            "4,1 1,11 3,12",
            "replaced month=12; added month=1; kept month=11.",
        ),
        (
            copy("(3, 12), (4, 1)", "append"),
            "4,1 1,11 2,12 3,12",
            "appended to month=12; added month=1; kept month=11.",
        ),
        (no_rows("replace_partitions"), "1,11 2,12", "kept month=11, month=12."),
        (no_rows("append"), "1,11 2,12", "kept month=11, month=12."),
        (no_rows("replace_all"), "", "removed month=11, month=12."),
    ] {
        let folder = folder_with_two_months();
        let said = String::from_utf8(outliers(folder.path(), &["-c", &sql]).stderr).unwrap();
        assert!(said.starts_with(&format!("lake/: {notice}\n")), "{sql}: {said}");
        assert_eq!(lake(folder.path()), rows, "{sql}");
        assert!(folder.path().join("lake/README.md").exists());
    }
}

#[test]
fn a_write_that_would_lose_rows_or_spoil_the_folder_changes_nothing() {
    let folder = folder_with_two_months();
    for (sql, cause) in [
        (copy("(3, 1)", ""), "would remove month=11, month=12"),
        (no_rows(""), "would remove month=11, month=12"),
        ("COPY (SELECT 1 AS x) TO 'lake/'".into(), "would remove month=11, month=12"),
        (
            copy("(3, 1)", "append").replace("month", "day"),
            "it holds parquet by month, and the new rows are parquet by day",
        ),
        (copy("(3, 1)", "append").replace("PARTITIONED", "STORED AS CSV PARTITIONED"), "the new rows are csv by month"),
        (copy("(DATE '2024-01-01', 1)", "append"), "the new rows do not go with those that stay"),
        (copy("(1 / 0, 12)", "replace_partitions"), "Divide by zero"),
    ] {
        let said = complaint(folder.path(), &["-c", &sql]);
        assert!(said.contains(cause), "{sql}: {said}");
        assert_eq!(lake(folder.path()), "1,11 2,12");
    }
}

#[test]
fn a_folder_of_no_rows_takes_rows_later() {
    for mode in ["", "append"] {
        let folder = folder_with(&[]);
        printed(folder.path(), &["-c", &format!("{}; {}", no_rows(""), copy("(1, 12)", mode))]);
        assert_eq!(lake(folder.path()), "1,12");
    }
}

#[test]
fn appends_at_the_same_time_all_arrive() {
    let folder = folder_with_two_months();
    let append = |x| command(folder.path(), &["-q", "-c", &copy(&format!("({x}, 12)"), "append")]).spawn().unwrap();
    let writers: Vec<_> = (3..15).map(append).collect();
    assert!(writers.into_iter().all(|mut writer| writer.wait().unwrap().success()));
    assert_eq!(printed(folder.path(), &["lake", "-c", "SELECT count(*) AS n, sum(x) AS s FROM lake"]), "n,s\n14,105\n");
}

#[test]
fn rows_that_would_spoil_the_others_are_refused() {
    let folder = folder_with_two_months();
    let with_keys =
        copy("(3, 12)", "append").replace("'append'", "'append', 'execution.keep_partition_by_columns' true");
    for (sql, cause) in [(with_keys, "other columns"), (copy("(3, 12.0)", "replace_partitions"), "month=12.0")] {
        let said = complaint(folder.path(), &["-c", &sql]);
        assert!(said.contains(cause), "{sql}: {said}");
        assert_eq!(lake(folder.path()), "1,11 2,12");
    }
}

#[test]
fn no_rows_do_not_empty_a_folder_without_partitions() {
    let (folder, nothing) = (folder_with(&[]), "COPY (SELECT 1 AS x WHERE false) TO 'lake/'");
    printed(folder.path(), &["-c", &format!("{nothing}; {nothing}; COPY (SELECT 2 AS x) TO 'lake/'")]);
    assert!(complaint(folder.path(), &["-c", nothing]).contains("replace_all"));
    assert_eq!(lake(folder.path()), "2");
}

#[test]
fn a_view_does_not_miss_appended_rows() {
    let sql = format!("CREATE VIEW v AS FROM 'lake'; {}; FROM v", copy("(3, 12)", "append"));
    assert!(complaint(folder_with_two_months().path(), &["-c", &sql]).contains("has changed since the view"));
}
