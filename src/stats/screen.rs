//! Settling most rows of a series by a few multiplications, where the rule is a distance from the frame's mean.
//!
//! Differences of running totals give a frame's sums at once, but with rounding errors that a spike or a drift can
//! make large. So the errors are bounded, and a row that they leave in doubt gets no answer here.

use std::ops::Range;

use super::sliding::Window;
use super::value::Value;

/// How far from the mean an inlier may lie.
#[derive(Clone, Copy)]
pub struct Reach {
    pub deviations: f64,
    pub ddof: u64,
}

/// Far more than the relative error of the last few operations, here and in the exact fit.
const SLACK: f64 = 1e-9;

pub struct Screen<'a, T> {
    series: &'a [T],
    origin: T,
    first: usize,
    /// Before each place from `first` on, the sum of the distances from `origin`, and that of their squares.
    totals: Vec<[f64; 2]>,
    squared_reach: f64,
    ddof: f64,
    sum_error: f64,
    spread_error: f64,
    /// What rounding can move a fence by.
    fence_error: f64,
}

impl<'a, T: Value> Screen<'a, T> {
    /// For windows within `places`, which has at least one, of values that `Running` can hold.
    pub fn new(series: &'a [T], places: Range<usize>, reach: Reach) -> Self {
        let (origin, mut totals) = (series[places.start], vec![[0.0; 2]; places.len() + 1]);
        let (mut sum, mut squares) = (0.0, 0.0);
        for (total, value) in totals[1..].iter_mut().zip(&series[places.clone()]) {
            let distance = value.minus(origin);
            (sum, squares) = (sum + distance, squares + distance * distance);
            *total = [sum, squares];
        }
        // A total of n terms is off by at most n roundings of the sum of their sizes.
        let terms = totals.len() as f64;
        let rounding = 4.0 * terms * f64::EPSILON;
        Self {
            series,
            origin,
            first: places.start,
            totals,
            squared_reach: reach.deviations * reach.deviations,
            ddof: reach.ddof as f64,
            sum_error: rounding * (terms * squares).sqrt(),
            spread_error: 4.0 * rounding * terms * squares,
            fence_error: 4.0 * f64::EPSILON * (origin.minus(T::default()).abs() + squares.sqrt()),
        }
    }

    /// Whether `value` is beyond reach of the window's mean, or `None` if that is in doubt.
    #[inline(always)]
    pub fn is_beyond(&self, value: T, window: &Window) -> Option<bool> {
        let [start, end] = [window.places.start, window.places.end].map(|place| self.totals[place - self.first]);
        let left_out = window.without.map_or(0.0, |place| self.series[place].minus(self.origin));
        let (sum, squares) = (end[0] - start[0] - left_out, end[1] - start[1] - left_out * left_out);
        let count = window.len() as i64 as f64;
        // Both are multiplied through by the count, which spares every division and root.
        let (gap, spread) = ((count * value.minus(self.origin) - sum).abs(), count * squares - sum * sum);
        let gap_error = self.sum_error + count * self.fence_error;
        let excess = |gap: f64, spread: f64| gap * gap * (count - self.ddof) - self.squared_reach * count * spread;
        if excess((gap + gap_error) * (1.0 + SLACK), spread - self.spread_error) < 0.0 {
            return Some(false);
        }
        (gap > gap_error && excess((gap - gap_error) * (1.0 - SLACK), spread + self.spread_error) > 0.0).then_some(true)
    }
}
