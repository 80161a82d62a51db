//! Running statements one after another, until the first that fails.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::Path;

use datafusion::common::utils::quote_identifier;
use datafusion::common::{DataFusionError, Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, WriteOp};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{DFParser, Statement};

use crate::arguments::Arguments;
use crate::tables::Kind;
use crate::{print, spelling, tables, write};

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
            (plan, None) => {
                match print::to_standard_output(ctx.execute_logical_plan(plan).await?, arguments.format).await {
                    // Whoever read the results has enough, but later statements may still write files.
                    Err(error) if is_closed_pipe(&error) => {}
                    outcome => outcome?,
                }
            }
        }
    }
    Ok(())
}

fn is_closed_pipe(error: &DataFusionError) -> bool {
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    causes.any(|cause| cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe))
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
    let paths = spelling::normalise(&mut statement, &state);
    // `FROM 'path'` opens the file anew for each statement, since an earlier one may have written it.
    let mut opened = Vec::new();
    for name in
        state.resolve_table_references(&statement)?.into_iter().chain(paths.into_iter().map(TableReference::bare))
    {
        if let TableReference::Bare { table } = &name
            && (Kind::of(Path::new(&**table)).is_some() || table.contains(std::path::is_separator))
            && !ctx.table_exist(name.clone())?
        {
            ctx.register_table(name.clone(), tables::open(ctx, Path::new(&**table)).await?)?;
            opened.push(name);
        }
    }
    let plan = state.statement_to_plan(statement).await.map_err(|error| with_remedy(error, &state));
    for name in opened {
        ctx.deregister_table(name)?;
    }
    plan
}

/// Adds what to type instead to the errors of DataFusion that our users meet most.
fn with_remedy(error: DataFusionError, state: &SessionState) -> DataFusionError {
    let message = crate::message(&error);
    let remedy = if message.starts_with("table '") && message.ends_with("not found") {
        let defaults = &state.config_options().catalog;
        let schema = state
            .catalog_list()
            .catalog(&defaults.default_catalog)
            .and_then(|catalog| catalog.schema(&defaults.default_schema));
        let mut names: Vec<String> =
            schema.iter().flat_map(|schema| schema.table_names()).map(|name| quote_identifier(&name).into()).collect();
        names.sort();
        if names.is_empty() {
            "Name a file before -c, or add --demo".into()
        } else {
            format!("The tables are {}", names.join(", "))
        }
    } else if message.starts_with("QUALIFY clause requires") {
        "Add OVER () to the call, as in QUALIFY is_outlier_iqr(x) OVER ()".into()
    } else if message.contains("window function") && message.to_lowercase().contains("aggregate function") {
        "Inside an aggregate, write by = g in place of OVER (PARTITION BY g)".into()
    } else {
        return error;
    };
    DataFusionError::Plan(format!("{message}. {remedy}"))
}
