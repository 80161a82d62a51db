//! Rewrites the forms of outlier calls that DataFusion's planner refuses into forms that it accepts.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, Query, Select, VisitMut,
    VisitorMut, WindowSpec, WindowType,
};

use crate::catalog::functions::Function;
use crate::planner::udf::Aggregate;

/// A visitor that rewrites the named arguments and tuples of outlier calls, and adds `OVER ()` to those in `QUALIFY`.
pub(crate) struct NormalizeArgs<'a>(pub &'a SessionState);

impl VisitorMut for NormalizeArgs<'_> {
    type Break = ();

    /// DataFusion allows `QUALIFY` only with a window function in it.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        select.qualify.visit(&mut AddEmptyWindows { state: self.0, depth: 0 })
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Function(function) = expr
            && let FunctionArguments::List(list) = &mut function.args
            && our_function(&function.name, self.0).is_some()
        {
            list.args.iter_mut().for_each(respell);
        }
        ControlFlow::Continue(())
    }
}

fn our_function(name: &ObjectName, state: &SessionState) -> Option<&'static Function> {
    Some(Aggregate::shape_of(state.aggregate_functions().get(&name.to_string().to_lowercase())?)?.function)
}

/// Adds `OVER ()` to the outermost row functions of an expression.
struct AddEmptyWindows<'a> {
    state: &'a SessionState,
    /// How many subqueries and window calls enclose the visited node.
    depth: usize,
}

impl VisitorMut for AddEmptyWindows<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Function(call) = expr {
            if self.depth == 0 && our_function(&call.name, self.state).is_some_and(|function| !function.is_aggregate())
            {
                let all_rows = WindowSpec {
                    window_name: None,
                    partition_by: Vec::new(),
                    order_by: Vec::new(),
                    window_frame: None,
                };
                call.over.get_or_insert(WindowType::WindowSpec(all_rows));
            }
            self.depth += usize::from(call.over.is_some());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.depth -= usize::from(matches!(expr, Expr::Function(call) if call.over.is_some()));
        ControlFlow::Continue(())
    }
}

fn respell(argument: &mut FunctionArg) {
    // DataFusion's own `name => value` cannot skip a parameter.
    if let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument {
        let (left, right) = (Box::new(Expr::Identifier(name.clone())), Box::new(value.clone()));
        *argument = FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op: BinaryOperator::Eq, right }));
    }
    // DataFusion takes only a plain name at the start of `by = (g, h)`, but any expression in `by = [g, h]`.
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { right, .. })) = argument
        && let Expr::Tuple(keys) = right.as_mut()
    {
        **right = Expr::Array(Array { elem: std::mem::take(keys), named: false });
    }
}
