//! Fitting the model of a table, applying one to it, and describing one.
//!
//! A call has one method and one set of keys. So a table function with `rules` fits a model with a part for each rule,
//! and then applies that as it would a stored one.

use datafusion::common::{Column, Result};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ScalarUDF, lit};

use super::arguments::Arguments;
use super::rules::{NamedOptions, Rule, option_of};
use super::table::{AppliedModel, Table, temporary, unnested, with_columns};
use crate::catalog::functions::{METHOD, Output};
use crate::catalog::tables::{CELLS, CLEAN, DESCRIBE, FIT, SUMMARY};
use crate::common::types::ColumnType;
use crate::engine::spec::TableContext;
use crate::engine::stored::describe::description_fields;
use crate::exec::signature::{Role, column_name};
use crate::methods::choices::Action;
use crate::methods::consistency;
use crate::methods::options::{MIN_ROWS, MODEL, WITH, holds_models};
use crate::planner::call::{Call, given};
use crate::planner::model_functions::{DescribeModel, combine_models};
use crate::planner::syntax::{dictionary_of, items_of};
use crate::planner::validate::check_options;

const OWN_MODEL: &str = "__model";
const KEY_CANDIDATES: &str = "__keys";

impl Table {
    /// Plans the table function `fit_outliers`.
    pub(super) fn fit(self) -> Result<LogicalPlan> {
        let calls = self.fit_calls(&self.arguments.for_the_method)?;
        let names: Vec<String> = (0..calls.len()).map(|part| format!("{OWN_MODEL}_{part}")).collect();
        let parts = calls.into_iter().zip(&names).map(|(call, name)| Ok(call.into_expr()?.alias(name)));
        let model = combine_models(names.iter().map(|name| temporary(name)).collect()).alias(MODEL.name);
        let parts: Vec<Expr> = parts.collect::<Result<_>>()?;
        LogicalPlanBuilder::from(self.input).aggregate(Vec::<Expr>::new(), parts)?.project([model])?.build()
    }

    /// Prepares the calls to apply a model, if the table function was given one or must fit one.
    pub(super) fn with_model(mut self) -> Result<Self> {
        let (function, mut options) = (self.arguments.function, self.arguments.for_the_method.clone());
        let is_own = option_of(&options, MODEL.name).is_none();
        let needs_parts = function == &CELLS || (function != &SUMMARY && !self.arguments.checked.is_empty());
        // The calls on a time series fit or load their model themselves, and share it.
        if self.arguments.has_time() || (is_own && self.arguments.rules.is_empty() && !needs_parts) {
            return Ok(self);
        }
        let imputes = |&column: &usize| self.arguments.action_for(column) == Some(Action::Impute);
        if option_of(&options, WITH.name).is_some()
            && !(function == &CLEAN && self.arguments.columns.iter().any(imputes))
        {
            return function.refuse("with says what replaces an outlier, so it is only for action = 'impute'");
        }
        if option_of(&options, WITH.name).is_some() && !self.arguments.checked.is_empty() {
            return function.refuse("with is only for numbers, since text is imputed by its expected value. Clean the text in a call of its own");
        }
        let (mut added, mut keys, mut finds_keys) = (Vec::new(), NamedOptions::new(), true);
        if is_own {
            let for_fit;
            (options, for_fit) = options.into_iter().partition(|(name, _)| name == WITH.name);
            let calls = self.fit_calls(&for_fit)?;
            for key in calls.iter().flat_map(|call| call.arguments_with(|role| matches!(role, Role::Key(_)))) {
                match option_of(&keys, &column_name(key)) {
                    None => keys.push((column_name(key), key.clone())),
                    Some(other) if other == key => {}
                    Some(other) => {
                        return function
                            .refuse(format!("the keys {other} and {key} have one name. Rename one in a subquery"));
                    }
                }
            }
            // A call on one column finds the rest of its row among these.
            let is_needed = function == &SUMMARY || (function == &CLEAN && !self.arguments.checked.is_empty());
            for &index in self.arguments.columns.iter().filter(|_| is_needed) {
                let name = self.field(index).name();
                keys.extend(option_of(&keys, name).is_none().then(|| (name.clone(), Expr::Column(self.column(index)))));
            }
            added.push(combine_models(calls.into_iter().map(Call::into_scalar).collect()).alias(OWN_MODEL));
            options.push((MODEL.name.into(), temporary(OWN_MODEL)));
        } else if option_of(&options, "by").is_none() || function == &SUMMARY {
            // The keys of a summary group its rows, and need not be the model's.
            let given = option_of(&options, "by").cloned().map_or(Vec::new(), items_of);
            let columns = (0..self.width).filter(|&index| !self.field(index).data_type().is_nested());
            for key in given.into_iter().chain(columns.map(|index| Expr::Column(self.column(index)))) {
                let name = column_name(&key);
                keys.extend((!name.is_empty() && option_of(&keys, &name).is_none()).then_some((name, key)));
            }
            options.retain(|(name, _)| name != "by");
        } else {
            finds_keys = false;
        }
        let key_candidates = (!keys.is_empty()).then(|| temporary(KEY_CANDIDATES));
        added.extend((!keys.is_empty()).then(|| dictionary_of(keys).alias(KEY_CANDIDATES)));
        self.input = with_columns(self.input, added)?;
        Ok(Self { model: Some(AppliedModel { options, is_own, finds_keys, key_candidates }), ..self })
    }

    /// Returns the fit of each rule, after one for the columns that have none. The consistency checks come last.
    fn fit_calls(&self, of_call: &NamedOptions) -> Result<Vec<Call>> {
        let (function, columns, rules) = (self.arguments.function, &self.arguments.columns, &self.arguments.rules);
        let name = |index: usize| self.field(columns[index]).name();
        if let Some(twice) = (0..columns.len()).find(|&index| (0..index).any(|earlier| name(earlier) == name(index))) {
            return function.refuse(format!("two columns are named {}. Rename one in a subquery", name(twice)));
        }
        let Arguments { checked, only_checked, .. } = &self.arguments;
        let others: Vec<usize> = columns
            .iter()
            .copied()
            .filter(|index| rules.iter().all(|rule| rule.column != *index) && !only_checked.contains(index))
            .collect();
        let mut parts = Vec::from_iter((!others.is_empty()).then(|| (others, of_call.clone(), None)));
        parts.extend(rules.iter().map(|rule| (vec![rule.column], rule.options_with(of_call), Some(rule))));
        parts.extend((!checked.is_empty()).then(|| (checked.clone(), consistency_options(of_call), None)));
        for option in of_call {
            let is_used = parts.iter().any(|(_, options, _)| option_of(options, &option.0).is_some());
            if !is_used && option.0 != METHOD.name && option.0 != "by" {
                return function
                    .refuse(format!("{} applies to no column, since each rule has another method", option.0));
            }
        }
        parts.into_iter().map(|(columns, options, rule)| self.fit_call(&columns, options, rule)).collect()
    }

    fn fit_call(&self, columns: &[usize], options: NamedOptions, rule: Option<&Rule>) -> Result<Call> {
        let function = self.arguments.function;
        let mut call = Call::new(function.call(Output::Model), self.values(columns)?, options)?;
        let method = call.shape.settings(|index| given(&call.arguments[index]))?.method;
        match method.filter(|method| method.is_detector()) {
            Some(method) if !self.arguments.rules.is_empty() => {
                return function
                    .refuse(format!("method '{}' judges whole rows, and a rule is for one column", method.name));
            }
            Some(method) if function != &FIT => function.call(Output::Cells).check_method(method)?,
            _ => {}
        }
        let markers = |&index: &usize| {
            let (field, markers) = (self.field(index), self.arguments.missing.get(&index)?);
            let kind = ColumnType::new(field.data_type())?;
            Some((field.name().clone(), markers.iter().filter_map(|marker| kind.point(marker)).collect()))
        };
        call.shape.chooses_columns =
            self.arguments.chooses_columns && !method.is_some_and(|method| method.is_consistency());
        call.shape.table = TableContext {
            action: rule.and_then(|rule| rule.action),
            with: rule.and_then(|rule| rule.with),
            may_be_empty: !self.arguments.checked.is_empty(),
            missing: columns.iter().filter_map(markers).collect(),
            ..TableContext::default()
        };
        check_options(&call, self.input.schema())?;
        Ok(call)
    }
}

/// Returns the options of a table function's consistency checks. The call's others are for its rules.
pub(super) fn consistency_options(of_call: &NamedOptions) -> NamedOptions {
    let shared = of_call.iter().filter(|(name, _)| ["by", "filter", MIN_ROWS.name].contains(&name.as_str()));
    shared.cloned().chain([(METHOD.name.into(), lit(consistency::METHOD.name))]).collect()
}

/// Plans `describe_model`. The other columns of the table go before the description, to tell several models apart.
pub(super) fn describe(input: LogicalPlan, options: &NamedOptions) -> Result<LogicalPlan> {
    const ROWS: &str = "__description";
    if let Some((name, _)) = options.first() {
        return DESCRIBE.refuse(format!("unknown option {name}. It takes only a table of models"));
    }
    let (models, others): (Vec<_>, Vec<_>) =
        input.schema().iter().partition(|(_, field)| holds_models(field.data_type()));
    let [model] = models[..] else {
        return DESCRIBE.refuse("the table must have one column of models, as (SELECT model FROM 'model.parquet') has");
    };
    let fields = description_fields();
    let renamed = |column: Column| match fields.find(&column.name) {
        Some(_) => Expr::Column(column.clone()).alias(format!("table_{}", column.name)),
        None => Expr::Column(column),
    };
    let others: Vec<Column> = others.into_iter().map(Column::from).collect();
    let rows = ScalarUDF::from(DescribeModel).call(vec![Expr::Column(Column::from(model))]).alias(ROWS);
    let described = fields.iter().map(|field| get_field(temporary(ROWS), field.name().as_str()).alias(field.name()));
    let plan = LogicalPlanBuilder::from(input).project(others.iter().cloned().map(Expr::Column).chain([rows]))?;
    unnested(plan, ROWS)?.project(others.into_iter().map(renamed).chain(described))?.build()
}
