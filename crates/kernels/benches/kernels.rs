//! The kernels under every fit, on values in memory: `cargo bench -p datafusion-outliers-kernels`.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use datafusion_outliers_kernels::cancel::CancellationToken;
use datafusion_outliers_kernels::covariance::mcd;
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::forest::Forest;
use datafusion_outliers_kernels::neighbors::index::NeighborIndex;
use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scan;
use datafusion_outliers_kernels::sampling::hash_order::HashOrder;
use datafusion_outliers_kernels::stats::by_group::sort_by_group;
use datafusion_outliers_kernels::stats::medcouple;
use datafusion_outliers_kernels::stats::sample_select::{Brackets, FIRST_REACH, Sampler};
use datafusion_outliers_kernels::stats::select;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const ROWS: usize = 1_000_000;

fn one_column(criterion: &mut Criterion) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let continuous: Vec<f64> = (0..ROWS).map(|_| -10.0 * random.random::<f64>().ln()).collect();
    let in_cents: Vec<f64> = continuous.iter().map(|value| (value * 100.0).round() / 100.0).collect();
    let groups: Vec<u32> = (0..ROWS).map(|_| random.random_range(0..10_000)).collect();
    let quartile_ranks = [ROWS as u64 / 4, ROWS as u64 * 3 / 4];
    let inliers = Interval { lower: 0.0, upper: 30.0 };
    for (name, values) in [("continuous", continuous), ("in cents", in_cents)] {
        let mut sample = Vec::new();
        Sampler::default().draw(&values, |value| sample.push(value));
        let mut sorted = values.clone();
        sorted.sort_by(f64::order);

        let mut timed = criterion.benchmark_group(name);
        timed.throughput(Throughput::Elements(ROWS as u64)).sample_size(20);
        timed.bench_function("moments", |timer| timer.iter(|| Moments::of(black_box(&values))));
        timed
            .bench_function("flag", |timer| timer.iter(|| scan::bitmap(&values, move |value| inliers.excludes(value))));
        timed.bench_function("quartiles by brackets", |timer| {
            timer.iter(|| {
                let mut brackets = Brackets::around(&quartile_ranks, ROWS as u64, sample.clone(), FIRST_REACH);
                brackets.add(&values);
                brackets.finish()
            })
        });
        timed.bench_function("quartiles by selection", |timer| {
            timer.iter_batched_ref(
                || values.clone(),
                |values| select::select(values, &quartile_ranks),
                BatchSize::LargeInput,
            )
        });
        timed.bench_function("sort by group", |timer| timer.iter(|| sort_by_group(&[(&values, &groups)], 10_000)));
        timed
            .bench_function("medcouple", |timer| timer.iter(|| medcouple::medcouple(&values, sorted[ROWS / 2].real())));
    }
}

fn several_columns(criterion: &mut Criterion) {
    const POINTS: usize = 20_000;
    let (mut random, cancellation) = (Xoshiro256PlusPlus::seed_from_u64(2), CancellationToken::default());
    for width in [3, 8, 32] {
        let points =
            FeatureMatrix { columns: (0..width).map(|_| (0..POINTS).map(|_| random.random()).collect()).collect() };
        let (places, _) = NeighborIndex::of(&points, vec![1.0; width]);
        let rows_at = |places: &[usize]| Ok(points.select(&HashOrder::new(&points).at(places)));
        let forest = Forest::grow(POINTS, rows_at, 100, 256, 0, &cancellation).expect("nothing stops it");

        let mut timed = criterion.benchmark_group(format!("{width} columns"));
        timed.throughput(Throughput::Elements(POINTS as u64)).sample_size(10);
        timed.bench_function("index", |timer| timer.iter(|| NeighborIndex::of(&points, vec![1.0; width])));
        timed.bench_function("20 neighbours", |timer| {
            timer.iter(|| places.nearest(places.all(), 21, &cancellation, |_, nearest| nearest.len()))
        });
        timed.bench_function("forest scores", |timer| timer.iter(|| forest.score(&points, &cancellation)));
        timed.bench_function("minimum covariance determinant", |timer| {
            timer.iter(|| mcd::fit(&points, 0, &cancellation, |_, _| Ok(None)))
        });
    }
}

criterion_group!(benches, one_column, several_columns);
criterion_main!(benches);
