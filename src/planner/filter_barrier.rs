//! Keeps outer filters above a fit.
//!
//! DataFusion moves a condition that names no column, such as `random() < 0.01`, below any window.
//! That would fit on the sample instead of sampling the results.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::lower::is_fit;
use super::model_udf::ModelUdf;

/// A wrapper around DataFusion's filter pushdown that skips any filter directly above a fit.
#[derive(Debug)]
pub(crate) struct FilterBarrier(pub Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for FilterBarrier {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let mut below = &plan;
        while let LogicalPlan::Filter(filter) = below {
            below = &filter.input;
        }
        let drops_rows = |expr: &Expr| {
            let udf =
                if let Expr::ScalarFunction(call) = expr { call.func.inner().downcast_ref::<ModelUdf>() } else { None };
            Ok(udf.is_some_and(|udf| udf.counts.is_some() && udf.shape.function.drops_rows()))
        };
        // Merged with a filter below it, this one would count rows as dropped that the other has removed.
        let counts_rows = matches!(&plan, LogicalPlan::Filter(filter) if filter.predicate.exists(drops_rows)?);
        if is_fit(below) || counts_rows { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}
