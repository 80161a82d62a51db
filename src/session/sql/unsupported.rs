//! Refuses the SQL that DataFusion's parser accepts and its planner then ignores or misreads.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, SchemaError, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, WriteOp};
use datafusion::sql::parser;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::ast::{
    Assignment, ColumnDef, ColumnOption, DataType, ExactNumberInfo, Expr, FromTable, Function, FunctionArg,
    FunctionArguments, GroupByExpr, Ident, JoinConstraint, JoinOperator, ObjectType, PipeOperator, Query, Select,
    SelectItem, Set, SetExpr, Statement, TableAlias, TableFactor, UnaryOperator, VisitorMut, WildcardAdditionalOptions,
};

use super::names::constraint_of;
use super::syntax::visit;

/// The name of an unsupported piece of syntax, and advice on what to write instead, which may be empty.
type Refusal = (&'static str, &'static str);

/// Fails with the name of the first piece of `statement` that would not be honoured.
pub(crate) fn refuse_ignored_syntax(statement: &mut parser::Statement, state: &SessionState) -> Result<()> {
    let refusal = match statement {
        parser::Statement::CreateExternalTable(create) => {
            first([(!create.constraints.is_empty(), CONSTRAINT)]).or_else(|| in_columns(&create.columns, false))
        }
        _ => visit(statement, &mut FindIgnored(state)),
    };
    match refusal {
        Some((what, "")) => plan_err!("{what} is not supported"),
        Some((what, remedy)) => plan_err!("{what} is not supported. {remedy}"),
        None => Ok(()),
    }
}

fn first<const N: usize>(cases: [(bool, Refusal); N]) -> Option<Refusal> {
    cases.into_iter().find(|(is_present, _)| *is_present).map(|(_, refusal)| refusal)
}

fn flow(refusal: Option<Refusal>) -> ControlFlow<Refusal> {
    refusal.map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

struct FindIgnored<'a>(&'a SessionState);

impl VisitorMut for FindIgnored<'_> {
    type Break = Refusal;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Refusal> {
        flow(in_statement(statement))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Refusal> {
        flow(in_query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Refusal> {
        flow(in_select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Refusal> {
        flow(in_table(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Refusal> {
        flow(if let Expr::Function(function) = expr { in_function(function, self.0) } else { in_expr(expr) })
    }
}

fn in_query(query: &Query) -> Option<Refusal> {
    let ctes = || query.with.iter().flat_map(|with| &with.cte_tables);
    let loses_clauses = |inner: &Query| {
        matches!(*inner.body, SetExpr::SetOperation { .. })
            && (inner.with.is_some()
                || inner.order_by.is_some()
                || inner.limit_clause.is_some()
                || inner.fetch.is_some()
                || !inner.pipe_operators.is_empty())
    };
    let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
    let sorts_aggregate = |pipe: &PipeOperator| match pipe {
        PipeOperator::Aggregate { full_table_exprs, group_by_expr } => (full_table_exprs.iter().chain(group_by_expr))
            .any(|item| item.order_by.sort.is_some() || item.order_by.nulls_first.is_some()),
        _ => false,
    };
    let selects_into = |side: &SetExpr| side.as_select().is_some_and(|select| select.into.is_some());
    let (mut body, mut has_into) = (query.body.as_ref(), false);
    while let SetExpr::SetOperation { left, right, .. } = body {
        (body, has_into) = (left, has_into || selects_into(left) || selects_into(right));
    }
    first([
        (query.for_clause.is_some(), ("FOR JSON, XML or BROWSE", "")),
        (!query.locks.is_empty(), ("FOR UPDATE or SHARE", "")),
        (query.settings.is_some(), ("SETTINGS", "Use SET before the query")),
        (query.format_clause.is_some(), ("FORMAT", "Use COPY to write a file in some format")),
        (has_into, ("SELECT INTO in a set operation", "Use CREATE TABLE AS")),
        (query.pipe_operators.iter().any(sorts_aggregate), ("ASC or DESC in |> AGGREGATE", "Add |> ORDER BY")),
        (ctes().any(|cte| cte.from.is_some()), ("FROM after a CTE without AS", "Write WITH name AS (...)")),
        (
            is_recursive && ctes().any(|cte| loses_clauses(&cte.query)),
            ("WITH, ORDER BY or LIMIT on a recursive CTE's UNION", "End the recursion with WHERE"),
        ),
    ])
    .or_else(|| ctes().find_map(|cte| in_alias(&cte.alias)))
}

fn in_select(select: &mut Select) -> Option<Refusal> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    let mut joins = select.from.iter_mut().flat_map(|from| &mut from.joins);
    let lacks_condition = |join: &mut JoinOperator| matches!(constraint_of(join), Some(JoinConstraint::None));
    let lacks_condition = joins.any(|join| lacks_condition(&mut join.join_operator));
    let replaces_twice = |options: &WildcardAdditionalOptions| {
        let names: Vec<&Ident> = replaced_names(options).collect();
        (1..names.len()).any(|index| names[..index].iter().any(|earlier| earlier.value == names[index].value))
    };
    first([
        (select.prewhere.is_some(), ("PREWHERE", "Use WHERE")),
        (!select.connect_by.is_empty(), ("CONNECT BY", "Use WITH RECURSIVE")),
        (!modifiers.is_empty(), ("GROUP BY ... WITH ROLLUP, CUBE or TOTALS", "Write GROUP BY ROLLUP (a, b)")),
        (select.into.as_ref().is_some_and(|into| into.temporary), ("SELECT INTO TEMP", "Every table is temporary")),
        (lacks_condition, ("JOIN without ON or USING", "For all pairs of rows, write CROSS JOIN")),
        (wildcards(select).any(|options| options.opt_ilike.is_some()), ("* ILIKE", "Name the columns")),
        (wildcards(select).any(replaces_twice), ("naming a column twice in REPLACE", "")),
    ])
}

fn wildcards(select: &Select) -> impl Iterator<Item = &WildcardAdditionalOptions> {
    select.projection.iter().filter_map(|item| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => Some(options),
        _ => None,
    })
}

fn replaced_names(options: &WildcardAdditionalOptions) -> impl Iterator<Item = &Ident> {
    options.opt_replace.iter().flat_map(|replace| &replace.items).map(|item| &item.column_name)
}

const ORDINALITY: Refusal = ("WITH ORDINALITY", "Use row_number() OVER ()");

fn in_table(table: &TableFactor) -> Option<Refusal> {
    let (refusal, alias) = match table {
        TableFactor::Table { name, args, partitions, with_ordinality, alias, .. } => {
            let refusal = first([
                (!partitions.is_empty(), ("PARTITION (...) after a table", "Use WHERE")),
                (*with_ordinality, ORDINALITY),
                (args.as_ref().is_some_and(|call| call.settings.is_some()), ("SETTINGS", "Use SET before the query")),
                (args.is_some() && name.0.len() > 1, ("a table function with a qualified name", "")),
            ]);
            (refusal, alias)
        }
        TableFactor::Function { args, with_ordinality, alias, .. } => {
            let has_names = args.iter().any(|argument| !matches!(argument, FunctionArg::Unnamed(_)));
            (first([(*with_ordinality, ORDINALITY), (has_names, ("a named argument after LATERAL", ""))]), alias)
        }
        TableFactor::Derived { alias, .. } | TableFactor::NestedJoin { alias, .. } => (None, alias),
        _ => return None,
    };
    refusal.or_else(|| in_alias(alias.as_ref()?))
}

fn in_alias(alias: &TableAlias) -> Option<Refusal> {
    // The parser takes the first word of a join that it does not know for the alias of the table before it.
    let is_kind_of_join = ["positional", "asof", "any"].iter().any(|word| alias.name.value.eq_ignore_ascii_case(word));
    first([
        (
            is_kind_of_join && !alias.explicit && alias.name.quote_style.is_none(),
            ("a POSITIONAL, ASOF or ANY join", ""),
        ),
        (alias.columns.iter().any(|column| column.data_type.is_some()), ("a type in a table's alias", "Use CAST")),
    ])
}

fn in_function(function: &Function, state: &SessionState) -> Option<Refusal> {
    let name = function.name.to_string().to_lowercase();
    let is_scalar = state.scalar_functions().contains_key(&name)
        || state.higher_order_functions().contains_key(&name)
        || name == "unnest";
    let has_modifiers = matches!(&function.args, FunctionArguments::List(list)
        if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    first([
        (function.parameters != FunctionArguments::None, ("a second list of arguments, as in f(a)(b),", "")),
        (is_scalar && function.over.is_some(), ("OVER on a scalar function", "")),
        (is_scalar && function.filter.is_some(), ("FILTER on a scalar function", "Use CASE")),
        (is_scalar && function.null_treatment.is_some(), ("IGNORE NULLS on a scalar function", "")),
        (is_scalar && !function.within_group.is_empty(), ("WITHIN GROUP on a scalar function", "")),
        (is_scalar && has_modifiers, ("DISTINCT, ORDER BY or IGNORE NULLS inside a scalar function", "")),
    ])
}

fn in_expr(expr: &Expr) -> Option<Refusal> {
    match expr {
        Expr::Trim { trim_characters: Some(characters), .. } if characters.len() > 1 => {
            Some(("trim with several lists of characters", "Put all in one text"))
        }
        // The planner would negate only the first unit.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(&**expr, Expr::Interval(interval) if interval.value.to_string().split_whitespace().count() > 2) => {
            Some(("a minus before an INTERVAL with several units", "Write -(INTERVAL '1 day 2 hours')"))
        }
        Expr::Interval(interval) if interval.last_field.is_some() => Some(("INTERVAL with TO", "")),
        Expr::Cast { data_type, .. } => in_type(data_type),
        _ => None,
    }
}

fn in_type(data_type: &DataType) -> Option<Refusal> {
    use ExactNumberInfo::{Precision, PrecisionAndScale};
    match data_type {
        DataType::Float(Precision(25..) | PrecisionAndScale(..)) => {
            Some(("FLOAT with more than 24 bits", "Use DOUBLE"))
        }
        DataType::Decimal(Precision(77..) | PrecisionAndScale(77.., _))
        | DataType::Numeric(Precision(77..) | PrecisionAndScale(77.., _)) => {
            Some(("a decimal type with more than 76 digits", ""))
        }
        _ => None,
    }
}

/// DataFusion enforces no constraint, and yet drops the `DISTINCT` or `GROUP BY` that one would make needless.
const CONSTRAINT: Refusal = ("a constraint such as PRIMARY KEY or UNIQUE", "It would not be enforced, so leave it out");

fn in_columns(columns: &[ColumnDef], has_query: bool) -> Option<Refusal> {
    let in_option = |option: &ColumnOption| match option {
        ColumnOption::NotNull if has_query => Some(("NOT NULL in CREATE TABLE AS", "Create the table, then INSERT")),
        ColumnOption::Null | ColumnOption::NotNull | ColumnOption::Default(_) | ColumnOption::Comment(_) => None,
        ColumnOption::PrimaryKey(_)
        | ColumnOption::Unique(_)
        | ColumnOption::ForeignKey(_)
        | ColumnOption::Check(_) => Some(CONSTRAINT),
        _ => Some(("a column option other than NULL, NOT NULL and DEFAULT", "")),
    };
    columns.iter().find_map(|column| {
        in_type(&column.data_type).or_else(|| column.options.iter().find_map(|option| in_option(&option.option)))
    })
}

fn in_statement(statement: &Statement) -> Option<Refusal> {
    let is_sampled = |table: &TableFactor| matches!(table, TableFactor::Table { sample: Some(_), .. });
    match statement {
        Statement::Delete(delete) => {
            let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
            first([
                (delete.limit.is_some(), ("DELETE with LIMIT", "")),
                (tables.iter().any(|table| is_sampled(&table.relation)), ("DELETE with TABLESAMPLE", "")),
            ])
        }
        Statement::Update(update) => {
            let target = |assignment: &Assignment| assignment.target.to_string().to_lowercase();
            let targets: Vec<String> = update.assignments.iter().map(target).collect();
            first([
                (!update.table.joins.is_empty(), ("UPDATE with JOIN", "")),
                (is_sampled(&update.table.relation), ("UPDATE with TABLESAMPLE", "")),
                ((1..targets.len()).any(|end| targets[..end].contains(&targets[end])), ("setting a column twice", "")),
            ])
        }
        Statement::CreateTable(create) => first([(!create.constraints.is_empty(), CONSTRAINT)])
            .or_else(|| in_columns(&create.columns, create.query.is_some())),
        Statement::CreateView(view) => first([
            (view.or_alter, ("CREATE OR ALTER", "Use CREATE OR REPLACE")),
            (view.secure || view.params.is_some(), ("SECURE, ALGORITHM, DEFINER or SQL SECURITY", "")),
        ]),
        Statement::CreateSchema { clone, with, options, default_collate_spec, .. } => {
            let has_options = clone.is_some() || with.is_some() || options.is_some() || default_collate_spec.is_some();
            first([(has_options, ("CREATE SCHEMA with CLONE or with options", ""))])
        }
        Statement::CreateDatabase { clone, location, managed_location, default_collation, .. } => {
            let has_options =
                clone.is_some() || location.is_some() || managed_location.is_some() || default_collation.is_some();
            first([(has_options, ("CREATE DATABASE with CLONE, LOCATION or COLLATE", ""))])
        }
        Statement::Drop { object_type, temporary, cascade, restrict, purge, .. } => first([
            (*temporary || *purge, ("DROP with TEMPORARY or PURGE", "")),
            ((*cascade || *restrict) && *object_type != ObjectType::Schema, ("DROP with CASCADE or RESTRICT", "")),
        ]),
        Statement::DropFunction(drop) => {
            first([(drop.func_desc.len() > 1, ("dropping several functions at once", ""))])
        }
        Statement::Set(Set::SingleAssignment { variable, .. }) => {
            let name = variable.to_string().to_lowercase();
            let is_of_parser =
                ["dialect", "recursion_limit"].iter().any(|end| name == format!("datafusion.sql_parser.{end}"));
            first([(is_of_parser, ("setting the parser's dialect or recursion_limit", ""))])
        }
        _ => None,
    }
}

/// Refuses `* REPLACE (value AS name)` if the table has no such column, where DataFusion would replace nothing. To find
/// that out, it plans a copy of the statement whose `WHERE` clauses use each of those names.
pub(crate) async fn refuse_unknown_replacements(statement: &mut parser::Statement, state: &SessionState) -> Result<()> {
    struct Probe {
        names: Vec<String>,
        adds_conditions: bool,
    }
    impl VisitorMut for Probe {
        type Break = ();

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            let names: Vec<String> =
                wildcards(select).flat_map(replaced_names).map(|name| name.value.clone()).collect();
            if self.adds_conditions && !names.is_empty() {
                let uses =
                    names.iter().map(|name| Expr::IsNull(Box::new(Expr::Identifier(Ident::with_quote('"', name)))));
                let list = Expr::InList {
                    expr: Box::new(Expr::value(ast::Value::Null)),
                    list: uses.collect(),
                    negated: false,
                };
                select.selection = Some(list);
            }
            self.names.extend(names);
            ControlFlow::Continue(())
        }
    }
    let mut probe = Probe { names: Vec::new(), adds_conditions: false };
    visit(statement, &mut probe);
    if probe.names.is_empty() {
        return Ok(());
    }
    let mut copy = statement.clone();
    visit(&mut copy, &mut Probe { names: Vec::new(), adds_conditions: true });
    let Err(error) = state.statement_to_plan(copy).await else { return Ok(()) };
    match error.find_root() {
        DataFusionError::SchemaError(cause, _)
            if let SchemaError::FieldNotFound { field, .. } = &**cause
                && probe.names.contains(&field.name) =>
        {
            plan_err!("REPLACE names {}, which is not a column of the table", field.name)
        }
        _ => Ok(()),
    }
}

/// Returns `false` for a `DELETE` or `UPDATE` that can change no row, and refuses one whose condition would be lost.
/// DataFusion looks for that condition only in filters, and changes every row if the optimizer has made it into a join
/// or has seen that it never holds.
pub(crate) fn can_change_rows(plan: &LogicalPlan, state: &SessionState) -> Result<bool> {
    if !matches!(plan, LogicalPlan::Dml(change) if matches!(change.op, WriteOp::Delete | WriteOp::Update)) {
        return Ok(true);
    }
    let optimized = state.optimize(plan)?;
    let mut node = &optimized;
    loop {
        node = match node {
            LogicalPlan::TableScan(_) => return Ok(true),
            LogicalPlan::EmptyRelation(_) => return Ok(false),
            LogicalPlan::Dml(_)
            | LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_) => node.inputs()[0],
            _ => {
                return plan_err!(
                    "a subquery in DELETE or UPDATE is not supported. Make a new table: CREATE OR REPLACE TABLE t AS \
                     SELECT ... FROM t WHERE ..."
                );
            }
        };
    }
}
