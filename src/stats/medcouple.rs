//! The medcouple of Brys, Hubert and Struyf (2004), exactly, in O(n log n).
//!
//! It is the median of `(a - b) / (a + b)` over all pairs of a distance `a` above the median and a
//! distance `b` below it. That kernel rises with `a / b`, and unlike the kernel the ratio stays
//! monotone in each argument after rounding. So the ratios form a sorted matrix, which can be
//! searched without being written out.

use super::real::{Real, Rounding};
use super::select::select;
use super::value::Value;

/// Of at least one value, in ascending order.
pub fn medcouple<T: Value>(sorted: &[T], median: Real) -> f64 {
    let near = T::rounded(median, Rounding::Nearest);
    let rest = (median - near.real()).float();
    let offset = |value: &T| (value.minus(near) - rest).clamp(f64::MIN, f64::MAX);
    let lower = &sorted[..sorted.partition_point(|value| offset(value) < 0.0)];
    let upper = &sorted[sorted.partition_point(|value| offset(value) <= 0.0)..];
    let ratios =
        Ratios { above: upper.iter().map(offset).collect(), below: lower.iter().map(|value| -offset(value)).collect() };

    // A value tied with the median gives -1 with each lower value and 1 with each higher one. The
    // ties' own square has zeros on its diagonal, and -1 and 1 to either side.
    let (above, below) = (upper.len() as u128, lower.len() as u128);
    let ties = sorted.len() as u128 - above - below;
    let minus_ones = ties * below + ties * ties.saturating_sub(1) / 2;
    let negatives = if ties == 0 { 0 } else { ratios.count(|ratio| ratio < 1.0) };
    let place = |rank: u128| match rank.checked_sub(minus_ones) {
        None => Place::Known(-1.0),
        Some(rank) if rank < negatives => Place::Ratio(rank),
        Some(rank) if rank < negatives + ties => Place::Known(0.0),
        Some(rank) if rank < above * below + ties => Place::Ratio(rank - ties),
        Some(_) => Place::Known(1.0),
    };
    let kernel = |ratio: f64| (ratio - 1.0) / (ratio + 1.0);
    let at = |place| match place {
        Place::Known(kernel) => kernel,
        Place::Ratio(rank) => kernel(ratios.at(rank)),
    };
    let pairs = (above + ties) * (below + ties);
    match (place((pairs - 1) / 2), place(pairs / 2)) {
        (Place::Ratio(first), Place::Ratio(second)) => {
            let ratio = ratios.at(first);
            let same = ratios.count(|other| other <= ratio) > second;
            kernel(ratio).midpoint(kernel(if same { ratio } else { ratios.least_above(ratio) }))
        }
        (first, second) => at(first).midpoint(at(second)),
    }
}

/// Where a rank among all pairs falls.
enum Place {
    Known(f64),
    Ratio(u128),
}

/// A matrix whose rows and columns both ascend: `above` ascends and `below` descends.
struct Ratios {
    above: Vec<f64>,
    below: Vec<f64>,
}

impl Ratios {
    fn cell(&self, row: usize, column: usize) -> f64 {
        (self.above[row] / self.below[column]).min(f64::MAX)
    }

    /// For each row, how many of its cells are small by a test that all smaller cells pass too.
    fn frontier(&self, is_small: impl Fn(f64) -> bool) -> impl Iterator<Item = usize> {
        let mut columns = self.below.len();
        (0..self.above.len()).map(move |row| {
            while columns > 0 && !is_small(self.cell(row, columns - 1)) {
                columns -= 1;
            }
            columns
        })
    }

    fn count(&self, is_small: impl Fn(f64) -> bool) -> u128 {
        self.frontier(is_small).map(|columns| columns as u128).sum()
    }

    fn least_above(&self, ratio: f64) -> f64 {
        let firsts = self.frontier(|other| other <= ratio).enumerate().filter(|&(_, column)| column < self.below.len());
        firsts.map(|(row, column)| self.cell(row, column)).fold(f64::MAX, f64::min)
    }

    /// Narrows an open interval around the rank, with pivots from a sample of the cells inside it.
    fn at(&self, rank: u128) -> f64 {
        let budget = ((self.above.len() + self.below.len()) as u128 / 4).max(256);
        let (mut low, mut high) = (-1.0, f64::INFINITY);
        let mut ranks = 0..self.above.len() as u128 * self.below.len() as u128;
        loop {
            let step = (ranks.end - ranks.start).div_ceil(budget);
            let mut sample = self.sample(low, high, step);
            let place = ((rank - ranks.start) / step) as u64;
            if step == 1 {
                return select(&mut sample, &[place])[0];
            }
            let (last, margin) = (sample.len() as u64 - 1, sample.len().isqrt() as u64);
            for pivot in select(&mut sample, &[place.saturating_sub(margin), (place + margin).min(last)]) {
                let (less, at_most) =
                    rayon::join(|| self.count(|ratio| ratio < pivot), || self.count(|ratio| ratio <= pivot));
                if rank < less {
                    (high, ranks.end) = (pivot, less);
                    break;
                } else if rank < at_most {
                    return pivot;
                }
                (low, ranks.start) = (pivot, at_most);
            }
        }
    }

    /// Every `step`-th of the cells strictly between `low` and `high`.
    fn sample(&self, low: f64, high: f64, step: u128) -> Vec<f64> {
        let (mut sample, mut skip) = (Vec::new(), 0);
        let stretches = self.frontier(|ratio| ratio <= low).zip(self.frontier(|ratio| ratio < high));
        for (row, (from, to)) in stretches.enumerate() {
            let length = (to - from) as u128;
            while skip < length {
                sample.push(self.cell(row, from + skip as usize));
                skip += step;
            }
            skip -= length;
        }
        sample
    }
}
