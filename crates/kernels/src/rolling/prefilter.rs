//! A fast path that decides most rows of a rolling z-score rule with a few multiplications.
//!
//! Differences of prefix sums give a frame's sums in constant time, but a spike or a drift can make their rounding
//! errors large. The filter computes a bound on those errors, and gives no answer for a row that they leave in doubt.

use std::ops::Range;

use super::window::{Spread, Window};
use crate::numeric::native::NativeNumeric;

/// The number of standard deviations that an inlier may lie from the mean.
#[derive(Clone, Copy)]
pub struct ZscoreLimit {
    pub deviations: f64,
    pub ddof: u64,
}

impl ZscoreLimit {
    /// Returns whether `value` is an inlier. A value on a fence is one, whichever way the sums happened to round.
    pub fn covers<T: NativeNumeric>(self, value: T, spread: Spread<T>) -> bool {
        (value.minus(spread.origin) - spread.to_mean).abs() <= self.deviations * spread.deviation * (1.0 + 1e-13)
    }
}

/// A safety margin, far larger than the relative error of the last few operations here and in the exact fit.
const SLACK: f64 = 1e-9;

/// The prefix sums of part of a series, with bounds on their rounding errors.
pub struct ZscorePrefilter<'a, T> {
    series: &'a [T],
    origin: T,
    first: usize,
    /// The prefix sums of the differences from `origin` and of their squares. Entry `i` covers the `i` values that
    /// start at index `first`.
    totals: Vec<[f64; 2]>,
    squared_reach: f64,
    ddof: f64,
    sum_error: f64,
    spread_error: f64,
    /// The most that rounding can move a fence by.
    fence_error: f64,
}

impl<'a, T: NativeNumeric> ZscorePrefilter<'a, T> {
    /// Builds a filter for windows within the index range `indices`. The range must not be empty, and its values must
    /// satisfy `RollingMoments::can_hold`.
    pub fn new(series: &'a [T], indices: Range<usize>, reach: ZscoreLimit) -> Self {
        let (origin, mut totals) = (series[indices.start], vec![[0.0; 2]; indices.len() + 1]);
        let (mut sum, mut squares) = (0.0, 0.0);
        for (total, value) in totals[1..].iter_mut().zip(&series[indices.clone()]) {
            let distance = value.minus(origin);
            (sum, squares) = (sum + distance, squares + distance * distance);
            *total = [sum, squares];
        }
        // A sum of n terms is off by at most n roundings of the sum of their magnitudes.
        let terms = totals.len() as f64;
        let rounding = 4.0 * terms * f64::EPSILON;
        Self {
            series,
            origin,
            first: indices.start,
            totals,
            squared_reach: reach.deviations * reach.deviations,
            ddof: reach.ddof as f64,
            sum_error: rounding * (terms * squares).sqrt(),
            spread_error: 4.0 * rounding * terms * squares,
            fence_error: 4.0 * f64::EPSILON * (origin.minus(T::default()).abs() + squares.sqrt()),
        }
    }

    /// Returns whether `value` is beyond the limit from the window's mean, or `None` if rounding leaves that in doubt.
    #[inline(always)]
    pub fn is_beyond(&self, value: T, window: &Window) -> Option<bool> {
        let [start, end] = [window.indices.start, window.indices.end].map(|index| self.totals[index - self.first]);
        let left_out = window.without.map_or(0.0, |index| self.series[index].minus(self.origin));
        let (sum, squares) = (end[0] - start[0] - left_out, end[1] - start[1] - left_out * left_out);
        let count = window.len() as i64 as f64;
        // Both sides are multiplied through by the count, which avoids every division and square root.
        let (gap, spread) = ((count * value.minus(self.origin) - sum).abs(), count * squares - sum * sum);
        let gap_error = self.sum_error + count * self.fence_error;
        let excess = |gap: f64, spread: f64| gap * gap * (count - self.ddof) - self.squared_reach * count * spread;
        if excess((gap + gap_error) * (1.0 + SLACK), spread - self.spread_error) < 0.0 {
            return Some(false);
        }
        (gap > gap_error && excess((gap - gap_error) * (1.0 - SLACK), spread + self.spread_error) > 0.0).then_some(true)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Returns how many rows get an answer, and checks each answer against exact integer arithmetic.
    fn settled(series: &[i64], leaves_out_own: bool) -> usize {
        let screen = ZscorePrefilter::new(series, 0..series.len(), ZscoreLimit { deviations: 2.0, ddof: 1 });
        let is_settled = |&row: &usize| {
            let indices = row.saturating_sub(4)..series.len().min(row + 5);
            let window = Window { indices: indices.clone(), without: leaves_out_own.then_some(row) };
            let gaps = || {
                let others = indices.clone().filter(|&index| Some(index) != window.without);
                others.map(|index| i128::from(series[index] - series[row]))
            };
            let (count, sum) = (gaps().count() as i128, gaps().sum::<i128>());
            let spread = count * gaps().map(|gap| gap * gap).sum::<i128>() - sum * sum;
            let evidence = screen.is_beyond(series[row], &window);
            assert!(
                evidence.is_none_or(|evidence| evidence == (sum * sum * (count - 1) > 4 * count * spread)),
                "{row}"
            );
            evidence.is_some()
        };
        (0..series.len()).filter(is_settled).count()
    }

    #[test]
    fn answers_are_right_whatever_spoils_the_totals() {
        let mut random = SmallRng::seed_from_u64(1);
        for size in (0..17).map(|digits| 10i64.pow(digits)) {
            let noise: Vec<i64> = (0..2000).map(|_| random.random_range(0..4i64).pow(3)).collect();
            let spoilers: [&dyn Fn(i64) -> i64; 3] =
                [&|_| size, &|row| size * i64::from(row == 9), &|row| row / 500 * size];
            for (spoiler, leaves_out_own) in
                spoilers.into_iter().flat_map(|spoiler| [(spoiler, false), (spoiler, true)])
            {
                let series: Vec<i64> = noise.iter().zip(0..).map(|(noise, row)| noise + spoiler(row)).collect();
                let settled = settled(&series, leaves_out_own);
                assert!(size > 1000 || settled > 1900, "{settled} rows at {size}");
            }
        }
    }
}
