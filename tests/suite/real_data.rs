//! Public data sets, against answers computed with pandas, SciPy and scikit-learn or certified by NIST.
//!
//! The files are not part of the project. To run these tests, name their folder:
//! `OUTLIERS_DATA=folder cargo test -- --ignored`.

use std::fs::File;
use std::path::PathBuf;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::binary::{names_in, printed};
use crate::oracle::{mean, roc_auc};
use crate::support::is_close;

pub(crate) fn folder() -> PathBuf {
    std::env::var_os("OUTLIERS_DATA").expect("OUTLIERS_DATA names the folder of the data sets").into()
}

/// The numbers that `sql` gives for the file as the table `t`.
pub(crate) fn numbers(file: &str, sql: &str) -> Vec<f64> {
    let result = printed(&folder(), &[&format!("t={file}"), "-c", sql]);
    result.lines().skip(1).flat_map(|line| line.split(',')).map(|cell| cell.parse().unwrap()).collect()
}

pub(crate) fn counts(file: &str, conditions: &[&str]) -> Vec<usize> {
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
        assert_eq!(counts(file, &["true"]), [24_999]);
        assert_eq!(counts_by_iqr_zscore_and_mad(file, "fare_amount"), [2_125, 681, 1_881]);
        assert_eq!(counts(file, &["is_outlier_iqr(fare_amount, by = passenger_count)"]), [2_093]);
    }
    assert_eq!(
        counts("uber.csv", &["NOT is_outlier_iqr(fare_amount) AND NOT is_outlier_iqr(passenger_count)"]),
        [20_350]
    );
    let sql = "SELECT iqr_bounds(x)['lower'], iqr_bounds(x)['upper'], mad(x), zscore_bounds(x)['lower'], \
        zscore_bounds(x)['upper'],
               avg(winsorize(x)), avg(cap_outliers(x)), avg(impute_outliers(x)) FROM (SELECT fare_amount AS x FROM t)";
    let expected =
        [-3.75, 22.25, 3.0, -19.114008762715, 41.904685989804, 11.260638025521, 10.089695587824, 8.878397135885];
    assert_close(&numbers("uber.csv", sql), &expected, 1e-12);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn california_taxis_and_penguins() {
    assert_eq!(counts_by_iqr_zscore_and_mad("california.csv", "MedInc"), [679, 345, 403]);
    let taxis = "green_tripdata_2024-01.parquet";
    assert_eq!(counts_by_iqr_zscore_and_mad(taxis, "trip_distance"), [4_960, 45, 4_589]);
    assert_eq!(counts(taxis, &["is_outlier_iqr(fare_amount, by = payment_type)"]), [3_859]);
    let mass = "body_mass_g";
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
    let sql = "SELECT a['lower'], a['upper'], b['lower'], b['upper'] FROM (SELECT iqr_bounds(score) a, \
        percentile_bounds(score, 0.005) b FROM t)";
    assert_close(&numbers(scores, sql), &[34.5, 86.5, 28.955, 91.035], 1e-12);
    for (column, expected) in [("price", [8, 1]), ("sqft", [4, 2]), ("age_years", [5, 1])] {
        assert_eq!(counts_by_iqr_zscore_and_mad("worked/houses.csv", column)[..2], expected);
    }
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn taxi_demand_overall_and_by_season() {
    let seasonal = "is_outlier_mad(value, by = (date_part('dow', timestamp), timestamp::TIME))";
    assert_eq!(counts("nab/nyc_taxi.csv", &["is_outlier_mad(value)", seasonal]), [1, 558]);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn the_seasons_of_taxi_demand_touch_every_labelled_window() {
    let sql = "SELECT count(DISTINCT window_start) AS touched
               FROM (SELECT timestamp FROM t WHERE is_outlier_mad(value, by = (date_part('dow', timestamp), \
               timestamp::TIME)))
               JOIN 'nab/windows.csv' ON file = 'nyc_taxi.csv' AND timestamp BETWEEN window_start AND window_end";
    assert_eq!(numbers("nab/nyc_taxi.csv", sql), [5.0]);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn taxi_demand_among_its_neighbours() {
    let sql = "SELECT count(*) FROM t
               WHERE is_outlier_mad(value, threshold = 3) OVER (ORDER BY timestamp ROWS BETWEEN 10 PRECEDING AND 10 \
               FOLLOWING)";
    assert_eq!(numbers("nab/nyc_taxi.csv", sql), [21.0]);
}

/// The sensor and time of each row that a script gives for the demo tables, which need no files.
fn found_by(script: &str) -> Vec<String> {
    let scripts = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("sql");
    let result = printed(&scripts, &["--demo", "-f", script]);
    let rows = result.lines().filter(|line| !line.starts_with("sensor,"));
    rows.map(|row| row.split(',').take(2).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn the_time_series_recipes_find_the_faults_planted_in_the_demo() {
    let spikes = ["roof 2024-01-11T03:00:00", "roof 2024-03-11T15:00:00"];
    assert_eq!(found_by("hampel.sql"), spikes);
    // The script lists the events first, and then the roof's imputed readings.
    assert!(found_by("series.sql").ends_with(&spikes.map(String::from)));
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

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn california_in_all_nine_columns() {
    let columns = "MedInc, HouseAge, AveRooms, AveBedrms, Population, AveOccup, Latitude, Longitude, MedHouseVal";
    let conditions = [
        format!("is_outlier_iforest({columns}, contamination = 0.01)"),
        format!("is_outlier_lof({columns}, scale = false)"),
        format!("is_outlier_lof({columns})"),
        format!("is_outlier_dbscan({columns}, eps = 1, min_samples = 10, scale = true)"),
    ];
    assert_eq!(counts("california.csv", &conditions.each_ref().map(String::as_str)), [207, 165, 361, 654]);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn january_taxis_under_decembers_model_and_with_a_missing_cell() {
    let (january, scratch) = ("green_tripdata_2024-01.parquet", tempfile::tempdir().unwrap());
    let model = scratch.path().join("model.parquet").display().to_string();
    printed(
        &folder(),
        &["t=green_tripdata_2023-12.parquet", "-c", "SELECT fit_outliers(fare_amount) AS m FROM t", "-o", &model],
    );
    assert_eq!(counts(january, &[&format!("is_outlier(fare_amount, model = (SELECT m FROM '{model}'))")]), [3_201]);
    let longest = "is_outlier(trip_distance, fare_amount, passenger_count) AND trip_distance > 201000 AND \
        passenger_count IS NULL";
    assert_eq!(counts(january, &[longest]), [1]);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn robust_mahalanobis_where_most_rides_have_one_passenger() {
    let flag = "is_outlier_mahalanobis(fare_amount, passenger_count)";
    let conditions = [
        flag.into(),
        format!("NOT {flag} AND fare_amount > 60"),
        format!("{flag} AND passenger_count <= 3 AND fare_amount BETWEEN 4 AND 15"),
    ];
    let found = counts("uber.csv", &conditions.each_ref().map(String::as_str));
    assert!((1..2_500).contains(&found[0]) && found[1..] == [0, 0], "{found:?}");
}

/// Prints each set's ROC AUC with `--nocapture`.
#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn accuracy_on_labelled_sets() {
    let peers = std::fs::read_to_string(folder().join("adbench/peer_auc.csv")).unwrap();
    let (mut forest, mut peer_forest, mut ensemble) = (Vec::new(), Vec::new(), Vec::new());
    for line in peers.lines().skip(1) {
        let cells: Vec<&str> = line.split(',').collect();
        let file = format!("adbench/{}.parquet", cells[0]);
        let header = printed(&folder(), &[&format!("t={file}"), "-c", "SELECT * EXCLUDE (label) FROM t LIMIT 0"]);
        let columns = header.trim();
        let found =
            numbers(&file, &format!("SELECT iforest_score({columns}), outlier_score({columns}), label::INT FROM t"));
        let auc = |column: usize| roc_auc(&found.chunks(3).map(|row| (row[column], row[2] == 1.0)).collect::<Vec<_>>());
        println!("{}: forest {:.1}, ensemble {:.1}", cells[0], auc(0), auc(1));
        forest.push(auc(0));
        ensemble.push(auc(1));
        peer_forest.push(cells[1].parse().unwrap());
    }
    let [forest, peer_forest, ensemble] = [forest, peer_forest, ensemble].map(|aucs| mean(&aucs));
    assert!(
        (forest - peer_forest).abs() <= 1.0 && ensemble >= peer_forest + 2.0,
        "{forest}, {peer_forest}, {ensemble}"
    );
}

/// The columns in which `clean_outliers` changes a cell.
fn touched(file: &str, options: &str) -> Vec<String> {
    let run = |sql: String| printed(&folder(), &[&format!("t={file}"), "-c", &sql]);
    let (before, after) =
        (run("SELECT * FROM t".into()), run(format!("SELECT * FROM clean_outliers(t, {options}, method = 'iqr')")));
    let table =
        |text: &str| text.lines().map(|line| line.split(',').map(String::from).collect()).collect::<Vec<Vec<String>>>();
    let (before, after) = (table(&before), table(&after));
    assert_eq!((before.len(), &before[0]), (after.len(), &after[0]));
    let is_touched =
        |&(place, _): &(usize, &String)| before.iter().zip(&after).any(|(old, new)| old[place] != new[place]);
    before[0].iter().enumerate().filter(is_touched).map(|(_, name)| name.clone()).collect()
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn automatic_cleaning_touches_only_measurements() {
    assert_eq!(touched("uber.csv", "action = 'cap'"), ["fare_amount"]);
    assert_eq!(
        numbers(
            "uber.csv",
            "SELECT count(*) FROM clean_outliers(t, action = 'drop', columns = [fare_amount, passenger_count], method = 'iqr')"
        ),
        [20_350.0]
    );
    let taxis = "green_tripdata_2024-01.parquet";
    for options in ["action = 'cap'", "action = 'null', by = payment_type", "action = 'impute', by = PULocationID"] {
        assert_eq!(
            touched(taxis, options),
            ["trip_distance", "fare_amount", "tip_amount", "total_amount"],
            "{options}"
        );
    }
    let by_rules = counts(
        taxis,
        &["passenger_count IS NULL AND NOT is_outlier(trip_distance, fare_amount, tip_amount, total_amount, method \
             = 'iqr')"],
    );
    let kept = numbers(
        taxis,
        "SELECT count(*) - count(passenger_count), count(ehail_fee) FROM clean_outliers(t, action = 'drop', method = 'iqr')",
    );
    assert!(by_rules[0] > 1000 && kept == [by_rules[0] as f64, 0.0], "{kept:?}");
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn the_markers_of_the_air_quality_data() {
    let run = |sql: &str| printed(&folder(), &["air=AirQualityUCI.csv", "-c", sql]);
    assert_eq!(
        run(
            "SELECT count(*) AS n FROM outlier_summary(air, method = 'iqr') WHERE note LIKE '%-200 occurs % missing = {%: [-200]}%'"
        ),
        "n\n13\n"
    );
    assert_eq!(
        run(
            "SELECT missing, outliers, note FROM outlier_summary(air, columns = [\"CO(GT)\"], missing = [-200], method = 'iqr')"
        ),
        "missing,outliers,note\n1683,215,\n"
    );
    assert_eq!(
        run("SELECT count(*) AS n, count(\"CO(GT)\") AS co, min(date) AS first FROM clean_outliers(air, action = \
             'cap', missing = [-200], method = 'iqr')"),
        "n,co,first\n9357,7674,2004-03-10\n"
    );
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn parquet_files_of_other_writers_are_flagged_treated_and_passed_through() {
    let (files, scratch) = (folder().join("parquet-testing"), tempfile::tempdir().unwrap());
    assert!(names_in(&files).len() >= 30);
    for name in names_in(&files) {
        let file = File::open(files.join(&name)).unwrap();
        let footer = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let (rows, fields) = (footer.metadata().file_metadata().num_rows() as usize, footer.schema().fields());
        let numeric = || {
            fields.iter().filter(|field| field.data_type().is_numeric()).map(|field| format!("\"{}\"", field.name()))
        };
        let run = |arguments: &[&str]| {
            printed(&files, &[&[&*format!("t={name}"), "--format", "ndjson", "-c"], arguments].concat())
        };
        let before = run(&["SELECT * FROM t"]);
        assert_eq!(before.lines().count(), rows, "{name}");
        let flags: String = numeric().map(|x| format!(", is_outlier_iqr({x}), cap_outliers({x})")).collect();
        for format in ["csv", "table", "markdown"] {
            assert!(
                printed(&files, &[&format!("t={name}"), "--format", format, "-c", &format!("SELECT *{flags} FROM t")])
                    .lines()
                    .count()
                    > rows
            );
        }
        // Nothing lies beyond these quantiles, so the copy must be the same.
        let kept: Vec<String> = numeric().map(|x| format!("winsorize({x}, 0, 1) AS {x}")).collect();
        let replaced = if kept.is_empty() { String::new() } else { format!("REPLACE ({})", kept.join(", ")) };
        let copy = scratch.path().join(&name).display().to_string();
        assert_eq!(
            run(&[&format!("COPY (SELECT * {replaced} FROM t) TO '{copy}'; SELECT * FROM '{copy}'")]),
            before,
            "{name}"
        );
    }
    // The values that the file's makers publish for it.
    let far = "SELECT arrow_cast(a, 'Int64') AS a FROM 'int96_from_spark.parquet' WHERE a > '2100-01-01'::DATE";
    assert_eq!(printed(&files, &["-c", far]), "a\n253402225200000000\n9089380393200000000\n");
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn the_default_rule_keeps_real_tables_and_finds_their_errors() {
    let taxis = "green_tripdata_2024-01.parquet";
    for file in ["uber.csv", "green_tripdata_2023-12.parquet", taxis, "california.csv", "dirty/adult.csv"] {
        let share = numbers(file, "SELECT avg(is_outlier::INT) FROM detect_outliers(t)")[0];
        assert!(share <= 0.01, "{file}: {share}");
    }
    let highest = |column: &str| format!("SELECT max(value) FROM outlier_cells(t) WHERE column_name = '{column}'");
    assert_eq!(numbers(taxis, &highest("trip_distance"))[0].floor(), 201_421.0);
    assert_eq!(numbers("dirty/sick.csv", &highest("age")), [455.0]);
    let refunds = "SELECT count(*) FROM detect_outliers(t) WHERE fare_amount < 0 AND NOT is_outlier";
    assert_eq!(numbers(taxis, refunds), [0.0]);
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn series_finds_the_five_incidents_of_the_taxi_demand() {
    let sql = "SELECT count(DISTINCT window_start), count(*) - count(window_start) FROM detect_outliers(t, time = timestamp) \
               LEFT JOIN 'nab/windows.csv' ON file = 'nyc_taxi.csv' AND timestamp BETWEEN window_start AND window_end \
               WHERE is_outlier";
    let found = numbers("nab/nyc_taxi.csv", sql);
    assert!(found[0] == 5.0 && found[1] < 70.0, "{found:?}");
}

#[test]
#[ignore = "needs OUTLIERS_DATA"]
fn the_errors_of_the_hospital_table_are_found_and_clean_tables_are_spared() {
    let (dirty, clean) = ("dirty/hospital_dirty.csv", "dirty/hospital_clean.csv");
    let read = |file: &str| printed(&folder(), &[&format!("t={file}"), "-c", "SELECT * FROM t", "--format", "json"]);
    let [before, after] =
        [dirty, clean].map(|file| serde_json::from_str::<Vec<serde_json::Map<_, _>>>(&read(file)).unwrap());
    let plain = |cell: Option<&serde_json::Value>| cell.map(|cell| cell.to_string().replace('"', ""));
    let found = printed(&folder(), &[&format!("t={dirty}"), "-c", "SELECT row, column_name FROM outlier_cells(t)"]);
    let cells = Vec::from_iter(found.lines().skip(1).filter_map(|line| line.split_once(',')));
    let is_wrong = |(row, column): &&(&str, &str)| {
        let row = row.parse::<usize>().unwrap() - 1;
        plain(before[row].get(*column)) != plain(after[row].get(*column))
    };
    let f1 = 2.0 * cells.iter().filter(is_wrong).count() as f64 / (cells.len() + 509) as f64;
    assert!(f1 >= 0.8, "{f1}");
    assert!(numbers(clean, "SELECT sum(inconsistent) / sum(count)::DOUBLE FROM outlier_summary(t)")[0] <= 0.002);
}
