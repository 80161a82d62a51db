//! A call of one of our functions, with each argument's role made explicit.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Cast, Expr, Operator, ScalarUDF, TryCast, WindowFunctionDefinition,
};

use datafusion::logical_expr::expr_rewriter::unnormalize_col;

use super::scorer::Scorer;
use super::udf::{Aggregate, Marker};
use crate::methods::functions::{Function, Output};
use crate::methods::options::{MODEL, as_typed, listed};
use crate::methods::settings::{Given, Settings};

const MOST_COLUMNS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// With its name as the user wrote it, but without tables and casts.
    Column(String),
    Option(String),
    /// One expression of `by` or `PARTITION BY`.
    Key,
    Filter,
}

/// A function and the roles of its arguments. Their values stay in the plan as expressions, where
/// DataFusion binds parameters and resolves columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub function: &'static Function,
    /// Empty for the function as it is registered, before a call's arguments are read.
    pub roles: Vec<Role>,
    /// The column that a lowered call fills, which tells it from an equal call: DataFusion would
    /// take two equal window functions for a common subexpression, and then fail to plan them.
    pub column: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub shape: Shape,
    pub arguments: Vec<Expr>,
}

impl Shape {
    pub fn unread(function: &'static Function) -> Self {
        Self { function, roles: Vec::new(), column: String::new() }
    }

    /// The items that stand where the arguments with `role` do.
    pub fn with_role<'a, T>(&'a self, role: Role, items: &'a [T]) -> impl Iterator<Item = &'a T> {
        self.roles.iter().zip(items).filter(move |(own, _)| **own == role).map(|(_, item)| item)
    }

    /// `given` tells the value of the argument with that number.
    pub fn settings(&self, given: impl Fn(usize) -> Result<Given>) -> Result<Settings> {
        let (mut options, mut columns) = (Vec::new(), 0);
        for (number, role) in self.roles.iter().enumerate() {
            match role {
                Role::Option(name) => options.push((name.as_str(), given(number)?)),
                Role::Column(_) => columns += 1,
                Role::Key | Role::Filter => {}
            }
        }
        Settings::new(self.function, columns, &options)
    }

    pub fn has_model(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Role::Option(name) if name == MODEL.name))
    }

    /// The call as it could be typed, which is also its column's name.
    pub fn describe(&self, arguments: &[Expr]) -> String {
        let mut parts = Vec::new();
        for (place, argument) in arguments.iter().enumerate() {
            match self.roles.get(place) {
                Some(Role::Option(name)) => parts.push(format!("{name} = {}", name_of(argument))),
                Some(Role::Key | Role::Filter) => {}
                Some(Role::Column(_)) | None => parts.push(name_of(argument)),
            }
        }
        match &self.with_role(Role::Key, arguments).map(name_of).collect::<Vec<_>>()[..] {
            [] => {}
            [key] => parts.push(format!("by = {key}")),
            keys => parts.push(format!("by = ({})", keys.join(", "))),
        }
        let filter = describe_filter(self.with_role(Role::Filter, arguments).next());
        format!("{}({}){filter}", self.function.name, parts.join(", "))
    }
}

pub fn describe_filter(filter: Option<&Expr>) -> String {
    filter.map_or(String::new(), |filter| format!(" FILTER (WHERE {})", name_of(filter)))
}

pub fn name_of(expr: &Expr) -> String {
    match expr {
        Expr::Literal(value, _) => as_typed(value),
        // DataFusion leaves casts out of names, but here they change the result.
        Expr::Cast(cast) => format!("CAST({} AS {})", name_of(&cast.expr), cast.field.data_type()),
        _ => expr.schema_name().to_string(),
    }
}

fn column_name(column: &Expr) -> String {
    match column {
        Expr::Column(column) => column.name.clone(),
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => column_name(expr),
        _ => unnormalize_col(column.clone()).human_display().to_string(),
    }
}

impl Call {
    /// Reads the arguments as they were typed, where `name = value` is an option and no comparison.
    pub fn parse(function: &'static Function, typed: Vec<Expr>) -> Result<Self> {
        let mut call = Self { shape: Shape::unread(function), arguments: Vec::new() };
        let mut typed = typed.into_iter().peekable();
        let most_columns = if function.takes_several_columns() { usize::MAX } else { 1 };
        let is_column = |argument: &Expr| {
            option_name(argument).or_else(|| cut_option_name(argument)).is_none() && !is_wildcard(argument)
        };
        for column in std::iter::from_fn(|| typed.next_if(is_column)).take(most_columns) {
            call.push(Role::Column(column_name(&column)), column);
        }
        let columns = call.arguments.len();
        match columns {
            0 => return function.refuse(format!("the first argument must be a column, as in {}(x)", function.name)),
            1..=MOST_COLUMNS => {}
            _ => {
                return function
                    .refuse(format!("{columns} columns are more than the {MOST_COLUMNS} that one call can take"));
            }
        }
        let mut positional = function.positional().into_iter();
        for argument in typed {
            match (option_name(&argument), argument) {
                (Some(name), Expr::BinaryExpr(BinaryExpr { right, .. })) => {
                    positional = Vec::new().into_iter();
                    call.push_named(name, *right)?;
                }
                (_, argument) => match positional.next().filter(|_| cut_option_name(&argument).is_none()) {
                    Some(option) => call.push(Role::Option(option.name.into()), argument),
                    None => return function.refuse(misplaced(function, &argument)),
                },
            }
        }
        // A stored model can score constants, but nothing can be learned from one.
        if let Some(constant) = call.arguments[1..columns]
            .iter()
            .find(|column| matches!(column, Expr::Literal(..)) && !call.shape.has_model())
        {
            return function.refuse(format!(
                "{} is a constant, not a column. Give options as name = value, as in method = 'mad', threshold = 3",
                name_of(constant)
            ));
        }
        call.shape.settings(|number| given(&call.arguments[number]))?;
        Ok(call)
    }

    fn push_named(&mut self, name: String, value: Expr) -> Result<()> {
        if name != "by" {
            self.push(Role::Option(name), value);
            return Ok(());
        }
        if self.has(Role::Key) {
            return self.shape.function.refuse("by is given twice. For several keys write by = (g, h)");
        }
        let keys = match value {
            Expr::ScalarFunction(list) if matches!(list.name(), "struct" | "make_array") => list.args,
            key => vec![key],
        };
        for key in keys {
            if let Expr::Literal(constant, _) = &key {
                let hint = constant.try_as_str().flatten().unwrap_or("g");
                let problem = format!(
                    "by = {} is a constant, so there would be one group. Name a column, as in by = {hint}",
                    name_of(&key)
                );
                return self.shape.function.refuse(problem);
            }
            self.push(Role::Key, key);
        }
        Ok(())
    }

    pub fn push(&mut self, role: Role, argument: Expr) {
        self.shape.roles.push(role);
        self.arguments.push(argument);
    }

    pub fn has(&self, role: Role) -> bool {
        self.shape.roles.contains(&role)
    }

    /// Adds the clauses that SQL keeps outside the parentheses.
    pub fn with_clauses(mut self, keys: impl IntoIterator<Item = Expr>, filter: Option<Box<Expr>>) -> Self {
        keys.into_iter().for_each(|key| self.push(Role::Key, key));
        filter.into_iter().for_each(|filter| self.push(Role::Filter, *filter));
        self
    }

    /// The call of an aggregate function, if that is one of ours.
    pub fn of_udaf(udaf: &AggregateUDF, arguments: &[Expr]) -> Result<Option<Self>> {
        match Aggregate::shape_of(udaf) {
            None => Ok(None),
            Some(shape) if shape.roles.is_empty() => Self::parse(shape.function, arguments.to_vec()).map(Some),
            Some(shape) => Ok(Some(Self { shape: shape.clone(), arguments: arguments.to_vec() })),
        }
    }

    /// The same for an aggregate expression, without its `FILTER`.
    pub fn of_aggregate(aggregate: &AggregateFunction) -> Result<Option<Self>> {
        let AggregateFunction { func, params } = aggregate;
        let Some(call) = Self::of_udaf(func, &params.args)? else { return Ok(None) };
        call.refuse_modifiers(params.distinct, !params.order_by.is_empty(), params.null_treatment.is_some())?;
        call.refuse_filter_with_model(params.filter.is_some())?;
        Ok(Some(call))
    }

    /// The same for a window function, without its `PARTITION BY` and `FILTER`.
    pub fn of_window(window: &WindowFunction) -> Result<Option<Self>> {
        let WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(udaf), params } = window else {
            return Ok(None);
        };
        let Some(call) = Self::of_udaf(udaf, &params.args)? else { return Ok(None) };
        call.refuse_modifiers(params.distinct, false, params.null_treatment.is_some())?;
        call.refuse_filter_with_model(params.filter.is_some())?;
        if call.shape.function.output == Output::Model && !params.partition_by.is_empty() {
            return call.shape.function.refuse(
                "PARTITION BY is not supported. Write by = g for one model that holds every group, or GROUP BY g",
            );
        }
        if !params.window_frame.start_bound.is_unbounded() || !params.window_frame.end_bound.is_unbounded() {
            return call.shape.function.refuse(
                "ORDER BY and frames inside OVER are not supported: a fit uses all rows of a partition. \
                 Write OVER () or OVER (PARTITION BY g)",
            );
        }
        Ok(Some(call))
    }

    /// The call that gives a value for each row, if `expr` is one.
    pub fn of_row_expr(expr: &Expr) -> Result<Option<Self>> {
        Ok(match expr {
            Expr::ScalarFunction(scalar) => Marker::shape_of(&scalar.func)
                .map(|shape| Self { shape: shape.clone(), arguments: scalar.args.clone() }),
            Expr::WindowFunction(window) => {
                let WindowFunctionParams { partition_by, filter, .. } = &window.params;
                Self::of_window(window)?.map(|call| call.with_clauses(partition_by.clone(), filter.clone()))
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

    fn refuse_filter_with_model(&self, has_filter: bool) -> Result<()> {
        if has_filter && self.shape.has_model() {
            return self.shape.function.refuse(
                "FILTER chooses the rows to learn from, and with model nothing is learned. Give it to fit_outliers",
            );
        }
        Ok(())
    }

    pub fn udaf(&self) -> Arc<AggregateUDF> {
        Arc::new(Aggregate::new(self.shape.clone()).into())
    }

    /// A marker for the lowering rule, or with a stored model the function itself.
    pub fn into_scalar(self) -> Expr {
        let udf: ScalarUDF =
            if self.shape.has_model() { Scorer::new(self.shape).into() } else { Marker::new(self.shape).into() };
        udf.call(self.arguments)
    }

    pub fn into_window(mut self, column: &str) -> Result<Expr> {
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

    pub fn is_volatile(&self) -> bool {
        self.arguments.iter().any(Expr::is_volatile)
    }
}

fn given(value: &Expr) -> Result<Given> {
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
        Expr::Literal(constant, _) => Given::Constant(constant.clone()),
        _ if value.exists(varies)? => Given::Varying,
        _ => Given::Later,
    })
}

/// The `k` of `k = 3`, whether or not a column has that name.
fn option_name(argument: &Expr) -> Option<String> {
    match argument {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, .. }) => match left.as_ref() {
            Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => Some(column.name.to_lowercase()),
            _ => None,
        },
        _ => None,
    }
}

/// The `by` of `by = g > 1`, which parses as `(by = g) > 1`.
fn cut_option_name(argument: &Expr) -> Option<String> {
    let first = match argument {
        Expr::BinaryExpr(BinaryExpr { left: first, .. }) | Expr::IsNull(first) | Expr::IsNotNull(first) => first,
        Expr::InList(list) => &list.expr,
        Expr::Between(between) => &between.expr,
        Expr::Like(like) => &like.expr,
        _ => return None,
    };
    option_name(first).or_else(|| cut_option_name(first))
}

#[expect(deprecated, reason = "the SQL planner still gives f(*) as a wildcard")]
fn is_wildcard(argument: &Expr) -> bool {
    matches!(argument, Expr::Wildcard { .. })
}

fn misplaced(function: &Function, argument: &Expr) -> String {
    if let Some(name) = cut_option_name(argument) {
        return format!("put the value of {name} in parentheses, as in {name} = (g > 1)");
    }
    let positional = [if function.takes_several_columns() { "the columns" } else { "one column" }]
        .into_iter()
        .chain(function.positional().into_iter().map(|option| option.name));
    format!(
        "unexpected argument {}. Give {} by position, and then other options as name = value",
        name_of(argument),
        listed(positional, "and")
    )
}
