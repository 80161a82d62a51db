//! The calls that one operator computes.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;

use super::bind::BoundCall;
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
}
