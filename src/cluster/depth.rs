//! Estimates how deeply the messages of a serialised plan are nested. Protocol Buffers decodes only 100 levels.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr};

use super::plans::Expr;
use crate::exec::outlier_exec::OutlierExec;
use crate::exec::physical::Plan;

/// This leaves room for the operators that begin and end a stage, and for the types in a schema or a constant.
const MAX_LEVELS: usize = 64;
/// An operator or an expression is a message inside a message that says which kind it is.
const LEVELS_PER_NODE: usize = 2;
/// A fit is sent as three projections, and its arguments inside one more call.
const LEVELS_PER_FIT: usize = 4 * LEVELS_PER_NODE;

pub(super) fn is_too_deep(plan: &Plan) -> Result<bool> {
    Ok(levels_of_plan(plan)? > MAX_LEVELS)
}

fn levels_of_plan(plan: &Plan) -> Result<usize> {
    let mut below = plan.children().first().map_or(Ok(0), |input| levels_of_plan(input))?;
    plan.apply_expressions(&mut |expr| {
        below = below.max(levels_of_expr(expr));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(below + if plan.is::<OutlierExec>() { LEVELS_PER_FIT } else { LEVELS_PER_NODE })
}

fn levels_of_expr(expr: &Expr) -> usize {
    let operator = |expr: &Expr| expr.downcast_ref::<BinaryExpr>().map(|binary| *binary.op());
    let levels = |(index, child): (usize, &Expr)| match operator(expr) {
        // A chain of one operator, such as `a OR b OR c`, is sent as one list.
        own @ Some(_) if index == 0 && own == operator(child) => levels_of_expr(child),
        _ => levels_of_expr(child) + LEVELS_PER_NODE + usize::from(expr.is::<CaseExpr>()),
    };
    expr.children().into_iter().enumerate().map(levels).max().unwrap_or(LEVELS_PER_NODE)
}
