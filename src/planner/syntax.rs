//! Helpers for options and lists, in the form that the SQL planner gives them.

use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};

use crate::catalog::functions::Function;
use crate::exec::signature::name_of;
use crate::methods::options::listed;

/// Packs several values into the value of one option.
pub(crate) fn list_of(items: Vec<Expr>) -> Expr {
    datafusion::functions::core::expr_fn::r#struct(items)
}

/// Returns the items of `(a, b)` or `[a, b]`, or else the value itself.
pub(crate) fn items_of(value: Expr) -> Vec<Expr> {
    match value {
        Expr::ScalarFunction(list) if matches!(list.name(), "struct" | "make_array") => list.args,
        one => vec![one],
    }
}

/// Packs named values into the value of one option, as in `{age: [999]}`.
pub(crate) fn dictionary_of(entries: impl IntoIterator<Item = (String, Expr)>) -> Expr {
    let arguments = entries.into_iter().flat_map(|(name, value)| [lit(name), value]);
    datafusion::functions::core::expr_fn::named_struct(arguments.collect())
}

/// Unpacks a value made by `dictionary_of`. Returns `None` for any other value.
pub(crate) fn entries_of(value: &Expr) -> Option<Vec<(String, Expr)>> {
    let Expr::ScalarFunction(dictionary) = value else { return None };
    let entry = |[name, value]: &[Expr; 2]| Some((name.as_literal()?.try_as_str()??.into(), value.clone()));
    (dictionary.name() == "named_struct").then(|| dictionary.args.as_chunks().0.iter().map(entry).collect())?
}

/// Returns the `k` of `k = 3`, whether or not a column has that name.
pub(crate) fn option_name(argument: &Expr) -> Option<String> {
    match argument {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, .. }) => match left.as_ref() {
            Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => Some(column.name.to_lowercase()),
            _ => None,
        },
        _ => None,
    }
}

/// Returns the `by` of `by = g > 1`, which parses as `(by = g) > 1`.
pub(crate) fn cut_option_name(argument: &Expr) -> Option<String> {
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
pub(crate) fn is_wildcard(argument: &Expr) -> bool {
    matches!(argument, Expr::Wildcard { .. })
}

pub(crate) fn misplaced(function: &Function, argument: &Expr) -> String {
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
