//! Turns a parsed statement into a logical plan.

use std::sync::Arc;

use datafusion::catalog::SchemaProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::quote_identifier;
use datafusion::common::{Result, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col, lit};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, CreateExternalTable, Statement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{self, ObjectName, Query, visit_relations_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::mixed_columns::reconcile_metadata;
use super::names::Binder;
use super::paths::FindTables;
use super::remedies::with_remedy;
use super::spelling::NormalizeArgs;
use super::syntax::visit;
use super::unsupported::{refuse_ignored_syntax, refuse_unknown_replacements};
use crate::engine::window::text_dates::ordered_by_text_dates;
use crate::io::file_format::FileKind;
use crate::io::read::options::ReadOptions;
use crate::io::read::reader::TextColumn;
use crate::io::read::source::Source;
use crate::io::remote::url::ObjectUrl;
use crate::io::write::copy_options::option_text;
use crate::planner::named_windows::{WriteOutWindows, normalised};
use crate::planner::validate::validate;
use crate::session::state::Session;

impl Session {
    pub(crate) async fn plan(&self, mut statement: Statement) -> Result<LogicalPlan> {
        if let Statement::Explain(explain) = &statement
            && explain.options.analyze
            && matches!(*explain.statement, Statement::CopyTo(_))
        {
            return plan_err!("EXPLAIN ANALYZE cannot run a COPY. Give it the query alone");
        }
        let (state, mut binder) = (self.context.state(), Binder::new());
        refuse_ignored_syntax(&mut statement, &state)?;
        let mut lookup = FindTables { catalog: &self.catalog, names: Vec::new() };
        visit(&mut statement, &mut lookup).map_or(Ok(()), Err)?;
        let (mut schemas, mut held) = (Vec::new(), Vec::new());
        for name in lookup.names {
            let Ok(reference) = object_name_to_table_reference(name.clone(), true) else { continue };
            let Ok(schema) = state.schema_for_ref(reference.clone()) else { continue };
            if std::ptr::addr_eq(Arc::as_ptr(&schema), Arc::as_ptr(&self.catalog)) {
                held.push(self.catalog.hold(reference.table()).await?);
            }
            if let Some(table) = schema.table(reference.table()).await? {
                binder.add_table(name, table.schema().fields());
                schemas.push(table.schema());
            }
        }
        visit(&mut statement, &mut binder);
        if let Some([one, other]) = binder.mismatch {
            return plan_err!(
                "{one} and {other} differ only in case, and are matched by name. Give them one name with AS"
            );
        }
        visit(&mut statement, &mut NormalizeArgs(&state));
        visit(&mut statement, &mut WriteOutWindows::default()).map_or(Ok(()), Err)?;
        let sql = statement.to_string();
        refuse_unknown_replacements(&mut statement, &state).await?;
        let shows_tables =
            matches!(&statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::ShowTables { .. }));
        let mut plan = state.statement_to_plan(statement).await.map_err(|error| {
            let names: Vec<String> =
                self.catalog.table_names().iter().map(|name| quote_identifier(name).into()).collect();
            let columns = schemas.iter().flat_map(|schema| schema.fields()).map(|field| field.name().clone());
            with_remedy(error, &sql, &names, &Vec::from_iter(columns), &self.catalog.text_columns())
        })?;
        if shows_tables {
            plan = LogicalPlanBuilder::from(plan)
                .filter(col("table_schema").not_eq(lit("information_schema")))?
                .build()?;
        }
        // The analyzer would come too late for a view, whose plan is coerced when it is stored.
        validate(&plan)?;
        refuse_windows_over_text_dates(&plan, &self.catalog.text_columns())?;
        reconcile_metadata(plan)
    }

    /// Handles a `CREATE EXTERNAL TABLE` without columns as `add_table` would. Returns whether it handled the
    /// statement.
    pub(crate) fn add_external(&self, create: &CreateExternalTable) -> Result<bool> {
        let (Some(kind), [path], [name]) =
            (FileKind::named(&create.file_type), &create.locations[..], &create.name.0[..])
        else {
            return Ok(false);
        };
        // DataFusion's own table reads a store that the application has registered.
        let is_registered = ListingTableUrl::parse(path)
            .is_ok_and(|url| path.contains("://") && self.context.runtime_env().object_store(url).is_ok());
        let is_plain = create.columns.is_empty() && create.order_exprs.is_empty() && !create.unbounded;
        if !is_plain && !is_registered && ObjectUrl::parse(path.as_ref())?.is_some() {
            return plan_err!("an external table at a URL cannot have columns or an order. Cast them in a view");
        }
        if !is_plain || is_registered {
            return Ok(false);
        }
        if !create.table_partition_cols.is_empty() {
            return plan_err!("PARTITIONED BY is not supported without columns. Folders such as year=2024 need none");
        }
        let option = |(key, value): &(String, _)| {
            (key.to_lowercase().trim_start_matches("format.").replace("has_header", "header"), vec![option_text(value)])
        };
        let options = ReadOptions::new(kind, create.options.iter().map(option).collect())?;
        let name = name.as_ident().map(normalised).unwrap_or_default();
        if create.or_replace {
            self.catalog.deregister_table(&name)?;
        }
        if !(create.if_not_exists && self.catalog.table_exist(&name)) {
            self.catalog.add(&name, Source { options, ..Source::at(path)? })?;
        }
        Ok(true)
    }
}

/// Refuses a window that is ordered by ambiguous dates stored as text. This crate's window frames inspect the values of
/// their keys. DataFusion's window functions do not, so this check relies on what the CSV reader found.
fn refuse_windows_over_text_dates(plan: &LogicalPlan, text_columns: &[TextColumn]) -> Result<()> {
    let check = |node: &LogicalPlan, key: &Expr| {
        let Some(key) = key.try_as_col() else { return Ok(()) };
        let is_text = |input: &&LogicalPlan| {
            input.schema().qualified_field_from_column(key).is_ok_and(|(_, field)| field.data_type().is_string())
        };
        match text_columns.iter().find(|column| column.name == key.name) {
            Some(column) if column.has_ambiguous_dates && node.inputs().iter().any(is_text) => {
                plan_err!("{}. {}", ordered_by_text_dates(&format!("the column {}", column.name)), column.because)
            }
            _ => Ok(()),
        }
    };
    let check_node = |node: &LogicalPlan| {
        node.apply_expressions(|root| {
            root.apply(|expr| {
                if let Expr::WindowFunction(window) = expr {
                    window.params.order_by.iter().try_for_each(|key| check(node, &key.expr))?;
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    };
    plan.apply_with_subqueries(check_node).map(drop)
}

pub(crate) fn query_of(copy: &CopyToStatement) -> Result<Statement> {
    let query = match &copy.source {
        CopyToSource::Query(query) => query.clone(),
        CopyToSource::Relation(table) => all_rows_of(table)?,
    };
    Ok(Statement::Statement(Box::new(ast::Statement::Query(query))))
}

fn all_rows_of(table: &ObjectName) -> Result<Box<Query>> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t")?.parse_query()?;
    let _ = visit_relations_mut(&mut query, |name| {
        name.clone_from(table);
        std::ops::ControlFlow::<()>::Continue(())
    });
    Ok(query)
}
