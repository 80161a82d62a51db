//! LOF, kNN and DBSCAN against quadratic oracles, ties and duplicates included.

use proptest::prelude::*;
use proptest::sample::select;

use crate::oracle;
use crate::support::{Layout, PLAIN, floats, is_close, layouts, normal_rows, run_on_rows, seeded};

/// Continuous, on a coarse grid, or in clumps so far apart that single precision cannot resolve them.
fn tables() -> impl Strategy<Value = Vec<Vec<f64>>> {
    let changes: Vec<fn(usize, f64) -> f64> =
        vec![|_, x| x, |_, x| (x * 1.5).round(), |row, x| x + (row % 2) as f64 * 1e9];
    (2..260usize, select(vec![1, 2, 3, 9]), any::<u64>(), select(changes)).prop_map(|(count, width, seed, change)| {
        let rows = normal_rows(count, width, seed).into_iter().enumerate();
        rows.map(|(row, values)| values.into_iter().map(|value| change(row, value)).collect()).collect()
    })
}

fn check_lof_and_knn(rows: &[Vec<f64>], layout: Layout, neighbours: usize, is_scaled: bool) {
    let options = format!("COLUMNS, neighbors = {neighbours}, scale = {is_scaled}");
    let result =
        run_on_rows(layout, rows, &format!("SELECT lof_score({options}), knn_score({options}) FROM t ORDER BY id"));
    let squares = oracle::distance_matrix(rows, is_scaled);
    for (column, expected) in
        [oracle::lof(&squares, neighbours), oracle::knn(&squares, neighbours)].into_iter().enumerate()
    {
        for (row, (found, expected)) in floats(result.column(column)).into_iter().zip(expected).enumerate() {
            assert!(
                is_close(found.unwrap(), expected, 1e-9),
                "column {column}, row {row}: {found:?} is not {expected}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn lof_and_knn_equal_their_oracles(rows in tables(), layout in layouts(), neighbours in select(vec![1, 2, 5, 20, 100])) {
        check_lof_and_knn(&rows, layout, neighbours, false);
    }

    #[test]
    fn dbscan_equals_its_oracle(rows in tables(), layout in layouts(), eps in select(vec![0.25, 1.0, 2.0, 3.0]), least in 1..12usize) {
        let options = format!("COLUMNS, eps = {eps}, min_samples = {least}");
        let result = run_on_rows(layout, &rows, &format!("SELECT is_outlier_dbscan({options}), \
            dbscan_cluster({options}) FROM t ORDER BY id"));
        let (flags, clusters) = (floats(result.column(0)), floats(result.column(1)));
        let (of_cores, allowed) = oracle::dbscan(&oracle::distance_matrix(&rows, false), eps, least);
        for (row, allowed) in allowed.iter().enumerate() {
            prop_assert_eq!((flags[row] == Some(1.0), clusters[row].is_none()), (allowed.is_empty(), allowed.is_empty()));
            prop_assert!(allowed.is_empty() || allowed.iter().any(|&first| clusters[first] == clusters[row]));
        }
        let firsts = (0..rows.len()).filter(|&row| of_cores[row] == Some(row));
        let numbers = oracle::sorted(firsts.map(|row| clusters[row].unwrap()));
        prop_assert!(numbers.iter().zip(0..).all(|(&number, expected)| number == f64::from(expected)));
    }
}

#[test]
fn scaled_wide_and_heavily_tied_tables_equal_the_oracles() {
    let stretched: Vec<Vec<f64>> =
        normal_rows(700, 3, 1).into_iter().map(|row| vec![row[0], 1e6 * row[1], 5.0 + 1e-3 * row[2]]).collect();
    check_lof_and_knn(&stretched, PLAIN, 20, true);
    check_lof_and_knn(&normal_rows(300, 40, 2), PLAIN, 20, true);
    // Each row is equally far from all others: more ties than a list of neighbours may keep.
    let one_hot: Vec<Vec<f64>> = (0..280)
        .map(|row| (0..280).map(|column| if row == column { 1.0 + f64::from(row == 0) } else { 0.0 }).collect())
        .collect();
    check_lof_and_knn(&one_hot, PLAIN, 3, false);
}

#[test]
fn many_copies_of_one_point_are_one_point() {
    let rows: Vec<Vec<f64>> = (0..200_001).map(|row| vec![if row == 0 { 9.0 } else { 0.0 }; 2]).collect();
    let result = run_on_rows(PLAIN, &rows, "SELECT id FROM t WHERE is_outlier_dbscan(COLUMNS, eps = 0.5)");
    assert_eq!(floats(result.column(0)), [Some(0.0)]);
}
