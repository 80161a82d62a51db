//! The built binary, as a user runs it.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::binary::{complaint, folder_with, names_in, outliers, printed};

fn folder_with_fares() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("Fares.csv"), "fare,note\n1,a|b\n2,\n3,\"c,d\"\n4,e\n100,<f>\n").unwrap();
    folder
}

#[test]
fn a_file_is_a_table_by_its_stem_by_a_given_name_and_by_its_path() {
    let folder = folder_with_fares();
    let cases: [(&[&str], &str); 4] =
        [(&["Fares.csv"], "Fares"), (&["Fares.csv"], "\"Fares\""), (&["t=Fares.csv"], "t"), (&[], "'Fares.csv'")];
    for (files, from) in cases {
        let sql = format!("SELECT fare FROM {from} WHERE is_outlier_iqr(fare, tail => 'upper')");
        assert_eq!(printed(folder.path(), &[files, &["-c", &sql]].concat()), "fare\n100\n", "{from}");
    }
}

#[test]
fn every_format_prints_text_and_structs() {
    let folder = folder_with_fares();
    let sql = "SELECT note, iqr_bounds(fare) OVER () AS b FROM fares LIMIT 2";
    let rows = [r#"{"note":"a|b","b":{"lower":-1.0,"upper":7.0}}"#, r#"{"note":null,"b":{"lower":-1.0,"upper":7.0}}"#];
    let rule = "+------+---------------------------+";
    for (format, expected) in [
        ("csv", "note,b\na|b,\"{lower: -1.0, upper: 7.0}\"\n,\"{lower: -1.0, upper: 7.0}\"\n".to_string()),
        ("ndjson", format!("{}\n", rows.join("\n"))),
        ("json", format!("[{}]\n", rows.join(","))),
        (
            "markdown",
            "| note | b |\n| --- | --- |\n| a\\|b | {lower: -1.0, upper: 7.0} |\n|  | {lower: -1.0, upper: 7.0} |\n"
                .into(),
        ),
        (
            "table",
            format!(
                "{rule}\n| note | b                         |\n{rule}\n| a|b  | {{lower: -1.0, upper: 7.0}} \
                 |\n|      | {{lower: -1.0, upper: 7.0}} |\n{rule}\n"
            ),
        ),
    ] {
        assert_eq!(printed(folder.path(), &["Fares.csv", "--format", format, "-c", sql]), expected);
    }
    assert_eq!(printed(folder.path(), &["Fares.csv", "-c", "SELECT fare FROM fares WHERE fare < 0"]), "fare\n");
}

#[test]
fn a_script_prints_only_results_and_stops_at_its_first_failure() {
    let folder = folder_with_fares();
    let script = "CREATE VIEW v AS SELECT * FROM fares; SELECT mad(fare) AS m FROM v;\n\n-- text\nSELECT mad(note) \
        FROM v; SELECT 2";
    fs::write(folder.path().join("script.sql"), script).unwrap();
    let output = outliers(folder.path(), &["Fares.csv", "-f", "script.sql"]);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"m\n1.0\n"[..]));
    assert!(String::from_utf8_lossy(&output.stderr).starts_with("error: line 4: mad: the column note is text"));
}

#[test]
fn failure_is_1_and_bad_usage_is_2() {
    let folder = folder_with_fares();
    let cases: [(&[&str], i32, &str); 8] = [
        (&["absent.csv", "-c", "SELECT 1"], 1, "cannot read absent.csv"),
        (&["-f", "absent.sql"], 1, "cannot read absent.sql"),
        (&["-c", "SELECT * FROM uber"], 1, "add --demo"),
        (&["Fares.csv", "Fares.csv", "-c", "SELECT 1"], 1, "two tables are named"),
        (&["Fares.csv"], 2, "give SQL with -c"),
        (&["--format", "xml", "-c", "SELECT 1"], 2, "possible values"),
        (&["--threads", "0", "-c", "SELECT 1"], 2, "--threads"),
        (&["-o", "x.doc", "-c", "SELECT 1"], 2, "must end in .parquet"),
    ];
    for (arguments, status, message) in cases {
        let output = outliers(folder.path(), arguments);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(status) && complaint.contains(message) && output.stdout.is_empty(),
            "{arguments:?}: {complaint}"
        );
    }
}

#[test]
fn sql_comes_through_a_pipe_and_a_closed_pipe_is_quiet() {
    for format in ["csv", "ndjson"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_outliers"));
        let mut child = command
            .args(["--format", format])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(b"SELECT * FROM range(1000000)").unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""));
    }
}

#[test]
fn the_demo_is_said_to_be_synthetic_has_its_dirt_and_prints_in_order() {
    let here = Path::new(".");
    let dirt = "SELECT count(*), min(fare_amount) < 0 AND max(fare_amount) > 200, max(passenger_count), \
        bool_or(pickup_latitude = 0) FROM uber";
    let output = outliers(here, &["--demo", "-c", dirt]);
    assert!(String::from_utf8_lossy(&output.stdout).ends_with("\n200000,true,208,true\n"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("synthetic"));
    assert!(outliers(here, &["--demo", "-q", "-c", "SELECT 1"]).stderr.is_empty());

    let keys = printed(
        here,
        &["--demo", "--threads", "3", "-c", "SELECT key FROM uber WHERE NOT is_outlier_iqr(fare_amount)"],
    );
    assert!(keys.lines().count() > 150_000 && keys.lines().is_sorted());
}

#[test]
fn every_script_runs_on_the_demo_table() {
    let (folder, scripts) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("sql"));
    for name in names_in(&scripts) {
        assert!(
            printed(folder.path(), &["--demo", "-f", scripts.join(&name).to_str().unwrap()]).lines().count() > 1,
            "{name}"
        );
    }
    let check = "SELECT count(*) > 190000 AND min(fare_amount) >= 2.5 AND max(fare_amount) < 500 AND \
        max(passenger_count) = 6 AND min(pickup_latitude) > 40 AS is_clean FROM uber_clean";
    assert_eq!(printed(folder.path(), &["uber_clean.parquet", "-c", check]), "is_clean\ntrue\n");
}

#[test]
fn the_sql_in_the_manual_runs_on_the_demo_table() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = names_in(&root.join("docs"))
        .into_iter()
        .filter(|name| name.ends_with(".md"))
        .map(|name| root.join("docs").join(name));
    let mut examples = 0;
    for page in pages.chain([root.join("README.md")]) {
        let (text, folder) = (fs::read_to_string(page).unwrap(), tempfile::tempdir().unwrap());
        for block in text.split("```sql\n").skip(1) {
            // A tenth of the rides, since tests are built without optimisation.
            let sql = format!(
                "CREATE OR REPLACE TABLE uber AS SELECT * FROM uber LIMIT 20000; {}",
                &block[..block.find("```").unwrap()]
            );
            assert!(!printed(folder.path(), &["--demo", "-c", &sql]).is_empty(), "{sql}");
            examples += 1;
        }
    }
    assert!(examples >= 3);
}

#[test]
fn a_script_goes_on_when_nobody_reads_its_results() {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new(env!("CARGO_BIN_EXE_outliers")));
    let sql = "SELECT * FROM range(100000); COPY (SELECT 1 AS a) TO 'a.csv'";
    let mut child = command.current_dir(&folder).args(["-q", "-c", sql]).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    assert_eq!(fs::read_to_string(folder.path().join("a.csv")).unwrap(), "a\n1\n");
}

#[test]
fn variables_are_values_and_paths_and_never_sql() {
    let folder = folder_with_fares();
    let script = "COPY (SELECT fare, $note AS note, $zip AS zip FROM $in WHERE is_outlier_iqr(fare, k = $k) AND fare \
        > $least) TO $out;
                  SELECT * FROM $out WHERE '$k' <> $zip";
    let variables = ["in=Fares.csv", "out=it's.parquet", "k=1.5", "least=-3", "zip=00501", "note='; DROP TABLE t; --"];
    let arguments: Vec<&str> =
        variables.into_iter().flat_map(|variable| ["--var", variable]).chain(["-c", script]).collect();
    assert_eq!(printed(folder.path(), &arguments), "fare,note,zip\n100,'; DROP TABLE t; --,00501\n");
    assert!(complaint(folder.path(), &["-c", "SELECT 1;\nSELECT $k"]).contains("$k on line 2 has no value"));
}

#[test]
fn fail_if_rows_stops_a_script_at_the_check_that_finds_some() {
    let folder = folder_with_fares();
    let script = |k| format!("SELECT fare FROM fares WHERE is_outlier_iqr(fare, {k}); COPY fares TO 'passed.csv'");
    let output = outliers(folder.path(), &["Fares.csv", "--fail-if-rows", "-c", &script(3)]);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"fare\n100\n"[..]));
    assert_eq!(names_in(folder.path()), ["Fares.csv"]);
    assert_eq!(printed(folder.path(), &["Fares.csv", "--fail-if-rows", "-c", &script(50)]), "fare\n");
    assert_eq!(names_in(folder.path()), ["Fares.csv", "passed.csv"]);
}

#[test]
fn a_table_function_takes_a_path_and_names_the_columns_that_it_chose() {
    let folder = folder_with_fares();
    let output = outliers(
        folder.path(),
        &["-c", "SELECT max(fare) AS m FROM clean_outliers('Fares.csv', action => 'cap', method = 'iqr')"],
    );
    assert_eq!(
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text)),
        ["m\n7\n", "Columns used: fare.\nclean_outliers changed 1 cell: 1 of fare.\n"]
    );
}

#[test]
fn a_named_window_counts_in_every_clause() {
    // The 9 lies outside the fences of its own series, and inside those of both together.
    let rows = "g,i,x\na,1,1\na,2,2\na,3,1\na,4,2\na,5,9\nb,1,8\nb,2,9\nb,3,10\nb,4,11\nb,5,12\n";
    let folder = folder_with(&[("t.csv", rows.as_bytes())]);
    for sql in [
        "SELECT g, x FROM t WHERE is_outlier_iqr(x) OVER w WINDOW w AS (PARTITION BY g)",
        "SELECT g, x FROM t WINDOW p AS (PARTITION BY g) QUALIFY is_outlier_iqr(x) OVER (p ORDER BY i ROWS 4 \
         PRECEDING)",
        "SELECT g, x FROM t QUALIFY is_outlier_iqr(x, by = g)",
        "SELECT g, x FROM t WHERE x > (iqr_bounds(x, k => 1.5) OVER (PARTITION BY g))['upper']",
        "SELECT g, max(x) AS x FROM t GROUP BY g, i HAVING is_outlier_iqr(max(x)) OVER (PARTITION BY g)",
        "SELECT g, x FROM t WINDOW w AS (PARTITION BY g) ORDER BY is_outlier_iqr(x) OVER w DESC, x LIMIT 1",
    ] {
        assert_eq!(printed(folder.path(), &["t.csv", "-c", sql]), "g,x\na,9\n", "{sql}");
    }
    let said = complaint(folder.path(), &["t.csv", "-c", "SELECT x FROM t WHERE is_outlier_iqr(x) OVER w"]);
    assert!(said.contains("there is no window w"), "{said}");
}

#[test]
fn the_row_of_a_cell_is_its_position_in_the_file() {
    let rows: String = (1..=50_000).map(|row| format!("{}\n", if row % 20_000 == 2 { 900 } else { row % 7 })).collect();
    let folder = folder_with(&[("t.csv", format!("x\n{rows}").as_bytes())]);
    let sql = "SELECT row FROM outlier_cells(t, columns = [x]) ORDER BY row";
    assert_eq!(printed(folder.path(), &["t.csv", "--threads", "3", "-c", sql]), "row\n2\n20002\n40002\n");
}

#[test]
fn an_unknown_function_gets_only_a_hint_that_fits() {
    let folder = folder_with(&[("t.csv", b"CO(GT),x\n1,1\n2,2\n3,3\n4,4\n5,100\n")]);
    for (sql, end) in [
        ("SELECT CO(GT) FROM t", "as in \"CO(GT)\""),
        ("SELECT hour(x) FROM t", "there is no function hour. Write date_part('hour', ts)"),
        ("SELECT is_outlier_iqrr(x) FROM t", "Did you mean is_outlier_iqr?"),
        ("SELECT frobnicate(x) FROM t", "SHOW FUNCTIONS lists them"),
        ("SELECT outlier_summary(x) FROM t", "as in SELECT * FROM outlier_summary(trips)"),
        ("SUMMARIZE t", "Write FROM outlier_summary(trips)"),
    ] {
        let said = complaint(folder.path(), &["t.csv", "-c", sql]);
        assert!(said.trim_end().ends_with(end), "{said}");
    }
    let run = |sql| printed(folder.path(), &["t.csv", "-c", sql]);
    assert_eq!(
        run("SHOW TABLES"),
        "table_catalog,table_schema,table_name,table_type\ndatafusion,public,t,BASE TABLE\n"
    );
    // Among five values, no z-score can pass 3.
    assert_eq!(run("SELECT x FROM t WHERE is_outlier(x, 'mad') AND NOT is_outlier(x, 'zscore')"), "x\n100\n");
}

#[test]
fn integer_overflow_is_an_error_and_all_else_is_exact() {
    let folder = folder_with(&[]);
    let table = "CREATE TABLE t (g INT, small INT, big BIGINT) AS VALUES (1, 100000, 9223372036854775807), (1, 2, 1), \
                 (1, NULL, -9223372036854775808), (2, 3, 9223372036854775807), (2, -2147483648, 9223372036854775807)";
    let script = |sql: &str| format!("{table}; {sql}");
    for (sql, expected) in [
        ("SELECT small * small FROM t", "100000 * 100000 overflows Int32. Cast to BIGINT"),
        ("SELECT g FROM t WHERE big + 1 > 0", "9223372036854775807 + 1 overflows Int64"),
        ("SELECT -small FROM t", "overflows Int32"),
        ("SELECT (SELECT max(big - 1) FROM t)", "overflows Int64"),
        ("SELECT 9223372036854775807 + 1", "overflows Int64"),
        ("SELECT is_outlier_iqr(big * 2) FROM t", "overflows Int64"),
        ("SELECT g, sum(big) FROM t GROUP BY g", "a sum overflows Int64. Cast to DECIMAL(38, 0)"),
        ("SELECT sum(big) OVER (PARTITION BY g) FROM t", "a sum overflows Int64"),
    ] {
        let said = complaint(folder.path(), &["-c", &script(sql)]);
        assert!(said.contains(expected), "{sql}: {said}");
    }
    for (sql, expected) in [
        // Only the whole sum must fit.
        ("SELECT sum(big), arrow_typeof(sum(big)) AS own FROM t WHERE g = 1", "sum(t.big),own\n0,Int64\n"),
        ("SELECT g + 1 AS a, g - 1 AS b, (g + 1) * 3 - g AS c FROM t GROUP BY g ORDER BY g", "a,b,c\n2,0,5\n3,1,7\n"),
        ("SELECT sum(g + 1) AS a, sum(g - 1) AS b, sum(DISTINCT g) AS c FROM t", "a,b,c\n12,2,3\n"),
        ("SELECT sum(g) AS a FROM t GROUP BY ROLLUP (g + 1) HAVING sum(g) > 3 ORDER BY a", "a\n4\n7\n"),
        ("SELECT max(s) AS a FROM (SELECT sum(g) OVER (ORDER BY g ROWS 1 PRECEDING) AS s FROM t)", "a\n4\n"),
        ("SELECT count(*) AS a FROM t WHERE g + 1 < (SELECT sum(g) FROM t AS u WHERE u.g = t.g + 1)", "a\n3\n"),
        ("SELECT max(s) AS a FROM (SELECT sum(DISTINCT g) OVER (ORDER BY g ROWS 1 PRECEDING) AS s FROM t)", "a\n3\n"),
        ("SELECT sum(g) FILTER (WHERE g + 1 > 2) AS a, first_value(g ORDER BY -g) AS b FROM t", "a,b\n4,2\n"),
        ("SELECT sum(g) OVER (ORDER BY -g) AS a FROM t ORDER BY a LIMIT 3", "a\n4\n4\n7\n"),
        ("SELECT count(CASE WHEN big < 5 THEN big + 1 END) AS a FROM t", "a\n2\n"),
    ] {
        assert_eq!(printed(folder.path(), &["-c", &script(sql)]), expected, "{sql}");
    }
}
