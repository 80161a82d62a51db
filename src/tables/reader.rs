//! Reads the options that decide a table function's plan, and so must be written out.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::catalog::functions::TableFunction;
use crate::catalog::tables::MISSING;
use crate::common::constants::number;
use crate::common::names::resolve_name;
use crate::common::types::plain_type;
use crate::exec::signature::name_of;
use crate::methods::choices::Choice;
use crate::methods::options::{OptionSpec, Setting, as_typed, listed};
use crate::planner::syntax::{entries_of, items_of};

/// Reads the options of a table function, or of one of its rules.
pub(super) struct Reader<'a> {
    pub function: &'static TableFunction,
    pub input: &'a LogicalPlan,
    pub own: Vec<(String, Expr)>,
}

impl Reader<'_> {
    pub(super) fn value(&self, option: &OptionSpec) -> Result<Option<&Expr>> {
        match &self.own.iter().filter(|(name, _)| name == option.name).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [(_, value)] => Ok(Some(value)),
            _ => self.function.refuse(format!("{} is given twice. Give it once", option.name)),
        }
    }

    pub(super) fn not_allowed<T>(&self, option: &OptionSpec, value: &Expr) -> Result<T> {
        let hint = if matches!(value, Expr::Placeholder(_)) {
            ", written out: it decides the plan, so it cannot be a parameter"
        } else {
            ""
        };
        self.function.refuse(format!(
            "{} = {} is not allowed. Give {}{hint}",
            option.name,
            name_of(value),
            option.allowed
        ))
    }

    pub(super) fn choice<C: Choice>(&self, option: &OptionSpec) -> Result<Option<C>> {
        let Some(value) = self.value(option)? else { return Ok(None) };
        match value.as_literal().and_then(|constant| option.allowed.admit(constant)) {
            Some(Setting::Word(word)) => Ok(C::from_word(word)),
            _ => self.not_allowed(option, value),
        }
    }

    /// Reads `missing`. A plain list applies to each of the `default_columns` whose type can hold its values.
    pub(super) fn missing(
        &self,
        default_columns: impl Iterator<Item = usize>,
    ) -> Result<HashMap<usize, Vec<ScalarValue>>> {
        let Some(value) = self.value(&MISSING)? else { return Ok(HashMap::new()) };
        let markers = |list: &Expr| -> Result<Vec<ScalarValue>> {
            let marker = |item: Expr| match item {
                Expr::Literal(value, _) if value.data_type().is_numeric() || value.data_type().is_temporal() => {
                    Ok(value)
                }
                other => self.not_allowed(&MISSING, &other),
            };
            items_of(list.clone()).into_iter().map(marker).collect()
        };
        let field = |column: usize| self.input.schema().field(column);
        let Some(entries) = entries_of(value) else {
            let markers = markers(value)?;
            let held =
                |column| markers.iter().filter_map(|marker| as_value_of(marker, field(column).data_type())).collect();
            return Ok(default_columns.map(|column| (column, held(column))).collect());
        };
        let columns = self.indices(&MISSING, entries.iter().map(|(name, _)| lit(name)))?;
        let of_column = |(column, (name, list)): (usize, &(String, Expr))| {
            let data_type = field(column).data_type();
            let held = |marker: ScalarValue| match as_value_of(&marker, data_type) {
                Some(value) => Ok(value),
                None => self.function.refuse(format!(
                    "missing gives {} for the column {name}, but its type, {data_type}, has no such value",
                    as_typed(&marker)
                )),
            };
            Ok((column, markers(list)?.into_iter().map(held).collect::<Result<_>>()?))
        };
        columns.into_iter().zip(&entries).map(of_column).collect()
    }

    pub(super) fn columns(&self, option: &OptionSpec) -> Result<Option<Vec<usize>>> {
        self.value(option)?.map(|value| self.indices(option, items_of(value.clone()))).transpose()
    }

    /// Resolves names to column indices. A name matches exactly, or else the one column that differs only in case.
    pub(super) fn indices(&self, option: &OptionSpec, names: impl IntoIterator<Item = Expr>) -> Result<Vec<usize>> {
        let (schema, mut indices) = (self.input.schema(), Vec::new());
        for item in names {
            let name = match &item {
                Expr::Column(column) => column.name.as_str(),
                Expr::Literal(text, _) if let Some(Some(text)) = text.try_as_str() => text,
                other => return self.not_allowed(option, other),
            };
            let qualified = item.try_as_col().filter(|column| column.relation.is_some());
            let found = resolve_name(name, schema.fields().iter().map(|field| field.name()));
            let all = (0..schema.fields().len()).filter(|&index| Some(schema.field(index).name()) == found);
            match qualified
                .and_then(|column| schema.maybe_index_of_column(column))
                .map_or_else(|| all.collect(), |index| vec![index])[..]
            {
                [index] if !indices.contains(&index) => indices.push(index),
                [_] => return self.function.refuse(format!("{} names {name} twice. Name it once", option.name)),
                _ => {
                    let names =
                        listed(schema.fields().iter().map(|field| as_typed(&field.name().as_str().into())), "and");
                    return self.function.refuse(format!(
                        "{} names {name}, which is not one column of the table. It has {names}",
                        option.name
                    ));
                }
            }
        }
        Ok(indices)
    }
}

/// Casts a missing-value marker to `data_type`. Returns `None` if no value of that type equals the marker.
fn as_value_of(marker: &ScalarValue, data_type: &DataType) -> Option<ScalarValue> {
    let plain = plain_type(data_type);
    let value = marker.cast_to(plain).ok().filter(|_| plain.is_numeric() == marker.data_type().is_numeric())?;
    let is_exact = !plain.is_numeric() || plain.is_floating() || number(&value)?.float == number(marker)?.float;
    is_exact.then(|| value.cast_to(data_type).ok())?
}
