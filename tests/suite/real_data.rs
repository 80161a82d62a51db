//! Public data sets, against answers computed with pandas, SciPy and scikit-learn or certified by NIST.
//!
//! The files are not part of the project. To run these tests, name their folder:
//! `OUTLIERS_DATA=folder cargo test -- --ignored`.

use std::path::PathBuf;

use crate::support::{is_close, printed};

pub fn folder() -> PathBuf {
    std::env::var_os("OUTLIERS_DATA").expect("OUTLIERS_DATA names the folder of the data sets").into()
}

/// The numbers that `sql` gives for the file as the table `t`.
pub fn numbers(file: &str, sql: &str) -> Vec<f64> {
    let result = printed(&folder(), &[&format!("t={file}"), "-c", sql]);
    result.lines().skip(1).flat_map(|line| line.split(',')).map(|cell| cell.parse().unwrap()).collect()
}

pub fn counts(file: &str, conditions: &[&str]) -> Vec<usize> {
    let counts: Vec<String> =
        conditions.iter().map(|condition| format!("count(*) FILTER (WHERE {condition})")).collect();
    numbers(file, &format!("SELECT {} FROM t", counts.join(", "))).into_iter().map(|count| count as usize).collect()
}

fn counts_by_iqr_zscore_and_mad(file: &str, column: &str) -> Vec<usize> {
    let conditions = ["iqr", "zscore", "mad"].map(|method| format!("is_outlier_{method}({column})"));
    counts(file, &conditions.each_ref().map(String::as_str))
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let all_close = found.iter().zip(expected).all(|(&found, &expected)| is_close(found, expected, tolerance));
    assert!(found.len() == expected.len() && all_close, "{found:?} is not {expected:?}");
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn the_headline_query_flags_2125_uber_rides() {
    let rides = printed(&folder(), &["uber.csv", "-c", "SELECT *, is_outlier_iqr(fare_amount) FROM uber"]);
    assert_eq!(
        (rides.lines().count() - 1, rides.lines().filter(|ride| ride.ends_with(",true")).count()),
        (24_999, 2_125)
    );
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn uber_fares() {
    for file in ["uber.csv", "uber_padded.csv"] {
        assert_eq!(counts_by_iqr_zscore_and_mad(file, "fare_amount"), [2_125, 681, 1_881]);
        assert_eq!(counts(file, &["is_outlier_iqr(fare_amount, by = passenger_count)"]), [2_093]);
    }
    assert_eq!(
        counts("uber.csv", &["NOT is_outlier_iqr(fare_amount) AND NOT is_outlier_iqr(passenger_count)"]),
        [20_350]
    );
    let sql = "SELECT iqr_bounds(x)['lower'], iqr_bounds(x)['upper'], mad(x), zscore_bounds(x)['lower'], zscore_bounds(x)['upper'],
               avg(winsorize(x)), avg(cap_outliers(x)), avg(impute_outliers(x)) FROM (SELECT fare_amount AS x FROM t)";
    let expected =
        [-3.75, 22.25, 3.0, -19.114008762715, 41.904685989804, 11.260638025521, 10.089695587824, 8.878397135885];
    assert_close(&numbers("uber.csv", sql), &expected, 1e-12);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn california_taxis_and_penguins() {
    assert_eq!(counts_by_iqr_zscore_and_mad("california.csv", "\"MedInc\""), [679, 345, 403]);
    let taxis = "green_tripdata_2024-01.parquet";
    assert_eq!(counts_by_iqr_zscore_and_mad(taxis, "trip_distance"), [4_960, 45, 4_589]);
    assert_eq!(counts(taxis, &["is_outlier_iqr(fare_amount, by = payment_type)"]), [3_859]);
    let mass = "TRY_CAST(body_mass_g AS DOUBLE)";
    let conditions = [
        format!("zscore({mass}) IS NULL"),
        format!("is_outlier_iqr({mass})"),
        format!("is_outlier_iqr({mass}, by = species)"),
    ];
    assert_eq!(counts("penguins.csv", &conditions.each_ref().map(String::as_str)), [2, 0, 2]);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn worked_examples() {
    let scores = "worked/scores.csv";
    assert_close(&numbers(scores, "SELECT zscore(score) FROM t LIMIT 2"), &[1.180571, -0.422205], 1e-6);
    assert_eq!(counts_by_iqr_zscore_and_mad(scores, "score")[..2], [8, 2]);
    let sql = "SELECT a['lower'], a['upper'], b['lower'], b['upper'] FROM (SELECT iqr_bounds(score) a, percentile_bounds(score, 0.005) b FROM t)";
    assert_close(&numbers(scores, sql), &[34.5, 86.5, 28.955, 91.035], 1e-12);
    for (column, expected) in [("price", [8, 1]), ("sqft", [4, 2]), ("age_years", [5, 1])] {
        assert_eq!(counts_by_iqr_zscore_and_mad("worked/houses.csv", column)[..2], expected);
    }
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn air_quality_and_taxi_demand() {
    let sql = "CREATE EXTERNAL TABLE air STORED AS CSV LOCATION 'AirQualityUCI.csv' OPTIONS (format.delimiter ';', format.has_header false);
               SELECT count(*) AS n FROM (SELECT TRY_CAST(replace(column_3, ',', '.') AS DOUBLE) AS co FROM air)
               WHERE is_outlier_iqr(nullif(co, -200))";
    assert_eq!(printed(&folder(), &["-c", sql]), "n\n215\n");
    let seasonal = "is_outlier_mad(value, by = (date_part('dow', timestamp), timestamp::TIME))";
    assert_eq!(counts("nab/nyc_taxi.csv", &["is_outlier_mad(value)", seasonal]), [1, 558]);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn nist_means_and_deviations() {
    let certified = std::fs::read_to_string(folder().join("nist/certified.csv")).unwrap();
    assert_eq!(certified.lines().count(), 10);
    for line in certified.lines().skip(1) {
        let cells: Vec<&str> = line.split(',').collect();
        let (mean, deviation): (f64, f64) = (cells[2].parse().unwrap(), cells[3].parse().unwrap());
        let found = numbers(
            &format!("nist/{}.csv", cells[0]),
            "SELECT b['lower'], b['upper'] FROM (SELECT zscore_bounds(y, 1) b FROM t)",
        );
        assert_close(&found, &[mean - deviation, mean + deviation], 1e-14);
    }
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn rosners_example_of_the_esd_test() {
    // The first two steps are not significant alone: their outliers are masked by the third.
    let by_most_tested = [10, 3, 2].map(|most| format!("is_outlier_esd(y, max_outliers = {most})"));
    assert_eq!(counts("nist/rosner.csv", &by_most_tested.each_ref().map(String::as_str)), [3, 3, 0]);
    // Without the `removed` largest values, the one-step fence stands at that step's critical value.
    let steps = std::fs::read_to_string(folder().join("nist/rosner_expected.csv")).unwrap();
    for removed in [0, 1, 3] {
        let step: Vec<f64> =
            steps.lines().nth(removed + 1).unwrap().split(',').map(|cell| cell.parse().unwrap()).collect();
        let sql = format!(
            "SELECT (max(y) - avg(y)) / stddev(y), (esd_bounds(y, max_outliers = 1)['upper'] - avg(y)) / stddev(y)
             FROM (SELECT y FROM t ORDER BY y DESC OFFSET {removed})"
        );
        assert_close(&numbers("nist/rosner.csv", &sql), &step[1..], 1e-3);
    }
}
