//! Writing is all or nothing, keeps the order of the rows, and changes no value.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::binary::{command, complaint, folder_with, names_in, outliers, printed, write_parquet};

const FARES: (&str, &[u8]) = ("fares.csv", b"fare,zone\n1,a/b\n2,\n3,a/b\n4,7\n100,7\n");

fn read_parquet(path: &Path) -> Vec<RecordBatch> {
    ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap())
        .unwrap()
        .build()
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn what_is_written_reads_back() {
    let folder = folder_with(&[FARES]);
    let cap = "SELECT cap_outliers(fare) AS fare FROM fares";
    for name in
        ["a.parquet", "b.csv", "c.tsv", "d.json", "e.ndjson", "f.arrow", "new/g [1].parquet", "h.csv.gz", "i.json.zst"]
    {
        for arguments in [&["-c", cap, "-o", name][..], &["-c", &format!("COPY ({cap}) TO '{name}'")]] {
            assert_eq!(printed(folder.path(), &[&["fares.csv"], arguments].concat()), "");
            assert_eq!(
                printed(folder.path(), &[&format!("t={name}"), "-c", "SELECT * FROM t"]),
                "fare\n1\n2\n3\n4\n7\n",
                "{name}"
            );
        }
    }
    printed(
        folder.path(),
        &["-c", "COPY 'fares.csv' TO 'j.txt' STORED AS CSV OPTIONS (delimiter ';', has_header false)"],
    );
    assert_eq!(fs::read_to_string(folder.path().join("j.txt")).unwrap(), "1;a/b\n2;\n3;a/b\n4;7\n100;7\n");
}

#[test]
fn values_that_a_format_has_no_word_for_are_not_lost() {
    let run = |format: &str, sql: &str| printed(Path::new("."), &["--format", format, "-c", sql]);
    let odd = "SELECT 'inf'::DOUBLE AS a, ['NaN'::DOUBLE, 0.5] AS b, MAP {1: 2} AS c";
    assert_eq!(run("ndjson", odd), "{\"a\":\"Infinity\",\"b\":[\"NaN\",0.5],\"c\":\"{1: 2}\"}\n");
    // The last second that 64 bits can count.
    let far = "SELECT arrow_cast(9223372036854775807, 'Timestamp(s)') AS t";
    assert_eq!(run("csv", far), "t\n+292277026596-12-04T15:30:07\n");
}

#[test]
fn a_failed_write_leaves_the_old_output_and_nothing_new() {
    let folder = folder_with(&[("old.csv", b"precious"), ("old.parquet", b"precious")]);
    printed(folder.path(), &["-c", "COPY (SELECT 1 AS x, 1 AS k) TO 'parts' PARTITIONED BY (k)"]);
    let failing = "SELECT 1 / (value - 590000) AS x, value % 2 AS k FROM range(600000)";
    let copies = ["'old.csv'", "'old.parquet'", "'new/x.csv'", "'parts/'", "'parts' PARTITIONED BY (k)"]
        .map(|to| format!("COPY ({failing}) TO {to}"));
    for copy in copies {
        assert!(complaint(folder.path(), &["-c", &copy]).contains("Divide by zero"));
    }
    assert!(complaint(folder.path(), &["-c", failing, "-o", "old.csv"]).contains("Divide by zero"));
    assert_eq!(names_in(folder.path()), ["old.csv", "old.parquet", "parts"]);
    assert_eq!(["old.csv", "old.parquet"].map(|name| fs::read(folder.path().join(name)).unwrap()), [b"precious"; 2]);
    assert_eq!(printed(folder.path(), &["parts", "-c", "SELECT * FROM parts"]), "x,k\n1,1\n");
}

#[cfg(unix)]
#[test]
fn a_disk_that_takes_no_more_leaves_the_old_file() {
    for name in ["old.csv", "old.parquet", "old.arrow"] {
        let folder = folder_with(&[(name, b"precious")]);
        let mut limited = std::process::Command::new("sh");
        limited.current_dir(&folder).args([
            "-c",
            "trap '' XFSZ; ulimit -f 16; exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_outliers"),
        ]);
        let output = limited.args(["-c", "SELECT random() FROM range(50000)", "-o", name]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.starts_with(&format!("error: cannot write {name}")), "{said}");
        assert_eq!(
            (names_in(folder.path()), fs::read(folder.path().join(name)).unwrap()),
            (vec![name.into()], b"precious".into())
        );
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_or_killed_write_leaves_the_old_output() {
    for (target, signal) in [("old.csv", "-INT"), ("old/", "-TERM"), ("old.csv", "-KILL"), ("old/", "-KILL")] {
        let folder = tempfile::tempdir().unwrap();
        let copy = |rows: u64| format!("COPY (SELECT * FROM range({rows})) TO '{target}' STORED AS CSV");
        printed(folder.path(), &["-c", &copy(1)]);
        let mut child = command(folder.path(), &["-c", &copy(1 << 40)]).stderr(Stdio::null()).spawn().unwrap();
        let has_written = || {
            walkdir::WalkDir::new(&folder)
                .into_iter()
                .flatten()
                .any(|entry| entry.metadata().is_ok_and(|about| about.len() > 100_000))
        };
        while !has_written() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill {signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        // A shell ends its loop only if the command died of the signal.
        let number = std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap());
        assert_eq!(
            number,
            [("-INT", 2), ("-KILL", 9), ("-TERM", 15)]
                .into_iter()
                .find(|(name, _)| *name == signal)
                .map(|(_, number)| number)
        );
        assert_eq!(printed(folder.path(), &[target, "-c", "SELECT * FROM old"]), "value\n0\n");
        // What a killed process leaves, the next write removes.
        assert_eq!(names_in(folder.path()).len(), if signal == "-KILL" { 2 } else { 1 });
        printed(folder.path(), &["-c", &copy(2)]);
        assert_eq!(names_in(folder.path()), [target.trim_end_matches('/')]);
    }
}

#[test]
fn a_second_run_replaces_our_files_in_a_folder_and_no_others() {
    let folder = folder_with(&[FARES, ("out/README.txt", b"mine"), ("theirs/mine.parquet", b"mine")]);
    let run = |sql: &str| printed(folder.path(), &["fares.csv", "-c", sql]);
    run("COPY (SELECT 1 AS fare, 'gone' AS zone) TO 'out' PARTITIONED BY (zone)");
    for stored in ["CSV", "PARQUET", "PARQUET"] {
        run(&format!("COPY fares TO 'out' STORED AS {stored} PARTITIONED BY (ZONE) OPTIONS (mode 'replace_all')"));
        assert_eq!(run("SELECT * FROM 'out' ORDER BY fare").as_bytes(), FARES.1);
    }
    assert_eq!(
        names_in(&folder.path().join("out")),
        ["README.txt", "zone=7", "zone=__HIVE_DEFAULT_PARTITION__", "zone=a%2Fb"]
    );
    assert_eq!(
        run("COPY (SELECT * FROM 'out' WHERE fare > 50) TO 'out/' OPTIONS (mode 'replace_all'); SELECT * FROM 'out'"),
        "fare,zone\n100,7\n"
    );
    assert_eq!(fs::read(folder.path().join("out/README.txt")).unwrap(), b"mine");

    assert!(
        complaint(folder.path(), &["fares.csv", "-c", "COPY fares TO 'theirs/'"]).contains("it holds mine.parquet")
    );
    assert_eq!(names_in(&folder.path().join("theirs")), ["mine.parquet"]);
    let over_another = "COPY fares TO 'years/year=2023/'; COPY fares TO 'years' PARTITIONED BY (zone)";
    assert!(complaint(folder.path(), &["fares.csv", "-c", over_another]).contains("it holds year=2023"));
}

#[test]
fn what_would_not_read_back_is_not_written() {
    let folder = folder_with(&[FARES]);
    for (sql, expected) in [
        ("COPY (SELECT a.fare, b.fare FROM fares a, fares b) TO 'x.parquet'", "two columns are named fare"),
        ("COPY fares TO 'x' PARTITIONED BY (fare, zone)", "leaves none for the files"),
        ("COPY fares TO 'x.csv' OPTIONS (compression gzip)", "a name that ends in .gz"),
        ("COPY fares TO 'x.xlsm'", "a workbook is one file"),
        ("EXPLAIN ANALYZE COPY fares TO 'x.csv'", "cannot run a COPY"),
    ] {
        assert!(complaint(folder.path(), &["fares.csv", "-c", sql]).contains(expected), "{sql}");
    }
    assert_eq!(names_in(folder.path()), ["fares.csv"]);
}

#[test]
fn rows_leave_in_the_order_of_the_input() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), 600_000);
    let column = |of: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..rows).map(of))) as ArrayRef;
    let columns = [("id", column(|id| id)), ("x", column(|id| id * id % 1009)), ("g", column(|id| id % 7))];
    write_parquet(&folder.path().join("t.parquet"), &RecordBatch::try_from_iter(columns).unwrap());
    printed(folder.path(), &["-c", "COPY 't.parquet' TO 't.csv'"]);
    let queries = [
        "SELECT id, is_outlier_iqr(x) OVER (PARTITION BY g) FROM t",
        "SELECT id, x FROM clean_outliers(t, action = 'cap') WHERE NOT is_outlier_zscore(x)",
    ];
    for (input, sql) in ["t.parquet", "t.csv"].into_iter().flat_map(|input| queries.map(|sql| (input, sql))) {
        let run = |more: &[&str]| printed(folder.path(), &[&[input, "--threads", "3", "-c"], more].concat());
        run(&[sql, "-o", "out.parquet"]);
        let written = read_parquet(&folder.path().join("out.parquet"));
        assert!(
            written.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values()).copied().eq(0..rows),
            "{input}: {sql}"
        );
        assert_eq!(run(&[&format!("SELECT id FROM ({sql}) LIMIT 2 OFFSET 399999")]), "id\n399999\n400000\n");
    }
    let text = fs::read_to_string(folder.path().join("t.csv")).unwrap();
    assert!(text.lines().skip(1).map(|line| line[..line.find(',').unwrap()].parse::<i64>().unwrap()).eq(0..rows));
}

#[test]
fn untouched_columns_keep_their_types() {
    let folder = tempfile::tempdir().unwrap();
    let types = [
        "Int8",
        "UInt64",
        "Float32",
        "Decimal128(9, 2)",
        "Utf8",
        "LargeUtf8",
        "Binary",
        "Timestamp(ms, \"Asia/Tokyo\")",
        "Dictionary(Int32, Utf8)",
        "List(Int16)",
    ];
    let values: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), None, Some(3)]));
    let columns = types.map(|name| (name, arrow::compute::cast(&values, &name.parse().unwrap()).unwrap()));
    let table = RecordBatch::try_from_iter(columns).unwrap();
    write_parquet(&folder.path().join("t.parquet"), &table);
    let output = outliers(
        folder.path(),
        &["t.parquet", "-c", "SELECT * FROM clean_outliers(t, action = 'cap', columns = [int8])", "-o", "out.parquet"],
    );
    assert!(output.status.success());
    assert_eq!(read_parquet(&folder.path().join("out.parquet"))[0].columns(), table.columns());
}
