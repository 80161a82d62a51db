//! Statistics of a frame that slides along a series. Every request is answered at once, without a further pass.

use std::ops::Range;

use super::moments::RollingMoments;
use super::order_tree::OrderStatisticTree;
use crate::numeric::moments::{Moments, deviation};
use crate::numeric::native::{Interval, NativeNumeric};
use crate::numeric::scalar::{Bounds, Rounding, Scalar};
use crate::stats::column_stats::{ColumnStats, Ranked, StatResult, mean_and_deviation_of};
use crate::stats::select::first_from;
use crate::stats::slice::{Center, SliceStats};

/// A range of indices into a series, optionally with one index left out.
#[derive(Clone, Default, PartialEq)]
pub struct Window {
    pub indices: Range<usize>,
    /// The index that is left out, which must lie in `indices`.
    pub without: Option<usize>,
}

impl Window {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.indices.end - self.indices.start - usize::from(self.without.is_some())
    }
}

/// A window's mean and standard deviation. The mean is `origin`, one of the window's values, plus `to_mean`.
pub struct Spread<T> {
    pub origin: T,
    pub to_mean: f64,
    pub deviation: f64,
}

/// The `ColumnStats` of a sliding window. Its tree and sums catch up with `window` only when a statistic needs them.
pub struct WindowStats<'a, T: NativeNumeric> {
    /// The values, which must all be finite.
    series: &'a [T],
    pub window: Window,
    tree: OrderStatisticTree<T>,
    in_tree: Window,
    /// The sums before and after the index that is left out, or `None` if the values are too extreme for them.
    running: Option<[RollingMoments; 2]>,
    /// The rank at which the last search for the values nearest to the median ended.
    nearest: usize,
}

impl<'a, T: NativeNumeric> WindowStats<'a, T> {
    /// `is_moderate` says whether `RollingMoments` can hold every value.
    pub fn new(series: &'a [T], is_moderate: bool) -> Self {
        let running = is_moderate.then(Default::default);
        Self {
            series,
            window: Window::default(),
            tree: OrderStatisticTree::default(),
            in_tree: Window::default(),
            running,
            nearest: 0,
        }
    }

    /// Returns the mean and standard deviation of the window, which must not be empty. Returns `None` if the values are
    /// too extreme for `RollingMoments`, or if `ddof` leaves no degree of freedom.
    #[inline(always)]
    pub fn spread(&mut self, ddof: u64) -> Option<Spread<T>> {
        let (count, Range { start, end }) = (self.count(), self.window.indices.clone());
        let [first, second] = self.running.as_mut()?;
        let (origin, sums) = match self.window.without {
            None => first.sums(self.series, start..end),
            Some(own) if own == start => second.sums(self.series, own + 1..end),
            Some(own) if own + 1 == end => first.sums(self.series, start..own),
            Some(own) => {
                let ((origin, before), (other, after)) =
                    (first.sums(self.series, start..own), second.sums(self.series, own + 1..end));
                (origin, before.merge(after.shifted(other.minus(origin))))
            }
        };
        Some(Spread { origin, to_mean: sums.sum / sums.count, deviation: deviation(sums.squares, count, ddof)? })
    }

    #[inline(always)]
    fn tree(&mut self) -> &mut OrderStatisticTree<T> {
        let (old, new) = (&self.in_tree.indices, &self.window.indices);
        let is_whole = self.in_tree.without.is_none() && self.window.without.is_none();
        if is_whole && (new.start, new.end) == (old.start + 1, old.end + 1) && !old.is_empty() {
            self.tree.replace(self.series[old.start], self.series[old.end]);
            self.in_tree.indices = new.clone();
        } else if self.in_tree != self.window {
            self.move_tree();
        }
        &mut self.tree
    }

    fn move_tree(&mut self) {
        let (old, new) = (std::mem::replace(&mut self.in_tree, self.window.clone()), &self.window);
        let (from, to) = (&old.indices, &new.indices);
        if from.start.abs_diff(to.start) + from.end.abs_diff(to.end) > to.len() {
            let mut values = self.values();
            values.sort_unstable_by(T::order);
            self.tree = OrderStatisticTree::of_sorted(&values);
            return;
        }
        for index in old.without.into_iter().chain(to.start..from.start).chain(from.end..to.end) {
            self.tree.insert(self.series[index]);
        }
        for index in (from.start..to.start).chain(to.end..from.end).chain(new.without) {
            self.tree.remove(self.series[index]);
        }
    }

    fn values(&self) -> Vec<T> {
        self.window
            .indices
            .clone()
            .filter(|&index| Some(index) != self.window.without)
            .map(|index| self.series[index])
            .collect()
    }
}

impl<T: NativeNumeric> ColumnStats for WindowStats<'_, T> {
    fn is_exact(&self) -> bool {
        T::EXACT
    }

    #[inline(always)]
    fn count(&self) -> u64 {
        self.window.len() as u64
    }

    fn count_in(&mut self, span: Bounds) -> StatResult<u64> {
        Ok(self.tree().ranks_in(Interval::of(span)).len() as u64)
    }

    fn moments(&mut self, span: Bounds) -> StatResult<Moments> {
        let tree = self.tree();
        Ok(tree.moments(tree.ranks_in(Interval::of(span))))
    }

    #[inline(always)]
    fn mean_and_deviation(&mut self, ddof: u64) -> StatResult<Option<(Scalar, f64)>> {
        if self.running.is_none() {
            return mean_and_deviation_of(self, ddof);
        }
        Ok(self
            .spread(ddof)
            .map(|Spread { origin, to_mean, deviation }| (origin.real() + Scalar::Float(to_mean), deviation)))
    }

    #[inline(always)]
    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked> {
        let tree = self.tree();
        Ok(Ranked::of(ranks, |rank| tree.get(rank as usize).real()))
    }

    /// The values nearest to the median are contiguous in sorted order, so this only has to find the first of them.
    #[inline(always)]
    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked> {
        let (center, upper_half) = (Center::<T>::new(median), T::rounded(median, Rounding::Up));
        let (count, mut nearest) = (self.count() as usize, self.nearest);
        let (tree, mut last) = (&*self.tree(), None);
        let distances = Ranked::of(ranks, |rank| {
            let rank = rank as usize;
            if let Some((_, distance)) = last.filter(|&(known, _)| known == rank) {
                return distance;
            }
            nearest = first_from(nearest, 0..count - 1 - rank, |first| {
                let (low, beyond) = (tree.get(first), tree.get(first + rank + 1));
                beyond >= upper_half && (low >= upper_half || center.distance(low) <= center.distance(beyond))
            });
            let (low, high) = (center.distance(tree.get(nearest)), center.distance(tree.get(nearest + rank)));
            last.insert((rank, center.real(if low > high { low } else { high }))).1
        });
        self.nearest = nearest;
        Ok(distances)
    }

    fn sorted(&mut self, span: Bounds) -> StatResult<Vec<Scalar>> {
        SliceStats::new(self.values()).sorted(span)
    }

    fn distinct(&mut self, most: usize) -> StatResult<Option<usize>> {
        SliceStats::new(self.values()).distinct(most)
    }

    fn frequencies(&mut self, first: Scalar, width: usize) -> StatResult<Option<Vec<u64>>> {
        SliceStats::new(self.values()).frequencies(first, width)
    }

    fn third_moment(&mut self, center: Scalar, spread: f64) -> StatResult<f64> {
        SliceStats::new(self.values()).third_moment(center, spread)
    }

    fn medcouple(&mut self, median: Scalar) -> StatResult<f64> {
        SliceStats::new(self.values()).medcouple(median)
    }
}
