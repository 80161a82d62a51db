//! Spellings of our calls that DataFusion's planner refuses, rewritten into those that it takes.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, VisitorMut,
};

use crate::plan::udf::Aggregate;

pub struct Respell<'a>(pub &'a SessionState);

impl VisitorMut for Respell<'_> {
    type Break = ();

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Function(function) = expr
            && let FunctionArguments::List(list) = &mut function.args
            && let Some(known) = self.0.aggregate_functions().get(&function.name.to_string().to_lowercase())
            && Aggregate::shape_of(known).is_some()
        {
            list.args.iter_mut().for_each(respell);
        }
        ControlFlow::Continue(())
    }
}

fn respell(argument: &mut FunctionArg) {
    // DataFusion's own `name => value` cannot skip a parameter.
    if let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument {
        let (left, right) = (Box::new(Expr::Identifier(name.clone())), Box::new(value.clone()));
        *argument = FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right }));
    }
    // It takes only a plain name at the start of `by = (g, h)`, but any expression in `by = [g, h]`.
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { right, .. })) = argument
        && let Expr::Tuple(keys) = right.as_mut()
    {
        **right = Expr::Array(Array { elem: std::mem::take(keys), named: false });
    }
}
