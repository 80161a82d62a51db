//! Random tables against the oracles, in any row order, batch size, partition count and lowering.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::oracle;
use crate::support::{Layout, floats, is_close, layouts, run, seeded};

pub(crate) fn measurements() -> impl Strategy<Value = Option<f64>> {
    prop_oneof![
        12 => (-50.0..50.0f64).prop_map(Some),
        12 => (0..8).prop_map(|tied| Some(f64::from(tied) / 10.0)),
        2 => (-1e6..1e6f64).prop_map(Some),
        2 => select(vec![None, Some(f64::NAN), Some(f64::INFINITY), Some(f64::NEG_INFINITY)]),
    ]
}

type Row = (Option<f64>, Option<i64>, bool);

/// Keys are small, negative, huge and NULL, since each kind is numbered in its own way.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    vec(
        (measurements(), select(vec![Some(0), Some(7), Some(-1), Some(1 << 40), None]), prop::bool::weighted(0.8)),
        1..150,
    )
}

fn select_from(rows: &[Row], layout: Layout, sql: &str) -> RecordBatch {
    let columns: [(&str, ArrayRef); 4] = [
        ("x", Arc::new(rows.iter().map(|row| row.0).collect::<Float64Array>())),
        ("g", Arc::new(rows.iter().map(|row| row.1).collect::<Int64Array>())),
        ("name", Arc::new(rows.iter().map(|row| row.1.map(|key| format!("group {key}"))).collect::<StringArray>())),
        ("trusted", Arc::new(rows.iter().map(|row| Some(row.2)).collect::<arrow::array::BooleanArray>())),
    ];
    run(layout, &columns, sql)
}

/// The values that a row's call learns from, ascending.
fn population(rows: &[Row], of: &Row, by: &str, filter: &str) -> Vec<f64> {
    let peers = rows.iter().filter(|row| (by.is_empty() || row.1 == of.1) && (filter.is_empty() || row.2));
    oracle::sorted(peers.filter_map(|row| row.0).filter(|value| value.is_finite()))
}

fn groupings() -> impl Strategy<Value = &'static str> {
    select(vec!["", ", by = g", ", by = name", ", by = (name, g)"])
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn rules_and_treatments_follow_their_fences(
        rows in rows(),
        layout in layouts(),
        method in select(vec!["iqr", "percentile", "zscore", "mad", "adjbox"]),
        by in groupings(),
        filter in select(vec!["", "FILTER (WHERE trusted)"]),
    ) {
        let calls = ["is_outlier", "cap_outliers", "impute_outliers"].map(|name| format!("{name}(x, method = \
            '{method}'{by}) {filter}"));
        let result = select_from(&rows, layout, &format!("SELECT {} FROM t ORDER BY id", calls.join(", ")));
        let [flags, capped, imputed] = [0, 1, 2].map(|place| floats(result.column(place)));
        let tolerance = if ["iqr", "percentile"].contains(&method) { 0.0 } else { 1e-11 };
        for (place, row) in rows.iter().enumerate() {
            let values = population(&rows, row, by, filter);
            let x = row.0.unwrap_or(f64::NAN);
            let unfitted = (f64::NEG_INFINITY, f64::INFINITY);
            let (lower, upper) = if values.len() < 2 { unfitted } else { oracle::fences(method, &values).unwrap() };
            let is_outlier = x < lower || x > upper;
            let inliers: Vec<f64> = values.iter().copied().filter(|value| (lower..=upper).contains(value)).collect();
            prop_assert_eq!(flags[place] == Some(1.0), is_outlier, "row {}", place);
            if is_outlier && lower < upper {
                prop_assert!(is_close(capped[place].unwrap(), x.clamp(lower, upper), tolerance), "row {}", place);
                prop_assert_eq!(imputed[place], Some(if inliers.is_empty() { x } else { oracle::median(&inliers) }));
            } else {
                prop_assert_eq!(capped[place].map(f64::to_bits), row.0.map(f64::to_bits));
                prop_assert_eq!(imputed[place].map(f64::to_bits), row.0.map(f64::to_bits));
            }
        }
    }

    #[test]
    fn aggregates_match_their_definitions(
        rows in rows(),
        layout in layouts(),
        grouping in select(vec!["GROUP BY g", "GROUP BY GROUPING SETS ((g))"]),
    ) {
        let sql = format!("SELECT g, mad(x), iqr(x), medcouple(x), trimmed_mean(x, 0.2), winsorized_mean(x, 0.2) \
            FROM t {grouping}");
        let result = select_from(&rows, layout, &sql);
        for (place, key) in result.column(0).as_primitive::<Int64Type>().iter().enumerate() {
            let values = population(&rows, &(None, key, true), "by", "");
            let found: Vec<Option<f64>> = (1..6).map(|column| floats(result.column(column))[place]).collect();
            if values.is_empty() {
                prop_assert_eq!(found, vec![None; 5]);
                continue;
            }
            let expected = [
                oracle::mad(&values),
                oracle::quantile(&values, 0.75) - oracle::quantile(&values, 0.25),
                oracle::medcouple(&values),
                oracle::trimmed_mean(&values, 0.2),
                oracle::winsorized_mean(&values, 0.2),
            ];
            prop_assert!(found.iter().zip(expected).all(|(found, expected)| is_close(found.unwrap(), expected, 1e-9)), "{:?} {:?}", found, expected);
        }
    }

    #[test]
    fn esd_flags_what_rosners_procedure_rejects(rows in rows(), layout in layouts(), by in groupings(), most in 1..30usize) {
        let result = select_from(&rows, layout, &format!("SELECT is_outlier_esd(x, max_outliers = {most}{by}) FROM t \
            ORDER BY id"));
        for (row, flag) in rows.iter().zip(floats(result.column(0))) {
            let values = population(&rows, row, by, "");
            let x = row.0.unwrap_or(f64::NAN);
            let expected = values.len() >= 3 && (x.is_infinite() || oracle::esd_outliers(&values, most).contains(&x));
            prop_assert_eq!(flag == Some(1.0), expected, "{} among {:?}", x, values);
        }
    }

    /// The oracle works in four-hundredths, in which every quartile and fence is whole.
    #[test]
    fn integers_are_compared_exactly_at_any_offset(
        small in vec(prop_oneof![4 => 0..100i64, 1 => -300..300i64], 2..60),
        offset in select(vec![0, 1 << 53, i64::MAX - 300, i64::MIN + 300]),
        hundredths in 0..300i64,
        layout in layouts(),
    ) {
        let column: ArrayRef = Arc::new(small.iter().map(|value| value + offset).collect::<Int64Array>());
        let sql = format!("SELECT is_outlier_iqr(x, {}), zscore(x) FROM t ORDER BY id", hundredths as f64 / 100.0);
        let result = run(layout, &[("x", column)], &sql);
        let sorted = oracle::sorted(small.iter().map(|&value| value as f64));
        let [q1, q3] = [0.25, 0.75].map(|probability| (oracle::quantile(&sorted, probability) * 4.0) as i64);
        let inliers = 100 * q1 - hundredths * (q3 - q1)..=100 * q3 + hundredths * (q3 - q1);
        let (mean, deviation) = (oracle::mean(&sorted), oracle::deviation(&sorted).max(f64::MIN_POSITIVE));
        for ((value, flag), score) in small.iter().zip(floats(result.column(0))).zip(floats(result.column(1))) {
            prop_assert_eq!(flag == Some(1.0), !inliers.contains(&(400 * value)));
            prop_assert!(is_close(score.unwrap(), (*value as f64 - mean) / deviation, 1e-12));
        }
    }
}

/// Only a long column has a sample to bracket its ranks with.
#[test]
fn long_columns_of_every_shape_have_exact_fences() {
    const ROWS: u32 = 60_000;
    type Shape = fn(f64, f64) -> f64;
    let shapes: [(&str, Shape); 7] = [
        ("skewed", |_, uniform| -uniform.ln()),
        ("ascending", |row, _| row),
        ("descending", |row, _| -row),
        ("periodic", |row, _| row % 256.0),
        ("constant", |_, _| 0.1),
        ("mostly one value", |_, uniform| if uniform < 0.69 { 1.0 } else { (uniform * 20.0).round() }),
        ("two values", |row, _| f64::from(u8::from(row >= f64::from(ROWS) * 0.75))),
    ];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for (name, shape) in shapes {
        let values: Vec<f64> = (0..ROWS).map(|row| shape(row.into(), random.random())).collect();
        let sorted = oracle::sorted(values.iter().copied());
        let methods = ["iqr", "percentile", "mad", "zscore"];
        let bounds = methods.map(|method| format!("{method}_bounds(x)['lower'], {method}_bounds(x)['upper']"));
        let layout = Layout { batch_size: 1000, partitions: 2, lowering: "auto" };
        let result = run(
            layout,
            &[("x", Arc::new(Float64Array::from(values)))],
            &format!("SELECT {} FROM t", bounds.join(", ")),
        );
        for (place, method) in methods.into_iter().enumerate() {
            let found = [0, 1].map(|side| floats(result.column(2 * place + side))[0].unwrap());
            let (lower, upper) = oracle::fences(method, &sorted).unwrap();
            let tolerance = if place < 2 { 0.0 } else { 1e-11 };
            assert!(
                is_close(found[0], lower, tolerance) && is_close(found[1], upper, tolerance),
                "{method} on {name}: {found:?}"
            );
        }
    }
}

/// Only then is the matrix of pairs narrowed in several steps.
#[test]
fn the_medcouple_of_a_thousand_values_is_the_median_of_all_pairs() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    for (rows, steps) in [(1000, 1e12), (1001, 1e12), (1000, 10.0), (1001, 3.0)] {
        let values: Vec<f64> = (0..rows).map(|_| (-random.random::<f64>().ln() * steps).round() / steps).collect();
        let expected = oracle::medcouple(&oracle::sorted(values.iter().copied()));
        let result =
            run(crate::support::PLAIN, &[("x", Arc::new(Float64Array::from(values)))], "SELECT medcouple(x) FROM t");
        assert!(
            is_close(floats(result.column(0))[0].unwrap(), expected, 1e-14),
            "{rows} values in steps of 1 / {steps}"
        );
    }
}
