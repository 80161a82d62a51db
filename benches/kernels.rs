//! The kernels under every fit, on a million values in memory: `cargo bench`.

// Compiled in by path, since the kernels are no part of the library's interface.
#[expect(dead_code, reason = "only the hot paths are timed")]
#[path = "../src/stats/mod.rs"]
mod stats;

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use stats::brackets::{Brackets, FIRST_REACH, Sampler};
use stats::by_group::sort_by_group;
use stats::moments::Moments;
use stats::value::{Interval, Value};
use stats::{kernels, medcouple, select};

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
        timed.bench_function("flag", |timer| {
            timer.iter(|| kernels::bitmap(&values, move |value| inliers.excludes(value)))
        });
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
            .bench_function("medcouple", |timer| timer.iter(|| medcouple::medcouple(&sorted, sorted[ROWS / 2].real())));
    }
}

criterion_group!(benches, one_column);
criterion_main!(benches);
