//! What must hold for every rule in the catalogue, checked on each.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};

use crate::support::{LAYOUTS, PLAIN, assert_alike, flagged, floats, methods_with, run, texts};

const TREATMENTS: [&str; 3] = ["cap_outliers", "null_outliers", "impute_outliers"];

/// Each rule's name and the options under which it flags the last of `with_a_spike` alone.
fn rules() -> Vec<(String, &'static str)> {
    let options = |name: &str| match name {
        "range" => ", max = 50",
        "percentile" => ", lower = 0, upper = 0.98",
        _ => "",
    };
    methods_with("_bounds").into_iter().map(|name| (name.clone(), options(&name))).collect()
}

fn with_a_spike() -> Vec<i64> {
    (0..40).map(|row| 10 + row % 8).chain([120]).collect()
}

fn doubles(values: impl IntoIterator<Item = Option<f64>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<Float64Array>())
}

/// The flag, then each treatment, in every layout.
fn results(rule: &str, options: &str, column: &ArrayRef) -> Vec<ArrayRef> {
    let treatments = TREATMENTS.map(|name| format!("{name}(x, method = '{rule}'{options})"));
    let sql = format!("SELECT is_outlier_{rule}(x{options}), {} FROM t ORDER BY id", treatments.join(", "));
    let [first, others @ ..] = LAYOUTS.map(|layout| run(layout, &[("x", Arc::clone(column))], &sql).columns().to_vec());
    for other in others {
        other.iter().zip(&first).for_each(|(other, first)| assert_alike(other, first, &sql));
    }
    assert_eq!(first[0].null_count(), 0, "{sql}");
    first
}

#[test]
fn columns_with_nothing_to_learn_from_are_left_alone() {
    let columns = [
        doubles([]),
        doubles([Some(7.0)]),
        doubles([Some(0.1); 12]),
        doubles([None; 5]),
        doubles([Some(f64::NAN), None, Some(3.0)]),
    ];
    for (rule, options) in rules() {
        for column in &columns {
            let results = results(&rule, options, column);
            assert_eq!(flagged(&results[0]), [0; 0], "{rule} on {column:?}");
            assert!(results[1..].iter().all(|treated| texts(treated) == texts(column)), "{rule} on {column:?}");
        }
    }
}

#[test]
fn missing_values_pass_and_infinities_are_flagged_without_moving_the_fences() {
    let odd = [None, Some(f64::NAN), Some(f64::INFINITY), Some(f64::NEG_INFINITY)];
    let column = doubles(with_a_spike().into_iter().map(|value| Some(value as f64)).chain(odd));
    for (rule, options) in rules() {
        let results = results(&rule, options, &column);
        assert_eq!(flagged(&results[0]), [40, 43, 44], "{rule}");
        for treated in &results[1..] {
            assert_eq!(texts(treated)[41..43], ["NULL", "NaN"], "{rule}");
            assert!(floats(treated)[43].is_none_or(f64::is_finite), "{rule}");
        }
    }
}

#[test]
fn every_type_gives_the_same_flags_and_keeps_its_type_and_its_inliers() {
    use DataType::*;
    let numbers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32, Float64];
    let decimals = [Decimal32(5, 2), Decimal64(12, 0), Decimal128(38, 10), Decimal256(76, 38)];
    let times = [
        Date32,
        Duration(TimeUnit::Second),
        Timestamp(TimeUnit::Nanosecond, Some("+02:00".into())),
        Time64(TimeUnit::Microsecond),
    ];
    let dictionary = Dictionary(Box::new(Int8), Box::new(Int64));
    for data_type in numbers.into_iter().chain(decimals).chain(times).chain([dictionary]) {
        let column = cast(&Int64Array::from(with_a_spike()), &data_type).unwrap().slice(1, 40);
        for (rule, options) in rules().into_iter().filter(|(rule, _)| rule != "range" || !data_type.is_temporal()) {
            let results = results(&rule, options, &column);
            assert_eq!(flagged(&results[0]), [39], "{rule} on {data_type}");
            for treated in &results[1..] {
                assert_eq!(treated.data_type(), &data_type, "{rule}");
                assert_eq!(texts(treated)[..39], texts(&column)[..39], "{rule} on {data_type}");
                assert_ne!(texts(treated)[39], texts(&column)[39], "{rule} on {data_type}");
            }
        }
    }
}

#[test]
fn neither_scale_nor_offset_changes_a_flag() {
    let changes: [fn(f64) -> f64; 5] =
        [|x| x + 1.7e9, |x| x * 1e-300, |x| x * 1e300, |x| (x - 65.0) * 3e306, |x| x * 5e-324];
    for (rule, options) in rules().into_iter().filter(|(rule, _)| rule != "range") {
        for (number, change) in changes.into_iter().enumerate() {
            let column = doubles(with_a_spike().into_iter().map(|value| Some(change(value as f64))));
            assert_eq!(flagged(&results(&rule, options, &column)[0]), [40], "{rule}, change {number}");
        }
    }
}

#[test]
fn flags_agree_with_bounds_under_each_tail_and_known_limit() {
    let column = doubles(with_a_spike().into_iter().chain([-90, 45]).map(|value| Some(value as f64)));
    for (rule, options) in rules() {
        for more in ["", ", tail = 'upper'", ", tail = 'lower'", ", min = 11", ", tail = 'upper', min = 11"] {
            let bounds = format!("{rule}_bounds(x{options}{more}) OVER ()");
            let sql = format!(
                "SELECT flag, x < b['lower'] OR x > b['upper'], b['lower'] FROM (SELECT *, \
                 is_outlier_{rule}(x{options}{more}) AS flag, {bounds} AS b FROM t)"
            );
            let result = run(PLAIN, &[("x", Arc::clone(&column))], &sql);
            assert_eq!(flagged(result.column(0)), flagged(result.column(1)), "{sql}");
            let lower = floats(result.column(2))[0].unwrap();
            assert!(
                if more.contains("min") {
                    lower >= 11.0
                } else {
                    !more.contains("upper") || lower == f64::NEG_INFINITY
                },
                "{sql}"
            );
        }
    }
}
