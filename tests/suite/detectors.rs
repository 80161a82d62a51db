//! What must hold for every detector in the catalogue, checked on each.

use arrow::array::RecordBatch;

use crate::support::{
    LAYOUTS, Layout, PLAIN, flagged, floats, is_close, methods_with, normal_rows, run_on_rows, texts, uniform_rows,
};

fn detectors() -> Vec<String> {
    methods_with("_score")
}

/// The flag, the score and the reason.
fn judge(layout: Layout, rows: &[Vec<f64>], method: &str, more: &str) -> RecordBatch {
    let calls = ["is_outlier", "outlier_score", "outlier_reason"]
        .map(|name| format!("{name}(COLUMNS, method = '{method}'{more})"));
    let result = run_on_rows(layout, rows, &format!("SELECT {} FROM t ORDER BY id", calls.join(", ")));
    let explained: Vec<usize> = (0..rows.len()).filter(|&row| result.column(2).is_valid(row)).collect();
    assert_eq!((result.column(0).null_count(), explained), (0, flagged(result.column(0))), "{method}");
    assert!(floats(result.column(1)).iter().flatten().all(|score| !score.is_nan()), "{method}");
    result
}

/// Row 0 lies 12 deviations out in column 1.
fn with_a_spike(count: usize, width: usize) -> Vec<Vec<f64>> {
    let mut rows = normal_rows(count, width, 3);
    rows[0][1] = 12.0;
    rows
}

fn top_row(result: &RecordBatch) -> usize {
    let scores = floats(result.column(1));
    (0..scores.len()).rev().max_by(|&a, &b| scores[a].partial_cmp(&scores[b]).unwrap()).unwrap()
}

#[test]
fn default_cuts_spare_clean_data_and_find_planted_rows() {
    // LOF keeps its customary cut.
    let methods: Vec<String> = detectors().into_iter().filter(|method| method != "lof").collect();
    let flags: Vec<String> = methods.iter().map(|method| format!("is_outlier_{method}(COLUMNS)")).collect();
    let sql = format!("SELECT {} FROM t ORDER BY id", flags.join(", "));
    std::thread::scope(|scope| {
        for (width, is_normal) in [(1, true), (1, false), (2, true), (2, false), (6, true), (20, false)] {
            let (methods, sql) = (&methods, &sql);
            scope.spawn(move || {
                let count = if width > 2 { 1500 } else { 5000 };
                let mut rows = if is_normal { normal_rows(count, width, 4) } else { uniform_rows(count, width, 4) };
                let (mean, deviation) = if is_normal { (0.0, 1.0) } else { (0.5, 12f64.sqrt().recip()) };
                let clean = run_on_rows(PLAIN, &rows, sql);
                (0..3).for_each(|row| rows[row].fill(mean + deviation * [9.0, 9.5, -10.0][row]));
                let dirty = run_on_rows(PLAIN, &rows, sql);
                for (place, method) in methods.iter().enumerate() {
                    assert!(flagged(clean.column(place)).len() <= count / 100, "{method} in {width} columns");
                    assert!(flagged(dirty.column(place)).starts_with(&[0, 1, 2]), "{method} in {width} columns");
                }
            });
        }
    });
}

#[test]
fn results_do_not_depend_on_row_order_batches_threads_or_lowering() {
    // With duplicates, and long enough that a forest sweeps the whole table but walks a small batch.
    let rows: Vec<Vec<f64>> =
        with_a_spike(560, 2).into_iter().map(|row| vec![row[0].round(), (row[1] * 20.0).round()]).collect();
    let reversed: Vec<Vec<f64>> = rows.iter().rev().cloned().collect();
    for method in detectors() {
        let first = judge(PLAIN, &rows, &method, "");
        for layout in [LAYOUTS[1], Layout { batch_size: 100, ..LAYOUTS[2] }] {
            let other = judge(layout, &reversed, &method, "");
            for column in 0..3 {
                assert!(
                    texts(first.column(column)).iter().eq(texts(other.column(column)).iter().rev()),
                    "{method}, column {column}, {layout:?}"
                );
            }
        }
    }
}

/// More rows than are sampled, in columns so alike that the last digit of a sum would show in the scores.
#[test]
fn the_order_of_many_collinear_rows_changes_no_distance() {
    let mut rows = normal_rows(30_000, 2, 8);
    rows.iter_mut().for_each(|row| row[1] = row[0] + 1e-4 * row[1]);
    let sql =
        "SELECT mahalanobis_score(COLUMNS), mahalanobis_score(COLUMNS, robust = false) FROM t ORDER BY x0 LIMIT 50";
    let shuffled = run_on_rows(PLAIN, &rows, sql);
    rows.sort_by(|a, b| a[0].total_cmp(&b[0]));
    assert_eq!(run_on_rows(Layout { batch_size: 999, partitions: 3, ..PLAIN }, &rows, sql), shuffled);
}

#[test]
fn neither_scale_nor_offset_changes_a_score() {
    let rows: Vec<Vec<f64>> =
        with_a_spike(150, 2).into_iter().map(|row| row.iter().map(|x| (x * 1024.0).round()).collect()).collect();
    let changes: [fn(f64) -> f64; 3] = [|x| x + 1.7e9, |x| x * 2f64.powi(-900), |x| x * 2f64.powi(900)];
    for method in detectors() {
        let first = judge(PLAIN, &rows, &method, "");
        for change in changes {
            let changed: Vec<Vec<f64>> = rows.iter().map(|row| vec![row[0], change(row[1])]).collect();
            let other = judge(PLAIN, &changed, &method, "");
            let mut pairs = floats(first.column(1)).into_iter().zip(floats(other.column(1)));
            assert!(pairs.all(|(a, b)| is_close(a.unwrap(), b.unwrap(), 1e-6)), "{method}");
        }
    }
}

#[test]
fn the_reason_names_the_column_that_is_out() {
    let mut rows = with_a_spike(300, 3);
    // Larger units must not attract the blame.
    rows.iter_mut().for_each(|row| row[2] *= 1000.0);
    rows[1][0] = -15.0;
    for method in detectors() {
        let more = if method == "dbscan" { "" } else { ", contamination = 0.3" };
        let reasons = texts(judge(PLAIN, &rows, &method, more).column(2));
        assert!(reasons[0].starts_with("x1 12 above the expected "), "{method}: {}", reasons[0]);
        assert!(reasons[1].starts_with("x0 -15 below the expected "), "{method}: {}", reasons[1]);
    }
}

#[test]
fn an_empty_row_is_unscored_and_infinity_is_flagged() {
    let mut rows = normal_rows(101, 2, 3);
    rows.extend([vec![f64::NAN; 2], vec![0.0, f64::NEG_INFINITY]]);
    for method in detectors() {
        let result = judge(PLAIN, &rows, &method, "");
        assert_eq!(floats(result.column(1))[101..], [None, Some(f64::INFINITY)], "{method}");
        assert_eq!(texts(result.column(2))[101..], ["NULL", "x1 -inf is not finite"], "{method}");
    }
}

/// Column 1 is 8 times column 0, and column 3 is the sum of columns 0 and 2, both with a little noise.
fn related_rows(count: usize) -> Vec<Vec<f64>> {
    let related = |r: &Vec<f64>| {
        vec![50.0 + 5.0 * r[0], 400.0 + 40.0 * r[0] + r[1], r[2], 50.0 + 5.0 * r[0] + r[2] + 0.01 * r[3]]
    };
    normal_rows(count, 4, 11).iter().map(related).collect()
}

#[test]
fn a_row_is_judged_on_the_cells_that_it_has() {
    let mut rows = related_rows(2000);
    (0..2000).step_by(5).for_each(|row| rows[row][row % 4] = f64::NAN);
    rows[1] = vec![f64::NAN, 4000.0, 0.0, 50.0];
    for method in detectors() {
        let result = judge(PLAIN, &rows, &method, "");
        let flagged = flagged(result.column(0));
        let (with_gaps, complete) = flagged.iter().partition::<Vec<usize>, _>(|&row| row % 5 == 0);
        // A fifth of the rows have a gap, so they may have a quarter as many flags as the others, give or take chance.
        assert!(with_gaps.len() <= 4 + complete.len() / 2, "{method} flags {with_gaps:?}");
        assert!(texts(result.column(2))[1].starts_with("x1 4000 above the expected "), "{method}");
    }
}

#[test]
fn a_reason_gives_what_the_other_cells_predict_or_says_that_they_agree() {
    let mut rows = related_rows(2000);
    rows[0] = vec![60.0, 48.0, 1.0, 61.0];
    rows[1] = vec![150.0, 1200.0, 0.0, 150.0];
    rows[2] = vec![50.0, 4000.0, 90.0, 50.0];
    for method in detectors() {
        let reasons = texts(
            judge(PLAIN, &rows, &method, if method == "dbscan" { "" } else { ", contamination = 0.2" }).column(2),
        );
        let expected = reasons[0].strip_prefix("x1 48 below the expected ").and_then(|rest| rest.parse().ok());
        assert!(expected.is_some_and(|value| is_close(value, 480.0, 0.005)), "{method}: {}", reasons[0]);
        let are_named = ["x0 150", "x1 1200", "x3 150"].iter().all(|cell| reasons[1].contains(cell));
        assert!(are_named && reasons[1].ends_with(" are extreme together"), "{method}: {}", reasons[1]);
        let mut named: Vec<&str> =
            reasons[2].split("; ").filter_map(|part| part.split(" the expected").next()).collect();
        named.sort_unstable();
        assert_eq!(named, ["x1 4000 above", "x2 90 above"], "{method}");
    }
}

#[test]
fn small_clean_groups_are_spared() {
    let methods: Vec<String> = detectors().into_iter().filter(|method| method != "lof").collect();
    for (size, width) in [(3, 2), (4, 1), (5, 1), (5, 2), (6, 5), (7, 3), (12, 5), (25, 2)] {
        let flag = |method: &String| format!("is_outlier_{method}(COLUMNS, by = (id / {size}))");
        let sql = format!("SELECT {} FROM t", Vec::from_iter(methods.iter().map(flag)).join(", "));
        let result = run_on_rows(PLAIN, &normal_rows(2100, width, 7), &sql);
        for (method, flags) in methods.iter().zip(result.columns()) {
            assert!(flagged(flags).len() < 21, "{method} in groups of {size} by {width}: {}", flagged(flags).len());
        }
    }
}

#[test]
fn the_ensemble_flags_the_rows_with_the_highest_scores() {
    let rows: Vec<Vec<f64>> =
        normal_rows(5000, 3, 9).iter().map(|row| row.iter().map(|x| (1.3 * x).exp()).collect()).collect();
    let result = judge(PLAIN, &rows, "ensemble", "");
    let (flagged, scores) = (flagged(result.column(0)), floats(result.column(1)));
    let lowest = flagged.iter().map(|&row| scores[row].unwrap()).reduce(f64::min).unwrap();
    assert_eq!(flagged, Vec::from_iter((0..rows.len()).filter(|&row| scores[row].unwrap() >= lowest)));
}

#[test]
fn gross_errors_do_not_mask_each_other_in_the_ensemble() {
    for (count, errors) in [(30, 2), (300, 6), (3000, 150)] {
        let mut rows = related_rows(count);
        rows[..errors].iter_mut().for_each(|row| row[1] *= 100.0);
        let flagged = flagged(judge(PLAIN, &rows, "ensemble", "").column(0));
        assert_eq!(flagged, Vec::from_iter(0..errors));
    }
}

#[test]
fn no_stored_model_passes_an_absurd_value_under_contamination() {
    let rows = normal_rows(1000, 6, 2);
    for method in detectors().iter().filter(|method| *method != "dbscan") {
        let model = format!("SELECT fit_outliers(COLUMNS, method = '{method}', contamination = 0.01) FROM t");
        let new_rows = "SELECT 0.0 AS x0, 0.0 AS x1, 0.0 AS x2, 0.0 AS x3, 0.0 AS x4, unnest([0.0, 1e9]) AS x5";
        let sql = format!("SELECT is_outlier(COLUMNS, model = ({model})) FROM ({new_rows}) ORDER BY x5");
        assert_eq!(flagged(run_on_rows(PLAIN, &rows, &sql).column(0)), [1], "{method}");
    }
}

#[test]
fn tables_with_nothing_to_learn_from_have_no_outliers() {
    let two_values: Vec<Vec<f64>> = (0..12).map(|row| vec![10.0 + f64::from(row % 2) * 2.0]).collect();
    for method in detectors() {
        for rows in [vec![vec![1.0, 2.0]], vec![vec![7.0, 0.1]; 6], vec![vec![f64::NAN; 2]; 3], two_values.clone()] {
            assert_eq!(flagged(judge(PLAIN, &rows, &method, "").column(0)), [0; 0], "{method} on {rows:?}");
        }
        assert_eq!(
            run_on_rows(PLAIN, &two_values, &format!("SELECT {method}_score(x0) FROM t WHERE x0 < 0")).num_rows(),
            0
        );
        judge(PLAIN, &[vec![1.0, 2.0], vec![3.0, 5.0]], &method, "");
        judge(
            PLAIN,
            &[
                vec![f64::MAX, 0.0],
                vec![f64::MIN, 5e-324],
                vec![0.0, 0.0],
                vec![1.0, 1e-300],
                vec![2.0, 0.0],
                vec![3.0, 0.0],
            ],
            &method,
            "",
        );
    }
}

#[test]
fn constant_collinear_and_wide_tables_rank_the_outlier_first() {
    let far_out = |count, width| {
        let mut rows = normal_rows(count, width, 5);
        rows[0].iter_mut().for_each(|value| *value += 9.0);
        rows
    };
    let dependent: Vec<Vec<f64>> =
        far_out(200, 2).iter().map(|row| vec![row[0], 4.0, 2.0 * row[0] - row[1], row[1], f64::NAN]).collect();
    for method in detectors() {
        for rows in [&dependent, &far_out(30, 40)] {
            assert_eq!(top_row(&judge(PLAIN, rows, &method, "")), 0, "{method} in {} columns", rows[0].len());
        }
    }
    let scores: Vec<String> = detectors().iter().map(|method| format!("{method}_score(COLUMNS) AS {method}")).collect();
    let result = run_on_rows(PLAIN, &far_out(24, 1500), &format!("SELECT {} FROM t ORDER BY id", scores.join(", ")));
    for (method, scores) in detectors().iter().zip(result.columns().iter().map(floats)) {
        assert!(scores[1..].iter().all(|score| *score < scores[0]), "{method} in 1,500 columns");
    }
}

#[test]
fn a_row_that_is_ordinary_in_each_column_but_off_their_line_is_flagged() {
    for noise in [0.05, 0.0] {
        let mut rows: Vec<Vec<f64>> =
            normal_rows(1000, 3, 6).iter().map(|row| vec![row[0], row[0] + noise * row[1], row[2]]).collect();
        rows[0] = vec![-0.2, 1.0, 0.0];
        for method in ["ensemble", "mahalanobis"] {
            let result = judge(PLAIN, &rows, method, "");
            assert_eq!(top_row(&result), 0, "{method}");
            assert!(texts(result.column(2))[0].starts_with("x1 1 above the expected -0."), "{method}");
        }
    }
}

#[test]
fn groups_and_filters_fit_exactly_their_own_rows() {
    let rows = with_a_spike(240, 2);
    for method in detectors() {
        let scores = |sql: String| floats(run_on_rows(LAYOUTS[1], &rows, &sql).column(0));
        let alone = scores(format!("SELECT {method}_score(COLUMNS) FROM t WHERE id % 3 = 1 ORDER BY id"));
        for call in [
            format!("{method}_score(COLUMNS, by = (id % 3))"),
            format!("{method}_score(COLUMNS) FILTER (WHERE id % 3 = 1)"),
        ] {
            assert_eq!(
                scores(format!("SELECT s FROM (SELECT id, {call} AS s FROM t) WHERE id % 3 = 1 ORDER BY id")),
                alone,
                "{call}"
            );
        }
    }
}

#[test]
fn integers_beyond_doubles_keep_their_differences() {
    let rows: Vec<Vec<f64>> = [0, 1, 3, 7, 50].map(|x| vec![f64::from(x)]).into();
    for method in detectors() {
        let sql =
            format!("SELECT {method}_score(x0), {method}_score(x0::BIGINT + 1700000000000000000) FROM t ORDER BY id");
        let result = run_on_rows(PLAIN, &rows, &sql);
        assert!(
            floats(result.column(0)).into_iter().zip(floats(result.column(1))).all(|(a, b)| is_close(
                a.unwrap(),
                b.unwrap(),
                1e-9
            )),
            "{method}"
        );
    }
}
