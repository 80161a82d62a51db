//! The method `series`, on made-up series whose trend, seasons and faults are known.

use std::f64::consts::TAU;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, TimestampSecondArray};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{
    LAYOUTS, Layout, PLAIN, flagged, floats, layouts, normal_rows, rows_of, run, seeded, texts, try_query,
};

/// Monday, 1 January 2024.
const START: i64 = 1_704_067_200;
const HOURS: usize = 24 * 7 * 12;

/// A rising trend, a daily wave and lower weekends.
fn baseline(hour: usize) -> f64 {
    100.0 + hour as f64 / 100.0 + 20.0 * (TAU * hour as f64 / 24.0).sin() - if hour / 24 % 7 >= 5 { 15.0 } else { 0.0 }
}

/// The baseline with noise of deviation 1.
fn clean(seed: u64) -> Vec<f64> {
    normal_rows(HOURS, 1, seed).iter().enumerate().map(|(hour, noise)| baseline(hour) + noise[0]).collect()
}

fn hourly(values: &[f64]) -> Vec<(&'static str, ArrayRef)> {
    let times = TimestampSecondArray::from_iter_values((0..values.len() as i64).map(|hour| START + 3600 * hour));
    vec![("ts", Arc::new(times)), ("x", Arc::new(Float64Array::from(values.to_vec())))]
}

fn outliers(values: &[f64]) -> Vec<usize> {
    flagged(run(PLAIN, &hourly(values), "SELECT is_outlier(x, time = ts) FROM t").column(0))
}

#[test]
fn clean_series_with_gaps_have_few_false_alarms_and_their_seasons_are_found() {
    let gappy = "(SELECT * FROM t WHERE id % 17 <> 0 AND id NOT BETWEEN 500 AND 600)";
    for seed in 0..5 {
        let sql =
            format!("SELECT outliers * 1000 <= count, note FROM outlier_summary({gappy}, columns = [x], time = ts)");
        assert_eq!(rows_of(&run(PLAIN, &hourly(&clean(seed)), &sql)), ["true | seasons: day, week"]);
    }
}

#[test]
fn a_spike_within_the_range_of_the_series_is_flagged_explained_and_imputed() {
    let mut values = clean(1);
    values[1002] += 20.0;
    let sql = "SELECT is_outlier, outlier_reason, x_expected, x_lower, x_upper FROM detect_outliers(t, time = ts) ORDER BY id";
    for layout in LAYOUTS {
        let result = run(layout, &hourly(&values), sql);
        assert_eq!(flagged(result.column(0)), [1002]);
        assert!(texts(result.column(1))[1002].contains(" above the expected 7"));
        let [expected, lower, upper] = [2, 3, 4].map(|column| floats(result.column(column))[1002].unwrap());
        assert!(
            (expected - baseline(1002)).abs() < 1.0 && (4.0..7.0).contains(&(upper - expected)) && lower < expected
        );
    }
    let sql =
        "SELECT id, x FROM clean_outliers(t, time = ts, action = 'impute', audit = true) WHERE x_original IS NOT NULL";
    let result = run(PLAIN, &hourly(&values), sql);
    assert_eq!(texts(result.column(0)), ["1002"]);
    assert!((floats(result.column(1))[0].unwrap() - baseline(1002)).abs() < 1.0);
}

#[test]
fn events_have_their_kinds_and_a_gap_ends_one() {
    let mut values = clean(2);
    (values[200], values[400]) = (values[200] + 30.0, values[400] - 30.0);
    values[800..860].iter_mut().for_each(|value| *value += 25.0);
    (1500..1540).for_each(|hour| values[hour] += if hour % 2 == 0 { 12.0 } else { -12.0 });
    let sql = "SELECT kind FROM outlier_events((SELECT * FROM t WHERE id NOT BETWEEN 825 AND 835), time = ts)";
    let kinds = ["spike", "dip", "level shift", "level shift", "change of variance"];
    assert_eq!(rows_of(&run(PLAIN, &hourly(&values), sql)), kinds);
    let sql = "SELECT column_name, start_time, end_time, rows FROM outlier_events(t, time = ts) LIMIT 1";
    assert_eq!(rows_of(&run(PLAIN, &hourly(&values), sql)), ["x | 2024-01-09T08:00:00 | 2024-01-09T08:00:00 | 1"]);
}

#[test]
fn a_shifted_last_day_is_flagged_by_a_filter_and_by_a_stored_model() {
    let (mut values, today) = (clean(3), HOURS - 24);
    values[today..].iter_mut().for_each(|value| *value += 10.0);
    let by_filter = format!(
        "SELECT flag FROM (SELECT id, is_outlier_series(x, time = ts) FILTER (WHERE id < {today}) AS flag FROM t) WHERE id >= {today}"
    );
    let by_model = format!(
        "SELECT is_outlier FROM detect_outliers((SELECT * FROM t WHERE id >= {today}), time = ts, model = (SELECT model FROM \
         fit_outliers((SELECT * FROM t WHERE id < {today}), time = ts)))"
    );
    for sql in [by_filter, by_model] {
        assert_eq!(flagged(run(PLAIN, &hourly(&values), &sql).column(0)).len(), 24, "{sql}");
    }
}

#[test]
fn the_day_follows_the_local_clock_across_its_change() {
    // Berlin's clocks go forward at 01:00 UTC on 31 March 2024. The shop opens from 9 to 17 by those clocks.
    let (count, change) = (24 * 140, 24 * 90 + 1);
    let is_open = |hour: usize| (9..17).contains(&((hour + if hour < change { 1 } else { 2 }) % 24));
    let values = Vec::from_iter(
        normal_rows(count, 1, 4)
            .iter()
            .enumerate()
            .map(|(hour, noise)| noise[0] + if is_open(hour) { 80.0 } else { 30.0 }),
    );
    let sql = "SELECT is_outlier_series(x, time = arrow_cast(arrow_cast(ts, 'Int64'), 'Timestamp(Second, Some(\"Europe/Berlin\"))')), \
               series_bounds(x, time = arrow_cast(arrow_cast(ts, 'Int64'), 'Timestamp(Second, Some(\"Europe/Berlin\"))'))['upper'] - x < 12 FROM t";
    let result = run(PLAIN, &hourly(&values), sql);
    assert_eq!((flagged(result.column(0)).len(), flagged(result.column(1)).len()), (0, count));
}

#[test]
fn other_periods_are_found_or_given() {
    let values = Vec::from_iter(
        normal_rows(1500, 1, 5).iter().enumerate().map(|(row, noise)| noise[0] + 9.0 * (TAU * row as f64 / 37.0).sin()),
    );
    for (options, note) in [
        ("time = id", "seasons: 37"),
        ("time = id, period = 74", "seasons: 74"),
        ("time = ts, period = '37 hours'", "seasons: 1 d 13 h"),
    ] {
        let sql = format!("SELECT note FROM outlier_summary(t, columns = [x], {options})");
        assert_eq!(rows_of(&run(PLAIN, &hourly(&values), &sql)), [note]);
    }
}

#[test]
fn flat_coarse_and_short_series_have_no_false_alarms() {
    let mut coarse = Vec::from_iter((0..1000).map(|hour| if hour % 97 < 3 { 20.1 } else { 20.0 }));
    for values in [&coarse[..], &[7.0; 50], &[0.0; 50], &[1.0], &[1.0, 9.0], &[3.0, 5.0, 4.0, 6.0, 5.0]] {
        assert_eq!(outliers(values), [0; 0]);
    }
    coarse[500] = 25.0;
    assert_eq!(outliers(&coarse), [500]);
}

#[test]
fn a_gap_in_time_ends_an_episode() {
    let runs = "SELECT episode(x > 0) OVER (ORDER BY ts) AS run OTHERS FROM t WHERE id NOT BETWEEN 4 AND 7 ORDER BY id";
    for (layout, others) in
        LAYOUTS.into_iter().flat_map(|layout| [(layout, ""), (layout, ", lag(x) OVER (ORDER BY ts)")])
    {
        let result = run(layout, &hourly(&[1.0; 11]), &runs.replace("OTHERS", others));
        assert_eq!(texts(result.column(0)), ["1", "1", "1", "1", "2", "2", "2"]);
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_by_name() {
    let ctx = PLAIN.with_table(&hourly(&clean(1)[..100]));
    let model = "model = (SELECT fit_outliers(x, time = ts) FROM t)";
    for (query, problem) in [
        ("SELECT series_score(x) FROM t", "needs the time of each row"),
        ("SELECT * FROM outlier_events(t)", "needs the time of each row"),
        ("SELECT is_outlier_iqr(x, time = ts) FROM t", "unknown option time"),
        ("SELECT series_score(x, time = ts::TEXT) FROM t", "time is Utf8"),
        ("SELECT series_score(x, time = ts, period = 24) FROM t", "has no unit"),
        ("SELECT series_score(x, time = id, period = '1 day') FROM t", "time holds numbers"),
        ("SELECT series_score(x, time = ts) OVER (ORDER BY ts) FROM t", "cannot use ORDER BY"),
        ("SELECT impute_outliers(x, time = ts, with = 'mean') FROM t", "takes no with"),
        ("SELECT * FROM detect_outliers(t, time = ts, rules = {x: {min: 0}})", "rules cannot be given with time"),
        (&format!("SELECT is_outlier(x, {model}) FROM t"), "the model is of a time series"),
        (&format!("SELECT is_outlier(x, time = id, {model}) FROM t"), "but time holds numbers"),
        (&format!("SELECT is_outlier(x, time = ts, by = id, {model}) FROM t"), "fitted with no by"),
        ("SELECT is_outlier(x, time = ts, model = (SELECT fit_outliers(x) FROM t)) FROM t", "takes no time"),
    ] {
        let error = try_query(&ctx, query).await.unwrap_err().to_string();
        assert!(error.contains(problem), "{query}: {error}");
    }
}

fn judged(layout: Layout, rows: &[(Option<i64>, Option<f64>)]) -> RecordBatch {
    let times = Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.0)));
    let values = Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.1)));
    let sql = "SELECT is_outlier, outlier_score > 5, x < x_lower OR x > x_upper, x_lower, outlier_score FROM \
               detect_outliers(t, columns = [x], time = at) ORDER BY at, x, outlier_score";
    run(layout, &[("at", times), ("x", values)], sql)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn flags_scores_and_bounds_agree_in_any_order_of_untidy_rows(
        rows in vec((
            prop_oneof![20 => (0..150i64).prop_map(Some), 1 => Just(None), 1 => Just(Some(i64::MAX))],
            prop_oneof![30 => (0.0..9.0).prop_map(Some), 1 => Just(None), 1 => Just(Some(1e300)), 1 => Just(Some(f64::INFINITY))],
        ), 1..200),
        layout in layouts(),
    ) {
        let (result, reversed) = (judged(PLAIN, &rows), Vec::from_iter(rows.iter().rev().copied()));
        prop_assert_eq!(rows_of(&judged(layout, &reversed)), rows_of(&result));
        let flags = flagged(result.column(0));
        prop_assert_eq!(&flagged(result.column(1)), &flags);
        prop_assert!(flagged(result.column(2)).iter().all(|row| flags.contains(row)));
        prop_assert!(floats(result.column(3)).into_iter().flatten().all(|lower| lower >= 0.0));
    }
}
