//! Errors in text columns and cells that contradict their row, planted in a made-up table.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion_outliers::{Action, Method, Model, Options};

use crate::support::{LAYOUTS, PLAIN, rows_of, run, texts, try_query};

const ROWS: usize = 600;

/// Twelve towns, each with its postcode, its county and its state. Half of the patients are old, and none of those is
/// pregnant. Names are unique, and every row from 100 on is right.
fn patients() -> Vec<(&'static str, ArrayRef)> {
    const TOWNS: [&str; 12] = [
        "birmingham",
        "montgomery",
        "huntsville",
        "tuscaloosa",
        "anchorage",
        "fairbanks",
        "ketchikan",
        "wasilla",
        "phoenix",
        "flagstaff",
        "scottsdale",
        "prescott",
    ];
    let text = |of: &dyn Fn(usize) -> String, wrong: &[(usize, &str)]| -> ArrayRef {
        let cell = |row: usize| {
            wrong.iter().find(|(own, _)| *own == row).map_or_else(|| of(row), |(_, text)| text.to_string())
        };
        Arc::new(StringArray::from_iter_values((0..ROWS).map(cell)))
    };
    let is_pregnant = |row: usize| row.is_multiple_of(7) || row == 60;
    let age =
        |row: usize| if row == 60 { 75 } else { (20 + if is_pregnant(row) { row % 19 } else { row * 11 % 67 }) as i64 };
    vec![
        ("name", text(&|row| format!("patient {}", row * 37), &[])),
        ("town", text(&|row| TOWNS[row % 12].into(), &[(12, "birminghxm"), (13, "Montgomery ")])),
        ("zip", text(&|row| (35000 + row % 12 * 413).to_string(), &[(24, "3500x")])),
        ("county", text(&|row| format!("county {}", TOWNS[row % 12]), &[])),
        ("state", text(&|row| ["al", "ak", "az"][row % 12 / 4].into(), &[(36, "ak")])),
        ("ounces", text(&|row| format!("{}.5", row % 41), &[(40, "12.0 OZ.")])),
        ("seen", text(&|row| format!("{}/3/2024", 1 + row % 29), &[(50, "31/2/2024")])),
        ("pregnant", Arc::new(BooleanArray::from_iter((0..ROWS).map(is_pregnant)))),
        ("age", Arc::new(Int64Array::from_iter_values((0..ROWS).map(age)))),
    ]
}

fn answer(sql: &str) -> Vec<String> {
    rows_of(&run(PLAIN, &patients(), sql))
}

#[test]
fn each_kind_of_error_is_found_and_nothing_else_in_any_order() {
    let expected = [
        "12 | spelling | town 'birminghxm' occurs once, and 'birmingham' 49 times | birmingham",
        "13 | spelling | town 'Montgomery ' occurs once, and 'montgomery' 49 times | montgomery",
        "24 | shape | zip '3500x' is not 5 digits, as 99% are | 35000",
        "36 | contradiction | state 'ak', where 49 of 50 rows with this county have 'al' | al",
        "40 | not a number | ounces '12.0 OZ.' is not a number | 12.0",
        "50 | not a date | seen '31/2/2024' is not a date like '1/3/2024' | NULL",
        "60 | extreme in its group | age 75, where rows with pregnant = true are at most 38 | NULL",
    ];
    for (layout, table) in LAYOUTS.into_iter().zip(["t", "t", "(SELECT * FROM t ORDER BY id DESC LIMIT 999)"]) {
        let sql = format!("SELECT id, kind, reason, expected FROM outlier_cells({table}, keep = [id]) ORDER BY id");
        assert_eq!(rows_of(&run(layout, &patients(), &sql)), expected);
    }
    assert_eq!(answer("SELECT count(*) FROM outlier_cells((SELECT * FROM t WHERE id >= 100))"), ["0"]);
}

#[test]
fn the_summary_counts_them() {
    let sql = "SELECT column_name, count, outliers, inconsistent FROM outlier_summary(t, columns = [name, town, pregnant, age])";
    assert_eq!(
        answer(sql),
        ["name | 600 | 0 | 0", "town | 600 | 2 | 2", "pregnant | 600 | 0 | 0", "age | 600 | 0 | 1"]
    );
    let sql = "SELECT sum(outliers) FROM outlier_summary(t, by = pregnant) WHERE column_name = 'town'";
    assert_eq!(answer(sql), ["2"]);
}

#[test]
fn the_row_functions_take_one_text_column() {
    let sql = "SELECT id, outlier_score(town) > 1, null_outliers(town), impute_outliers(town) FROM (SELECT * FROM t) QUALIFY \
               is_outlier(town) OVER () ORDER BY id";
    // With no other column to confirm it, a lone typo could be a real word, as Iceland is among Irelands.
    assert_eq!(answer(sql), ["12 | true | NULL | birminghxm", "13 | true | NULL | montgomery"]);
}

#[test]
fn text_is_changed_only_if_it_is_named_and_imputed_only_beyond_doubt() {
    assert_eq!(answer("SELECT count(*) FROM clean_outliers(t, action = 'drop')"), ["600"]);
    let columns = "columns = [town, zip, county, state, seen]";
    assert_eq!(answer(&format!("SELECT count(*) FROM clean_outliers(t, {columns}, action = 'drop')")), ["595"]);
    let sql = format!(
        "SELECT count(town), count(state), count(seen), count(ounces) FROM clean_outliers(t, {columns}, action = 'null')"
    );
    assert_eq!(answer(&sql), ["598 | 599 | 599 | 600"]);
    let sql = format!(
        "SELECT town, town_original, state, state_original, seen, seen_original FROM clean_outliers(t, {columns}, action = \
         'impute', audit = true) WHERE id IN (12, 36, 50) ORDER BY id"
    );
    let expected = [
        "birmingham | birminghxm | al | NULL | 13/3/2024 | NULL",
        "birmingham | NULL | al | ak | 8/3/2024 | NULL",
        "huntsville | NULL | al | NULL | 31/2/2024 | NULL",
    ];
    assert_eq!(answer(&sql), expected);
}

#[test]
fn a_stored_model_judges_values_that_it_has_not_seen() {
    let sql = "SELECT outlier_reason FROM detect_outliers((SELECT unnest(['phoenix', 'flagstaf', 'tucson', 'wasilla']) AS town, \
               unnest([30, 30, 30, 900]) AS age), model = (SELECT model FROM fit_outliers(t, columns = [town, age])))";
    let reasons = answer(sql);
    assert_eq!(reasons[..3], ["NULL", "town 'flagstaf' occurs once, and 'flagstaff' 50 times", "NULL"]);
    assert!(reasons[3].starts_with("age 900 above"), "{reasons:?}");
}

#[test]
fn a_model_in_rust_keeps_the_types_of_the_columns_that_it_imputes() {
    let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    let columns = patients().into_iter().take(5).map(|(name, column)| (name, cast(&column, &dictionary).unwrap()));
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let model =
        Model::fit([&batch], &["town", "zip", "county", "state"], Options::new().method(Method::Consistency)).unwrap();
    let cleaned = Model::from_bytes(model.as_bytes()).unwrap().treat(&batch, Action::Impute).unwrap();
    assert_eq!((cleaned.schema(), texts(cleaned.column(4))[36].as_str()), (batch.schema(), "al"));
}

#[tokio::test]
async fn what_text_cannot_take_is_refused_by_name() {
    let ctx = PLAIN.with_table(&patients());
    for (query, problem) in [
        ("SELECT * FROM clean_outliers(t, columns = [town, age], action = 'cap')", "text has no fences"),
        (
            "SELECT * FROM clean_outliers(t, columns = [town], action = 'impute', with = 'mean')",
            "with is only for numbers",
        ),
        ("SELECT * FROM outlier_cells(t, columns = [town], method = 'iqr')", "the column town is text"),
        ("SELECT is_outlier(town, k = 3) FROM t", "not an option of method 'consistency'"),
        ("SELECT consistency_score(town, id::DATE) FROM t", "holds times"),
    ] {
        let error = try_query(&ctx, query).await.unwrap_err().to_string();
        assert!(error.contains(problem), "{query}: {error}");
    }
}
