//! The calls that one operator computes.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;

use super::bind::BoundCall;
use super::pages::PageScan;
use crate::engine::fit_plan::plan::FitPlan;

/// The calls of one `OutlierExec`, bound to its input.
#[derive(Clone, Debug)]
pub(crate) struct Calls {
    pub fit_plan: Arc<FitPlan>,
    /// The expressions that are evaluated on each batch to give the fit plan its input arrays.
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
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
}

impl Calls {
    pub(crate) fn new(fit_plan: Arc<FitPlan>, exprs: Vec<Arc<dyn PhysicalExpr>>, bound: Vec<BoundCall>) -> Self {
        Self {
            fit_plan,
            exprs,
            bound,
            gives_one_row_per_group: false,
            gives_only_flags: false,
            required_flag: None,
            pages: None,
        }
    }
}
