//! Running one `ColumnFit` along a series. Each row is treated as a group of its own, which is fitted on its frame.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use datafusion::common::Result;
use datafusion_outliers_kernels::numeric::native::{Interval, NativeNumeric};
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::numeric::scan::any;
use datafusion_outliers_kernels::numeric::sum::running_totals;
use datafusion_outliers_kernels::rolling::moments::RollingMoments;
use datafusion_outliers_kernels::rolling::prefilter::{ZscoreLimit, ZscorePrefilter};
use datafusion_outliers_kernels::rolling::window::{Window, WindowStats};
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};

use crate::common::notices::{CallCounts, Finding};
use crate::common::types::PrimitiveValues;
use crate::engine::transform::column::Scoring;
use crate::engine::univariate::accumulator::{picked, usable};
use crate::engine::univariate::group_params::{FittedColumn, GroupParams};
use crate::engine::univariate::request::{ColumnFit, FitOutput};
use crate::methods::options::EXCLUDE_CURRENT;
use crate::methods::univariate::rule::{Fit, RollingRule};

/// The most values that the z-score prefilter may sum for each row. With longer frames, fitting each row is faster.
const MAX_SCREENED_PER_ROW: usize = 16;

/// A function that takes consecutive rows and their frames, and fits the request on each frame.
pub(crate) type Roll<'a> = Box<dyn FnMut(Range<usize>, &[Range<usize>]) -> Result<FittedColumn> + 'a>;

/// The interface of a `RollingColumn`, without its native type.
pub(crate) trait Rolling: Sync {
    /// Creates a fitting function with its own sliding state, for use by one thread.
    fn start(&self) -> Roll<'_>;

    /// Adds to `counts` those of `rows` whose frames have too few values to score or to flag them.
    fn count_small_frames(&self, rows: Range<usize>, frames: &[Range<usize>], counts: &CallCounts);
}

/// One column in the order of the series, prepared for fitting a request on each row's frame.
pub(crate) struct RollingColumn<'a, T: NativeNumeric> {
    request: &'a ColumnFit,
    /// The rule, or `None` if the request computes a statistic.
    rule: Option<&'static dyn RollingRule<T>>,
    /// The z-score limit, if running sums suffice for the rule and can hold the values.
    reach: Option<ZscoreLimit>,
    excludes_current: bool,
    /// The interval of values that are finite and within the known limits.
    possible: Interval<T>,
    cells: PrimitiveValues<T>,
    /// The values that fits learn from.
    usable: ScalarBuffer<T>,
    /// The number of usable values before each row. It is empty if every row's value is usable.
    before: Vec<u32>,
    is_moderate: bool,
    /// The fewest values in a frame with which an outlier can be found.
    fewest_to_flag: u64,
}

impl<'a, T: NativeNumeric> RollingColumn<'a, T> {
    /// Prepares a column. `array` and `filter` must be in the order of the series.
    pub(crate) fn new(
        request: &'a ColumnFit,
        rule: Option<&'static dyn RollingRule<T>>,
        array: &ArrayRef,
        filter: Option<&BooleanArray>,
    ) -> Result<Self> {
        let cells = request.column.kind.cells::<T>(array)?;
        let running_count =
            |taken: &BooleanBuffer| [0].into_iter().chain(running_totals(taken.iter().map(u32::from))).collect();
        let (usable, before) = match usable(&cells, request.sides.limits, filter) {
            Some(taken) => (picked(&cells.values, &taken), running_count(&taken)),
            None => (cells.values.clone(), Vec::new()),
        };
        let is_moderate = T::EXACT || !any(&usable, |value| !RollingMoments::can_hold(value));
        // The largest z-score grows with the count, so the first count that can pass is found by bisection.
        let (mut fewest_to_flag, mut enough) = (request.fewest_values(), u64::from(u32::MAX));
        while fewest_to_flag < enough {
            let middle = fewest_to_flag.midpoint(enough);
            if request.cannot_pass(middle) { fewest_to_flag = middle + 1 } else { enough = middle }
        }
        Ok(Self {
            fewest_to_flag,
            request,
            rule,
            reach: request.settings.reach().filter(|_| is_moderate),
            excludes_current: request.settings.is_true(&EXCLUDE_CURRENT),
            possible: Interval::of(request.sides.limits.within(Bounds::FINITE)),
            cells,
            usable,
            before,
            is_moderate,
        })
    }

    fn watches_both_sides(&self) -> bool {
        self.request.sides.watched == [true; 2]
    }

    /// Converts a row index to an index into `usable`.
    #[inline(always)]
    fn place(&self, row: usize) -> usize {
        self.before.get(row).map_or(row, |&before| before as usize)
    }

    #[inline(always)]
    fn window(&self, row: usize, frame: &Range<usize>) -> Window {
        let is_left_out = self.excludes_current && frame.contains(&row) && self.place(row + 1) > self.place(row);
        Window {
            indices: self.place(frame.start)..self.place(frame.end),
            without: is_left_out.then(|| self.place(row)),
        }
    }

    /// Builds the z-score prefilter for `frames`. Returns `None` for other rules, for outputs that need a fit for every
    /// row, or if the frames are too wide for it to save time.
    fn screen(&self, frames: &[Range<usize>]) -> Option<ZscorePrefilter<'_, T>> {
        let reach = self.reach.filter(|_| self.request.task.touches_only_outliers())?;
        let all = frames.iter().cloned().reduce(|all, frame| all.start.min(frame.start)..all.end.max(frame.end))?;
        let indices = self.place(all.start)..self.place(all.end);
        (1..=MAX_SCREENED_PER_ROW * frames.len())
            .contains(&indices.len())
            .then(|| ZscorePrefilter::new(&self.usable, indices, reach))
    }

    /// Returns all of `rows` except those that the prefilter shows to be unaffected.
    fn suspects(&self, rows: Range<usize>, frames: &[Range<usize>]) -> Vec<Candidate> {
        let Some(screen) = self.screen(frames) else {
            return (0..rows.len()).map(|number| Candidate { number, is_flagged: false }).collect();
        };
        let (request, mut suspects) = (self.request, Vec::new());
        let needs_no_fence = request.task == FitOutput::Flag && self.watches_both_sides();
        for (number, (&value, frame)) in self.cells.values[rows.clone()].iter().zip(frames).enumerate() {
            let window = self.window(rows.start + number, frame);
            let is_beyond = screen.is_beyond(value, &window).filter(|_| self.possible.holds(value));
            if is_beyond != Some(false) && self.cells.is_valid(rows.start + number) {
                let is_flagged =
                    needs_no_fence && is_beyond.is_some() && window.len() as u64 >= request.fewest_values();
                suspects.push(Candidate { number, is_flagged });
            }
        }
        suspects
    }
}

struct Candidate {
    /// The offset of the row in its `RowRange`.
    number: usize,
    /// Whether the row is known to be an outlier without a fit.
    is_flagged: bool,
}

impl<T: NativeNumeric> Rolling for RollingColumn<'_, T> {
    fn count_small_frames(&self, rows: Range<usize>, frames: &[Range<usize>], counts: &CallCounts) {
        // The score and bounds of a reason are skipped, because its flag already counts the same rows.
        let is_counted = self.request.task.touches_only_outliers()
            || (matches!(self.request.task, FitOutput::Score { .. }) && !self.request.is_of_reason);
        let enough = self.fewest_to_flag as usize + usize::from(self.excludes_current);
        if !is_counted
            || (self.before.is_empty() && frames.iter().fold(true, |all, frame| all & (frame.len() >= enough)))
        {
            return;
        }
        let (fewest, mut unscored, mut cannot_pass) = (self.request.fewest_values(), 0, 0);
        for (row, frame) in rows.zip(frames) {
            let values = self.window(row, frame).len() as u64;
            unscored += usize::from(values < fewest);
            cannot_pass += usize::from((fewest..self.fewest_to_flag).contains(&values));
        }
        for (finding, rows) in [(Finding::TooFewRows, unscored), (Finding::ZscoreCannotPass, cannot_pass)] {
            if rows > 0 {
                counts.add(finding, &self.request.column.name, rows);
            }
        }
    }

    fn start(&self) -> Roll<'_> {
        let mut stats = WindowStats::new(&self.usable, self.is_moderate);
        Box::new(move |rows, frames| {
            let stretch = RowRange { column: self, stats: &mut stats, rows, frames };
            let is_two_sided_score = matches!(self.request.task, FitOutput::Score { .. }) && self.watches_both_sides();
            match self.reach.filter(|_| is_two_sided_score) {
                Some(reach) => stretch.deviations(reach.ddof),
                None => stretch.fit_each().unwrap_or_else(|_| unreachable!("a frame answers at once")),
            }
            .finish(self.request)
        })
    }
}

struct RowRange<'a, 'b, T: NativeNumeric> {
    column: &'a RollingColumn<'b, T>,
    stats: &'a mut WindowStats<'b, T>,
    rows: Range<usize>,
    frames: &'a [Range<usize>],
}

impl<T: NativeNumeric> RowRange<'_, '_, T> {
    /// Fits only what z-scores need. It skips the fences, whose exact arithmetic would take most of the time.
    fn deviations(self, ddof: u64) -> GroupParams<T> {
        let Self { column, stats, rows, frames } = self;
        let (fewest, mut table) = (column.request.fewest_values(), GroupParams::default());
        for (row, frame) in rows.zip(frames) {
            stats.window = column.window(row, frame);
            let spread = if stats.count() >= fewest { stats.spread(ddof) } else { None };
            table.add_scoring(spread.map_or_else(|| Scoring::new(None), Scoring::of_spread));
        }
        table
    }

    fn fit_each(self) -> StatResult<GroupParams<T>> {
        let Self { column, stats, rows, frames } = self;
        let (request, mut table) = (column.request, GroupParams::default());
        let (fewest, mut next) = (request.fewest_values(), 0);
        for Candidate { number, is_flagged } in column.suspects(rows.clone(), frames) {
            if number > next {
                table.add_untouched(request, number - next);
            }
            next = number + 1;
            if is_flagged {
                table.add_flagged();
                continue;
            }
            stats.window = column.window(rows.start + number, &frames[number]);
            if request.task == FitOutput::Statistic {
                table.add_statistic(request.compute(stats)?);
                continue;
            }
            let fit = match column.rule {
                Some(rule) if stats.count() >= fewest => rule.fit(&request.settings, stats)?,
                _ => None,
            };
            let value = column.cells.values[rows.start + number];
            let is_within = |fit: Fit| {
                let covers =
                    |reach: ZscoreLimit| stats.spread(reach.ddof).is_some_and(|spread| reach.covers(value, spread));
                (fit.fences.lower <= value.real() && value.real() <= fit.fences.upper)
                    || column.reach.is_some_and(covers)
            };
            let is_untouched =
                request.task.touches_only_outliers() && column.possible.holds(value) && fit.is_none_or(is_within);
            match request.task {
                FitOutput::Score { .. } => table.add_scoring(Scoring::new(fit.map(|fit| request.scale(fit)))),
                _ if is_untouched => table.add_untouched(request, 1),
                _ => table.add_group(request, Some(&request.with_centers(fit, stats)?)),
            }
        }
        table.add_untouched(request, rows.len() - next);
        Ok(table)
    }
}
