//! `outliers report`, in a terminal and as a page.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

use crate::binary::{outliers, printed};
use crate::support::is_close;

/// Quartiles 2 and 4, so fences -1 and 7.
const FARES: &str = "Fare\n1\n2\n3\n4\n100\n";

const TAG_NAME: &str = "<img src=x onerror=console.log(1)>";
const QUOTED_NAME: &str = "it's \"%{y}\" &amp; <b>b</b>";
const GROUP_NAME: &str = "<u>g</u>";
const CELL: &str = "</script><i>%{x}</i>";
const ODD_FILE: &str = "it's &lt;.csv";

fn folder_with(file: &str, text: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), text).unwrap();
    folder
}

fn csv(header: &str, rows: impl Iterator<Item = String>) -> String {
    format!("{header}\n{}\n", rows.collect::<Vec<_>>().join("\n"))
}

/// The first column's fences are 2 and 400, and it has one outlier. The second has none.
fn folder_with_odd_names() -> TempDir {
    let header = format!("{TAG_NAME},\"{}\",{GROUP_NAME},time", QUOTED_NAME.replace('"', "\"\""));
    let row = |row: usize| {
        let (first, group) = (if row == 7 { 1000 } else { 100 + row }, if row % 2 == 1 { CELL } else { "" });
        format!("{first}.5,{}.5,{group},2024-01-01T{:02}:{:02}:00", 2 * row + row % 5, row / 60, row % 60)
    };
    folder_with(ODD_FILE, &csv(&header, (0..200).map(row)))
}

fn text_at(width: usize, folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_outliers"));
    command.current_dir(folder).env("COLUMNS", width.to_string()).arg("report").args(arguments);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Wide enough that no sentence is broken.
fn text(folder: &Path, arguments: &[&str]) -> String {
    text_at(200, folder, arguments)
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase} is not in:\n{text}");
    }
}

fn failure(folder: &Path, arguments: &[&str]) -> String {
    let output = outliers(folder, &[&["report"][..], arguments].concat());
    assert!(!output.status.success(), "{arguments:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Writes `report.html`, and gives the data that it draws.
fn page(folder: &Path, arguments: &[&str]) -> Value {
    printed(folder, &[&["report"][..], arguments, &["-o", "report.html"]].concat());
    let html = fs::read_to_string(folder.join("report.html")).unwrap();
    let (_, rest) = html.split_once(r#"<script id="data" type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn offered_sql(value: &Value, is_sql: bool) -> Vec<String> {
    match value {
        Value::String(sql) if is_sql => vec![sql.clone()],
        Value::Array(list) => list.iter().flat_map(|item| offered_sql(item, is_sql)).collect(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, item)| offered_sql(item, name.ends_with("sql"))).collect()
        }
        _ => Vec::new(),
    }
}

fn run_offered_sql(folder: &Path, data: &Value) -> usize {
    let offers = offered_sql(data, false);
    printed(folder, &["-c", &offers.join(";\n")]);
    offers.len()
}

#[test]
fn the_text_gives_counts_fences_and_plots() {
    let folder = folder_with("fares.csv", FARES);
    let text = text(folder.path(), &["fares.csv", "--method", "iqr"]);
    assert_says(
        &text,
        &[
            "5 rows, judged by the iqr rule",
            "Fare: 1 outlier (20.0%), 0 low and 1 high",
            "5 values, 0 missing. From 1 to 100, median 3. Fences -1 and 7.",
            "The mean is itself an outlier. Extreme values pull it to 22.",
            // Each of 1, 2, 3 and 4 has four cells, and stands in the third.
            "\n    ████████████████\n      ├───▒▒▒▒┃▒▒▒▒──»\n    1              4\n",
        ],
    );
    assert!(!text.contains('\x1b'), "a pipe gets no colour");
}

#[test]
fn the_text_fits_the_width_and_spells_out_control_characters() {
    let header = format!("\"red\x1b[31m\nline\",{},group", "長".repeat(70));
    let rows = (0..300).map(|row| format!("{},{row},とても長い名前のグループの番号{}", row * row, row % 3));
    let folder = folder_with("t.csv", &csv(&header, rows));
    for width in [30, 47, 80, 133] {
        let text = text_at(width, folder.path(), &["t.csv", "--by", "group"]);
        assert!(text.lines().all(|line| line.width() <= width), "{width}:\n{text}");
        assert!(!text.contains('\x1b'));
        assert_says(&text, &[r"red\u{1b}[31m\nline"]);
    }
}

#[test]
fn columns_method_and_a_query_choose_what_is_judged() {
    let folder = folder_with("fares.csv", FARES);
    // The median is 3 and the MAD 1, so the fences lie 3.5 / 0.6745 from 3.
    assert_says(&text(folder.path(), &["fares.csv", "--method", "mad"]), &["Fences -2.189 and 8.189."]);
    assert_says(&text(folder.path(), &["fares.csv", "--method", "zscore"]), &["no outliers", "Too few values"]);

    let query = r#"SELECT "Fare", 10 * "Fare" AS "Tenfold" FROM 'fares.csv'"#;
    let chosen = text(folder.path(), &["-c", query, "--columns", "TENFOLD", "--method", "iqr"]);
    assert_says(&chosen, &["Tenfold: 1 outlier", "Fences -10 and 70."]);
    assert!(!chosen.contains("Fare: "), "{chosen}");
    assert!(run_offered_sql(folder.path(), &page(folder.path(), &["-c", query])) > 0);
}

#[test]
fn what_cannot_be_reported_gets_a_message() {
    let folder = folder_with("fares.csv", FARES);
    for (arguments, phrase) in [
        (&["-c", "SELECT 'a' AS name"][..], "has no numeric column"),
        (&["-c", "SELECT 1 AS x WHERE false"][..], "has no rows"),
        (&["fares.csv", "--columns", "tip"][..], r#""tip" is not one column of the table. It has "Fare""#),
        (&["fares.csv", "--by", "zone"][..], r#""zone" is not one column"#),
        (&["fares.csv", "--pair", "fare", "-o", "r.html"][..], "needs two different columns"),
        (&["fares.csv", "--detector", "iqr", "-o", "r.html"][..], "needs one of these detectors"),
        (&["fares.csv", "--method", "lof"][..], "needs one of these methods"),
        (&["fares.csv", "--method", "it's"][..], "needs one of these methods"),
    ] {
        assert_says(&failure(folder.path(), arguments), &[phrase]);
    }
}

#[test]
fn advice_follows_the_data() {
    let row = |row: i64| {
        let (sensor, toll) = (if row % 10 == 0 { -999 } else { row / 2 }, if row % 8 == 0 { row } else { 0 });
        format!("{sensor},{toll},{},{}", 1_000_000 / (row + 1), row / 2)
    };
    let folder = folder_with("t.csv", &csv("sensor,toll,income,even", (0..400).map(row)));
    let about = |column: &str| text(folder.path(), &["t.csv", "--columns", column, "--method", "iqr"]);
    assert_says(&about("sensor"), &["-999 looks like a marker for “missing”. It occurs 40 times"]);
    assert_says(&about("toll"), &["The fences meet, so leave the column alone"]);
    assert_says(&about("income"), &["Skewed to the right", "The auto rule flags only what stands apart"]);
    assert_says(
        &text(folder.path(), &["t.csv", "--columns", "toll"]),
        &["judged by the auto rule", "toll: no outliers"],
    );

    let data = page(folder.path(), &["t.csv", "--method", "iqr"]);
    let names: Vec<&str> = items(&data["columns"]).iter().map(|column| column["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["income", "sensor", "even", "toll"], "50, 40 and no outliers, and then no measurement");
    assert_eq!(data["columns"][2]["advice"], json!([]));
    assert!(run_offered_sql(folder.path(), &data) > 0);
}

#[test]
fn the_page_has_each_rule_and_treatment_and_the_extreme_rows() {
    let folder = folder_with("fares.csv", FARES);
    let data = page(folder.path(), &["fares.csv", "--method", "iqr"]);
    for (rule, (method, flagged)) in items(&data["comparisons"][0]["rules"]).iter().zip([
        ("auto", 1),
        ("iqr", 1),
        ("mad", 1),
        ("zscore", 0),
        ("percentile", 2),
    ]) {
        assert_eq!(*rule, json!({"method": method, "flagged": flagged}));
    }
    // For whole numbers, the median 2.5 rounds to 3, and the percentiles 1.04 and 96.16 round inward.
    let expected = [("null", 10.0 / 4.0), ("cap", 17.0 / 5.0), ("impute", 13.0 / 5.0), ("winsorize", 107.0 / 5.0)];
    assert_eq!(items(&data["comparisons"][0]["treatments"]).len(), expected.len());
    for (treatment, (kind, mean)) in items(&data["comparisons"][0]["treatments"]).iter().zip(expected) {
        assert_eq!(treatment["kind"], kind);
        assert!(is_close(treatment["after"]["mean"].as_f64().unwrap(), mean, 1e-12), "{treatment}");
    }
    let cap = data["comparisons"][0]["treatments"][1]["sql"][0].as_str().unwrap();
    assert_eq!(printed(folder.path(), &["-c", cap]), "Fare\n1\n2\n3\n4\n7\n");
    assert_eq!(data["extremes"]["rows"], json!([[{"value": "100", "is_high": true, "cells": ["100"]}]]));
}

#[test]
fn one_huge_value_leaves_the_bins_to_the_others() {
    let rows = (0..100).chain([999_999_999]).map(|value| value.to_string());
    let folder = folder_with("t.csv", &csv("price", rows));
    let data = page(folder.path(), &["t.csv"]);
    let (last, others) = items(&data["columns"][0]["histogram"]["bars"]).split_last().unwrap();
    assert_eq!([&last["count"], &last["is_outlier"], &last["low"]], [&json!(1), &json!(true), &json!(999_999_999.0)]);
    assert!(others.len() >= 5);
    assert_eq!(others.iter().map(|bar| bar["count"].as_u64().unwrap()).sum::<u64>(), 100);
}

#[test]
fn awkward_numbers_are_reported() {
    let query = "SELECT CASE value WHEN 0 THEN CAST('NaN' AS DOUBLE) WHEN 1 THEN CAST('inf' AS DOUBLE) \
                   ELSE CAST(value AS DOUBLE) END AS size, \
                 CAST(value AS DECIMAL(9, 2)) AS decimals, CAST(NULL AS DOUBLE) AS nothing, 7 AS constant, \
                 CASE value WHEN 0 THEN -1.7e308 WHEN 1 THEN 1.7e308 ELSE value * 1e-9 END AS vast FROM range(50)";
    let folder = tempfile::tempdir().unwrap();
    assert_says(
        &text(folder.path(), &["-c", query]),
        &[
            "size: 1 outlier (2.0%), 0 low and 1 high\n  49 values, 1 missing. From 2 to 49",
            "decimals: no outliers\n  50 values, 0 missing. From 0 to 49, median 24.5. Fences -24.5 and 73.5.",
            "0 values, 50 missing.",
            "From 7 to 7, median 7.",
            "From -1.7e308 to 1.7e308",
        ],
    );
    assert_eq!(items(&page(folder.path(), &["-c", query])["columns"]).len(), 5);
}

#[test]
fn the_worst_groups_are_shown_and_all_are_counted() {
    // The NULL group is 1, 2, 3, 4, 100, and each of 30 others is a single row.
    let rows = [1, 2, 3, 4, 100].map(|fare| format!("{fare},")).into_iter();
    let folder = folder_with("t.csv", &csv("fare,zone", rows.chain((10..40).map(|row| format!("{row},z{row}")))));
    let arguments = ["t.csv", "--by", "ZONE", "--method", "iqr"];
    assert_says(&text(folder.path(), &arguments), &["By zone: 1 outlier in 31 groups", "the 12 worst", "NULL"]);
    let data = page(folder.path(), &arguments);
    let groups = items(&data["columns"][0]["groups"]["worst"]);
    assert_eq!(groups.len(), 31);
    assert_eq!([&groups[0]["label"], &groups[0]["summary"]["upper"]], [&json!("NULL"), &json!(7.0)]);
}

#[test]
fn the_page_neither_grows_with_the_rows_nor_depends_on_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let of = |rows: usize, order: &str| {
        let query = format!(
            "SELECT value AS x, 2 * value + value * 7919 % 101 AS y \
             FROM (SELECT value FROM range({rows}) ORDER BY value {order} LIMIT {rows})"
        );
        page(folder.path(), &["-c", &query, "--columns", "x,y"])
    };
    let (few, reversed, many) = (of(5_000, "ASC"), of(5_000, "DESC"), of(60_000, "ASC"));
    assert_eq!(items(&many["scatter"]["sample"]).len(), 2_000);
    assert!(is_close(many["scatter"]["pairs"][0]["trend"]["slope"].as_f64().unwrap(), 0.5, 1e-3));
    assert_eq!(few["scatter"]["sample"], reversed["scatter"]["sample"]);
    assert!(many.to_string().len() < few.to_string().len() * 3 / 2);
}

#[test]
fn each_of_many_columns_gets_its_own_figures() {
    // More than one query takes, and so many that they are copied. Column n is the fares plus n.
    let joined = |cell: &dyn Fn(usize) -> String| (0..70).map(cell).collect::<Vec<_>>().join(",");
    let rows = [1, 2, 3, 4, 100].into_iter().map(|fare: usize| joined(&|column| (fare + column).to_string()));
    let folder = folder_with("t.csv", &csv(&joined(&|column| format!("m{column}")), rows));
    let data = page(folder.path(), &["t.csv", "--method", "iqr"]);
    for column in 0..70_usize {
        assert_eq!(data["columns"][column]["histogram"]["bars"][0]["low"], json!(column as f64 + 1.0));
        assert_eq!(data["comparisons"][column]["treatments"][1]["after"]["max"], json!(column as f64 + 7.0));
        assert_eq!(data["comparisons"][column]["rules"][0]["flagged"], 1);
    }
}

#[test]
fn the_offered_sql_runs_whatever_the_names() {
    let folder = folder_with_odd_names();
    let data = page(folder.path(), &[ODD_FILE, "--by", GROUP_NAME, "--method", "iqr"]);
    assert_eq!(data["extremes"]["rows"][0][0]["value"], "1000.5");
    let periods = items(&data["timeline"]["plots"][0]["periods"]);
    assert_eq!((periods.len(), &periods[3]["highest_outlier"]), (100, &json!(1000.5)), "the odd minutes");
    // Five treatments, two of the whole table, the rule's rows, the detector's, and each column's groups and events.
    assert_eq!(run_offered_sql(folder.path(), &data), 13);

    let folder = folder_with("t.csv", "score,is_outlier\n1,a\n2,b\n3,c\n4,d\n100,e\n");
    assert!(run_offered_sql(folder.path(), &page(folder.path(), &["t.csv"])) > 0);
}

/// Runs a query that the page offers, and returns the cells of one column.
fn cells_of(folder: &Path, sql: &Value, column: &str) -> Vec<String> {
    let sql = format!("SELECT coalesce(CAST({column} AS VARCHAR), 'NULL') AS c FROM ({})", sql.as_str().unwrap());
    printed(folder, &["-c", &sql]).lines().skip(1).map(|cell| cell.trim_start_matches('\'').into()).collect()
}

#[test]
fn offered_treatments_change_only_markers_and_outliers_of_measurements() {
    // Without its 60 markers, `gas` is 1 to 100 and 1,000, whose quartiles are 26 and 76 and whose upper fence is 151. With
    // them, the fences would be -593.5 and 456.5. `store_id` has an outlier too, but is no measurement.
    let gas: Vec<i64> = (1..=100).chain([1000]).chain([-200; 60]).collect();
    let rows = gas.iter().enumerate().map(|(row, gas)| format!("{gas},{}", if row == 5 { 99_999 } else { row }));
    let folder = folder_with("t.csv", &csv("gas,store_id", rows));
    for arguments in [&["t.csv", "--method", "iqr"][..], &["-c", "FROM 't.csv'", "--method", "iqr"]] {
        let data = page(folder.path(), arguments);
        let with_outlier_as = |outlier: Option<&str>| {
            Vec::from_iter(
                (1..=100).map(|gas| gas.to_string()).chain(outlier.map(String::from)).chain(vec!["NULL".into(); 60]),
            )
        };
        let (treatments, whole) = (&data["comparisons"][0]["treatments"], &data["whole_table"]);
        for (sql, outlier) in [
            (&treatments[0]["sql"][0], Some("1000")),
            (&treatments[1]["sql"][0], None),
            (&treatments[1]["sql"][1], Some("NULL")),
            (&treatments[2]["sql"][0], Some("151")),
            (&treatments[3]["sql"][0], Some("51")),
            (&whole["cap_sql"], Some("151")),
            (&whole["drop_sql"], None),
        ] {
            assert_eq!(cells_of(folder.path(), sql, "gas"), with_outlier_as(outlier), "{sql}");
            assert_eq!(cells_of(folder.path(), sql, "store_id")[5], "99999", "{sql}");
        }
        let mut winsorized = with_outlier_as(Some("100"));
        winsorized[0] = "2".into();
        assert_eq!(cells_of(folder.path(), &treatments[4]["sql"][0], "gas"), winsorized);
        assert_eq!(whole["dropped_rows"], 1);
        assert!(run_offered_sql(folder.path(), &data) > 8);
    }
}

#[test]
fn a_page_holds_only_the_chosen_columns_and_the_worst_rows_of_each() {
    let row = |row: usize| {
        format!(
            "{},{},person {row},zone {}",
            if row < 9 { 9000 + row } else { row },
            if row == 50 { 999 } else { row },
            row % 2
        )
    };
    let folder = folder_with("t.csv", &csv("price,weight,name,zone", (0..200).map(row)));
    let data = page(
        folder.path(),
        &["t.csv", "--columns", "price,weight", "--by", "zone", "--pair", "price,weight", "--detector", "lof"],
    );
    assert!(!data.to_string().contains("person"));
    assert_eq!(data["extremes"]["names"], json!(["price", "weight", "zone"]));
    let values =
        |column: usize| Vec::from_iter(items(&data["extremes"]["rows"][column]).iter().map(|row| row["value"].clone()));
    assert_eq!(json!([values(0), values(1)]), json!([["9008", "9007", "9006"], ["999"]]));
    assert_eq!([&data["scatter"]["columns"], &data["scatter"]["detector"]], [&json!([1, 0]), &json!("lof")]);
}

#[test]
fn a_series_shows_its_events_and_no_time_is_left_out() {
    // A daily wave from 50 to 150, with one night as high as noon, and a last row ten years later.
    let query = "SELECT to_timestamp(3600 * CASE value WHEN 999 THEN 87600 ELSE value END) AS ts, \
        CASE value WHEN 498 THEN 150 ELSE 100 + 50 * sin(value * pi() / 12) + sin(value * value) END AS load FROM range(1000)";
    let data = page(tempfile::tempdir().unwrap().path(), &["-c", query]);
    let plot = &data["timeline"]["plots"][0];
    assert_eq!(data["columns"][0]["summary"]["outliers"], 0);
    assert_eq!([&plot["events"][0]["first"], &plot["events"][0]["kind"]], [&json!(498.0 * 3600.0), &json!("spike")]);
    assert_eq!(items(&plot["periods"]).len(), 1000);
    assert!(plot["periods"][498]["high"].as_f64().unwrap() < 70.0);
}

#[test]
fn errors_in_text_are_reported_even_without_numbers() {
    let folder = folder_with(
        "t.csv",
        &csv("town", (0..76).map(|row| if row == 7 { "birminghxm" } else { "birmingham" }.into())),
    );
    assert_says(&text(folder.path(), &["t.csv"]), &["town: 1 inconsistent cell", "'birminghxm' occurs once"]);
    let data = page(folder.path(), &["t.csv"]);
    assert_eq!(data["text_errors"]["examples"][0]["expected"], "birmingham");
    assert_eq!(run_offered_sql(folder.path(), &data), 1);
}

struct Visit {
    /// The drawn page, without its scripts.
    body: String,
    console: Vec<String>,
    requests: Vec<String>,
}

fn visit(folder: &Path) -> Visit {
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    // A request is still logged, but can reach nothing.
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND");
    // Only charts near the window are drawn.
    chromium.args(["--window-size=1200,8000", "--virtual-time-budget=10000", "--dump-dom", "--enable-logging=stderr"]);
    chromium.arg(format!("--user-data-dir={}", folder.join("profile").display()));
    chromium.arg(format!("--log-net-log={}", folder.join("network.json").display()));
    if Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n") {
        chromium.arg("--no-sandbox");
    }
    let output = chromium.arg(format!("file://{}", folder.join("report.html").display())).output().unwrap();
    let (document, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{log}");

    let network: Value = serde_json::from_slice(&fs::read(folder.join("network.json")).unwrap()).unwrap();
    // The browser's own requests have no origin.
    let is_the_pages = |details: &&Value| details["initiator"].as_str().is_some_and(|origin| origin != "not an origin");
    let details = items(&network["events"]).iter().map(|event| &event["params"]);
    Visit {
        body: document.rsplit_once("<main>").unwrap().1.to_string(),
        console: log.lines().filter(|line| line.contains(":CONSOLE")).map(String::from).collect(),
        requests: details.filter(is_the_pages).map(|details| details["url"].to_string()).collect(),
    }
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_the_charts_draw_offline_and_text_stays_text() {
    let folder = folder_with_odd_names();
    page(folder.path(), &[ODD_FILE, "--by", GROUP_NAME, "--method", "iqr"]);
    let Visit { body, console, requests } = visit(folder.path());
    assert!(console.is_empty(), "{console:?}");
    assert!(requests.is_empty(), "{requests:?}");

    // For each column a histogram, the groups and a time plot, and one pair.
    for (part, expected) in [("chart js-plotly-plot", 7), ("trace boxes", 4)] {
        assert_eq!(body.matches(&format!("class=\"{part}\"")).count(), expected, "{part}");
    }
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // Headings, the titles of axes, the labels of groups, and a cell.
    for (text, element) in [
        (TAG_NAME, "h3"),
        (QUOTED_NAME, "h3"),
        (TAG_NAME, "text"),
        (QUOTED_NAME, "text"),
        (CELL, "text"),
        (CELL, "span"),
    ] {
        assert!(body.contains(&format!(">{}</{element}>", escaped(text))), "{text} in {element}");
    }
    for part in [format!("{}</h1>", escaped(ODD_FILE)), escaped(&format!("columns = [\"{TAG_NAME}\"], action = 'cap'"))]
    {
        assert!(body.contains(&part), "{part}");
    }
}

#[test]
fn a_trend_weighs_each_point_by_its_rows() {
    // Three points with 300 rows each lie on y = x. The 30 other points, which have a row each, lie on y = 2 - x.
    let query = "SELECT CASE WHEN value < 900 THEN value % 3 ELSE (value - 900) / 15.0 END AS x, \
                   CASE WHEN value < 900 THEN value % 3 ELSE 2 - (value - 900) / 15.0 END AS y FROM range(930)";
    let data = page(tempfile::tempdir().unwrap().path(), &["-c", query, "--columns", "x,y", "--detector", "iforest"]);
    assert!(
        data["scatter"]["pairs"][0]["trend"]["correlation"].as_f64().unwrap() > 0.9,
        "{}",
        data["scatter"]["pairs"]
    );
}
