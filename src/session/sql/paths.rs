//! Finds the tables that a statement reads, and makes tables of its `'paths'` and `read_csv(...)` calls.

use std::ops::ControlFlow;
use std::path::Path;

use datafusion::catalog::SchemaProvider;
use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Array, Expr, FunctionArg, FunctionArguments, Ident, ObjectName, Statement, TableAlias, TableFactor, UnaryOperator,
    Value, VisitorMut,
};

use super::syntax::{first_argument, is_table_function};
use crate::functions::option;
use crate::io::file_format::{FileKind, READ_FUNCTIONS, STANDARD_INPUT, table_name};
use crate::io::read::options::{ReadOptions, Typed};
use crate::io::read::source::Source;
use crate::session::catalog::Catalog;

/// A visitor that collects a statement's table names, and adds its paths and read calls to the catalog.
pub(crate) struct FindTables<'a> {
    pub catalog: &'a Catalog,
    /// The names that may be tables.
    pub names: Vec<ObjectName>,
}

impl FindTables<'_> {
    fn note(&mut self, name: &ObjectName) -> Result<()> {
        if let [part] = &name.0[..]
            && let Some(Ident { value, quote_style, .. }) = part.as_ident()
            && !self.catalog.table_exist(value)
        {
            let is_path = FileKind::of(Path::new(value)).is_some() || value.contains(std::path::is_separator);
            if is_path || *quote_style == Some('\'') {
                self.catalog.add_unlisted(value, Source::at(value)?);
            } else if value.eq_ignore_ascii_case("stdin") {
                self.catalog.add_unlisted("stdin", Source::at(STANDARD_INPUT)?);
            }
        }
        self.names.push(name.clone());
        Ok(())
    }

    /// Registers a call of `read_csv` or a similar function as a table. Returns that table's name and an alias taken
    /// from the file's name, or `None` for any other function.
    fn read_call(&mut self, function: &ObjectName, arguments: &mut [FunctionArg]) -> Result<Option<(Ident, String)>> {
        let function = function.to_string().to_lowercase();
        let Some((_, kind)) = READ_FUNCTIONS.into_iter().find(|(name, _)| *name == function) else { return Ok(None) };
        let path = match first_argument(arguments) {
            Some(Expr::Value(path)) => path.clone().into_string(),
            _ => None,
        };
        let Some(path) = path else {
            return plan_err!(
                "{function}: the first argument must be a path in single quotes. A folder or a * takes several files"
            );
        };
        let mut options = Vec::new();
        for argument in &arguments[1..] {
            match option(argument).and_then(|(name, value)| Some((name.value.to_lowercase(), typed(value)?))) {
                Some(option) => options.push(option),
                None => {
                    return plan_err!(
                        "{function}: unexpected argument {argument}. After the path, give options as name = constant"
                    );
                }
            }
        }
        let call = format!("{function}({path:?}, {options:?})");
        let name = table_name(Path::new(&path));
        self.catalog.add_unlisted(&call, Source { options: ReadOptions::new(kind, options)?, ..Source::at(path)? });
        Ok(Some((Ident::with_quote('"', call), name)))
    }

    /// Finds the table in the first argument of a table function.
    fn input(&mut self, arguments: &mut [FunctionArg]) -> Result<()> {
        let Some(first) = first_argument(arguments) else { return Ok(()) };
        if let Expr::Function(call) = first
            && let FunctionArguments::List(list) = &mut call.args
        {
            match self.read_call(&call.name, &mut list.args)? {
                Some((table, _)) => *first = Expr::Identifier(table),
                None if is_table_function(&call.name) => self.input(&mut list.args)?,
                None => {}
            }
        }
        if let Expr::Value(value) = first
            && let Some(path) = value.clone().into_string()
        {
            *first = Expr::Identifier(Ident::with_quote('\'', path));
        }
        match first {
            Expr::Identifier(name) => self.note(&vec![name.clone()].into()),
            Expr::CompoundIdentifier(names) => self.note(&names.clone().into()),
            _ => Ok(()),
        }
    }

    fn call(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args, .. } = factor else { return Ok(()) };
        let Some(arguments) = args else { return Ok(()) };
        match self.read_call(name, &mut arguments.args)? {
            Some((table, file)) => {
                (*name, *args) = (vec![table].into(), None);
                alias.get_or_insert(TableAlias {
                    explicit: true,
                    name: Ident::with_quote('"', file),
                    columns: Vec::new(),
                    at: None,
                });
            }
            None if is_table_function(name) => self.input(&mut arguments.args)?,
            None => {}
        }
        Ok(())
    }
}

impl VisitorMut for FindTables<'_> {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<DataFusionError> {
        self.call(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    /// Gives `SHOW COLUMNS` the table's exact name, because it compares that name with the listed ones.
    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<DataFusionError> {
        if let Statement::ShowColumns { show_options, .. } = statement
            && let Some(name) = show_options.show_in.as_mut().and_then(|table| table.parent_name.as_mut())
            && let Some(exact) = name
                .0
                .last()
                .and_then(|last| self.catalog.exact_name(&last.as_ident()?.value))
                .filter(|_| name.0.len() == 1)
        {
            *name = vec![Ident::with_quote('"', exact)].into();
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<DataFusionError> {
        self.note(name).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

fn typed(value: &Expr) -> Option<Typed> {
    Some(match value {
        Expr::Array(Array { elem: items, .. }) | Expr::Tuple(items) => {
            items.iter().map(typed).collect::<Option<Vec<_>>>()?.concat()
        }
        Expr::Identifier(name) => vec![name.value.clone()],
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => vec![format!("-{}", typed(expr)?.concat())],
        Expr::Value(constant) => match &constant.value {
            plain @ (Value::Number(..) | Value::Boolean(_)) => vec![plain.to_string()],
            other => vec![other.clone().into_string()?],
        },
        _ => return None,
    })
}
