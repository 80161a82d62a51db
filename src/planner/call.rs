//! Parses a call of an outlier function from an expression, checks it, and turns it back into an expression.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, ScalarUDF, SortExpr, WindowFrame, WindowFunctionDefinition,
};

use super::model_udf::ModelUdf;
use super::syntax::{cut_option_name, is_wildcard, items_of, misplaced, option_name};
use super::udf::{Aggregate, PlaceholderUdf};
use crate::catalog::functions::{FitTarget, Function, METHOD, Output};
use crate::catalog::settings::ArgValue;
use crate::exec::signature::{CallSignature, Role, column_name, is_whole, name_of};
use crate::methods::options::{EXCLUDE_CURRENT, MODEL};

const MAX_COLUMNS: usize = 10_000;

/// A call in a logical plan: its signature, and one expression for each role in the signature.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub shape: CallSignature,
    pub arguments: Vec<Expr>,
}

impl Call {
    /// Builds and checks a call from named columns and named options, which may include `by` and `filter`.
    pub(crate) fn new(
        function: &'static Function,
        columns: impl IntoIterator<Item = (String, Expr)>,
        options: Vec<(String, Expr)>,
    ) -> Result<Self> {
        let mut call = Self { shape: CallSignature::unread(function), arguments: Vec::new() };
        columns.into_iter().for_each(|(name, column)| call.push(Role::Column(name), column));
        let columns = call.arguments.len();
        match columns {
            0 => return function.refuse(format!("the first argument must be a column, as in {}(x)", function.name)),
            1..=MAX_COLUMNS => {}
            _ => {
                return function
                    .refuse(format!("{columns} columns are more than the {MAX_COLUMNS} that one call can take"));
            }
        }
        if let Some(text) = call.arguments[0].as_literal().filter(|constant| constant.try_as_str().is_some()) {
            return function
                .refuse(format!("'{text}' is text, not a column. Write a column's name bare, or in double quotes"));
        }
        for (name, value) in options {
            match name.as_str() {
                "by" => call.push_keys(value)?,
                "filter" if function.output != Output::Summary && !call.shape.roles.contains(&Role::Filter) => {
                    call.push(Role::Filter, value)
                }
                _ => {
                    call.shape.has_fixed_model |= name == MODEL.name && is_same_for_all_rows(&value)?;
                    call.push(Role::Option(name), value)
                }
            }
        }
        // A stored model can score constants, but nothing can be learned from one.
        if let Some(constant) = call.arguments[1..columns]
            .iter()
            .find(|column| matches!(column, Expr::Literal(..)) && !call.shape.has_model())
        {
            return function.refuse(format!(
                "{} is a constant, not a column. Give options as name = value, as in threshold = 3",
                name_of(constant)
            ));
        }
        call.refuse_filter(false)?;
        call.shape.settings(|number| given(&call.arguments[number]))?;
        Ok(call)
    }

    /// Parses the arguments as they were typed, where `name = value` is an option and not a comparison.
    pub(crate) fn parse(function: &'static Function, typed: Vec<Expr>) -> Result<Self> {
        let mut typed = typed.into_iter().peekable();
        let most_columns = if function.takes_several_columns() { usize::MAX } else { 1 };
        let is_column = |argument: &Expr| {
            option_name(argument).or_else(|| cut_option_name(argument)).is_none() && !is_wildcard(argument)
        };
        let mut columns: Vec<Expr> = std::iter::from_fn(|| typed.next_if(is_column)).take(most_columns).collect();
        let (mut positional, mut options) = (function.positional().into_iter(), Vec::<(String, Expr)>::new());
        for argument in typed.filter(|_| !columns.is_empty()) {
            match (option_name(&argument), argument) {
                (Some(name), Expr::BinaryExpr(BinaryExpr { right, .. })) => {
                    positional = Vec::new().into_iter();
                    options.push((name, *right));
                }
                (_, argument) => match positional.next().filter(|_| cut_option_name(&argument).is_none()) {
                    Some(option) => options.push((option.name.into(), argument)),
                    None => return function.refuse(misplaced(function, &argument)),
                },
            }
        }
        // Text after the columns is the method. Only a stored model can score a constant, and it has its own method.
        let is_text = |last: &mut Expr| last.as_literal().is_some_and(|constant| constant.try_as_str().is_some());
        let has_model = options.iter().any(|(name, _)| name == MODEL.name);
        if matches!(function.subject, FitTarget::AnyMethod) && columns.len() > 1 && !has_model {
            options.splice(..0, columns.pop_if(is_text).map(|method| (METHOD.name.into(), method)));
        }
        Self::new(function, columns.into_iter().map(|column| (column_name(&column), column)), options)
    }

    fn push_keys(&mut self, value: Expr) -> Result<()> {
        if self.shape.key_names().next().is_some() {
            return self.shape.function.refuse("by is given twice. For several keys write by = (g, h)");
        }
        for key in items_of(value) {
            if let Expr::Literal(constant, _) = &key {
                let hint = constant.try_as_str().flatten().unwrap_or("g");
                let problem = format!(
                    "by = {} is a constant, so there would be one group. Name a column, as in by = {hint}",
                    name_of(&key)
                );
                return self.shape.function.refuse(problem);
            }
            self.push(Role::Key(column_name(&key)), key);
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, role: Role, argument: Expr) {
        self.shape.roles.push(role);
        self.arguments.push(argument);
    }

    /// Adds the clauses that SQL keeps outside the parentheses.
    pub(crate) fn with_clauses(mut self, keys: impl IntoIterator<Item = Expr>, filter: Option<Box<Expr>>) -> Self {
        keys.into_iter().for_each(|key| self.push(Role::Key(column_name(&key)), key));
        filter.into_iter().for_each(|filter| self.push(Role::Filter, *filter));
        self
    }

    /// Adds a window frame, so that each row is fitted on its own frame. A frame of all rows changes nothing.
    pub(crate) fn over(mut self, order: Vec<SortExpr>, frame: WindowFrame) -> Result<Self> {
        let function = self.shape.function;
        if is_whole(&frame) {
            return Ok(self);
        }
        if self.shape.has_model() {
            return function.refuse("a frame chooses the rows to learn from, and with model nothing is learned");
        }
        if order.is_empty() {
            return function.refuse("a frame needs an ORDER BY inside OVER, to say which rows are neighbours");
        }
        for key in order {
            self.push(Role::Order(SortOptions::new(!key.asc, key.nulls_first)), key.expr);
        }
        self.shape.frame = Some(frame);
        self.shape.settings(|number| given(&self.arguments[number]))?;
        Ok(self)
    }

    /// Returns the call of an aggregate function, if it is an outlier function.
    pub(crate) fn of_udaf(udaf: &AggregateUDF, arguments: &[Expr]) -> Result<Option<Self>> {
        match Aggregate::shape_of(udaf) {
            None => Ok(None),
            Some(shape) if shape.roles.is_empty() => Self::parse(shape.function, arguments.to_vec()).map(Some),
            Some(shape) => Ok(Some(Self { shape: shape.clone(), arguments: arguments.to_vec() })),
        }
    }

    /// Returns the call in an aggregate expression, without its `FILTER`.
    pub(crate) fn of_aggregate(aggregate: &AggregateFunction) -> Result<Option<Self>> {
        let AggregateFunction { func, params } = aggregate;
        let Some(call) = Self::of_udaf(func, &params.args)? else { return Ok(None) };
        if call.shape.function.is_aggregate() && call.shape.roles.contains(&Role::Option(EXCLUDE_CURRENT.name.into())) {
            return call.shape.function.refuse("exclude_current needs a result for each row. Add OVER ()");
        }
        call.refuse_modifiers(params.distinct, !params.order_by.is_empty(), params.null_treatment.is_some())?;
        call.refuse_filter(params.filter.is_some())?;
        Ok(Some(call))
    }

    /// Returns the call in a window function, without its `PARTITION BY` and `FILTER`.
    pub(crate) fn of_window(window: &WindowFunction) -> Result<Option<Self>> {
        let WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(udaf), params } = window else {
            return Ok(None);
        };
        let Some(call) = Self::of_udaf(udaf, &params.args)? else { return Ok(None) };
        call.refuse_modifiers(params.distinct, false, params.null_treatment.is_some())?;
        call.refuse_filter(params.filter.is_some())?;
        if call.shape.function.output == Output::Model && !params.partition_by.is_empty() {
            return call.shape.function.refuse(
                "PARTITION BY is not supported. Write by = g for one model that holds every group, or GROUP BY g",
            );
        }
        call.clone().over(params.order_by.clone(), params.window_frame.clone())?;
        Ok(Some(call))
    }

    /// Returns the call in `expr`, if it is one that gives a value for each row.
    pub(crate) fn of_row_expr(expr: &Expr) -> Result<Option<Self>> {
        Ok(match expr {
            Expr::ScalarFunction(scalar) => PlaceholderUdf::shape_of(&scalar.func)
                .map(|shape| Self { shape: shape.clone(), arguments: scalar.args.clone() }),
            Expr::WindowFunction(window) => {
                let WindowFunctionParams { partition_by, filter, order_by, window_frame, .. } = &window.params;
                let call = Self::of_window(window)?.map(|call| call.with_clauses(partition_by.clone(), filter.clone()));
                call.map(|call| call.over(order_by.clone(), window_frame.clone())).transpose()?
            }
            _ => None,
        })
    }

    fn refuse_modifiers(&self, distinct: bool, ordered: bool, null_treatment: bool) -> Result<()> {
        let problem = match (distinct, ordered, null_treatment) {
            (true, _, _) => {
                "DISTINCT inside the call is not supported. Use a subquery: FROM (SELECT DISTINCT x FROM t)"
            }
            (_, true, _) => "ORDER BY inside the call is not supported, and no fit depends on order. Leave it out",
            (_, _, true) => {
                "IGNORE NULLS and RESPECT NULLS are not supported, and every fit ignores NULLs. Leave them out"
            }
            _ => return Ok(()),
        };
        self.shape.function.refuse(problem)
    }

    /// Rejects the call if its `filter` option or a `FILTER` clause would be ignored.
    fn refuse_filter(&self, has_clause: bool) -> Result<()> {
        let has_own = self.shape.roles.contains(&Role::Filter);
        if has_clause && has_own {
            return self
                .shape
                .function
                .refuse("filter and FILTER both say which rows are learned from. Give one of them");
        }
        if (has_clause || has_own) && self.shape.has_model() {
            return self.shape.function.refuse(
                "FILTER chooses the rows to learn from, and with model nothing is learned. Give it to fit_outliers",
            );
        }
        Ok(())
    }

    pub(crate) fn udaf(&self) -> Arc<AggregateUDF> {
        Arc::new(Aggregate::new(self.shape.clone()).into())
    }

    /// Converts the call to a scalar or an aggregate expression, according to the kind of function.
    pub(crate) fn into_expr(mut self) -> Result<Expr> {
        let function = self.shape.function;
        if !function.is_aggregate() {
            return Ok(self.into_scalar());
        }
        if self.shape.key_names().next().is_some() && !function.takes_by() {
            return function.refuse(
                "an aggregate takes no by. Write GROUP BY g, or OVER (PARTITION BY g) for a result on every row",
            );
        }
        let filter = self.shape.roles.iter().position(|role| *role == Role::Filter).map(|index| {
            self.shape.roles.remove(index);
            Box::new(self.arguments.remove(index))
        });
        Ok(Expr::AggregateFunction(AggregateFunction::new_udf(
            self.udaf(),
            self.arguments,
            false,
            filter,
            Vec::new(),
            None,
        )))
    }

    /// Converts the call to a `PlaceholderUdf` for the lowering rule, or to a `ModelUdf` if it needs no other rows.
    pub(crate) fn into_scalar(self) -> Expr {
        let udf: ScalarUDF = if self.shape.is_scalar() {
            ModelUdf::new(self.shape).into()
        } else {
            PlaceholderUdf::new(self.shape).into()
        };
        udf.call(self.arguments)
    }

    pub(crate) fn into_window(mut self, column: &str) -> Result<Expr> {
        let is_unplannable = |node: &Expr| match node {
            Expr::ScalarSubquery(subquery) => Ok(!subquery.outer_ref_columns.is_empty()),
            _ => Ok(matches!(node, Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_))),
        };
        for argument in &self.arguments {
            if argument.exists(is_unplannable)? {
                return self.shape.function.refuse(
                    "IN, EXISTS and correlated subqueries are not supported inside the call. \
                     Join the other table, and use its columns",
                );
            }
        }
        self.shape.column = column.into();
        Ok(Expr::from(WindowFunction::new(self.udaf(), self.arguments)).alias(column))
    }

    pub(crate) fn arguments_with(&self, has_role: impl Fn(&Role) -> bool) -> impl Iterator<Item = &Expr> {
        self.shape
            .roles
            .iter()
            .zip(&self.arguments)
            .filter(move |(role, _)| has_role(role))
            .map(|(_, argument)| argument)
    }

    pub(crate) fn is_volatile(&self) -> bool {
        self.arguments.iter().any(Expr::is_volatile)
    }
}

fn is_same_for_all_rows(value: &Expr) -> Result<bool> {
    let varies = |node: &Expr| match node {
        Expr::ScalarSubquery(subquery) => Ok(!subquery.outer_ref_columns.is_empty()),
        _ => Ok(matches!(node, Expr::Column(_) | Expr::OuterReferenceColumn(..))),
    };
    Ok(!value.exists(varies)?)
}

pub(crate) fn given(value: &Expr) -> Result<ArgValue> {
    let varies = |node: &Expr| {
        Ok(node.is_volatile_node()
            || matches!(
                node,
                Expr::Column(_)
                    | Expr::OuterReferenceColumn(..)
                    | Expr::ScalarSubquery(_)
                    | Expr::AggregateFunction(_)
                    | Expr::WindowFunction(_)
            ))
    };
    Ok(match value {
        Expr::Literal(constant, _) => ArgValue::Constant(constant.clone()),
        _ if value.exists(varies)? => ArgValue::Varying,
        _ => ArgValue::Later,
    })
}
