//! A table function's input and arguments, and the calls that are made of them.

use arrow::datatypes::Field;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Column, Result, ScalarValue, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit, when};

use super::arguments::Arguments;
use super::rules::NamedOptions;
use crate::catalog::functions::Output;
use crate::engine::spec::TableContext;
use crate::exec::signature::Role;
use crate::planner::call::Call;
use crate::planner::validate::check_options;

/// What a table function's plan is built from.
pub(super) struct Table {
    /// The table, followed by any columns that `with_model` added.
    pub input: LogicalPlan,
    /// How many of those columns are the table's own.
    pub width: usize,
    pub arguments: Arguments,
    /// This is set if the calls apply a model, whether the user's or one that is fitted for them.
    pub model: Option<AppliedModel>,
}

/// How the calls of a table function get their model.
pub(super) struct AppliedModel {
    /// The options of each call, `model` among them.
    pub options: NamedOptions,
    /// Whether the table function fits it, so that its rules are known.
    pub is_own: bool,
    /// Whether the model finds its keys by name. They are then among the fields of `key_candidates`.
    pub finds_keys: bool,
    pub key_candidates: Option<Expr>,
}

/// Refers to a column that a table function adds for its own use.
pub(super) fn temporary(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

/// Turns each item of the lists in the column `name` into a row.
pub(super) fn unnested(plan: LogicalPlanBuilder, name: &str) -> Result<LogicalPlanBuilder> {
    plan.unnest_column_with_options(Column::new_unqualified(name), UnnestOptions::new().with_preserve_nulls(false))
}

/// Adds columns after those of `input`.
pub(super) fn with_columns(input: LogicalPlan, added: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let columns = input.schema().columns().into_iter().map(Expr::Column);
    LogicalPlanBuilder::from(input).project(columns.chain(added))?.build()
}

impl Table {
    pub(super) fn column(&self, index: usize) -> Column {
        self.input.schema().qualified_field(index).into()
    }

    pub(super) fn field(&self, index: usize) -> &Field {
        self.input.schema().field(index)
    }

    /// Returns a column with its missing-value markers turned into NULL.
    pub(super) fn value(&self, index: usize) -> Result<Expr> {
        let (column, data_type) = (Expr::Column(self.column(index)), self.field(index).data_type());
        let markers: Vec<Expr> = self.arguments.missing.get(&index).into_iter().flatten().cloned().map(lit).collect();
        if markers.is_empty() {
            return Ok(column);
        }
        when(column.clone().in_list(markers, false), lit(ScalarValue::try_from(data_type)?)).otherwise(column)
    }

    /// Returns the names and values of some columns, as a call takes them.
    pub(super) fn values(&self, columns: &[usize]) -> Result<Vec<(String, Expr)>> {
        columns.iter().map(|&index| Ok((self.field(index).name().clone(), self.value(index)?))).collect()
    }

    /// Returns every column of the table under its own name. `change` gives the expression of a selected one.
    pub(super) fn outputs(&self, change: impl Fn(usize) -> Result<Expr>) -> Result<Vec<Expr>> {
        let output = |index: usize| {
            let Column { relation, name, .. } = self.column(index);
            match if self.arguments.columns.contains(&index) { change(index)? } else { self.value(index)? } {
                Expr::Column(column) if column == self.column(index) => Ok(Expr::Column(column)),
                changed => Ok(changed.alias_qualified_with_metadata(
                    relation,
                    name,
                    Some(FieldMetadata::from(self.field(index).metadata())),
                )),
            }
        };
        (0..self.width).map(output).collect()
    }

    /// Returns the call that gives `output` for some columns, by a fit of its own or by the model.
    pub(super) fn call(&self, output: Output, columns: &[usize]) -> Result<Call> {
        self.call_on(output, self.values(columns)?)
    }

    pub(super) fn call_on(&self, output: Output, values: Vec<(String, Expr)>) -> Result<Call> {
        let (function, model) = (self.arguments.function.call(output), self.model.as_ref());
        let mut options = model.map_or(&self.arguments.for_the_method, |model| &model.options).clone();
        options.retain(|(name, _)| model.is_none() || name != "with" || output == Output::Cleaned);
        let mut call = Call::new(function, values, options)?;
        let is_own = model.is_some_and(|model| model.is_own);
        call.shape.chooses_columns = self.arguments.chooses_columns || is_own;
        call.shape.has_fixed_model |= is_own;
        let finds_keys = model.is_some_and(|model| model.finds_keys);
        call.shape.table = TableContext { action: self.arguments.action, finds_keys, ..TableContext::default() };
        if let Some(candidates) = model.and_then(|model| model.key_candidates.clone()) {
            call.push(Role::KeyCandidates, candidates);
        }
        check_options(&call, self.input.schema())?;
        Ok(call)
    }

    /// Returns the name of a column to add. `taken` says which names the result has already.
    pub(super) fn new_name(&self, name: &str, taken: impl Fn(&str) -> bool) -> Result<String> {
        let name = format!("{}{name}", self.arguments.prefix);
        if taken(&name) {
            return self.arguments.function.refuse(format!(
                "the table already has a column {name}. Add prefix = 'new_' to rename the added ones"
            ));
        }
        Ok(name)
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.input.schema().has_column_with_unqualified_name(name)
    }
}
