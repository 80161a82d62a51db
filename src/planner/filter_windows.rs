//! Lets outlier functions have `OVER` in `WHERE` and `HAVING`, where DataFusion refuses window functions.
//!
//! A planner of expressions is not told which clause it is in. So such a call gets a last argument as a mark, for which
//! the planner makes it a scalar function with the window as its arguments.

use std::ops::ControlFlow;

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArguments, Query, Select, Value, VisitMut, VisitorMut,
};

use crate::catalog::functions::FUNCTIONS;

const MARK: &str = "__outliers_in_filter";

pub(super) fn mark_windows_in_filters(select: &mut Select) {
    for clause in [&mut select.selection, &mut select.having] {
        let ControlFlow::Continue(()) = clause.visit(&mut Marker { subqueries: 0 });
    }
}

/// Removes the mark from a call's arguments, and returns whether it was there.
pub(crate) fn take_mark(arguments: &mut Vec<Expr>) -> bool {
    arguments.pop_if(|last| last.as_literal().and_then(|text| text.try_as_str()?) == Some(MARK)).is_some()
}

/// A visitor of one clause, which leaves alone the calls within `subqueries`.
struct Marker {
    subqueries: usize,
}

type Flow = ControlFlow<std::convert::Infallible>;

impl VisitorMut for Marker {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subqueries += 1;
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subqueries -= 1;
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> Flow {
        if let (ast::Expr::Function(call), 0) = (expr, self.subqueries)
            && call.over.is_some()
            && FUNCTIONS.iter().any(|function| function.name.eq_ignore_ascii_case(&call.name.to_string()))
            && let FunctionArguments::List(list) = &mut call.args
        {
            let mark = FunctionArg::Unnamed(ast::Expr::value(Value::SingleQuotedString(MARK.into())).into());
            list.args.extend((list.args.last() != Some(&mark)).then_some(mark));
        }
        Flow::Continue(())
    }
}
