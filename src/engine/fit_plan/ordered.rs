//! The fits whose result for a row depends on its neighbours: window frames and time series.
//!
//! These compute every row's result while they fit, and give it back when the row is replayed.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::{Result, exec_err};
use datafusion_outliers_kernels::cancel::CancellationToken;
use serde::{Deserialize, Serialize};

use super::ids::{GroupingId, SeriesInputId};
use super::plan::FitPlan;
use crate::engine::groups::Groups;
use crate::engine::series::input::SeriesOutcomes;
use crate::engine::transform::column::{Rows, Transform};
use crate::engine::window::exec::Batches;

/// Identifies one such fit of a plan.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Ordered {
    /// The call at this index, which has a window frame.
    Frame(usize),
    Series(SeriesInputId),
}

#[derive(Default)]
pub(crate) struct OrderedFit {
    pub rows: RowResults,
    pub series: SeriesOutcomes,
}

/// Finds the results of a batch by its `Rows::gathered_at`. There are none for a column that is not used.
#[derive(Clone, Default)]
pub(crate) struct RowResults(pub Option<Arc<dyn Transform>>);

impl Transform for RowResults {
    fn apply(&self, rows: &Rows) -> Result<ArrayRef> {
        self.0.as_ref().map_or_else(not_gathered, |results| results.apply(rows))
    }
}

pub(crate) fn not_gathered<T>() -> Result<T> {
    exec_err!("a window frame or a time series has results only for the rows that it has put in order")
}

impl FitPlan {
    pub(crate) fn ordered_fits(&self) -> impl Iterator<Item = Ordered> {
        let frames = (0..self.calls.len()).filter(|&call| self.calls[call].framed.is_some()).map(Ordered::Frame);
        frames.chain(SeriesInputId::enumerate(&self.series_inputs).map(|(id, _)| Ordered::Series(id)))
    }

    pub(crate) fn grouping_of(&self, ordered: Ordered) -> Option<GroupingId> {
        match ordered {
            Ordered::Frame(call) => self.calls[call].source.grouping,
            Ordered::Series(id) => self.series_inputs[id].grouping,
        }
    }

    /// Runs one fit on batches that hold all rows of each of their `groups`.
    pub(crate) fn fit_ordered(
        &self,
        ordered: Ordered,
        partitions: &[Batches],
        groups: Option<&Groups>,
        cancellation: &CancellationToken,
    ) -> Result<OrderedFit> {
        match ordered {
            Ordered::Series(id) => self.series_inputs[id].fit(partitions, groups, cancellation),
            Ordered::Frame(call) => {
                let call = &self.calls[call];
                let fitted = call.framed.as_ref().map(|own| own.fit(partitions, groups, &call.counts, cancellation));
                Ok(OrderedFit { rows: RowResults(fitted.transpose()?.map(Arc::from)), ..OrderedFit::default() })
            }
        }
    }
}
