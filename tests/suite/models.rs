//! Stored models: the same results as a fit, in every release, and a clear error for bad bytes.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BinaryArray, Float64Array, StringArray};
use datafusion::prelude::SessionContext;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::{
    LAYOUTS, PLAIN, assert_alike, floats, is_close, methods_with, normal_rows, query, run, run_on_rows, seeded, texts,
    try_query,
};

/// Each method of the catalogue, with the options that it cannot do without.
fn methods() -> Vec<String> {
    let with_options =
        |name: String| format!("method = '{name}'{}", if name == "range" { ", min = -2, max = 2" } else { "" });
    [methods_with("_bounds"), methods_with("_score")].concat().into_iter().map(with_options).collect()
}

fn dirty_rows() -> Vec<Vec<f64>> {
    let mut rows = normal_rows(90, 2, 7);
    (rows[0][0], rows[1][1], rows[2][0], rows[3][1]) = (14.0, -20.0, f64::NAN, f64::INFINITY);
    rows
}

fn fit(options: &str) -> Vec<u8> {
    run_on_rows(PLAIN, &dirty_rows(), &format!("SELECT fit_outliers(COLUMNS, {options}) FROM t"))
        .column(0)
        .as_binary_view()
        .value(0)
        .to_vec()
}

#[test]
fn a_stored_model_gives_what_the_fit_would() {
    for (options, by) in methods().iter().flat_map(|options| ["", ", by = (id % 2)"].map(|by| (options, by))) {
        let is_rule = methods_with("_bounds").iter().any(|rule| options.contains(&format!("'{rule}'")));
        let mut calls =
            vec![("is_outlier", "COLUMNS", ""), ("outlier_score", "COLUMNS", ""), ("outlier_reason", "COLUMNS", "")];
        if is_rule {
            calls.extend([
                ("cap_outliers", "x0", ""),
                ("null_outliers", "x1", ""),
                ("impute_outliers", "x0", ""),
                ("impute_outliers", "x1", ", with = 'mean'"),
            ]);
        }
        let pair = |(number, (name, columns, with)): (usize, &(&str, &str, &str))| {
            let model = format!("(SELECT fit_outliers({columns}, {options}{by}) FROM t)");
            format!(
                "{name}({columns}, {options}{with}{by}) AS a{number}, {name}({columns}, model = {model}{with}{by}) \
                 AS b{number}"
            )
        };
        let sql =
            format!("SELECT {} FROM t ORDER BY id", calls.iter().enumerate().map(pair).collect::<Vec<_>>().join(", "));
        let result = run_on_rows(PLAIN, &dirty_rows(), &sql);
        for (call, pair) in calls.iter().zip(result.columns().chunks(2)) {
            assert_alike(&pair[0], &pair[1], &format!("{call:?}, {options}{by}"));
        }
    }
}

#[test]
fn the_bytes_do_not_depend_on_row_order_or_threads() {
    let reversed: Vec<Vec<f64>> = dirty_rows().into_iter().rev().collect();
    for method in methods_with("_score").into_iter().chain(["mad".into()]) {
        let sql = format!("SELECT fit_outliers(COLUMNS, method = '{method}', by = (x0 > 0)) FROM t");
        assert_eq!(run_on_rows(PLAIN, &dirty_rows(), &sql), run_on_rows(LAYOUTS[1], &reversed, &sql), "{method}");
    }
}

/// `tests/fixtures/models-v1.sql` says how the file was made. It must never be made again.
#[tokio::test]
async fn models_of_format_version_1_give_what_they_gave_then() {
    let ctx = PLAIN.session();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models-v1.parquet");
    ctx.register_parquet("stored", fixture, Default::default()).await.unwrap();
    let calls =
        ["outlier_score", "is_outlier", "outlier_reason"].map(|name| format!("{name}(x, y, model = model, by = g)"));
    // That release ignored the limits in the group 7, which it never saw.
    let is_beyond_limit = "method = 'range' AND g = 7";
    let then = format!(
        "flag OR {is_beyond_limit} AS flag, CASE WHEN {is_beyond_limit} THEN 'x 200 above 50' ELSE reason END AS reason"
    );
    let result = query(&ctx, &format!("SELECT method, score, {then}, {} FROM stored", calls.join(", "))).await;
    assert_eq!(result.num_rows(), 15 * 4);
    let pairs = floats(result.column(1)).into_iter().zip(floats(result.column(4)));
    for (method, (then, now)) in texts(result.column(0)).iter().zip(pairs) {
        assert!(then == now || is_close(now.unwrap(), then.unwrap(), 1e-12), "{method}: {now:?} was {then:?}");
    }
    // A detector's expected value is not stored. It is predicted from the stored sample, in a way that may improve.
    let up_to_expected = |column: usize| {
        Vec::from_iter(
            texts(result.column(column)).iter().map(|text| text.split(" expected ").next().map(String::from)),
        )
    };
    assert_eq!([2, 3].map(up_to_expected), [5, 6].map(up_to_expected));
}

/// `tests/fixtures/models-v1-keys.sql` says how the file was made. The groups' upper fences are 6 and 106.
#[tokio::test]
async fn every_kind_of_key_finds_its_group_in_both_formats() {
    let (ctx, fixtures) = (PLAIN.session(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/"));
    ctx.register_parquet("old", format!("{fixtures}models-v1-keys.parquet"), Default::default()).await.unwrap();
    let script = std::fs::read_to_string(format!("{fixtures}models-v1-keys.sql")).unwrap();
    let (view, copy) = script.split_once("COPY").unwrap();
    query(&ctx, view).await;
    query(&ctx, &format!("CREATE TABLE new AS {}", copy.split_once(" TO ").unwrap().0)).await;
    let keys = ["day", "at", "price", "place"].map(|key| (key, key));
    for (table, (model, key)) in ["old", "new"]
        .into_iter()
        .flat_map(|table| keys.into_iter().chain([("month", "date_part('month', day)")]).map(move |key| (table, key)))
    {
        let sql = format!("SELECT cap_outliers(999, model = by_{model}, by = {key}) FROM {table} ORDER BY price");
        assert_eq!(texts(query(&ctx, &sql).await.column(0)), ["6", "106"], "{sql}");
    }
    // In a group that was never seen, the limit applies in both. Only the new format has a pooled fit, of 2.25 and 101.75.
    for (table, expected) in [("old", ["0", "999"]), ("new", ["0", "251"])] {
        let sql = format!(
            "SELECT cap_outliers(x, model = (SELECT by_place FROM {table} LIMIT 1), by = place)
             FROM (VALUES (-500, 'Bern'), (999, 'Bern')) AS v(x, place)"
        );
        assert_eq!(texts(query(&ctx, &sql).await.column(0)), expected, "{table}");
    }
}

#[test]
fn groups_are_found_by_keys_of_another_encoding() {
    let x: ArrayRef = Arc::new(Float64Array::from(vec![1.0, 2.0, 3.0, 101.0, 102.0, 103.0]));
    let g: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), Some("a"), Some("a"), None, None, None]));
    let sql = "SELECT outlier_reason(v, by = arrow_cast(g, 'Dictionary(Int8, LargeUtf8)'), model = (SELECT \
        fit_outliers(x, min = 0, by = g) FROM t))
               FROM (VALUES (100, 'a'), (100, NULL), (2, NULL), (-5, 'new')) AS new(v, g)";
    assert_eq!(
        texts(run(PLAIN, &[("x", x), ("g", g)], sql).column(0)),
        ["v 100 above 4", "NULL", "v 2 below 100", "v -5 below 0"]
    );
}

static MODELS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let few_trees = |options: &String| if options.contains("iforest") { ", trees = 3" } else { "" };
    methods().iter().map(|options| fit(&format!("{options}{}, by = (x0 > 0)", few_trees(options)))).collect()
});

fn score_with(bytes: &[u8]) -> datafusion::error::Result<arrow::array::RecordBatch> {
    let ctx: SessionContext = PLAIN.with_table(&[("m", Arc::new(BinaryArray::from_iter_values([bytes])))]);
    let sql = "SELECT outlier_reason(x0, b, model = m, by = (x0 > 0)), outlier_score(x0, b, model = m, by = (x0 > 0))
               FROM t, (VALUES (0.5, 0.5), (-30.0, NULL), (30.0, 9.0)) AS v(x0, b)";
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(try_query(&ctx, sql))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn changed_or_cut_bytes_are_refused(model in any::<Index>(), place in any::<Index>(), flip in 1..=255u8, is_cut in any::<bool>()) {
        let mut bytes = model.get(&MODELS).clone();
        let place = place.index(bytes.len());
        if is_cut { bytes.truncate(place) } else { bytes[place] ^= flip }
        let error = score_with(&bytes).unwrap_err().to_string();
        prop_assert!(["is damaged", "are no model", "has format version"].iter().any(|cause| error.contains(cause)), "{}", error);
    }

    /// The checksum is mended, so that the decoder itself meets the change.
    #[test]
    fn no_bytes_cause_a_panic(model in any::<Index>(), changes in prop::collection::vec((any::<Index>(), any::<bool>(), any::<u8>()), 1..4)) {
        let mut bytes = model.get(&MODELS).clone();
        bytes.truncate(bytes.len() - 4);
        for (place, is_early, byte) in changes {
            let place = 12 + place.index(if is_early { 100 } else { bytes.len() - 12 });
            bytes[place] = byte;
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        match score_with(&bytes) {
            Ok(result) => prop_assert_eq!(result.num_rows(), 3),
            Err(error) => prop_assert!(error.to_string().contains("model"), "{}", error),
        }
    }
}

#[test]
fn a_newer_format_is_named() {
    let mut bytes = fit("method = 'iqr'");
    bytes[8] = 3;
    assert!(
        score_with(&bytes)
            .unwrap_err()
            .to_string()
            .contains("format version 3, and this release reads up to 2. Upgrade")
    );
}
