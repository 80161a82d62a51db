//! Resolves unquoted names, which match exactly or else in any case. DataFusion would put them in lower case, so this
//! module finds the column that each name means and quotes its exact name.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::datatypes::{DataType, Fields};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Function, FunctionArg, FunctionArguments, Ident, JoinConstraint, JoinOperator, ObjectName,
    ObjectNamePart, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, Statement, TableAlias,
    TableAliasColumnDef, TableFactor, TableObject, TableWithJoins, VisitMut, VisitorMut, WildcardAdditionalOptions,
};

use super::syntax::{first_argument, is_table_function};
use crate::common::names::resolve_name;
use crate::planner::named_windows::normalised;

/// Returns whether `name` matches one of `names`, and rewrites it to that spelling if DataFusion would miss it.
pub(crate) fn resolve<'a>(name: &mut Ident, names: impl IntoIterator<Item = &'a String>) -> bool {
    let found = resolve_name(&name.value, names).filter(|found| name.quote_style.is_none() || **found == name.value);
    if let Some(found) = found.filter(|found| **found != normalised(name)) {
        (name.value, name.quote_style) = (found.clone(), Some('"'));
    }
    found.is_some()
}

/// A relation's name, which is empty if it has none, and the names of its columns.
type Relation = (String, Vec<String>);

/// A visitor that rewrites the unquoted names in a statement to the exact names of the columns that they mean.
#[derive(Default)]
pub(crate) struct Binder {
    /// The columns of the session's tables, under the table names as the statement spells them.
    tables: Vec<(ObjectName, Vec<String>)>,
    ctes: Vec<Relation>,
    /// The relations in each open scope. Later scopes hide earlier ones.
    scopes: Vec<Vec<Relation>>,
    /// All aliases so far. They resolve names that are in no scope, such as a recursive query's columns within itself.
    aliases: Vec<String>,
    /// The fields of all structs in the tables.
    fields: Vec<String>,
    /// The first two columns that are matched by name but differ in case.
    pub mismatch: Option<[String; 2]>,
    /// The number of enclosing queries that were bound on entry, and whose expressions the visitor therefore skips.
    depth: usize,
}

impl Binder {
    pub(crate) fn new() -> Self {
        Self { scopes: vec![Vec::new()], ..Self::default() }
    }

    pub(crate) fn add_table(&mut self, name: ObjectName, fields: &Fields) {
        let columns: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
        // The outermost scope serves UPDATE and DELETE, whose tables are not part of a query.
        self.scopes[0].push((String::new(), columns.clone()));
        self.tables.push((name, columns));
        fields.iter().for_each(|field| self.add_fields(field.data_type()));
    }

    fn add_fields(&mut self, data_type: &DataType) {
        if let DataType::Struct(fields) = data_type {
            self.fields.extend(fields.iter().map(|field| field.name().clone()));
            fields.iter().for_each(|field| self.add_fields(field.data_type()));
        }
    }

    /// Records two names that differ only in case, since columns that are matched by name would silently stay apart.
    fn check_cases(&mut self, left: &[String], right: &[String]) {
        let differs =
            |name: &String| Some([resolve_name(name, left).filter(|found| *found != name)?.clone(), name.clone()]);
        self.mismatch = self.mismatch.take().or_else(|| right.iter().find_map(differs));
    }

    fn expressions(&mut self, node: &mut impl VisitMut) {
        let _ = node.visit(self);
    }

    fn column(&self, name: &mut Ident) {
        let in_scope = |scope: &Vec<Relation>| resolve(name, scope.iter().flat_map(|(_, columns)| columns));
        if !self.scopes.iter().rev().any(in_scope) {
            resolve(name, &self.aliases);
        }
    }

    /// Returns the columns of the relation that `qualifier` names.
    fn relation(&self, qualifier: &mut Ident) -> Option<&Vec<String>> {
        let scope = self.scopes.iter().rev().find(|scope| resolve(qualifier, scope.iter().map(|(name, _)| name)))?;
        scope.iter().find(|(name, _)| *name == normalised(qualifier)).map(|(_, columns)| columns)
    }

    /// Records an alias and quotes it, so that the new column keeps the case that it was given.
    fn define(&mut self, alias: &mut Ident) -> String {
        alias.quote_style.get_or_insert('"');
        self.aliases.push(alias.value.clone());
        alias.value.clone()
    }

    fn aliased(&mut self, alias: &mut TableAlias, columns: Vec<String>) -> Relation {
        let given: Vec<String> = alias.columns.iter_mut().map(|column| self.define(&mut column.name)).collect();
        (normalised(&alias.name), if given.is_empty() { columns } else { given })
    }

    fn query(&mut self, query: &mut Query) -> Vec<String> {
        let (ctes, scopes) = (self.ctes.len(), self.scopes.len());
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            self.aliased(&mut cte.alias, Vec::new());
            let columns = self.query(&mut cte.query);
            let relation = self.aliased(&mut cte.alias, columns);
            self.ctes.push(relation);
        }
        let outputs = self.body(&mut query.body);
        self.scopes.push(vec![(String::new(), outputs.clone())]);
        self.expressions(&mut query.order_by);
        self.expressions(&mut query.pipe_operators);
        self.ctes.truncate(ctes);
        self.scopes.truncate(scopes);
        outputs
    }

    /// Binds a query's body and returns its output columns. The scope of a `SELECT` stays open for `ORDER BY`.
    fn body(&mut self, body: &mut SetExpr) -> Vec<String> {
        // A chain of unions leans left, and can be longer than the stack is deep.
        let (mut first, mut others) = (body, Vec::new());
        while let SetExpr::SetOperation { left, right, set_quantifier, .. } = first {
            others.push((right, set_quantifier.to_string().ends_with("BY NAME")));
            first = left;
        }
        let scopes = self.scopes.len();
        let mut outputs = match first {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            other => {
                self.expressions(other);
                Vec::new()
            }
        };
        for (other, is_by_name) in others {
            self.scopes.truncate(scopes);
            let more = self.body(other);
            if is_by_name {
                self.check_cases(&outputs, &more);
                outputs.extend(more.iter().cloned());
            }
            outputs = if outputs.is_empty() { more } else { outputs };
        }
        outputs
    }

    fn select(&mut self, select: &mut Select) -> Vec<String> {
        let own_aliases = self.scopes.len();
        self.scopes.extend([Vec::new(), Vec::new()]);
        let mut from = std::mem::take(&mut select.from);
        from.iter_mut().for_each(|joined| self.joined(joined));
        let mut aliases = Vec::new();
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                aliases.push(self.define(alias));
            }
        }
        self.scopes[own_aliases].push((String::new(), aliases));
        self.expressions(select);
        select.from = from;

        let mut outputs = Vec::new();
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                    outputs.push(normalised(name))
                }
                SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                    outputs.extend(parts.last().map(normalised))
                }
                SelectItem::Wildcard(options) => {
                    let all = self.scopes[own_aliases + 1].iter().flat_map(|(_, columns)| columns.clone());
                    outputs.extend(expanded(options, all.collect()));
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    if let Some(ObjectNamePart::Identifier(qualifier)) = name.0.last_mut() {
                        outputs.extend(expanded(options, self.relation(qualifier).cloned().unwrap_or_default()));
                    }
                }
                _ => {}
            }
        }
        outputs
    }

    /// Binds a table and its joins, and adds their relations to the innermost scope.
    fn joined(&mut self, joined: &mut TableWithJoins) {
        self.factor(&mut joined.relation);
        for join in &mut joined.joins {
            let known = |binder: &Self| {
                binder.scopes.last().into_iter().flatten().flat_map(|(_, columns)| columns.clone()).collect::<Vec<_>>()
            };
            let left = known(self);
            self.factor(&mut join.relation);
            self.expressions(&mut join.join_operator);
            let mut right = known(self).split_off(left.len());
            match constraint_of(&mut join.join_operator) {
                Some(JoinConstraint::Natural) => {
                    let all = right.clone();
                    self.match_cases(&mut join.relation, &mut right, &all, &left);
                }
                Some(JoinConstraint::Using(names)) => {
                    let keys: Vec<String> =
                        parts_of(names).filter_map(|name| resolve(name, &left).then(|| normalised(name))).collect();
                    self.match_cases(&mut join.relation, &mut right, &keys, &left);
                }
                _ => {}
            }
        }
    }

    /// Renames the join `keys` among a joined table's columns to the case that they have on the left side.
    fn match_cases(&mut self, relation: &mut TableFactor, columns: &mut [String], keys: &[String], left: &[String]) {
        let before = columns.to_vec();
        for key in keys.iter().filter_map(|key| resolve_name(key, left)) {
            let own = resolve_name(key, &before).and_then(|own| before.iter().position(|column| column == own));
            own.into_iter().for_each(|own| columns[own].clone_from(key));
        }
        match relation {
            _ if before == columns => {}
            TableFactor::Table { args: None, alias, .. } | TableFactor::Derived { alias, .. } => {
                let Some((name, known)) = self.scopes.last_mut().and_then(|scope| scope.last_mut()) else { return };
                let renamed =
                    |column: &String| TableAliasColumnDef { name: Ident::with_quote('"', column), data_type: None };
                let name = Ident::with_quote('"', name.as_str());
                *alias =
                    Some(TableAlias { explicit: true, name, columns: columns.iter().map(renamed).collect(), at: None });
                *known = columns.to_vec();
            }
            _ => self.check_cases(columns, &before),
        }
    }

    fn factor(&mut self, factor: &mut TableFactor) {
        let (relation, alias) = match factor {
            TableFactor::Table { name, args: None, alias, .. } => (self.table(name), alias),
            TableFactor::Table { name, args: Some(call), alias, .. } => {
                ((String::new(), self.call(name, &mut call.args)), alias)
            }
            TableFactor::Derived { subquery, alias, .. } => ((String::new(), self.query(subquery)), alias),
            TableFactor::NestedJoin { table_with_joins, .. } => return self.joined(table_with_joins),
            other => return self.expressions(other),
        };
        let relation = match alias {
            Some(alias) => self.aliased(alias, relation.1),
            None => relation,
        };
        self.scopes.last_mut().into_iter().zip([relation]).for_each(|(scope, relation)| scope.push(relation));
    }

    fn table(&self, name: &ObjectName) -> Relation {
        let last = name.0.last().and_then(ObjectNamePart::as_ident).map(normalised).unwrap_or_default();
        let cte = self.ctes.iter().rfind(|(cte, _)| *cte == last && name.0.len() == 1).map(|(_, columns)| columns);
        let table = || self.tables.iter().find(|(known, _)| known == name).map(|(_, columns)| columns);
        (last.clone(), cte.or_else(table).cloned().unwrap_or_default())
    }

    /// Binds a table function's arguments and returns its columns, except the added ones that are in lower case anyway.
    fn call(&mut self, function: &ObjectName, arguments: &mut [FunctionArg]) -> Vec<String> {
        let first = first_argument(arguments).filter(|_| is_table_function(function));
        let taken = usize::from(first.is_some());
        let input = match first {
            Some(Expr::Identifier(name)) => self.table(&vec![name.clone()].into()),
            Some(Expr::CompoundIdentifier(names)) => self.table(&names.clone().into()),
            Some(Expr::Subquery(query)) => (String::new(), self.query(query)),
            Some(Expr::Function(Function { name, args: FunctionArguments::List(list), .. })) => {
                (String::new(), self.call(name, &mut list.args))
            }
            _ => Relation::default(),
        };
        let audited = input.1.iter().map(|name| format!("{name}_original"));
        // Duplicates are dropped, or the list would double with each call that is nested in another.
        let mut seen = HashSet::new();
        let columns = input.1.iter().cloned().chain(audited).filter(|name| seen.insert(name.clone())).collect();
        self.scopes.push(vec![input]);
        arguments[taken..].iter_mut().for_each(|argument| self.expressions(argument));
        self.scopes.pop();
        columns
    }
}

pub(crate) fn constraint_of(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) | LeftSemi(on)
        | LeftAnti(on) | RightSemi(on) | RightAnti(on) => Some(on),
        _ => None,
    }
}

fn parts_of(names: &mut [ObjectName]) -> impl Iterator<Item = &mut Ident> {
    names.iter_mut().filter_map(|name| match name.0.last_mut()? {
        ObjectNamePart::Identifier(part) => Some(part),
        ObjectNamePart::Function(_) => None,
    })
}

/// Returns the columns that a `*` expands to, and resolves the names in its `REPLACE`, `EXCLUDE` and `EXCEPT`.
fn expanded(options: &mut WildcardAdditionalOptions, mut columns: Vec<String>) -> Vec<String> {
    for replaced in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
        // DataFusion takes these names as they were typed.
        if let Some(found) =
            resolve_name(&replaced.column_name.value, &columns).filter(|_| replaced.column_name.quote_style.is_none())
        {
            replaced.column_name = Ident::with_quote('"', found);
        }
    }
    let excluded = match &mut options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &mut [],
    };
    let excepted = options
        .opt_except
        .iter_mut()
        .flat_map(|except| [&mut except.first_element].into_iter().chain(&mut except.additional_elements));
    for name in parts_of(excluded).chain(excepted) {
        if let Some(found) = resolve_name(&name.value, &columns).filter(|_| name.quote_style.is_none()) {
            *name = Ident::with_quote('"', found);
        }
        columns.retain(|column| *column != name.value);
    }
    columns
}

impl VisitorMut for Binder {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<()> {
        if let Statement::Insert(insert) = statement
            && let TableObject::TableName(table) = &insert.table
        {
            let (_, columns) = self.table(table);
            parts_of(&mut insert.columns).for_each(|name| _ = resolve(name, &columns));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if self.depth == 0 {
            self.query(query);
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            _ if self.depth > 0 => {}
            Expr::Identifier(name) => self.column(name),
            Expr::CompoundIdentifier(parts) => {
                // The part after a relation's name is a column. With no relation, the first part is the column. Any
                // later parts are struct fields.
                let qualified = (1..parts.len()).find_map(|index| Some((index, self.relation(&mut parts[index - 1])?)));
                let index = qualified.map_or(0, |(index, _)| index);
                if !qualified.is_some_and(|(_, columns)| resolve(&mut parts[index], columns)) {
                    self.column(&mut parts[index]);
                }
                parts[index + 1..].iter_mut().for_each(|field| _ = resolve(field, &self.fields));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
