//! Exact order statistics in one pass that keeps about a hundredth of the values.
//!
//! A sample brackets the value at a rank, as in Floyd-Rivest selection. The pass counts the values below that bracket
//! and collects those inside, and the rank is then selected among those few. The counts prove whether the bracket held
//! the rank, so a misleading sample can cost another pass but never gives a wrong result.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::select::select;
use crate::numeric::native::{Interval, NativeNumeric};
use crate::numeric::scan::{append_picked, bitmap, count, count_in, fill_bitmap};
use crate::simd::vectorised;

/// How far a first bracket extends to each side, in standard errors of the sample's quantile.
pub const FIRST_REACH: f64 = 4.0;

/// The number of values in a block. It is small enough that the processor fetches the next block while it works on this
/// one.
const BLOCK: usize = 512;

/// A sampler that draws about one value in 256, at uneven gaps so that no period in the data can line up with them.
pub struct Sampler {
    gaps: SmallRng,
    skip: usize,
}

impl Default for Sampler {
    fn default() -> Self {
        Self { gaps: SmallRng::seed_from_u64(0), skip: 0 }
    }
}

impl Sampler {
    pub fn draw<T: Copy>(&mut self, values: &[T], mut keep: impl FnMut(T)) {
        while let Some(&value) = values.get(self.skip) {
            keep(value);
            self.skip += usize::from(self.gaps.random::<u8>()) * 2 + 1;
        }
        self.skip -= values.len();
    }
}

/// The partial state of a pass for the values around some ranks. Heavy ties at the ends are only counted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
struct Bracket<T: NativeNumeric> {
    ranks: Vec<u64>,
    #[serde(with = "crate::numeric::serde_native::one")]
    low: T,
    #[serde(with = "crate::numeric::serde_native::one")]
    high: T,
    /// Whether the sample has so many ties at the ends that collecting them would cost more than counting them.
    has_heavy_ties: bool,
    /// How far out in a tail the bracket lies. Each level has about an eighth of the values of the one before it.
    level: u32,
    is_in_upper_half: bool,
    below_low: u64,
    up_to_low: u64,
    up_to_high: u64,
    #[serde(with = "crate::numeric::serde_native")]
    inside: Vec<T>,
}

/// A search for the values at some ranks. Clone it for each thread, and merge the clones.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Brackets<T: NativeNumeric>(Vec<Bracket<T>>);

impl<T: NativeNumeric> Brackets<T> {
    /// Creates brackets around ascending `ranks` among `count` values. Each extends `reach` standard errors to either
    /// side, and those that overlap are merged.
    pub fn around(ranks: &[u64], count: u64, mut sample: Vec<T>, reach: f64) -> Self {
        let size = sample.len() as f64;
        let mut places: Vec<(i64, i64, Vec<u64>)> = Vec::new();
        for &rank in ranks {
            let share = rank as f64 / count as f64;
            let margin = reach * ((size * share * (1.0 - share)).sqrt() + 1.0);
            let (from, to) = ((size * share - margin).floor() as i64, (size * share + margin).ceil() as i64);
            match places.last_mut() {
                Some((_, end, ranks)) if from <= *end => {
                    *end = to.max(*end);
                    ranks.push(rank);
                }
                _ => places.push((from, to, vec![rank])),
            }
        }
        let in_sample = |index: &i64| (0..size as i64).contains(index);
        let ends: Vec<u64> =
            places.iter().flat_map(|(from, to, _)| [*from, *to]).filter(in_sample).map(|end| end as u64).collect();
        select(&mut sample, &ends);
        let end = |index: i64, open: T| if in_sample(&index) { sample[index as usize] } else { open };
        let mut brackets: Vec<Bracket<T>> = Vec::new();
        for (from, to, ranks) in places {
            let (low, high) = (end(from, T::LEAST), end(to, T::GREATEST));
            if let Some(same) = brackets.last_mut().filter(|last| last.low == low && last.high == high) {
                same.ranks.extend(ranks);
                continue;
            }
            let has_heavy_ties = count_in(&sample, Interval { lower: low, upper: high }) as i64 > (to - from) * 5 / 4;
            let beyond = ranks.iter().map(|&rank| (rank + 1).min(count - rank)).max().unwrap_or(1);
            let (level, is_in_upper_half) = ((count / beyond * 2 / 3).max(1).ilog(8), ranks[0] > count / 2);
            brackets.push(Bracket {
                ranks,
                low,
                high,
                has_heavy_ties,
                level,
                is_in_upper_half,
                below_low: 0,
                up_to_low: 0,
                up_to_high: 0,
                inside: Vec::new(),
            });
        }
        Self(brackets)
    }

    pub fn add(&mut self, values: &[T]) {
        self.add_from_level(0, values, 0);
    }

    /// Adds values to the brackets of `level` and beyond. The brackets of later levels get only the values in the
    /// tails, so that many of them cost little more than a few. `skipped` counts the values between the tails.
    fn add_from_level(&mut self, level: u32, values: &[T], skipped: u64) {
        let is_last = self.0.iter().filter(|bracket| bracket.level > level).count() <= 2;
        let is_due = |bracket: &&mut Bracket<T>| bracket.level == level || (is_last && bracket.level > level);
        // Every bracket after the first finds the block in the nearest cache.
        for block in values.chunks(BLOCK) {
            self.0.iter_mut().filter(is_due).for_each(|bracket| bracket.add(block));
        }
        for bracket in self.0.iter_mut().filter(is_due).filter(|bracket| bracket.is_in_upper_half) {
            bracket.below_low += skipped;
            bracket.up_to_low += skipped;
            bracket.up_to_high += skipped;
        }
        if is_last {
            return;
        }
        let later = || self.0.iter().filter(|bracket| bracket.level > level);
        let lower = later().rfind(|bracket| !bracket.is_in_upper_half).map_or(T::LEAST, |bracket| bracket.high);
        let upper = later().find(|bracket| bracket.is_in_upper_half).map_or(T::GREATEST, |bracket| bracket.low);
        let mut tails = Vec::new();
        append_picked(values, &bitmap(values, move |value| (value <= lower) | (value >= upper)), &mut tails);
        self.add_from_level(level + 1, &tails, skipped + (values.len() - tails.len()) as u64);
    }

    pub fn merge(&mut self, other: Self) {
        for (bracket, other) in self.0.iter_mut().zip(other.0) {
            bracket.below_low += other.below_low;
            bracket.up_to_low += other.up_to_low;
            bracket.up_to_high += other.up_to_high;
            bracket.inside.extend(other.inside);
        }
    }

    /// Returns the values at the ranks, or `None` if a bracket missed.
    pub fn finish(self) -> Option<Vec<T>> {
        let found: Option<Vec<Vec<T>>> = self.0.into_par_iter().map(Bracket::finish).collect();
        Some(found?.concat())
    }
}

impl<T: NativeNumeric> Bracket<T> {
    fn add(&mut self, values: &[T]) {
        let (low, high) = (self.low, self.high);
        let mut words = [0; BLOCK / 64];
        let words = &mut words[..values.len().div_ceil(64)];
        if !self.has_heavy_ties {
            fill_bitmap(values, words, move |value| (value >= low) & (value <= high));
            let below_low = count(values, move |value| value < low);
            self.below_low += below_low;
            self.up_to_low += below_low;
            self.up_to_high += below_low + append_picked(values, words, &mut self.inside) as u64;
            return;
        }
        fill_bitmap(values, words, move |value| (value > low) & (value < high));
        let inside = append_picked(values, words, &mut self.inside);
        let (below_low, at_low, at_high) = vectorised(
            #[inline(always)]
            move || {
                let (mut below_low, mut at_low, mut at_high) = (0, 0, 0);
                for &value in values {
                    below_low += u64::from(value < low);
                    at_low += u64::from(value == low);
                    at_high += u64::from(value == high);
                }
                (below_low, at_low, at_high)
            },
        );
        self.below_low += below_low;
        self.up_to_low += below_low + at_low;
        self.up_to_high += below_low + at_low + inside as u64 + if low < high { at_high } else { 0 };
    }

    fn finish(mut self) -> Option<Vec<T>> {
        if !self.ranks.iter().all(|rank| (self.below_low..self.up_to_high).contains(rank)) {
            return None;
        }
        let inner = self.up_to_low..self.up_to_low + self.inside.len() as u64;
        let places: Vec<u64> =
            self.ranks.iter().filter(|rank| inner.contains(rank)).map(|rank| rank - inner.start).collect();
        select(&mut self.inside, &places);
        let value_at = |&rank: &u64| match rank.checked_sub(inner.start) {
            None => self.low,
            Some(index) => self.inside.get(index as usize).copied().unwrap_or(self.high),
        };
        Some(self.ranks.iter().map(value_at).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(values: &[i64], sample: Vec<i64>, reach: f64) -> Option<Vec<i64>> {
        let mut brackets = Brackets::around(&[250, 251, 750], values.len() as u64, sample, reach);
        brackets.add(values);
        brackets.finish()
    }

    #[test]
    fn a_misleading_sample_is_noticed_and_a_wider_reach_recovers() {
        let values: Vec<i64> = (0..1000).rev().collect();
        let only_the_top: Vec<i64> = (800..1000).collect();
        assert_eq!(search(&values, only_the_top.clone(), FIRST_REACH), None);
        assert_eq!(search(&values, only_the_top, 100.0), Some(vec![250, 251, 750]));
    }
}
