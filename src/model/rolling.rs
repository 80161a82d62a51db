//! One request along a series: each row is a group of its own, fitted on its frame.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use datafusion::common::Result;

use super::column::Cells;
use super::pile::{picked, usable};
use super::request::{Request, Task};
use super::table::{Finished, Table};
use crate::methods::Kind;
use crate::methods::options::EXCLUDE_CURRENT;
use crate::methods::rule::{Fit, FramedWork};
use crate::methods::settings::Settings;
use crate::stats::facts::{Asked, Facts};
use crate::stats::kernels::bitmap;
use crate::stats::real::Span;
use crate::stats::running::Running;
use crate::stats::sliding::{Sliding, Window};
use crate::stats::totals::running_totals;
use crate::stats::value::Value;

/// Given consecutive rows and their frames, fits the request on each.
pub type Roll<'a> = Box<dyn FnMut(Range<usize>, &[Range<usize>]) -> Result<Finished> + 'a>;

pub trait Rolling: Sync {
    /// For one thread.
    fn start(&self) -> Roll<'_>;
}

pub struct Column<'a, T: Value> {
    request: &'a Request,
    cells: Cells<T>,
    /// The values that fits learn from.
    usable: ScalarBuffer<T>,
    /// How many of those stand before each row. Empty if all rows have one.
    before: Vec<u32>,
    is_moderate: bool,
}

impl<'a, T: Value> Column<'a, T> {
    /// Both are in the order of the series.
    pub fn new(request: &'a Request, array: &ArrayRef, filter: Option<&BooleanArray>) -> Result<Self> {
        let cells = request.column.kind.cells::<T>(array)?;
        let running_count =
            |taken: &BooleanBuffer| [0].into_iter().chain(running_totals(taken.iter().map(u32::from))).collect();
        let (usable, before) = match usable(&cells, request.sides.limits, filter) {
            Some(taken) => (picked(&cells.values, &taken), running_count(&taken)),
            None => (cells.values.clone(), Vec::new()),
        };
        let is_moderate = T::EXACT || bitmap(&usable, |value| !Running::can_hold(value)).iter().all(|&word| word == 0);
        Ok(Self { request, cells, usable, before, is_moderate })
    }

    #[inline(always)]
    fn window(&self, row: usize, frame: &Range<usize>, excludes_current: bool) -> Window {
        let place = |row: usize| self.before.get(row).map_or(row, |&before| before as usize);
        let without = (excludes_current && frame.contains(&row) && place(row + 1) > place(row)).then(|| place(row));
        Window { places: place(frame.start)..place(frame.end), without }
    }
}

impl<T: Value> Rolling for Column<'_, T> {
    fn start(&self) -> Roll<'_> {
        let mut facts = Sliding::new(&self.usable, self.is_moderate);
        Box::new(move |rows, frames| {
            let stretch = Stretch { column: self, facts: &mut facts, rows, frames };
            match self.request.settings.method.map(|method| method.kind) {
                Some(Kind::Rule { framed: Some(rule), .. }) => rule.run(stretch),
                _ => stretch.with(|_, _| Ok(None)),
            }
            .unwrap_or_else(|_| unreachable!("a frame answers at once"))
            .finish(self.request)
        })
    }
}

struct Stretch<'a, 'b, T: Value> {
    column: &'a Column<'b, T>,
    facts: &'a mut Sliding<'b, T>,
    rows: Range<usize>,
    frames: &'a [Range<usize>],
}

impl<'b, T: Value> FramedWork<Sliding<'b, T>> for Stretch<'_, 'b, T> {
    type Output = Asked<Table<T>>;

    fn with(self, rule: impl Fn(&Settings, &mut Sliding<'b, T>) -> Asked<Option<Fit>> + Copy) -> Self::Output {
        let Self { column, facts, rows, frames } = self;
        let (request, mut table) = (column.request, Table::default());
        let (excludes_current, fewest) = (request.settings.word(&EXCLUDE_CURRENT) == "true", request.fewest_values());
        let only_outliers_differ = matches!(request.task, Task::Flag | Task::Cap | Task::Null | Task::Impute);
        let possible = request.sides.limits.within(Span::FINITE);
        for (row, frame) in rows.zip(frames) {
            facts.window = column.window(row, frame, excludes_current);
            if request.task == Task::Statistic {
                table.add_statistic(request.compute(facts)?);
                continue;
            }
            let fit = if facts.count() >= fewest { rule(&request.settings, facts)? } else { None };
            let value = column.cells.values[row].real();
            let is_in = |span: Span| span.lower <= value && value <= span.upper;
            if only_outliers_differ && is_in(possible) && fit.is_none_or(|fit| is_in(fit.fences)) {
                table.add_untouched(request);
            } else {
                table.add_group(request, Some(&request.with_centers(fit, facts)?));
            }
        }
        Ok(table)
    }
}
