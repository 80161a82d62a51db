//! Finds the calls by which a `WHERE` clause selects the outliers.
//!
//! In `SELECT outlier_reason(x) FROM t WHERE is_outlier(x)`, a fit on the rows that pass would compare the outliers
//! with one another, and contradict the flag that chose them. So such a call learns from the rows before the filter.

use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Cast, Expr, Like, Operator, TryCast};

use super::call::Call;
use super::model_udf::ModelUdf;
use crate::catalog::functions::Output;
use crate::common::constants::number;
use crate::exec::signature::Role;

/// The calls in a filter's predicate that let the outliers through.
pub(crate) struct OutlierFilter(Vec<Call>);

impl OutlierFilter {
    pub(crate) fn of(predicate: &Expr) -> Result<Self> {
        let mut filter = Self(Vec::new());
        filter.add_condition(predicate, true)?;
        Ok(filter)
    }

    /// Returns `call` adjusted to learn from the same rows as the filter's call, if it is a flag, a score, a reason or
    /// a cluster on a column that this filter tests.
    pub(crate) fn on_same_rows(&self, call: &Call) -> Option<Call> {
        let function = call.shape.function;
        let describes_outliers = matches!(
            function.output,
            Output::Flag | Output::Score | Output::SignedScore | Output::Reason | Output::Cluster
        );
        (describes_outliers && function.table.is_none()).then_some(())?;
        let columns = |call: &Call| -> Vec<_> {
            let columns = call.arguments_with(|role| matches!(role, Role::Column(_)));
            columns.flat_map(Expr::column_refs).cloned().collect()
        };
        let own = columns(call);
        let chooser = self.0.iter().find(|chooser| columns(chooser).iter().any(|column| own.contains(column)))?;
        let mut call = call.clone();
        let Some(inherited) = chooser.arguments_with(|role| *role == Role::Filter).next() else { return Some(call) };
        match call.shape.roles.iter().position(|role| *role == Role::Filter) {
            Some(index) => call.arguments[index] = call.arguments[index].clone().and(inherited.clone()),
            None => call = call.with_clauses([], Some(Box::new(inherited.clone()))),
        }
        Some(call)
    }

    /// Collects the calls in `condition`, given that rows pass where it has the value `passes`.
    fn add_condition(&mut self, condition: &Expr, passes: bool) -> Result<()> {
        match condition {
            Expr::Not(inner) | Expr::IsFalse(inner) | Expr::IsNotTrue(inner) => self.add_condition(inner, !passes),
            Expr::IsTrue(inner) | Expr::IsNotFalse(inner) => self.add_condition(inner, passes),
            Expr::Alias(alias) => self.add_condition(&alias.expr, passes),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
                self.add_condition(left, passes)?;
                self.add_condition(right, passes)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let Some(op) = (if passes { Some(*op) } else { op.negate() }) else { return Ok(()) };
                self.add_comparison(left, op, right)?;
                op.swap().map_or(Ok(()), |op| self.add_comparison(right, op, left))
            }
            Expr::Between(Between { expr, negated, high, .. }) if *negated == passes => {
                self.add_comparison(expr, Operator::Gt, high)
            }
            Expr::Between(Between { expr, low, high, .. }) => {
                self.add_comparison(expr, Operator::GtEq, low)?;
                self.add_comparison(expr, Operator::LtEq, high)
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let keeps_nulls = matches!(condition, Expr::IsNull(_)) == passes;
                self.add_if(inner, |output| output == if keeps_nulls { Output::Cluster } else { Output::Reason })
            }
            // Only an outlier has a reason, so neither LIKE nor NOT LIKE holds for any other row.
            Expr::Like(Like { expr, .. }) => self.add_if(expr, |output| output == Output::Reason),
            Expr::InList(InList { expr, list, negated }) if let [only] = &list[..] => {
                self.add_comparison(expr, if *negated == passes { Operator::NotEq } else { Operator::Eq }, only)
            }
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, result)| result).chain(&case.else_expr);
                results.into_iter().try_for_each(|result| self.add_condition(result, passes))
            }
            Expr::ScalarFunction(function) if matches!(function.name(), "coalesce" | "nvl") => {
                function.args.iter().try_for_each(|argument| self.add_condition(argument, passes))
            }
            _ => self.add_if(condition, |output| output == Output::Flag && passes),
        }
    }

    /// Collects the calls in `value`, given that rows pass where `value op other` holds.
    fn add_comparison(&mut self, value: &Expr, op: Operator, other: &Expr) -> Result<()> {
        use Operator::*;
        let (value, is_absolute) = unwrapped(value);
        if let Expr::ScalarFunction(function) = value
            && matches!(function.name(), "greatest" | "least")
        {
            return function.args.iter().try_for_each(|argument| self.add_comparison(argument, op, other));
        }
        let bound = constant(other);
        let truth = match other {
            Expr::Literal(ScalarValue::Boolean(truth), _) => *truth,
            _ => bound.map(|number| number != 0.0),
        };
        self.add_if(value, |output| match (output, op) {
            (Output::Flag, Eq | IsNotDistinctFrom) => truth == Some(true),
            (Output::Flag, NotEq | IsDistinctFrom | Gt) => truth == Some(false),
            (Output::Reason, Eq | NotEq) | (Output::Score, Gt) => true,
            (Output::Score, GtEq) => bound.is_none_or(|bound| bound > 0.0),
            (Output::SignedScore, Gt | GtEq) => is_absolute || bound.is_none_or(|bound| bound > 0.0),
            (Output::SignedScore, Lt | LtEq) => !is_absolute && bound.is_some_and(|bound| bound < 0.0),
            _ => false,
        })
    }

    fn add_if(&mut self, expr: &Expr, keeps_outliers: impl Fn(Output) -> bool) -> Result<()> {
        let call = match expr {
            Expr::ScalarFunction(scalar) if let Some(scorer) = scalar.func.inner().downcast_ref::<ModelUdf>() => {
                Some(Call { shape: scorer.shape.clone(), arguments: scalar.args.clone() })
            }
            _ => Call::of_row_expr(expr)?,
        };
        self.0.extend(call.filter(|call| keeps_outliers(call.shape.function.output)));
        Ok(())
    }
}

/// Strips casts and functions that preserve the order of scores or of their magnitudes. Also returns whether `abs` was
/// among them.
fn unwrapped(value: &Expr) -> (&Expr, bool) {
    match value {
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => unwrapped(expr),
        Expr::ScalarFunction(function) if let Some(first) = function.args.first() => match function.name() {
            "abs" => (unwrapped(first).0, true),
            "round" | "floor" | "ceil" | "trunc" | "coalesce" | "nvl" => unwrapped(first),
            _ => (value, false),
        },
        _ => (value, false),
    }
}

/// Returns the value of a numeric literal. A negated parameter counts as -1, since only its sign is needed.
fn constant(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => constant(expr),
        Expr::Negative(inner) => Some(-constant(inner).unwrap_or(1.0)),
        _ => Some(number(expr.as_literal()?)?.float),
    }
}
