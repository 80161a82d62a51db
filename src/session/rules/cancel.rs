//! Makes joins stop when their query is cancelled.
//!
//! A task ends only when it yields, and DataFusion's operators yield when they read a table. A join can work for hours
//! on rows that it has read already. So its output and its condition each check a cancellation token.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, NestedLoopJoinExecBuilder, PiecewiseMergeJoinExec,
    SortMergeJoinExec,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_outliers_kernels::cancel::CancellationToken;
use futures::StreamExt;

use crate::exec::physical::{Plan, UnaryExec, UnaryOperator};

pub(crate) fn with_cancellable_joins(plan: Plan, cancellation: &CancellationToken) -> Result<Plan> {
    let cancellable = |filter: Option<&JoinFilter>| {
        filter.map(|filter| {
            let condition =
                CancellableExpr { inner: Arc::clone(filter.expression()), cancellation: cancellation.clone() };
            JoinFilter::new(Arc::new(condition), filter.column_indices().to_vec(), Arc::clone(filter.schema()))
        })
    };
    let rewrite = |node: Plan| {
        let join: Plan = if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(cancellable(join.filter())).build()?)
        } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            join.builder().with_filter(cancellable(join.filter())).build_exec()?
        } else if node.is::<CrossJoinExec>() || node.is::<SortMergeJoinExec>() || node.is::<PiecewiseMergeJoinExec>() {
            node
        } else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(UnaryExec::plan(Cancellable(cancellation.clone()), join)))
    };
    plan.transform_up(rewrite).data()
}

#[derive(Clone, Debug)]
struct Cancellable(CancellationToken);

impl UnaryOperator for Cancellable {
    const NAME: &'static str = "CancellableExec";

    fn execute(&self, input: &Plan, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let cancellation = self.0.clone();
        let batches =
            input.execute(partition, context)?.map(move |batch| cancellation.check().map_err(Into::into).and(batch));
        // Yielding lets a query end when its future is dropped, which does not cancel the token.
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches))))
    }
}

/// A join condition that checks for cancellation. A condition that almost no pair of rows meets is evaluated for a long
/// time without any output.
#[derive(Debug)]
struct CancellableExpr {
    inner: Arc<dyn PhysicalExpr>,
    cancellation: CancellationToken,
}

impl PhysicalExpr for CancellableExpr {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        self.cancellation.check()?;
        self.inner.evaluate(batch)
    }

    fn return_field(&self, input: &Schema) -> Result<FieldRef> {
        self.inner.return_field(input)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.inner]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { inner: Arc::clone(&children[0]), cancellation: self.cancellation.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_sql(f)
    }
}

impl fmt::Display for CancellableExpr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl PartialEq for CancellableExpr {
    fn eq(&self, other: &Self) -> bool {
        self.inner.eq(&other.inner)
    }
}

impl Eq for CancellableExpr {}

impl Hash for CancellableExpr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}
