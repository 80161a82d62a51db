//! Spellings of our calls that DataFusion's planner refuses, rewritten into those that it takes.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor, VisitMut, VisitorMut,
    visit_expressions_mut,
};

/// Returns the texts that table functions are given as their tables, which may be paths.
pub fn normalise(statement: &mut Statement, state: &SessionState) -> Vec<String> {
    match statement {
        Statement::Statement(inner) => normalise_calls(inner, state),
        Statement::Explain(explain) => normalise(&mut explain.statement, state),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => normalise_calls(query, state),
        _ => Vec::new(),
    }
}

struct TableTexts(Vec<String>);

impl VisitorMut for TableTexts {
    type Break = ();

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { args: Some(arguments), .. } = table
            && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(first)))) = arguments.args.first()
        {
            self.0.extend(first.clone().into_string());
        }
        ControlFlow::Continue(())
    }
}

fn normalise_calls(sql: &mut impl VisitMut, state: &SessionState) -> Vec<String> {
    let is_ours = |name: String| {
        let documentation =
            state.aggregate_functions().get(&name.to_lowercase()).and_then(|function| function.documentation());
        documentation.is_some_and(|documentation| documentation.doc_section == datafusion_outliers::DOC_SECTION)
    };
    let _: ControlFlow<()> = visit_expressions_mut(sql, |expr| {
        if let Expr::Function(function) = expr
            && let FunctionArguments::List(list) = &mut function.args
            && is_ours(function.name.to_string())
        {
            list.args.iter_mut().for_each(normalise_argument);
        }
        ControlFlow::Continue(())
    });
    let mut texts = TableTexts(Vec::new());
    let _ = sql.visit(&mut texts);
    texts.0
}

fn normalise_argument(argument: &mut FunctionArg) {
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
