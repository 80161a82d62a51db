//! Loops shaped so that the compiler vectorises them, for whichever processor runs them.

use multiversion::multiversion;

use super::value::{Interval, Value};

/// Runs `kernel` compiled for the widest vector instructions that this processor has.
/// Only what is inlined into it gains, so mark the closure `#[inline(always)]`.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi1+bmi2+popcnt", "x86_64+avx2+bmi1+bmi2+popcnt"))]
pub fn vectorised<R, F: FnOnce() -> R>(kernel: F) -> R {
    kernel()
}

const LANES: usize = 16;

/// Folds into independent pairs of accumulators: one float accumulator cannot be vectorised.
#[inline(always)]
pub fn fold_lanes<T: Copy, A: Copy>(
    values: &[T],
    start: (A, A),
    step: impl Fn((A, A), T) -> (A, A),
) -> ([A; LANES], [A; LANES]) {
    let (mut first, mut second) = ([start.0; LANES], [start.1; LANES]);
    let (blocks, rest) = values.as_chunks::<LANES>();
    for block in blocks {
        for lane in 0..LANES {
            (first[lane], second[lane]) = step((first[lane], second[lane]), block[lane]);
        }
    }
    for (lane, &value) in rest.iter().enumerate() {
        (first[lane], second[lane]) = step((first[lane], second[lane]), value);
    }
    (first, second)
}

/// A bit for each of at most 64 items, the first lowest.
#[inline(always)]
pub fn word<T: Copy>(block: &[T], test: impl Fn(T) -> bool) -> u64 {
    let mut word = 0;
    for (bit, &item) in block.iter().enumerate() {
        word |= u64::from(test(item)) << bit;
    }
    word
}

/// A bit for each value, in the layout of Arrow's bitmaps.
pub fn bitmap<T: Copy>(values: &[T], test: impl Fn(T) -> bool + Copy) -> Vec<u64> {
    let mut words = vec![0; values.len().div_ceil(64)];
    vectorised(
        #[inline(always)]
        || {
            let (blocks, rest) = values.as_chunks::<64>();
            for (slot, block) in words.iter_mut().zip(blocks) {
                *slot = word(block, test).to_le();
            }
            if let Some(slot) = words.get_mut(blocks.len()) {
                *slot = word(rest, test).to_le();
            }
        },
    );
    words
}

/// Replaces the contents of `results` by `function` of each value.
pub fn map_into<T: Copy, R: Copy + Default>(values: &[T], results: &mut Vec<R>, function: impl Fn(T) -> R) {
    results.resize(values.len(), R::default());
    let results = results.as_mut_slice();
    vectorised(
        #[inline(always)]
        move || {
            for (result, &value) in results.iter_mut().zip(values) {
                *result = function(value);
            }
        },
    );
}

pub fn count_in<T: Value>(values: &[T], interval: Interval<T>) -> u64 {
    vectorised(
        #[inline(always)]
        move || {
            let mut count = 0;
            for &value in values {
                count += u64::from(interval.holds(value));
            }
            count
        },
    )
}

/// The values that lie in `interval`, copied to `scratch` only if some do not.
pub fn keep_in<'a, T: Value>(values: &'a [T], interval: Interval<T>, scratch: &'a mut Vec<T>) -> &'a [T] {
    let count = count_in(values, interval) as usize;
    if count == values.len() || count == 0 {
        return &values[..count];
    }
    scratch.resize(count + 1, T::default());
    let mut next = 0;
    for &value in values {
        scratch[next] = value;
        next += usize::from(interval.holds(value));
    }
    &scratch[..count]
}

/// A bit for each value that its group's interval excludes.
pub fn bitmap_by_group<T: Value>(values: &[T], groups: &[u32], intervals: &[Interval<T>]) -> Vec<u64> {
    let blocks = values.chunks(64).zip(groups.chunks(64));
    let word = |(values, groups): (&[T], &[u32])| {
        let rows = values.iter().zip(groups).rev();
        rows.fold(0, |word, (&value, &group)| word * 2 + u64::from(intervals[group as usize].excludes(value))).to_le()
    };
    blocks.map(word).collect()
}
