//! A table function's own options, and the columns that they select.

use std::collections::{BTreeSet, HashMap};

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::reader::Reader;
use super::rules::{NamedOptions, Rule, option_of, read_rules};
use crate::catalog::functions::{METHOD, TEXT_IS_NOT_CAPPED, TableFunction};
use crate::catalog::tables::{
    ACTION, AUDIT, CELLS, CLEAN, COLUMNS, DETAILS, EXCLUDE, FIT, KEEP, PREFIX, RULES, SUMMARY,
};
use crate::common::field_metadata::is_pandas_index;
use crate::common::types::{ColumnType, plain_type};
use crate::engine::spec::Unchecked;
use crate::engine::transform::call::NO_MEASUREMENT;
use crate::methods::choices::Action;
use crate::methods::consistency;
use crate::methods::options::MODEL;
use crate::methods::series::TIME;
use crate::methods::univariate::auto;
use crate::methods::univariate::column_names::excluded_by_name;
use crate::planner::syntax::items_of;

/// The parsed arguments of a table function.
pub(super) struct Arguments {
    pub function: &'static TableFunction,
    /// The indices of the columns that are examined. They ascend unless the user listed them.
    pub columns: Vec<usize>,
    /// The columns whose consistency is checked. Except in a summary, they are among `columns`.
    pub checked: Vec<usize>,
    /// Those of `columns` that no rule is fitted on, since they are only checked for consistency.
    pub only_checked: Vec<usize>,
    /// Whether the fit, or a stored model, is yet to choose among them.
    pub chooses_columns: bool,
    /// The other columns, which a summary lists too.
    pub unchecked: Vec<Unchecked>,
    pub rules: Vec<Rule>,
    /// The values that `missing` turns into NULL, by column index, each in its column's type.
    pub missing: HashMap<usize, Vec<ScalarValue>>,
    pub prefix: String,
    pub action: Option<Action>,
    pub audit: bool,
    pub details: bool,
    pub keep: Vec<usize>,
    /// The options that are passed on to the row functions.
    pub for_the_method: NamedOptions,
}

impl Arguments {
    pub(super) fn read(function: &'static TableFunction, input: &LogicalPlan, options: NamedOptions) -> Result<Self> {
        let is_own = |name: &str| function.options.iter().any(|option| option.name == name);
        let is_over_many_rows = |node: &Expr| Ok(matches!(node, Expr::AggregateFunction(_) | Expr::WindowFunction(_)));
        for (name, value) in &options {
            if value.exists(is_over_many_rows)? {
                return function.refuse(format!(
                    "{name} cannot hold an aggregate. Write it as a subquery, as in {name} = (SELECT avg(x) FROM t)"
                ));
            }
        }
        let (own, mut for_the_method): (Vec<_>, Vec<_>) = options.into_iter().partition(|(name, _)| is_own(name));
        let reader = Reader { function, input, own };
        let has_model = option_of(&for_the_method, MODEL.name).is_some() && function != &FIT;
        if has_model && reader.value(&RULES)?.is_some() {
            return function.refuse("rules cannot be given with model, which has its own. Give them to fit_outliers");
        }
        let has_time = option_of(&for_the_method, TIME.name).is_some();
        if !has_model && !has_time && option_of(&for_the_method, METHOD.name).is_none() {
            for_the_method.push((METHOD.name.into(), lit(auto::METHOD.name)));
        }
        if has_time && reader.value(&RULES).is_ok_and(|rules| rules.is_some()) {
            return function.refuse("rules cannot be given with time. Use a call for each column whose options differ");
        }
        let mut arguments = Self {
            function,
            columns: Vec::new(),
            checked: Vec::new(),
            only_checked: Vec::new(),
            chooses_columns: false,
            unchecked: Vec::new(),
            rules: read_rules(&reader)?,
            missing: HashMap::new(),
            prefix: match reader.value(&PREFIX)? {
                None => String::new(),
                Some(Expr::Literal(text, _)) if matches!(text.try_as_str(), Some(Some(_))) => text.to_string(),
                Some(other) => return reader.not_allowed(&PREFIX, other),
            },
            action: reader.choice(&ACTION)?,
            audit: reader.choice(&AUDIT)? == Some(true),
            details: reader.choice(&DETAILS)? == Some(true),
            keep: reader.columns(&KEEP)?.unwrap_or_default(),
            for_the_method,
        };
        arguments.select_columns(&reader, has_model)?;
        if function == &CLEAN {
            arguments.check_actions(input.schema().fields(), has_model)?;
        }
        Ok(arguments)
    }

    pub(super) fn has_time(&self) -> bool {
        option_of(&self.for_the_method, TIME.name).is_some()
    }

    /// Returns the action for a column, as far as it is known without a stored model.
    pub(super) fn action_for(&self, column: usize) -> Option<Action> {
        self.rules.iter().find(|rule| rule.column == column).and_then(|rule| rule.action).or(self.action)
    }

    fn check_actions(&self, fields: &Fields, has_model: bool) -> Result<()> {
        let mut actions = self.columns.iter().map(|&column| self.action_for(column));
        if actions.clone().any(|action| action.is_none()) {
            return self.function.refuse(format!("say what to do with outliers. Add action = {}", ACTION.allowed));
        }
        let is_capped_text =
            |&&column: &&usize| is_categorical(&fields[column]) && self.action_for(column) == Some(Action::Cap);
        if let Some(&column) = self.checked.iter().find(is_capped_text) {
            return self.function.refuse(format!("{}: {TEXT_IS_NOT_CAPPED}", fields[column].name()));
        }
        if self.audit && (!has_model || self.has_time()) && actions.all(|action| action == Some(Action::Drop)) {
            return self.function.refuse(
                "audit shows changed cells, and action = 'drop' changes none. To see the rows that it drops, use \
                 detect_outliers",
            );
        }
        Ok(())
    }

    /// Decides which columns are checked for consistency. That needs a column of text or booleans, and the default method.
    /// Where it would change or flag rows, the columns must also be named.
    fn select_checked(&mut self, fields: &Fields, candidates: impl Iterator<Item = usize>, has_model: bool) {
        let function = self.function;
        let method =
            option_of(&self.for_the_method, METHOD.name).and_then(|method| method.as_literal()?.try_as_str()?);
        let has_method = |name: &str| method.is_some_and(|method| method.eq_ignore_ascii_case(name));
        let (is_asked_for, is_summary) = (has_method(consistency::METHOD.name), function == &SUMMARY);
        let looks_at_all = is_asked_for || is_summary || function == &CELLS;
        let applies = if has_model { is_summary } else { is_asked_for || has_method(auto::METHOD.name) };
        if !applies || self.has_time() || (self.chooses_columns && !looks_at_all) {
            return;
        }
        let mut checked = if self.chooses_columns { Vec::from_iter(candidates) } else { self.columns.clone() };
        // A model finds its columns by name.
        let mut names = HashMap::<&str, usize>::new();
        fields.iter().for_each(|field| *names.entry(field.name()).or_default() += 1);
        checked.retain(|&index| {
            let (field, has_rule) = (&fields[index], self.rules.iter().any(|rule| rule.column == index));
            let is_named = !self.chooses_columns || (!field.name().is_empty() && names[field.name().as_str()] == 1);
            is_named
                && !has_rule
                && (excluded_by_type(field).is_none()
                    || is_categorical(field)
                    || (is_asked_for && !self.chooses_columns))
        });
        if !is_asked_for && !checked.iter().any(|&index| is_categorical(&fields[index])) {
            return;
        }
        let has_no_rule =
            |index: &usize| is_asked_for || is_categorical(&fields[*index]) || !self.columns.contains(index);
        self.only_checked = checked.iter().copied().filter(has_no_rule).collect();
        if is_summary && !self.chooses_columns {
            for index in std::mem::take(&mut self.columns) {
                let (name, position) = (fields[index].name().clone(), self.columns.len());
                match excluded_by_type(&fields[index]).filter(|_| self.only_checked.contains(&index)) {
                    Some(reason) => self.unchecked.push(Unchecked { name, reason: reason.into(), position }),
                    None => self.columns.push(index),
                }
            }
        } else if !is_summary && self.chooses_columns {
            self.columns = BTreeSet::from_iter(self.columns.iter().chain(&checked).copied()).into_iter().collect();
            self.only_checked.extend(self.columns.iter().filter(|index| is_asked_for && !checked.contains(index)));
        }
        self.checked = checked;
    }

    fn select_columns(&mut self, reader: &Reader, has_model: bool) -> Result<()> {
        let (function, fields) = (self.function, reader.input.schema().fields());
        let (mut listed, excluded) = (reader.columns(&COLUMNS)?, reader.columns(&EXCLUDE)?);
        for rule in &self.rules {
            let listed = listed.get_or_insert_default();
            listed.extend((!listed.contains(&rule.column)).then_some(rule.column));
        }
        if listed.is_some() && excluded.is_some() {
            let other = if self.rules.is_empty() { COLUMNS.name } else { RULES.name };
            return function.refuse(format!("{other} and exclude both say which columns are used. Give one of them"));
        }
        let keys = option_of(&self.for_the_method, "by").cloned().map_or(Vec::new(), items_of);
        let is_key =
            |field: &Field| keys.iter().any(|key| key.try_as_col().is_some_and(|key| key.name == *field.name()));
        let time = option_of(&self.for_the_method, TIME.name).cloned();
        let time = time.as_ref().map(Expr::column_refs).unwrap_or_default();
        let is_time = |field: &Field| time.iter().any(|column| column.name == *field.name());
        let may_measure = |field: &Field| !is_key(field) && !is_time(field) && excluded_by_name(field.name()).is_none();

        self.chooses_columns = listed.is_none();
        self.columns = listed.unwrap_or_default();
        for (index, field) in fields.iter().enumerate().filter(|_| self.chooses_columns) {
            match is_time(field).then_some("it is the time").or_else(|| excluded_by_type(field)) {
                _ if excluded.as_ref().is_some_and(|excluded| excluded.contains(&index)) => {}
                // The summary describes all numeric columns, and its note says which the other functions leave out.
                None if function == &SUMMARY || may_measure(field) => self.columns.push(index),
                Some(reason) if function == &SUMMARY => {
                    let reason = if is_key(field) { "it is a by key" } else { reason }.into();
                    self.unchecked.push(Unchecked { name: field.name().clone(), reason, position: self.columns.len() });
                }
                _ if has_model && time.is_empty() && may_be_in_a_model(field.data_type()) => self.columns.push(index),
                _ => {}
            }
        }
        let may_be_checked = |index: &usize| {
            !is_key(&fields[*index]) && excluded.as_ref().is_none_or(|excluded| !excluded.contains(index))
        };
        self.select_checked(fields, (0..fields.len()).filter(may_be_checked), has_model);
        if self.columns.is_empty() && self.checked.is_empty() {
            return function.refuse(NO_MEASUREMENT);
        }
        let mut selected = self.columns.iter().map(|&index| &fields[index]);
        if let Some(other) = selected.find(|field| function == &SUMMARY && plain_type(field.data_type()).is_temporal())
        {
            return function.refuse(format!(
                "the column {} holds times, and a summary is of numbers. Use iqr_bounds and the like",
                other.name()
            ));
        }
        let measurements =
            self.columns.iter().copied().filter(|&index| {
                !is_categorical(&fields[index]) && (!self.chooses_columns || may_measure(&fields[index]))
            });
        self.missing = reader.missing(measurements)?;
        self.missing.extend(self.rules.iter().filter_map(|rule| Some((rule.column, rule.missing.clone()?))));
        Ok(())
    }
}

/// Returns the reason why a column of this type is not checked unless it is named, if there is one.
fn excluded_by_type(field: &Field) -> Option<&'static str> {
    Some(match plain_type(field.data_type()) {
        _ if is_pandas_index(field) => "it is the index of a pandas frame",
        numeric if numeric.is_numeric() => field.extension_type_name().map(|_| "its numbers encode another type")?,
        text if text.is_string() => "it is text",
        temporal if temporal.is_temporal() => "it holds dates or times",
        DataType::Boolean => "it holds true and false",
        DataType::Null => "it has no values",
        _ => "it does not hold numbers",
    })
}

pub(super) fn is_categorical(field: &Field) -> bool {
    ColumnType::categorical(field.data_type()).is_some()
        && field.extension_type_name().is_none()
        && !is_pandas_index(field)
}

fn may_be_in_a_model(data_type: &DataType) -> bool {
    ColumnType::new(data_type).or_else(|| ColumnType::categorical(data_type)).is_some()
}
