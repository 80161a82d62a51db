//! A table and queries whose answers must not depend on how much memory or how many machines there are.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};

use crate::binary::{printed, write_parquet};
use crate::support::{is_close, normal_rows};

pub(crate) const ROWS: usize = 300_000;

/// As `t.parquet`. One `zone` has most of the rows.
pub(crate) fn write_table(folder: &Path) {
    let rows = normal_rows(ROWS, 2, 8);
    let floats = |of: &dyn Fn(usize, &[f64]) -> Option<f64>| -> ArrayRef {
        Arc::new(rows.iter().enumerate().map(|(id, row)| of(id, row)).collect::<Float64Array>())
    };
    let integers =
        |of: &dyn Fn(i64) -> i64| -> ArrayRef { Arc::new(Int64Array::from_iter_values((0..ROWS as i64).map(of))) };
    let odd = [None, Some(f64::NAN), Some(f64::INFINITY)];
    let zone = |id: usize| (id % 50 != 1).then(|| format!("zone {}", if id.is_multiple_of(10) { id % 70 } else { 0 }));
    let columns = [
        ("id", integers(&|id| id)),
        ("x", floats(&|id, row| odd.get(id % 1000).copied().unwrap_or(Some(row[0].exp())))),
        ("y", floats(&|_, row| Some(row[0] + row[1]))),
        ("tied", floats(&|_, row| Some((row[1] * 2.0).round()))),
        ("same", integers(&|_| 7)),
        ("shop", integers(&|id| id * 7919 % 1000)),
        ("zone", Arc::new((0..ROWS).map(zone).collect::<StringArray>())),
    ];
    write_parquet(&folder.join("t.parquet"), &RecordBatch::try_from_iter(columns).unwrap());
}

pub(crate) const RULES: [&str; 4] = [
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_iqr(x) OR is_outlier_mad(y) OR is_outlier_zscore(tied)",
    "SELECT iqr_bounds(x), mad(y), mad(tied), iqr(same), iqr(id), iqr(-id), percentile_bounds(y), trimmed_mean(y) \
     FROM t",
    "SELECT * FROM (SELECT id, winsorize(x), cap_outliers(y), impute_outliers(x), null_outliers(y) FROM t) WHERE id \
     % 499 = 0",
    "SELECT id FROM t WHERE y > 0 AND is_outlier_mad(y, threshold = 3)",
];

pub(crate) const GROUPS: [&str; 3] = [
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_iqr(x, by = shop)",
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_mad(y, by = zone) OR is_outlier_zscore(x, by = (zone, same))",
    "SELECT zone, mad(x), iqr(y) FROM t GROUP BY zone ORDER BY zone",
];

pub(crate) const DETECTORS: [&str; 6] = [
    "SELECT count(*), sum(id) FROM t WHERE id % 4 = 0 AND is_outlier(x, zone, y > 3)",
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_iforest(x, y, contamination = 0.01, trees = 10)",
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_iforest(x, y, trees = 10, by = zone)",
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_hbos(x, y)",
    "SELECT count(*), sum(id) FROM t WHERE id % 8 = 0 AND is_outlier_ensemble(x, y, contamination = 0.01)",
    "SELECT count(*), sum(id) FROM t WHERE is_outlier_mahalanobis(tied, y)",
];

pub(crate) const TABLES: [&str; 6] = [
    "SELECT id, outlier_reason(zone) FROM (SELECT id, CASE id WHEN 77 THEN upper(zone) ELSE zone END AS zone FROM t) \
     WHERE is_outlier(zone)",
    "SELECT column_name, count(*), sum(id) FROM outlier_cells(t, keep = [id], rules = {x: {method: 'iqr', by: same}, \
     y: {max: 90}}) GROUP BY 1 ORDER BY 1",
    "SELECT count(*), count(y), max(x) FROM clean_outliers(t, action = 'drop', model = (SELECT model FROM \
     fit_outliers(t, rules = {x: {method: 'iqr'}, y: {method: 'mad', by: same, action: 'null'}})))",
    "SELECT * FROM outlier_summary(t)",
    "SELECT id, x, y FROM clean_outliers(t, action = 'cap') WHERE id % 499 = 0",
    "SELECT count(*), sum(id) FROM detect_outliers(t, columns = [x, y]) WHERE is_outlier",
];

pub(crate) const ORDERED: [&str; 6] = [
    "SELECT id, score FROM (SELECT id, modified_zscore(y) OVER (PARTITION BY shop ORDER BY id ROWS 9 PRECEDING) AS \
     score, iqr(x) OVER () AS width FROM t) WHERE score > 15 * width",
    "SELECT count(*), sum(run) FROM (SELECT episode(y > 0) OVER (PARTITION BY shop ORDER BY id) AS run FROM t)",
    "SELECT id, x_upper, outlier_reason FROM detect_outliers((SELECT * FROM t WHERE shop < 200), columns = [x], time = id, \
     by = shop) WHERE is_outlier",
    "SELECT * FROM outlier_events((SELECT * FROM t WHERE shop < 200), columns = [x], time = id, by = shop)",
    "SELECT shop, outliers, note FROM outlier_summary((SELECT * FROM t WHERE shop < 200), columns = [x], time = id, by = shop)",
    // A marker and the choice of columns are learned of all groups together.
    "SELECT count(*), sum(x), min(y) FROM clean_outliers((SELECT id, shop, x, CASE WHEN id % 4001 = 0 THEN -999 ELSE y END \
     AS y FROM t WHERE shop < 100), action = 'cap', time = id, by = shop)",
];

/// `flags` must change nothing but the last digits of means and deviations.
pub(crate) fn assert_same_answer(folder: &Path, table: &str, sql: &str, flags: &[&str]) {
    let plain = [table, "--threads", "2", "-c", sql];
    let (expected, found) = (printed(folder, &plain), printed(folder, &[&plain, flags].concat()));
    let words = |text: &str| text.split([',', '\n', ' ', '}']).map(String::from).collect::<Vec<_>>();
    assert!(expected.lines().count() > 1, "{sql}");
    assert_eq!(words(&found).len(), words(&expected).len(), "{sql}");
    for (found, expected) in words(&found).into_iter().zip(words(&expected)) {
        let numbers = found.parse().ok().zip(expected.parse().ok());
        assert!(
            found == expected || numbers.is_some_and(|(a, b)| is_close(a, b, 1e-12)),
            "{sql}: {found} for {expected}"
        );
    }
}
