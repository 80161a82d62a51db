//! The roles of a call's arguments, and the display names of a call and its arguments.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Cast, Expr, SortExpr, TryCast, WindowFrame};

use crate::catalog::functions::{FitTarget, Function, METHOD};
use crate::catalog::settings::{ArgValue, Settings};
use crate::common::types::plain_type;
use crate::engine::spec::TableContext;
use crate::methods::consistency;
use crate::methods::options::{MODEL, as_typed};
use crate::methods::series::TIME;

/// The part that an argument plays in a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum Role {
    /// A value column, with its name as the user wrote it, but without table qualifiers and casts.
    Column(String),
    Option(String),
    /// One expression of `by` or `PARTITION BY`, named in the same way as a column.
    Key(String),
    Filter,
    /// A struct of the columns among which a stored model finds its keys by name.
    KeyCandidates,
    /// One expression of `ORDER BY` inside `OVER`.
    Order(#[serde(with = "SortOptionsFields")] SortOptions),
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(remote = "SortOptions")]
struct SortOptionsFields {
    descending: bool,
    nulls_first: bool,
}

/// A function and the roles of its arguments. Their values stay in the plan as expressions, where
/// DataFusion binds parameters and resolves columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallSignature {
    pub function: &'static Function,
    /// The role of each argument. It is empty for the registered function, before a call's arguments are parsed.
    pub roles: Vec<Role>,
    /// The name of the column that a lowered call fills. It distinguishes equal calls, because DataFusion would treat
    /// two equal window functions as a common subexpression, and then fail to plan them.
    pub column: String,
    /// Whether the call belongs to a table function that selects its columns automatically.
    pub chooses_columns: bool,
    /// Whether `model` is the same for all rows, as a subquery's or a parameter's is. Then it must not be NULL.
    pub has_fixed_model: bool,
    pub table: TableContext,
    /// The window frame. It is `None` if the call sees all rows of a group.
    pub frame: Option<WindowFrame>,
}

impl CallSignature {
    pub(crate) fn unread(function: &'static Function) -> Self {
        Self {
            function,
            roles: Vec::new(),
            column: String::new(),
            chooses_columns: false,
            has_fixed_model: false,
            table: TableContext::default(),
            frame: None,
        }
    }

    pub(crate) fn key_names(&self) -> impl Iterator<Item = &str> {
        self.roles.iter().filter_map(|role| if let Role::Key(name) = role { Some(name.as_str()) } else { None })
    }

    /// Validates the call's options. `given` returns the value of the argument at a position.
    pub(crate) fn settings(&self, given: impl Fn(usize) -> Result<ArgValue>) -> Result<Settings> {
        self.settings_with(Vec::new(), given)
    }

    /// Does what `settings` does once the arguments' types are known. A single column of text has its own default method.
    pub(crate) fn typed_settings(
        &self,
        types: &[DataType],
        given: impl Fn(usize) -> Result<ArgValue>,
    ) -> Result<Settings> {
        let columns = Vec::from_iter(self.roles.iter().zip(types).filter(|(role, _)| matches!(role, Role::Column(_))));
        let names_a_method =
            self.roles.contains(&Role::Option(METHOD.name.into())) || self.has_model() || self.has_time();
        let is_text = matches!(columns[..], [(_, only)] if plain_type(only).is_string());
        let is_default = is_text && !names_a_method && matches!(self.function.subject, FitTarget::AnyMethod);
        let default = is_default.then(|| (METHOD.name, ArgValue::Constant(consistency::METHOD.name.into())));
        self.settings_with(Vec::from_iter(default), given)
    }

    fn settings_with<'a>(
        &'a self,
        mut options: Vec<(&'a str, ArgValue)>,
        given: impl Fn(usize) -> Result<ArgValue>,
    ) -> Result<Settings> {
        let mut columns = 0;
        for (number, role) in self.roles.iter().enumerate() {
            match role {
                Role::Option(name) => options.push((name.as_str(), given(number)?)),
                Role::Column(_) => columns += 1,
                Role::Key(_) | Role::KeyCandidates | Role::Filter | Role::Order(_) => {}
            }
        }
        let settings = Settings::new(self.function, columns, &options)?;
        if self.frame.is_some() {
            self.function.check_frame(settings.method)?;
        }
        Ok(settings)
    }

    pub(crate) fn has_model(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Role::Option(name) if name == MODEL.name))
    }

    pub(crate) fn has_time(&self) -> bool {
        self.roles.iter().any(|role| matches!(role, Role::Option(name) if name == TIME.name))
    }

    /// Returns whether each row's result needs no other row. The rows of a time series need their neighbours even with
    /// a stored model.
    pub(crate) fn is_scalar(&self) -> bool {
        self.has_model() && !self.has_time()
    }

    /// Formats the call as it could be typed, which is also the name of its column.
    pub(crate) fn describe(&self, arguments: &[Expr]) -> String {
        let (mut parts, mut keys, mut order, mut filter) = (Vec::new(), Vec::new(), Vec::new(), None);
        for (index, argument) in arguments.iter().enumerate() {
            match self.roles.get(index) {
                Some(Role::Option(name)) => parts.push(format!("{name} = {}", name_of(argument))),
                Some(Role::Key(_)) => keys.push(name_of(argument)),
                Some(Role::Order(options)) => {
                    order.push(argument.clone().sort(!options.descending, options.nulls_first))
                }
                Some(Role::KeyCandidates) => {}
                Some(Role::Filter) => filter = Some(argument),
                Some(Role::Column(_)) | None => parts.push(name_of(argument)),
            }
        }
        match &keys[..] {
            [] => {}
            [key] => parts.push(format!("by = {key}")),
            keys => parts.push(format!("by = ({})", keys.join(", "))),
        }
        let over = self.frame.as_ref().map_or(String::new(), |frame| describe_over(&[], &order, frame));
        format!("{}({}){}{over}", self.function.name, parts.join(", "), describe_filter(filter))
    }
}

pub(crate) fn is_whole(frame: &WindowFrame) -> bool {
    frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded()
}

pub(crate) fn describe_over(keys: &[Expr], order: &[SortExpr], frame: &WindowFrame) -> String {
    let sorted = |key: &SortExpr| {
        let nulls = if key.nulls_first != key.asc {
            ""
        } else if key.nulls_first {
            " NULLS FIRST"
        } else {
            " NULLS LAST"
        };
        format!("{}{}{nulls}", name_of(&key.expr), if key.asc { "" } else { " DESC" })
    };
    let clause = |words, items: Vec<String>| (!items.is_empty()).then(|| format!("{words} {}", items.join(", ")));
    let clauses = [
        clause("PARTITION BY", keys.iter().map(name_of).collect()),
        clause("ORDER BY", order.iter().map(sorted).collect()),
        (!is_whole(frame)).then(|| frame.to_string()),
    ];
    format!(" OVER ({})", clauses.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

pub(crate) fn describe_filter(filter: Option<&Expr>) -> String {
    filter.map_or(String::new(), |filter| format!(" FILTER (WHERE {})", name_of(filter)))
}

pub(crate) fn name_of(expr: &Expr) -> String {
    // DataFusion leaves casts out of names, but here they change the result.
    let named = |node: Expr| match &node {
        Expr::Cast(cast) => {
            let name = format!("CAST({} AS {})", cast.expr.schema_name(), cast.field.data_type());
            Ok(Transformed::yes(node.alias(name)))
        }
        _ => Ok(Transformed::no(node)),
    };
    match expr {
        Expr::Literal(value, _) => as_typed(value),
        _ => {
            expr.clone().transform_up(named).map_or_else(|_| expr.clone(), |named| named.data).schema_name().to_string()
        }
    }
}

pub(crate) fn column_name(column: &Expr) -> String {
    match column {
        Expr::Column(column) => column.name.clone(),
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => column_name(expr),
        _ => unnormalize_col(column.clone()).human_display().to_string(),
    }
}
