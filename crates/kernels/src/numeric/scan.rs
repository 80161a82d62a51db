//! Loops shaped so that the compiler vectorises them, for whichever processor runs them.

use super::native::{Interval, NativeNumeric};
use crate::simd::vectorised;

/// Returns a 64-bit mask in which bit `i` is `test(i)`.
#[inline(always)]
pub fn word(test: impl Fn(usize) -> bool) -> u64 {
    let mut word = 0;
    for lane in 0..64 {
        word |= u64::from(test(lane)) << lane;
    }
    word
}

/// Yields the positions of the set bits in ascending order.
#[inline(always)]
pub fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    (0..word.count_ones()).map(move |_| {
        let lane = word.trailing_zeros() as usize % 64;
        word &= word - 1;
        lane
    })
}

/// Sets a bit for each value that passes `test`. The first value has the lowest bit.
pub fn fill_bitmap<T: Copy>(values: &[T], words: &mut [u64], test: impl Fn(T) -> bool + Copy) {
    let (blocks, rest) = values.as_chunks::<64>();
    if let Some(last) = words.get_mut(blocks.len()) {
        *last = rest.iter().rev().fold(0, |word, &value| word * 2 + u64::from(test(value)));
    }
    vectorised(
        #[inline(always)]
        move || {
            for (slot, block) in words.iter_mut().zip(blocks) {
                *slot = word(|lane| test(block[lane]));
            }
        },
    );
}

pub fn bitmap<T: Copy>(values: &[T], test: impl Fn(T) -> bool + Copy) -> Vec<u64> {
    let mut words = vec![0; values.len().div_ceil(64)];
    fill_bitmap(values, &mut words, test);
    words
}

/// Appends the values whose bits are set, and returns how many those are.
pub fn append_picked<T: Copy + Default>(values: &[T], words: &[u64], picked: &mut Vec<T>) -> usize {
    /// Values are copied in steps of this many, wanted or not: a loop that ends after each
    /// word's last bit would be mispredicted for nearly every word.
    const STEP: usize = 4;
    let first = picked.len();
    vectorised(
        #[inline(always)]
        move || {
            let count: usize = words.iter().map(|word| word.count_ones() as usize).sum();
            picked.resize(first + count + STEP, T::default());
            let mut next = first;
            for (block, &(mut word)) in values.chunks(64).zip(words) {
                let end = next + word.count_ones() as usize;
                loop {
                    for slot in &mut picked[next..next + STEP] {
                        *slot = block[(word.trailing_zeros() as usize).min(block.len() - 1)];
                        word &= word.wrapping_sub(1);
                    }
                    if word == 0 {
                        break;
                    }
                    next += STEP;
                }
                next = end;
            }
            picked.truncate(next);
            count
        },
    )
}

/// Replaces the contents of `results` with the result of `function` for each value.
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

pub fn count_in<T: NativeNumeric>(values: &[T], interval: Interval<T>) -> u64 {
    count(values, move |value| interval.holds(value))
}

pub fn count<T: Copy>(values: &[T], test: impl Fn(T) -> bool + Copy) -> u64 {
    vectorised(
        #[inline(always)]
        move || {
            let mut count = 0;
            for &value in values {
                count += u64::from(test(value));
            }
            count
        },
    )
}

pub fn any<T: Copy>(values: &[T], test: impl Fn(T) -> bool + Copy) -> bool {
    count(values, test) > 0
}

/// Returns the values that lie in `interval`, in any order. They are copied to `scratch` only if some do not.
pub fn keep_in<'a, T: NativeNumeric>(values: &'a [T], interval: Interval<T>, scratch: &'a mut Vec<T>) -> &'a [T] {
    let mut words = bitmap(values, move |value| interval.excludes(value));
    let excluded: usize = words.iter().map(|word| word.count_ones() as usize).sum();
    if excluded == 0 || excluded == values.len() {
        return &values[excluded..];
    }
    scratch.clear();
    if excluded < values.len() / 8 {
        // Filling a few holes from the end is quicker than picking all the others.
        scratch.extend_from_slice(values);
        for (block, &word) in words.iter().enumerate().rev() {
            set_bits(word.reverse_bits()).for_each(|lane| _ = scratch.swap_remove(block * 64 + 63 - lane));
        }
    } else {
        fill_bitmap(values, &mut words, move |value| interval.holds(value));
        append_picked(values, &words, scratch);
    }
    scratch
}

/// Returns a bitmap of the values that lie outside their group's interval.
pub fn bitmap_by_group<T: NativeNumeric>(values: &[T], groups: &[u32], intervals: &[Interval<T>]) -> Vec<u64> {
    let mut words = vec![0; values.len().div_ceil(64)];
    // Looking up and comparing in one loop compiles to a branch that outliers mispredict.
    let (mut lowers, mut uppers) = ([T::default(); 64], [T::default(); 64]);
    vectorised(
        #[inline(always)]
        || {
            for ((slot, values), groups) in words.iter_mut().zip(values.chunks(64)).zip(groups.chunks(64)) {
                for ((lower, upper), &group) in lowers.iter_mut().zip(&mut uppers).zip(groups) {
                    Interval { lower: *lower, upper: *upper } = intervals[group as usize];
                }
                let mut word = 0;
                for (bit, ((&value, &lower), &upper)) in values.iter().zip(&lowers).zip(&uppers).enumerate() {
                    word |= u64::from(Interval { lower, upper }.excludes(value)) << bit;
                }
                *slot = word;
            }
        },
    );
    words
}

/// Adds to `seen` the values that it lacks, and stops once it has more than `most`.
pub fn gather_distinct<T: NativeNumeric>(values: &[T], seen: &mut Vec<T>, most: usize) {
    let copies = |&known: &T| count_in(values, Interval { lower: known, upper: known });
    if seen.len() > most || seen.iter().map(copies).sum::<u64>() == values.len() as u64 {
        return;
    }
    for value in values {
        if !seen.contains(value) {
            seen.push(*value);
            if seen.len() > most {
                return;
            }
        }
    }
}
