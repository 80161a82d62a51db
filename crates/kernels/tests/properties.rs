//! The kernels against the plainest way to compute the same, on seeded random input.

use arrow::datatypes::i256;
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::index::NeighborIndex;
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::numeric::scalar::{Rounding, Scalar};
use datafusion_outliers_kernels::rolling::order_tree::OrderStatisticTree;
use datafusion_outliers_kernels::stats::column_stats::ColumnStats;
use datafusion_outliers_kernels::stats::one_pass::OnePassStats;
use datafusion_outliers_kernels::stats::profile::ask;
use datafusion_outliers_kernels::stats::select::select;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_fence_between_integers_rounds_as_integer_arithmetic_does(q1: i64, q3: i64, tenths in 0..100i64) {
        let [low, high] = [q1, q3].map(|quartile| Scalar::whole(quartile.into()));
        let fence = high + (high - low).times(DecimalLiteral::decimal(tenths.into(), -1));
        let in_tenths = 10 * i128::from(q3) + (i128::from(q3) - i128::from(q1)) * i128::from(tenths);
        prop_assert_eq!(fence.steps(Rounding::Down), i256::from_i128(in_tenths.div_euclid(10)));
        prop_assert_eq!(fence.steps(Rounding::Up), i256::from_i128(-(-in_tenths).div_euclid(10)));
    }

    #[test]
    fn selection_gives_what_sorting_does(mut values in vec(-20..20i32, 1..200), ranks in vec(any::<Index>(), 1..5)) {
        let mut ranks: Vec<u64> = ranks.iter().map(|rank| rank.index(values.len()) as u64).collect();
        ranks.sort_unstable();
        let found = select(&mut values, &ranks);
        values.sort_unstable();
        prop_assert_eq!(found, ranks.iter().map(|&rank| values[rank as usize]).collect::<Vec<_>>());
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn selection_in_passes_gives_what_sorting_does(seed: u64, distinct in 1..100_000u32, is_sorted: bool, rank: Index) {
        let mut random = SmallRng::seed_from_u64(seed);
        let drawn: Vec<f64> = (0..70_000).map(|_| f64::from(random.random_range(0..distinct)).powi(2)).collect();
        let mut sorted = drawn.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let (values, rank) = (if is_sorted { &sorted } else { &drawn }, rank.index(drawn.len()));
        let found = ask(values, &CancellationToken::default(), |stats| Ok(stats.ranked(&[rank as u64])?[0].float()));
        prop_assert_eq!(found.ok(), Some(sorted[rank]));
    }

    #[test]
    fn the_order_statistic_tree_acts_as_a_sorted_list(
        mut list in vec(-50..50i64, 1..1500),
        changes in vec((0..3u8, -50..50i64, any::<Index>()), 1..1500),
    ) {
        list.sort_unstable();
        let mut tree = OrderStatisticTree::of_sorted(&list);
        for (kind, new, index) in changes {
            let removed = (kind > 0 && list.len() > 1).then(|| list.remove(index.index(list.len())));
            match removed {
                None => tree.insert(new),
                Some(old) if kind == 1 => tree.replace(old, new),
                Some(old) => tree.remove(old),
            }
            if removed.is_none() || kind == 1 {
                list.insert(list.partition_point(|&value| value < new), new);
            }
            let rank = index.index(list.len());
            prop_assert_eq!(tree.get(rank), list[rank]);
            prop_assert_eq!(tree.count_before(|&value| value < new), list.partition_point(|&value| value < new));
        }
    }

    #[test]
    fn the_kd_tree_finds_the_nearest_distinct_rows(
        rows in vec([-9..9i32, -9..9i32, -9..9i32], 30..600),
        query in [-12..12i32, -12..12i32, -12..12i32],
        wanted in 1..12usize,
    ) {
        let columns = (0..3).map(|column| rows.iter().map(|row| f64::from(row[column])).collect()).collect();
        let (index, _) = NeighborIndex::of(&FeatureMatrix { columns }, vec![1.0; 3]);
        let found = index.nearest(&query.map(f64::from), wanted, &CancellationToken::default(), |_, nearest| {
            nearest.iter().map(|near| index.distance(near.squared).powi(2).round() as i32).collect::<Vec<_>>()
        });

        let distinct: std::collections::BTreeSet<_> = rows.iter().collect();
        let squared = |row: &[i32; 3]| row.iter().zip(query).map(|(own, other)| (own - other).pow(2)).sum();
        let mut expected: Vec<i32> = distinct.into_iter().map(squared).collect();
        expected.sort_unstable();
        let farthest = expected[wanted - 1];
        expected.retain(|&squared| squared <= farthest);
        prop_assert_eq!(found.ok(), Some(vec![expected]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// The samples are shifted against the column, so that some windows hold what is asked for and others miss it.
    #[test]
    fn one_pass_is_right_or_pending(shift in -30i64..30, step in 1i64..9, seed in 0i64..1000) {
        let column: Vec<i64> = (0..4001).map(|row| (row * 7919 + seed) % 4001 / step * step).collect();
        let samples = (0..8).map(|sample| (0..4001).step_by(5).map(|value| value + 4 * sample - 14 + shift).collect());
        let fit = |stats: &mut dyn ColumnStats| {
            let median = stats.median()?;
            let distance = stats.median_distance(median)?;
            Ok([median.float(), distance.float(), stats.count_in(Bounds::below(median - distance))? as f64])
        };
        let mut stats = OnePassStats::<i64>::for_fit(samples.collect(), 1.0, fit).unwrap();
        stats.add(&column);

        let mut sorted = column.clone();
        sorted.sort_unstable();
        let mut distances: Vec<i64> = column.iter().map(|value| (value - sorted[2000]).abs()).collect();
        distances.sort_unstable();
        let below = column.iter().filter(|&&value| value < sorted[2000] - distances[2000]).count();
        match fit(&mut stats) {
            Ok(found) => prop_assert_eq!(found, [sorted[2000] as f64, distances[2000] as f64, below as f64]),
            Err(_) => prop_assert!(shift.abs() > 4),
        }
    }
}
