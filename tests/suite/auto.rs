//! The `auto` rule on drawn samples: what it leaves alone, what it finds, and that large columns get the same fences
//! as small groups do.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array};

use crate::support::{Layout, PLAIN, flagged, floats, normal_rows, run, uniform_rows};

/// A shape's name, and how to make a value of it from four standard normal values and a uniform one.
type Shape = (&'static str, fn(&[f64], f64) -> f64);

/// The shapes whose values are all far enough from zero that a hundred times any of them is beyond the others.
const AWAY_FROM_ZERO: [Shape; 7] = [
    ("normal", |z, _| 50.0 + 10.0 * z[0]),
    ("uniform", |_, u| 1.0 + 9.0 * u),
    ("lognormal", |z, _| (0.5 * z[0]).exp()),
    ("Pareto", |_, u| (1.0 - u).powf(-1.0 / 3.0)),
    ("counts", |_, u| (1.0 - (1.0 - u).log2()).floor()),
    ("two humps", |z, u| z[0] + if u < 0.3 { 40.0 } else { 10.0 }),
    ("heaped", |z, u| if u < 0.6 { 40.0 } else { (40.0 + 10.0 * z[0]).round() }),
];

const NEAR_ZERO: [Shape; 4] = [
    ("exponential", |_, u| -(1.0 - u).ln()),
    ("wide lognormal", |z, _| z[0].exp()),
    ("Student's t", |z, _| z[0] / (z[1..].iter().map(|z| z * z).sum::<f64>() / 3.0).sqrt()),
    ("mostly zero", |z, u| if u < 0.9 { 0.0 } else { (2.0 + z[0]).exp() }),
];

fn drawn((_, value): Shape, count: usize) -> Vec<f64> {
    normal_rows(count, 4, 1).iter().zip(uniform_rows(count, 1, 2)).map(|(z, u)| value(z, u[0])).collect()
}

/// Returns the flagged rows, where each `size` rows are a sample of their own.
fn flagged_in_samples(values: Vec<f64>, size: usize) -> Vec<usize> {
    let sql = format!("SELECT is_outlier_auto(x, by = id / {size}) FROM t ORDER BY id");
    flagged(run(PLAIN, &[("x", Arc::new(Float64Array::from(values)))], &sql).column(0))
}

#[test]
fn clean_samples_are_left_alone() {
    const VALUES: usize = 30_000;
    for shape in AWAY_FROM_ZERO.into_iter().chain(NEAR_ZERO) {
        for (size, most) in [(30, VALUES / 100), (300, VALUES / 500), (10_000, VALUES / 500)] {
            let found = flagged_in_samples(drawn(shape, VALUES), size).len();
            assert!(found <= most, "{}: {found} in samples of {size}", shape.0);
        }
    }
}

#[test]
fn markers_and_values_a_hundred_times_too_large_are_found() {
    const VALUES: usize = 12_000;
    let marked = AWAY_FROM_ZERO.into_iter().chain(NEAR_ZERO).map(|shape| (shape, None));
    for (shape, factor) in marked.chain(AWAY_FROM_ZERO.map(|shape| (shape, Some(100.0)))) {
        for (size, every) in [(300, 20), (3000, 20), (3000, 300)] {
            let mut values = drawn(shape, VALUES);
            values.iter_mut().step_by(every).for_each(|value| *value = factor.map_or(9999.0, |factor| factor * *value));
            let found = flagged_in_samples(values, size).into_iter().filter(|row| row % every == 0).count();
            assert!(found * 100 >= 95 * VALUES / every, "{}, {factor:?}: {found} of one in {every} of {size}", shape.0);
        }
    }
}

/// A whole column is fitted in passes over brackets, and a group by selection in its own values.
#[test]
fn the_fences_of_a_large_column_equal_those_of_a_group() {
    for shape in AWAY_FROM_ZERO.into_iter().chain(NEAR_ZERO) {
        let mut values = drawn(shape, 150_000);
        values.iter_mut().step_by(997).for_each(|value| *value = -3.0 - *value);
        let integers = Int64Array::from_iter_values(values.iter().map(|value| (10.0 * value) as i64));
        for column in [Arc::new(Float64Array::from(values)) as ArrayRef, Arc::new(integers)] {
            let fences = |layout, groups: &str| {
                let sql = format!("SELECT auto_bounds(x)['lower'], auto_bounds(x)['upper'] FROM t {groups}");
                run(layout, &[("x", Arc::clone(&column))], &sql).columns().iter().map(floats).collect::<Vec<_>>()
            };
            assert_eq!(fences(Layout { partitions: 3, ..PLAIN }, ""), fences(PLAIN, "GROUP BY id < 0"), "{}", shape.0);
        }
    }
}
