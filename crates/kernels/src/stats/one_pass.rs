//! Exact statistics from a single pass that keeps only the values near those that a fit will ask for.
//!
//! 1. The fit is run on each of several samples, and a `Probe` notes the values that it asks about: its quartiles, for
//!    example, and the fences beyond which it counts.
//! 2. The range of each such value over the samples, a little widened, is a `Window`. It very likely holds the value
//!    that the fit will ask about for the whole column.
//! 3. One pass counts the values below each window, and collects those inside.
//! 4. The fit is run on `OnePassStats`. The counts prove whether a request lies within a window. If it does not, the
//!    request stays pending, so misleading samples can waste the pass but never give a wrong result.

use rayon::prelude::*;

use super::column_stats::{ColumnStats, Pending, Ranked, StatResult};
use super::select::select;
use super::slice::{Center, SliceStats};
use crate::numeric::moments::Moments;
use crate::numeric::native::{Interval, NativeNumeric};
use crate::numeric::scalar::{Bounds, Scalar};
use crate::numeric::scan::{append_picked, count, count_in, fill_bitmap};

/// How many samples to take. A value of the whole column lies outside the range of so many with a chance of 1 in 128,
/// before that range is widened.
pub const SAMPLES: usize = 8;
/// With more windows than this, the pass takes longer than holding the values does.
const MAX_WINDOWS: usize = 6;
/// Several requests can ask about the same values, and a quantile lies between two.
const MAX_POINTS: usize = 4 * MAX_WINDOWS;
/// The windows may hold one in this many of the sampled values.
pub const VALUES_PER_KEPT: u64 = 8;
/// The values of a block stay in the nearest cache while each window looks at them.
const BLOCK: usize = 2048;

/// The statistics of a sample, which notes what a fit asks of them. What one pass cannot give stays pending.
struct Probe<T: NativeNumeric> {
    sample: SliceStats<T>,
    points: Vec<Scalar>,
    needs_moments: bool,
}

/// A range of values, with the number of values below it and those inside.
#[derive(Clone)]
struct Window<T> {
    range: Interval<T>,
    below: u64,
    inside: Vec<T>,
}

/// The state of the pass, and after it an implementation of `ColumnStats`. Clone it for each thread, and merge the clones.
#[derive(Clone)]
pub struct OnePassStats<T> {
    /// They ascend and do not overlap.
    windows: Vec<Window<T>>,
    count: u64,
    moments: Option<Moments>,
}

impl<T: NativeNumeric> Probe<T> {
    /// Returns `None` if `fit` needs more than a few ranges of values.
    fn run<R>(values: Vec<T>, fit: impl Fn(&mut dyn ColumnStats) -> StatResult<R>) -> Option<Self> {
        let mut probe = Self { sample: SliceStats::new(values), points: Vec::new(), needs_moments: false };
        (probe.count() > 0 && fit(&mut probe).is_ok() && probe.points.len() <= MAX_POINTS).then_some(probe)
    }
}

impl<T: NativeNumeric> OnePassStats<T> {
    /// Returns `false` if one sample already shows that `for_fit` would give `None`.
    pub fn may_suit<R>(sample: Vec<T>, fit: impl Fn(&mut dyn ColumnStats) -> StatResult<R>) -> bool {
        Probe::run(sample, fit).is_some()
    }

    /// Returns the empty state for `fit`, or `None` if the samples of finite values show that one pass would not do.
    /// `affordable_share` is the share of the column's values that there is memory for.
    pub fn for_fit<R>(
        samples: Vec<Vec<T>>,
        affordable_share: f64,
        fit: impl Fn(&mut dyn ColumnStats) -> StatResult<R> + Sync,
    ) -> Option<Self> {
        let probes: Vec<Probe<T>> =
            samples.into_par_iter().map(|sample| Probe::run(sample, &fit)).collect::<Option<_>>()?;
        let length = probes.first()?.points.len();
        probes.iter().all(|probe| probe.points.len() == length).then_some(())?;
        let range = |index: usize| {
            let points = || probes.iter().map(|probe| probe.points[index]);
            let (lower, upper) = (points().reduce(Scalar::min)?, points().reduce(Scalar::max)?);
            let margin = (upper - lower).over(4);
            Some(Interval::<T>::of(Bounds { lower: lower - margin, upper: upper + margin }))
        };
        let mut ranges: Vec<Interval<T>> = (0..length).map(range).collect::<Option<_>>()?;
        ranges.retain(|range| range.lower <= range.upper);
        ranges.sort_by(|a, b| a.lower.order(&b.lower));
        let mut windows: Vec<Window<T>> = Vec::new();
        for range in ranges {
            match windows.last_mut().filter(|last| range.lower <= last.range.upper) {
                Some(last) if range.upper > last.range.upper => last.range.upper = range.upper,
                Some(_) => {}
                None => windows.push(Window { range, below: 0, inside: Vec::new() }),
            }
        }
        let kept =
            |probe: &Probe<T>| windows.iter().map(|window| count_in(&probe.sample.values, window.range)).sum::<u64>();
        let share = probes.iter().map(kept).sum::<u64>() as f64 / probes.iter().map(Probe::count).sum::<u64>() as f64;
        let are_narrow = share <= affordable_share.min(1.0 / VALUES_PER_KEPT as f64);
        let moments = probes.iter().any(|probe| probe.needs_moments).then(Moments::default);
        (windows.len() <= MAX_WINDOWS && are_narrow).then_some(Self { windows, count: 0, moments })
    }

    /// Adds finite values.
    pub fn add(&mut self, values: &[T]) {
        self.count += values.len() as u64;
        self.moments = self.moments.map(|moments| moments.merge(Moments::of(values)));
        let mut words = [0; BLOCK / 64];
        for block in values.chunks(BLOCK) {
            for Window { range, below, inside } in &mut self.windows {
                let (range, words) = (*range, &mut words[..block.len().div_ceil(64)]);
                fill_bitmap(block, words, move |value| range.holds(value));
                *below += count(block, move |value| value < range.lower);
                if words.iter().any(|&word| word != 0) {
                    append_picked(block, words, inside);
                }
            }
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.count += other.count;
        self.moments = self.moments.zip(other.moments).map(|(own, other)| own.merge(other));
        for (window, other) in self.windows.iter_mut().zip(other.windows) {
            window.below += other.below;
            window.inside.extend(other.inside);
        }
        self
    }

    /// Returns how many values the windows hold.
    pub fn kept(&self) -> u64 {
        self.windows.iter().map(|window| window.inside.len() as u64).sum()
    }

    /// Counts the values that pass `is_before`, which must hold below `point` and not above it.
    fn count_before(&self, point: T, is_before: impl Fn(T) -> bool + Copy) -> StatResult<u64> {
        let window = self.windows.iter().find(|window| window.range.holds(point)).ok_or(Pending)?;
        Ok(window.below + count(&window.inside, is_before))
    }

    /// Returns the distances at `ranks` if they are those of values in the windows `low` and `high`.
    fn distances_in(center: &Center<T>, low: &Window<T>, high: &Window<T>, ranks: &[u64]) -> Option<Ranked> {
        let [near, far] = [[low.range.upper, high.range.lower], [low.range.lower, high.range.upper]]
            .map(|ends| ends.map(|end| center.distance(end)));
        // No value between the windows is farther than both near ends, and none beyond them nearer than both far ends.
        let is_proved =
            |distance: &T::Distance| near.iter().all(|end| end <= distance) && far.iter().all(|end| distance <= end);
        let (between, kept) =
            (high.below - low.below - low.inside.len() as u64, (low.inside.len() + high.inside.len()) as u64);
        let ranks: Vec<u64> =
            ranks.iter().map(|rank| rank.checked_sub(between).filter(|&rank| rank < kept)).collect::<Option<_>>()?;
        let mut distances: Vec<_> =
            low.inside.iter().chain(&high.inside).map(|&value| center.distance(value)).collect();
        let found = select(&mut distances, &ranks);
        found.iter().all(is_proved).then(|| Ranked::of(&found, |distance| center.real(distance)))
    }
}

/// Implements the requests that no window can answer.
macro_rules! others_are_pending {
    () => {
        fn is_exact(&self) -> bool {
            T::EXACT
        }

        fn sorted(&mut self, _: Bounds) -> StatResult<Vec<Scalar>> {
            Err(Pending)
        }

        fn distinct(&mut self, _: usize) -> StatResult<Option<usize>> {
            Err(Pending)
        }

        fn frequencies(&mut self, _: Scalar, _: usize) -> StatResult<Option<Vec<u64>>> {
            Err(Pending)
        }

        fn third_moment(&mut self, _: Scalar, _: f64) -> StatResult<f64> {
            Err(Pending)
        }

        fn medcouple(&mut self, _: Scalar) -> StatResult<f64> {
            Err(Pending)
        }
    };
}

/// Returns the ends of the values of `T` within `span`, each unless no finite value lies beyond it.
fn ends_of<T: NativeNumeric>(span: Bounds) -> [Option<T>; 2] {
    let Interval { lower, upper } = Interval::<T>::of(span);
    [(lower > T::LEAST).then_some(lower), (upper < T::GREATEST).then_some(upper)]
}

impl<T: NativeNumeric> ColumnStats for OnePassStats<T> {
    others_are_pending!();

    fn count(&self) -> u64 {
        self.count
    }

    fn count_in(&mut self, span: Bounds) -> StatResult<u64> {
        let [lower, upper] = ends_of::<T>(span);
        let below = lower.map_or(Ok(0), |end| self.count_before(end, move |value| value < end))?;
        let within = upper.map_or(Ok(self.count), |end| self.count_before(end, move |value| value <= end))?;
        Ok(within.saturating_sub(below))
    }

    fn moments(&mut self, span: Bounds) -> StatResult<Moments> {
        self.moments.filter(|_| span == Bounds::ALL).ok_or(Pending)
    }

    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked> {
        let select_in = |window: &mut Window<T>| {
            let held = window.below..window.below + window.inside.len() as u64;
            let own: Vec<u64> = ranks.iter().filter(|rank| held.contains(rank)).map(|rank| rank - held.start).collect();
            select(&mut window.inside, &own)
        };
        let found = self.windows.par_iter_mut().map(select_in).collect::<Vec<_>>().concat();
        (found.len() == ranks.len()).then(|| Ranked::of(&found, T::real)).ok_or(Pending)
    }

    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked> {
        let center = Center::<T>::new(median);
        let below = self.windows.iter().filter(|window| window.range.upper.real() < median);
        let above = || self.windows.iter().filter(|window| window.range.lower.real() > median);
        let mut pairs = below.rev().flat_map(|low| above().map(move |high| (low, high)));
        pairs.find_map(|(low, high)| Self::distances_in(&center, low, high, ranks)).ok_or(Pending)
    }
}

impl<T: NativeNumeric> ColumnStats for Probe<T> {
    others_are_pending!();

    fn count(&self) -> u64 {
        self.sample.count()
    }

    fn count_in(&mut self, span: Bounds) -> StatResult<u64> {
        self.points.extend(ends_of::<T>(span).into_iter().flatten().map(T::real));
        self.sample.count_in(span)
    }

    fn moments(&mut self, span: Bounds) -> StatResult<Moments> {
        self.needs_moments = true;
        if span == Bounds::ALL { self.sample.moments(span) } else { Err(Pending) }
    }

    fn ranked(&mut self, ranks: &[u64]) -> StatResult<Ranked> {
        let values = self.sample.ranked(ranks)?;
        self.points.extend((0..ranks.len()).map(|index| values[index]));
        Ok(values)
    }

    fn ranked_distances(&mut self, median: Scalar, ranks: &[u64]) -> StatResult<Ranked> {
        let distances = self.sample.ranked_distances(median, ranks)?;
        self.points.extend((0..ranks.len()).flat_map(|index| [median - distances[index], median + distances[index]]));
        Ok(distances)
    }
}
