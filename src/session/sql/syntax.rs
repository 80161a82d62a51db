//! Helpers for the parts of the SQL syntax tree that several rewrites look at.

use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, ObjectName, VisitMut, VisitorMut};

use crate::catalog::tables::TABLE_FUNCTIONS;

pub(crate) fn visit<V: VisitorMut>(statement: &mut Statement, visitor: &mut V) -> Option<V::Break> {
    match statement {
        Statement::Statement(inner) => inner.visit(visitor).break_value(),
        Statement::Explain(explain) => visit(&mut explain.statement, visitor),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(visitor).break_value()
        }
        _ => None,
    }
}

pub(crate) fn is_table_function(name: &ObjectName) -> bool {
    TABLE_FUNCTIONS.iter().any(|function| function.name.eq_ignore_ascii_case(&name.to_string()))
}

pub(crate) fn first_argument(arguments: &mut [FunctionArg]) -> Option<&mut Expr> {
    match arguments.first_mut()? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(first)) => Some(first),
        _ => None,
    }
}
