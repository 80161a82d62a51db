//! Columns of text and booleans in the ensemble and the forest.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::support::{LAYOUTS, PLAIN, flagged, floats, run, texts, try_query, uniform_rows};

const ROWS: usize = 600;

/// Only row 7 pays by barter, and only row 9 is refunded. Every name is unique.
fn rides() -> Vec<(&'static str, ArrayRef)> {
    let payment = |row: usize| [Some("card"), Some("cash"), Some("card"), None, Some("app")][row % 5];
    vec![
        ("fare", Arc::new(Float64Array::from_iter_values(uniform_rows(ROWS, 1, 3).iter().map(|row| 20.0 + row[0])))),
        (
            "payment",
            Arc::new(StringArray::from_iter((0..ROWS).map(|row| if row == 7 { Some("barter") } else { payment(row) }))),
        ),
        ("refunded", Arc::new(BooleanArray::from_iter((0..ROWS).map(|row| row == 9)))),
        ("name", Arc::new(StringArray::from_iter_values((0..ROWS).map(|row| format!("rider {row}"))))),
    ]
}

#[test]
fn a_category_that_occurs_once_is_flagged_and_named_but_unique_names_are_not() {
    let sql = "SELECT is_outlier(fare, payment, refunded, name), outlier_reason(fare, payment, refunded, name) FROM t ORDER BY id";
    for layout in LAYOUTS {
        let result = run(layout, &rides(), sql);
        let reasons = texts(result.column(1));
        assert_eq!(flagged(result.column(0)), [7, 9]);
        assert_eq!(reasons[7], "payment 'barter' is rare with the other values");
        assert_eq!(reasons[9], "refunded true is rare with the other values");
    }
}

#[test]
fn the_encoding_of_the_text_changes_no_score() {
    let dictionary = DataType::Dictionary(Box::new(DataType::Int16), Box::new(DataType::Utf8));
    let sql = "SELECT iforest_score(fare, payment), ensemble_score(payment, refunded) FROM t";
    let plain = run(PLAIN, &rides(), sql);
    for data_type in [DataType::Utf8View, DataType::LargeUtf8, dictionary] {
        let mut columns = rides();
        columns[1].1 = cast(&columns[1].1, &data_type).unwrap();
        assert_eq!(run(PLAIN, &columns, sql), plain);
    }
}

#[test]
fn a_stored_model_takes_an_unseen_category_as_rare() {
    for method in ["ensemble", "iforest"] {
        let sql = format!(
            "SELECT is_outlier, outlier_score FROM detect_outliers((SELECT 20.5 AS fare, unnest(['card', 'barter', 'shells']) \
             AS payment), model = (SELECT fit_outliers(fare, payment, method = '{method}') FROM t))"
        );
        let result = run(PLAIN, &rides(), &sql);
        let scores = floats(result.column(1));
        assert_eq!(flagged(result.column(0)), [1, 2], "{method}");
        assert!(scores[0] < scores[1] && scores[1] == scores[2], "{method}: {scores:?}");
    }
}

#[tokio::test]
async fn other_methods_and_other_types_are_refused() {
    let ctx = PLAIN.with_table(&rides());
    for (call, problem) in [
        ("is_outlier_lof(fare, payment)", "the column payment is text"),
        ("is_outlier(fare, payment, method = 'knn')", "the column payment is text"),
        (
            "is_outlier(fare, id, model = (SELECT fit_outliers(fare, payment) FROM t))",
            "holds text, but id holds numbers",
        ),
    ] {
        let error = try_query(&ctx, &format!("SELECT {call} FROM t")).await.unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}
