//! A table function's own options, and the columns that they select.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::catalog::functions::{METHOD, Output, TableFunction};
use crate::catalog::tables::{ACTION, AUDIT, CLEAN, COLUMNS, DETAILS, EXCLUDE, MISSING, PREFIX, SUMMARY};
use crate::common::names::resolve_name;
use crate::common::types::{ColumnType, plain_type};
use crate::exec::signature::name_of;
use crate::methods::choices::{Action, Choice};
use crate::methods::options::{MODEL, OptionSpec, Setting, as_typed, listed, number};
use crate::methods::univariate::column_selection::excluded_by_name;
use crate::planner::syntax::{entries_of, items_of};

/// The parsed arguments of a table function.
pub(crate) struct Arguments {
    pub function: &'static TableFunction,
    /// The indices of the columns that are examined. They ascend unless the user listed them.
    pub columns: Vec<usize>,
    /// Whether the fit, or a stored model, is yet to choose among them.
    pub chooses_columns: bool,
    /// The values that `missing` turns into NULL, by column index, each in its column's type.
    pub missing: HashMap<usize, Vec<ScalarValue>>,
    pub prefix: String,
    /// The treatment of outlying cells. If it is `None`, `clean_outliers` drops their rows.
    pub treatment: Option<Output>,
    pub audit: bool,
    pub details: bool,
    /// The options that are passed on to the row functions.
    pub for_the_method: Vec<(String, Expr)>,
}

impl Arguments {
    pub(crate) fn read(
        function: &'static TableFunction,
        input: &LogicalPlan,
        options: Vec<(String, Expr)>,
    ) -> Result<Self> {
        let is_own = |name: &str| function.options.iter().any(|option| option.name == name);
        let (own, mut for_the_method): (Vec<_>, Vec<_>) = options.into_iter().partition(|(name, _)| is_own(name));
        let reader = Reader { function, input, own };
        let has = |option: &str| for_the_method.iter().any(|(name, _)| name == option);
        let has_model = has(MODEL.name);
        if has_model && function.name == SUMMARY.name {
            return function.refuse(
                "model is not supported: a summary fits the table that it describes. Count the rows of detect_outliers",
            );
        }
        let is_over_many_rows = |node: &Expr| Ok(matches!(node, Expr::AggregateFunction(_) | Expr::WindowFunction(_)));
        for (name, value) in &for_the_method {
            if value.exists(is_over_many_rows)? {
                return function.refuse(format!(
                    "{name} cannot hold an aggregate. Write it as a subquery, as in {name} = (SELECT avg(x) FROM t)"
                ));
            }
        }
        if !has_model && !has(METHOD.name) {
            for_the_method.push((METHOD.name.into(), lit("iqr")));
        }

        let treatment = match reader.choice(&ACTION)? {
            Some(Action::Cap) => Some(Output::Cap),
            Some(Action::Null) => Some(Output::Null),
            Some(Action::Impute) => Some(Output::Impute),
            None if function.name == CLEAN.name => {
                return function.refuse(format!("say what to do with outliers. Add action = {}", ACTION.allowed));
            }
            _ => None,
        };
        let audit = reader.choice(&AUDIT)? == Some(true);
        if audit && treatment.is_none() {
            return function.refuse(
                "audit shows changed cells, and action = 'drop' changes none. To see the rows \
                that it drops, use detect_outliers",
            );
        }
        let details = reader.choice(&DETAILS)? == Some(true);
        let prefix = match reader.value(&PREFIX)? {
            None => String::new(),
            Some(Expr::Literal(text, _)) if matches!(text.try_as_str(), Some(Some(_))) => text.to_string(),
            Some(other) => return reader.not_allowed(&PREFIX, other),
        };

        let (listed, excluded) = (reader.places(&COLUMNS)?, reader.places(&EXCLUDE)?);
        if listed.is_some() && excluded.is_some() {
            return function.refuse("columns and exclude both say which columns are used. Give one of them");
        }
        let keys: Vec<Expr> = for_the_method
            .iter()
            .filter(|(name, _)| name == "by")
            .flat_map(|(_, keys)| items_of(keys.clone()))
            .collect();
        let is_key =
            |field: &Field| keys.iter().any(|key| matches!(key, Expr::Column(column) if column.name == *field.name()));
        let is_candidate = |field: &Field| {
            let is_numeric = plain_type(field.data_type()).is_numeric();
            match (function.name == SUMMARY.name, has_model) {
                // The summary lists all numeric columns, and its note says which the other functions leave out.
                (true, _) => is_numeric,
                (_, true) => ColumnType::new(field.data_type()).is_some(),
                _ => is_numeric && !is_key(field) && excluded_by_name(field.name()).is_none(),
            }
        };
        let chooses_columns = listed.is_none();
        let columns = listed.unwrap_or_else(|| {
            let candidates = input.schema().fields().iter().enumerate().filter(|(_, field)| is_candidate(field));
            candidates
                .map(|(index, _)| index)
                .filter(|index| !excluded.iter().flatten().any(|other| other == index))
                .collect()
        });
        if columns.is_empty() {
            return function.refuse(
                "no column looks like a measurement. Name those to use, as in columns = [a, b], \
                and CAST any that are text",
            );
        }
        let field = |&index: &usize| input.schema().field(index);
        if let Some(other) = columns
            .iter()
            .map(field)
            .find(|field| function.name == SUMMARY.name && plain_type(field.data_type()).is_temporal())
        {
            return function.refuse(format!(
                "the column {} holds times, and a summary is of numbers. Use iqr_bounds and the like",
                other.name()
            ));
        }
        let may_measure = |index: &usize| {
            !chooses_columns || (!is_key(field(index)) && excluded_by_name(field(index).name()).is_none())
        };
        let missing = reader.missing(columns.iter().copied().filter(may_measure))?;
        Ok(Self { function, columns, chooses_columns, missing, prefix, treatment, audit, details, for_the_method })
    }
}

struct Reader<'a> {
    function: &'static TableFunction,
    input: &'a LogicalPlan,
    own: Vec<(String, Expr)>,
}

impl Reader<'_> {
    fn value(&self, option: &OptionSpec) -> Result<Option<&Expr>> {
        match &self.own.iter().filter(|(name, _)| name == option.name).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [(_, value)] => Ok(Some(value)),
            _ => self.function.refuse(format!("{} is given twice. Give it once", option.name)),
        }
    }

    fn not_allowed<T>(&self, option: &OptionSpec, value: &Expr) -> Result<T> {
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

    fn choice<C: Choice>(&self, option: &OptionSpec) -> Result<Option<C>> {
        let Some(value) = self.value(option)? else { return Ok(None) };
        match value.as_literal().and_then(|constant| option.allowed.admit(constant)) {
            Some(Setting::Word(word)) => Ok(C::from_word(word)),
            _ => self.not_allowed(option, value),
        }
    }

    /// Reads `missing`. A plain list applies to each of the `default_columns` whose type can hold its values.
    fn missing(&self, default_columns: impl Iterator<Item = usize>) -> Result<HashMap<usize, Vec<ScalarValue>>> {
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

    fn places(&self, option: &OptionSpec) -> Result<Option<Vec<usize>>> {
        self.value(option)?.map(|value| self.indices(option, items_of(value.clone()))).transpose()
    }

    /// Resolves names to column indices. A name matches exactly, or else the one column that differs only in case.
    fn indices(&self, option: &OptionSpec, names: impl IntoIterator<Item = Expr>) -> Result<Vec<usize>> {
        let (schema, mut places) = (self.input.schema(), Vec::new());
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
                [index] if !places.contains(&index) => places.push(index),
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
        Ok(places)
    }
}

/// Casts a missing-value marker to `data_type`. Returns `None` if no value of that type equals the marker.
fn as_value_of(marker: &ScalarValue, data_type: &DataType) -> Option<ScalarValue> {
    let plain = plain_type(data_type);
    let value = marker.cast_to(plain).ok().filter(|_| plain.is_numeric() == marker.data_type().is_numeric())?;
    let is_exact = !plain.is_numeric() || plain.is_floating() || number(&value)?.float == number(marker)?.float;
    is_exact.then(|| value.cast_to(data_type).ok())?
}
