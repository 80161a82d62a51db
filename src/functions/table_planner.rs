//! Plans `detect_outliers(t, ...)` and the other table functions from their syntax trees. DataFusion's own table
//! functions receive only values, and a table is not a value.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, TableReference, plan_datafusion_err, plan_err};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::{BinaryOperator, FunctionArg, FunctionArgExpr, Ident, TableFactor};
use futures::FutureExt;

use crate::catalog::functions::TableFunction;
use crate::catalog::tables::TABLE_FUNCTIONS;
use crate::planner::syntax::{dictionary_of, list_of};
use crate::tables;

/// A `RelationPlanner` for calls of the outlier table functions.
#[derive(Debug)]
pub(crate) struct TablePlanner;

impl RelationPlanner for TablePlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let called = match &relation {
            // If the call has a sample clause, `SamplePlanner` removes it and plans the bare call through here.
            TableFactor::Table { name, args: Some(arguments), alias, sample: None, .. } => {
                let is_called = |function: &&TableFunction| function.name.eq_ignore_ascii_case(&name.to_string());
                TABLE_FUNCTIONS.into_iter().find(is_called).map(|function| (function, &arguments.args, alias))
            }
            _ => None,
        };
        let Some((function, arguments, alias)) = called else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let input = input(function, arguments.first(), &relation, context)?;
        let mut options = Vec::new();
        for argument in &arguments[1..] {
            let Some((name, value)) = option(argument) else {
                return function
                    .refuse(format!("unexpected argument {argument}. After the table, give options as name = value"));
            };
            options.push((name.value.to_lowercase(), planned(value, &input, context)?));
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            tables::plan(function, input, options)?,
            alias.clone(),
        ))))
    }
}

/// Returns the name and value of an argument that is written as `name = value` or `name => value`.
pub(crate) fn option(argument: &FunctionArg) -> Option<(&Ident, &ast::Expr)> {
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
        | FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg: FunctionArgExpr::Expr(value), .. } => {
            Some((name, value))
        }
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right })) => {
            match left.as_ref() {
                ast::Expr::Identifier(name) => Some((name, right)),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Plans an option's value. The items of a list are planned one by one, since they need not have a common type.
fn planned(value: &ast::Expr, input: &LogicalPlan, context: &mut dyn RelationPlannerContext) -> Result<Expr> {
    match value {
        ast::Expr::Array(ast::Array { elem: items, .. }) | ast::Expr::Tuple(items) => {
            Ok(list_of(items.iter().map(|item| planned(item, input, context)).collect::<Result<_>>()?))
        }
        ast::Expr::Dictionary(fields) => {
            let entry =
                |field: &ast::DictionaryField| Ok((field.key.value.clone(), planned(&field.value, input, context)?));
            Ok(dictionary_of(fields.iter().map(entry).collect::<Result<Vec<_>>>()?))
        }
        _ => context.sql_expr_to_logical_expr(value.clone(), input.schema()),
    }
}

fn input(
    function: &TableFunction,
    first: Option<&FunctionArg>,
    call: &TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let first = if let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(first))) = first { Some(first) } else { None };
    let table = |own_name, own_arguments| {
        let mut table = call.clone();
        if let TableFactor::Table { name, args, alias, .. } = &mut table {
            (*name, *args, *alias) = (own_name, own_arguments, None);
        }
        table
    };
    let name: ast::ObjectName = match first {
        Some(ast::Expr::Subquery(query)) => {
            return context.plan(TableFactor::Derived {
                lateral: false,
                subquery: query.clone(),
                alias: None,
                sample: None,
            });
        }
        Some(ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })) => {
            return context
                .plan(table(name.clone(), Some(ast::TableFunctionArgs { args: list.args.clone(), settings: None })));
        }
        Some(ast::Expr::Identifier(name)) => vec![name.clone()].into(),
        Some(ast::Expr::CompoundIdentifier(names)) => names.clone().into(),
        Some(ast::Expr::Value(value)) if let Some(text) = value.clone().into_string() => {
            vec![Ident::with_quote('"', text)].into()
        }
        _ => {
            return function.refuse(format!(
                "the first argument must be a table, or a query in parentheses: {}((SELECT ...))",
                function.name
            ));
        }
    };
    // This finds a CTE, or a table that the query also names in FROM: DataFusion fetches no others.
    context.plan(table(name.clone(), None)).or_else(|_| {
        let reference = context.object_name_to_table_reference(name)?;
        let parts = reference.to_vec().into_iter().map(lit).collect();
        LogicalPlanBuilder::scan(
            reference,
            context.context_provider().get_table_function_source(function.name, parts)?,
            None,
        )?
        .build()
    })
}

/// A table function that looks up a table from the parts of its name. It is registered under the name of each outlier
/// table function.
#[derive(Debug)]
pub(crate) struct TableFinder;

impl TableFunctionImpl for TableFinder {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let parts: Vec<&str> = arguments.exprs().iter().filter_map(|part| part.as_literal()?.try_as_str()?).collect();
        let reference = match parts[..] {
            [table] => TableReference::bare(table),
            [schema, table] => TableReference::partial(schema, table),
            [catalog, schema, table] => TableReference::full(catalog, schema, table),
            _ => return plan_err!("the first argument of this function must be a table"),
        };
        let defaults = &arguments.session().config_options().catalog;
        let name = reference.resolve(&defaults.default_catalog, &defaults.default_schema);
        let schema =
            arguments.session().catalog_list().catalog(&name.catalog).and_then(|catalog| catalog.schema(&name.schema));
        // Planning is synchronous, and blocking here could stall the very runtime that a remote catalog needs.
        match schema.map_or(Some(Ok(None)), |schema| schema.table(&name.table).now_or_never()) {
            Some(found) => found?.ok_or_else(|| plan_datafusion_err!("table '{name}' not found")),
            None => plan_err!(
                "the catalog of '{name}' does not answer at once. Give the table as a query: (SELECT * FROM {name})"
            ),
        }
    }
}
