//! Fitting rules on stored columns page by page, without a scan that decodes every value into fresh memory.
//!
//! `ColumnPages` is what a file format must give. The columns are fitted one after another, each by all threads.

mod by_group;
mod counts;
pub(crate) mod source;
mod whole;

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::Result;

use super::fit_plan::fitted::FittedPlan;
use super::fit_plan::plan::{FitPlan, RuleInput};
use super::groups::{GroupInterner, Groups};
use super::multipass::pass::MemoryBudget;
use super::univariate::accumulator::CollectSpec;
use super::univariate::request::{ColumnFit, FitOutput};
use crate::catalog::functions::{Function, Output};
use crate::common::types::downcast_native;
use by_group::fit_by_group;
use source::ColumnPages;
use whole::PageFit;

/// What the operator wants of a fit on pages.
#[derive(Clone, Copy)]
pub(crate) struct PageOptions {
    /// Whether to count the rows for which the plan's one flag is true.
    pub counts_flags: bool,
    /// Whether a column's values may be held, where no smaller state will do.
    pub may_hold: bool,
}

impl FitPlan {
    /// Returns whether every fit is of a rule on all the rows of one column, with at most one key.
    pub(crate) fn can_fit_on_pages(&self) -> bool {
        !(self.has_detectors()
            || self.has_ordered_calls()
            || self.learns_nothing()
            || self.requires_in_memory().is_some())
            && self.groupings.iter().all(|grouping| grouping.columns.len() == 1)
            && self.rule_inputs.iter().all(|input| input.source.filter.is_none())
    }

    /// Returns whether the plan is one row function's flag of one whole column, whose true values a fit can count.
    pub(crate) fn is_one_flag(&self) -> bool {
        let is_flag = |function: &Function| function.output == Output::Flag && function.table.is_none();
        !self.has_groups()
            && matches!(&self.calls[..], [call] if is_flag(call.spec.function) && call.requests.len() == 1)
    }

    /// Fits the plan on the `columns` that its arrays would come from. It also returns the count of flags, if that
    /// is wanted. Returns `None` if a column is better left to a scan.
    pub(crate) fn fit_on_pages(
        self: &Arc<Self>,
        columns: &[impl ColumnPages],
        PageOptions { counts_flags, may_hold }: PageOptions,
        budget: &MemoryBudget,
    ) -> Result<Option<(FittedPlan, Option<u64>)>> {
        let with_key = |input: &RuleInput| {
            let key = self.groupings[input.source.grouping?].columns[0];
            Some([input.source.columns[0], key].map(|column| &columns[column] as &dyn ColumnPages))
        };
        if !self.rule_inputs.iter().filter_map(with_key).flatten().all(ColumnPages::may_be_counted) {
            return Ok(None);
        }
        let interners = self.groupings.iter().map(|grouping| GroupInterner::new(&grouping.types).map(Mutex::new));
        let (interners, mut rules, mut flagged) = (interners.collect::<Result<Vec<_>>>()?, Vec::new(), None);
        for input @ RuleInput { source, collect_spec, requests } in &self.rule_inputs {
            let count = counts_flags.then(|| ColumnFit { task: FitOutput::Count, ..requests[0].clone() });
            let whole = || PageFit {
                pages: &columns[source.columns[0]],
                collect_spec: CollectSpec {
                    counts_left_out: collect_spec.counts_left_out || counts_flags,
                    keeps_values: collect_spec.keeps_values || counts_flags,
                    ..collect_spec.clone()
                },
                requests: requests.iter().cloned().chain(count).collect(),
                may_hold,
                budget,
            };
            let fitted = downcast_native!(collect_spec.column.native_type, T => match with_key(input).zip(source.grouping) {
                Some((pages, grouping)) => fit_by_group::<T>(input, pages, &interners[grouping], budget),
                None => whole().run::<T>(),
            });
            let Some(mut fitted) = fitted? else { return Ok(None) };
            flagged = fitted.pop_if(|_| counts_flags).map(|count| count.judged[0].outliers.iter().sum());
            rules.push(fitted);
        }
        let groups = interners
            .into_iter()
            .map(|interner| Groups::of(interner.into_inner().unwrap_or_else(PoisonError::into_inner)));
        let groups = groups.collect::<Result<_>>()?;
        Ok(Some((
            self.build_transforms(groups, rules, Vec::new(), |_, _, _| Ok(Vec::new()), |_, _| Ok(Default::default()))?,
            flagged,
        )))
    }
}
