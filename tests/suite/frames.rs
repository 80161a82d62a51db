//! Every kind of frame against an oracle that fits each frame anew.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::oracle;
use crate::properties::measurements;
use crate::support::{Layout, PLAIN, flagged, floats, is_close, layouts, run, seeded};

#[derive(Clone, Copy, Debug)]
struct Row {
    x: Option<f64>,
    time: Option<i64>,
    group: i64,
    is_trusted: bool,
}

#[derive(Clone, Debug, Default)]
struct Over {
    units: &'static str,
    /// How far the start and the end lie after the row. `None` is unbounded.
    reaches: [Option<i64>; 2],
    is_descending: bool,
    has_nulls_first: bool,
    is_partitioned: bool,
    is_filtered: bool,
    excludes_current: bool,
    min_rows: usize,
}

fn overs() -> impl Strategy<Value = Over> {
    let reaches = (weighted(0.8, -9..4i64), weighted(0.8, 0..12i64));
    (select(vec!["ROWS", "RANGE", "GROUPS"]), reaches, any::<[bool; 5]>(), 2..5usize).prop_map(
        |(units, (start, length), choices, min_rows)| {
            let [is_descending, has_nulls_first, is_partitioned, is_filtered, excludes_current] = choices;
            let reaches = [start, length.map(|length| start.unwrap_or(-3) + length)];
            Over {
                units,
                reaches,
                is_descending,
                has_nulls_first,
                is_partitioned,
                is_filtered,
                excludes_current,
                min_rows,
            }
        },
    )
}

impl Over {
    fn call(&self, start: &str, key: &str) -> String {
        let bound = |side: usize| match self.reaches[side] {
            None => ["UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING"][side].into(),
            Some(0) => "CURRENT ROW".into(),
            Some(reach) => {
                let unit = if self.units == "RANGE" && key.contains("Timestamp") { " seconds" } else { "" };
                let distance = format!("{}{unit}", reach.abs());
                format!(
                    "{} {}",
                    if unit.is_empty() { distance } else { format!("INTERVAL '{distance}'") },
                    if reach < 0 { "PRECEDING" } else { "FOLLOWING" }
                )
            }
        };
        let when = |holds: bool, text| if holds { text } else { "" };
        format!(
            "{start}, min_rows = {}, exclude_current = {}) {} OVER ({} ORDER BY {key} {} NULLS {} {} BETWEEN {} \
             AND {})",
            self.min_rows,
            self.excludes_current,
            when(self.is_filtered, "FILTER (WHERE trusted)"),
            when(self.is_partitioned, "PARTITION BY g"),
            when(self.is_descending, "DESC"),
            if self.has_nulls_first { "FIRST" } else { "LAST" },
            self.units,
            bound(0),
            bound(1)
        )
    }

    /// For each row the values that it learns from, ascending. With ROWS, the times of a group must differ.
    fn populations(&self, rows: &[Row]) -> impl Iterator<Item = Vec<f64>> {
        let far = if self.has_nulls_first { -1 << 40 } else { 1 << 40 };
        let point = move |row: &Row| row.time.map_or(far, |time| if self.is_descending { -time } else { time });
        let mut places = vec![0; rows.len()];
        let is_peer = move |a: &Row, b: &Row| !self.is_partitioned || a.group == b.group;
        for group in 0..3 {
            let own = || rows.iter().enumerate().filter(move |(_, row)| !self.is_partitioned || row.group == group);
            let mut points: Vec<i64> = own().map(|(_, row)| point(row)).collect();
            points.sort_unstable();
            points.dedup();
            for (number, row) in own() {
                places[number] =
                    if self.units == "RANGE" { point(row) } else { points.binary_search(&point(row)).unwrap() as i64 };
            }
        }
        (0..rows.len()).map(move |own| {
            let reach = |side: usize| {
                self.reaches[side]
                    .map(|reach| if self.units == "RANGE" && rows[own].time.is_none() { 0 } else { reach })
            };
            let is_in = |&other: &usize| {
                let distance = places[other] - places[own];
                is_peer(&rows[own], &rows[other])
                    && reach(0).is_none_or(|least| distance >= least)
                    && reach(1).is_none_or(|most| distance <= most)
                    && (rows[other].is_trusted || !self.is_filtered)
                    && (other != own || !self.excludes_current)
            };
            oracle::sorted((0..rows.len()).filter(is_in).filter_map(|other| rows[other].x).filter(|x| x.is_finite()))
        })
    }

    fn check(&self, rows: &[Row], method: &str, key: &str, layout: Layout) {
        let columns: [(&str, ArrayRef); 4] = [
            ("x", Arc::new(rows.iter().map(|row| row.x).collect::<Float64Array>())),
            ("t", Arc::new(rows.iter().map(|row| row.time).collect::<Int64Array>())),
            ("g", Arc::new(rows.iter().map(|row| row.group).collect::<Int64Array>())),
            ("trusted", Arc::new(rows.iter().map(|row| Some(row.is_trusted)).collect::<BooleanArray>())),
        ];
        let of_method = ["is_outlier", "cap_outliers", "impute_outliers"]
            .map(|name| self.call(&format!("{name}(x, method = '{method}'"), key));
        let others = ["mad(x", "iqr(x", "zscore(x", "trimmed_mean(x, 0.2"].map(|start| self.call(start, key));
        let bounds = self.call(&format!("{method}_bounds(x"), key);
        let sql =
            format!("SELECT {}, {}, ({bounds})['upper'] FROM t ORDER BY id", of_method.join(", "), others.join(", "));
        let found: Vec<Vec<Option<f64>>> = run(layout, &columns, &sql).columns().iter().map(floats).collect();
        for (place, values) in self.populations(rows).enumerate() {
            let x = rows[place].x.unwrap_or(f64::NAN);
            let mut expected = vec![Some(0.0), rows[place].x, rows[place].x, None, None, None, None, None];
            if values.len() >= self.min_rows {
                let (lower, upper) = oracle::fences(method, &values).unwrap();
                let inliers: Vec<f64> =
                    values.iter().copied().filter(|value| (lower..=upper).contains(value)).collect();
                if x < lower || x > upper {
                    expected[0] = Some(1.0);
                    expected[1] = Some(if lower < upper { x.clamp(lower, upper) } else { x });
                    expected[2] = Some(if lower < upper && !inliers.is_empty() { oracle::median(&inliers) } else { x });
                }
                let gap = x - oracle::mean(&values);
                expected[3] = Some(oracle::mad(&values));
                expected[4] = Some(oracle::quantile(&values, 0.75) - oracle::quantile(&values, 0.25));
                expected[5] = (!x.is_nan()).then(|| if gap == 0.0 { 0.0 } else { gap / oracle::deviation(&values) });
                expected[6] = Some(oracle::trimmed_mean(&values, 0.2));
                expected[7] = Some(upper);
                // Within rounding of a fence, either verdict is right.
                if method == "zscore" && lower < upper && (is_close(x, lower, 1e-12) || is_close(x, upper, 1e-12)) {
                    continue;
                }
            }
            let agree = |(column, expected): (&Vec<Option<f64>>, &Option<f64>)| match (column[place], *expected) {
                (Some(found), Some(expected)) => {
                    is_close(found, expected, 1e-9) || (found.is_nan() && expected.is_nan())
                }
                (found, expected) => found == expected,
            };
            let own: Vec<_> = found.iter().map(|column| column[place]).collect();
            assert!(found.iter().zip(&expected).all(agree), "{bounds}, row {place}: {own:?} is not {expected:?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(160))]

    #[test]
    fn short_frames_equal_the_oracle(
        cells in vec((measurements(), weighted(0.9, 0..25i64), 0..3i64, prop::bool::weighted(0.8)), 1..60),
        over in overs(),
        method in select(vec!["iqr", "percentile", "zscore", "mad"]),
        key in select(vec!["t", "t::DOUBLE", "t::DECIMAL(9, 2)", "arrow_cast(t, 'Timestamp(s)')"]),
        layout in layouts(),
    ) {
        let row = |(number, &(x, time, group, is_trusted)): (usize, &(_, Option<i64>, _, _))| {
            let time = if over.units == "ROWS" { Some(100 * time.unwrap_or(0) + number as i64) } else { time };
            Row { x, time, group, is_trusted }
        };
        over.check(&cells.iter().enumerate().map(row).collect::<Vec<_>>(), method, key, layout);
    }
}

/// Long enough for the tree to have several levels, and for a series to span several steps.
#[test]
fn long_frames_equal_the_oracle() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(6);
    let rows: Vec<Row> = (0..4500)
        .map(|time| {
            let x = match time / 1500 {
                0 => f64::from(time) + 50.0 * random.random::<f64>(),
                1 => f64::from(random.random_range(0..40) / 36),
                _ => 1.0 / (random.random::<f64>() - 0.5),
            };
            Row { x: Some(x), time: Some(time.into()), group: 0, is_trusted: true }
        })
        .collect();
    for (reaches, excludes_current, method) in [([Some(-300), Some(300)], false, "mad"), ([None, Some(0)], true, "iqr")]
    {
        let over = Over { units: "ROWS", reaches, excludes_current, min_rows: 2, ..Over::default() };
        over.check(&rows, method, "t", Layout { batch_size: 1000, partitions: 2, ..PLAIN });
    }
}

#[test]
fn a_value_on_the_fence_of_its_frame_is_neither_flagged_nor_treated() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    let values: Vec<i64> = (0..6000).map(|_| random.random_range(0..5)).collect();
    // How far the squared distance from the mean is beyond two deviations, in whole numbers.
    let excesses = (10..values.len()).map(|row| {
        let gaps = || values[row - 10..row].iter().map(|value| value - values[row]);
        let (sum, squares) = (gaps().sum::<i64>(), gaps().map(|gap| gap * gap).sum::<i64>());
        sum * sum - 4 * (10 * squares - sum * sum)
    });
    assert!(excesses.clone().filter(|&excess| excess == 0).count() > 20);
    let expected: Vec<usize> = excesses.zip(10..).filter(|&(excess, _)| excess > 0).map(|(_, row)| row).collect();
    let columns: [(&str, ArrayRef); 1] = [("x", Arc::new(Int64Array::from(values)))];
    for x in ["x::DECIMAL(9, 2)", "x * 0.5e0"] {
        let call = format!(
            "({x}, method = 'zscore', threshold = 2, ddof = 0, exclude_current = true, min_rows = 10) \
             OVER (ORDER BY id ROWS 10 PRECEDING)"
        );
        let result =
            run(PLAIN, &columns, &format!("SELECT is_outlier{call}, null_outliers{call} IS NULL FROM t ORDER BY id"));
        assert_eq!([flagged(result.column(0)), flagged(result.column(1))], [&expected[..]; 2], "{x}");
    }
}
