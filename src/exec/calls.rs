//! The calls that one operator computes.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::bind::{BoundCall, fit_plan_of};
use super::pages::PageScan;
use super::physical::Plan;
use super::signature::CallSignature;
use crate::common::helpers::index_or_insert;
use crate::engine::fit_plan::plan::FitPlan;

type Exprs = Vec<Arc<dyn PhysicalExpr>>;

/// The calls of one `OutlierExec`, bound to its input.
#[derive(Clone, Debug)]
pub(crate) struct Calls {
    pub fit_plan: Arc<FitPlan>,
    /// The expressions that are evaluated on each batch to give the fit plan its input arrays.
    pub exprs: Exprs,
    /// The calls that `fit_plan` was built from.
    pub bound: Vec<BoundCall>,
    /// Whether each partition may leave out all but one row of each group, since only aggregates follow.
    pub gives_one_row_per_group: bool,
    /// Whether only an aggregate of the plan's one flag follows, for which the flags may come in any order.
    pub gives_only_flags: bool,
    /// The index of a call whose flag must be true for a row to be wanted.
    pub required_flag: Option<usize>,
    /// The Parquet columns that `exprs` are, if the calls can be fitted on their pages.
    pub pages: Option<Arc<PageScan>>,
    /// The serialised result of `fit_ungrouped`, if the input is only some of the groups of a larger one.
    pub ungrouped_state: Option<Vec<u8>>,
}

impl Calls {
    pub(crate) fn new(fit_plan: Arc<FitPlan>, exprs: Exprs, bound: Vec<BoundCall>) -> Self {
        Self {
            fit_plan,
            exprs,
            bound,
            gives_one_row_per_group: false,
            gives_only_flags: false,
            required_flag: None,
            pages: None,
            ungrouped_state: None,
        }
    }

    /// Binds calls to `input`. They get one list of expressions, so that each is evaluated once.
    pub(crate) fn bind(calls: impl IntoIterator<Item = (CallSignature, Exprs)>, input: &Plan) -> Result<Self> {
        let mut exprs = Exprs::new();
        let mut place = |expr: &Arc<dyn PhysicalExpr>| index_of_expr(&mut exprs, expr);
        let bound = calls.into_iter().map(|(shape, arguments)| BoundCall::new(&shape, &arguments, input, &mut place));
        let bound = bound.collect::<Result<Vec<_>>>()?;
        Ok(Self::new(Arc::new(fit_plan_of(&bound)?), exprs, bound))
    }

    /// Returns the calls at `indices`, with a fit plan of their own. They keep their arrays and their counters.
    #[cfg(feature = "cluster")]
    pub(crate) fn only(&self, indices: &[usize]) -> Result<Self> {
        let bound = Vec::from_iter(indices.iter().map(|&index| self.bound[index].clone()));
        let mut fit_plan = fit_plan_of(&bound)?;
        for (call, &index) in fit_plan.calls.iter_mut().zip(indices) {
            call.counts = Arc::clone(&self.fit_plan.calls[index].counts);
        }
        Ok(Self::new(Arc::new(fit_plan), self.exprs.clone(), bound))
    }
}

fn index_of_expr(exprs: &mut Exprs, expr: &Arc<dyn PhysicalExpr>) -> usize {
    index_or_insert(exprs, Arc::clone(expr), |a, b| a == b && !is_volatile(a))
}
