//! Running statements one after another, until the first that fails.

use std::ops::ControlFlow;
use std::path::Path;

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, WriteOp};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{CopyToSource, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, VisitMut, visit_expressions_mut,
};

use crate::arguments::Arguments;
use crate::tables::Kind;
use crate::{print, tables, write};

pub async fn run(ctx: &SessionContext, sql: &str, arguments: &Arguments) -> Result<()> {
    let mut statements = DFParser::parse_sql(sql)?;
    if statements.is_empty() {
        return plan_err!("there is no SQL to run. Give some with -c SQL, with -f SCRIPT or through a pipe");
    }
    while let Some(statement) = statements.pop_front() {
        let plan = plan(ctx, statement).await?;
        let output = arguments.output.as_deref().filter(|_| statements.is_empty());
        match (plan, output) {
            (plan, Some(_)) if changes_something(&plan) => {
                return plan_err!("-o needs a query as the last statement, such as SELECT");
            }
            (plan, Some(path)) => {
                let rows = write::result_to_file(ctx.execute_logical_plan(plan).await?, path).await?;
                arguments.tell(format_args!("Wrote {rows} rows to {}.", path.display()));
            }
            (LogicalPlan::Copy(copy), None) => {
                let target = copy.output_url.clone();
                let rows = write::copy(ctx.state(), copy).await?;
                arguments.tell(format_args!("Wrote {rows} rows to {target}."));
            }
            (plan, None) if changes_something(&plan) => drop(ctx.execute_logical_plan(plan).await?.collect().await?),
            (plan, None) => print::to_standard_output(ctx.execute_logical_plan(plan).await?, arguments.format).await?,
        }
    }
    Ok(())
}

/// Such a statement has no result to show.
fn changes_something(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Dml(dml) => dml.op != WriteOp::Ctas,
        LogicalPlan::Statement(statement) => !matches!(statement, datafusion::logical_expr::Statement::Execute(_)),
        other => matches!(other, LogicalPlan::Ddl(_) | LogicalPlan::Copy(_)),
    }
}

async fn plan(ctx: &SessionContext, mut statement: Statement) -> Result<LogicalPlan> {
    let state = ctx.state();
    arrows_as_options(&mut statement, &state);
    // `FROM 'path'` opens the file anew for each statement, since an earlier one may have written it.
    let mut opened = Vec::new();
    for name in state.resolve_table_references(&statement)? {
        if let TableReference::Bare { table } = &name
            && (Kind::of(Path::new(&**table)).is_some() || table.contains(std::path::is_separator))
            && !ctx.table_exist(name.clone())?
        {
            ctx.register_table(name.clone(), tables::open(ctx, Path::new(&**table)).await?)?;
            opened.push(name);
        }
    }
    let plan = state.statement_to_plan(statement).await;
    for name in opened {
        ctx.deregister_table(name)?;
    }
    plan
}

/// Rewrites `name => value` as `name = value` in our calls: DataFusion cannot skip a named argument.
fn arrows_as_options(statement: &mut Statement, state: &SessionState) {
    match statement {
        Statement::Statement(inner) => rewrite_arrows(inner, state),
        Statement::Explain(explain) => arrows_as_options(&mut explain.statement, state),
        Statement::CopyTo(copy) => {
            if let CopyToSource::Query(query) = &mut copy.source {
                rewrite_arrows(query, state);
            }
        }
        _ => {}
    }
}

fn rewrite_arrows(sql: &mut impl VisitMut, state: &SessionState) {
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
            for argument in &mut list.args {
                if let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = argument {
                    let (left, right) = (Box::new(Expr::Identifier(name.clone())), Box::new(value.clone()));
                    *argument = FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
                        left,
                        op: BinaryOperator::Eq,
                        right,
                    }));
                }
            }
        }
        ControlFlow::Continue(())
    });
}
