//! Fitting a whole plan in passes, and answering those passes from this machine's rows.

use datafusion::common::Result;
use rayon::prelude::*;

use super::local::{Batches, Local};
use super::pass::{MemoryBudget, Pass, Passes};
use super::spilled_results::with_positions;
use super::state::{FitState, PartialFitState};
use super::wire::decoded;
use super::{buckets, consistency, multivariate, univariate};
use crate::engine::fit_plan::ids::GroupingId;
use crate::engine::fit_plan::plan::FitPlan;

impl FitPlan {
    /// Runs the fits on all rows together. The result has no groups yet.
    pub(crate) fn fit_ungrouped(&self, passes: &dyn Passes, budget: &MemoryBudget) -> Result<FitState> {
        // Rules are fitted first, because their results can decide which columns the detectors use.
        let mut whole = PartialFitState::default();
        univariate::fit(self, None, passes, budget, &mut whole)?;
        let chosen = self.chosen_by(&whole)?;
        multivariate::fit(self, None, &chosen, passes, budget, &mut whole)?;
        consistency::fit(self, None, passes, budget, &mut whole)?;
        Ok(FitState { whole, groups: self.groupings.iter().map(|_| Vec::new()).collect() })
    }

    /// Completes the result of `fit_ungrouped` with the fits of all groups.
    pub(crate) fn fit_groupings(&self, passes: &dyn Passes, state: &mut FitState) -> Result<()> {
        let chosen = self.chosen_by(&state.whole)?;
        for (grouping, shares) in GroupingId::enumerate(&mut state.groups) {
            *shares = passes.by_group(grouping, &chosen)?;
        }
        Ok(())
    }
}

impl Passes for Local<'_> {
    fn rows(&self) -> Option<u64> {
        self.rows
    }

    fn fold(&self, pass: &[u8]) -> Result<Vec<Vec<u8>>> {
        let answer = |batches: Batches| match decoded(pass)? {
            Pass::Rules(steps) => univariate::answer(self.fit_plan, steps, batches),
            Pass::Consistency(id, request) => consistency::answer(self.fit_plan, id, &request, batches),
            Pass::Detectors(pass_request) => {
                multivariate::answer(self.fit_plan, &pass_request, batches, self.budget.cancellation)
            }
        };
        self.partitions()?.into_par_iter().with_max_len(1).map(answer).collect()
    }

    fn by_group(&self, grouping: GroupingId, chosen: &[Vec<usize>]) -> Result<Vec<PartialFitState>> {
        let is_ordered = self.fit_plan.orders_groups_of(grouping);
        let read = || {
            let partitions = (self.read)()?.into_iter().enumerate();
            Ok(partitions.map(|(index, own)| if is_ordered { with_positions(index, own) } else { own }).collect())
        };
        let local = Local { read: &read, ..*self };
        buckets::HashPartitioner { local, grouping, chosen, depth: 0, apart: None }.fit()
    }
}
