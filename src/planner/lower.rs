//! The logical rule that moves every call into a window node over the rows that it learns from.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeContainer, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef, Result};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Distinct, Expr, Filter, GroupingSet, LogicalPlan, Projection, Window, WindowFunctionDefinition, WriteOp, when,
};
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

use super::any_value::pick;
use super::call::Call;
use super::outlier_filter::OutlierFilter;
use super::udf::{Aggregate, PlaceholderUdf};
use crate::catalog::functions::Output;
use crate::common::helpers::index_or_insert;
use crate::exec::signature::{CallSignature, Role, is_whole};

/// The lowering rule. It is an analyzer rule, and also the first optimizer rule, since `PREPARE` optimizes without
/// analyzing. Running it again changes nothing.
#[derive(Debug)]
pub(crate) struct LowerCalls;

pub(crate) const RULE_NAME: &str = "lower_outlier_calls";

impl AnalyzerRule for LowerCalls {
    fn name(&self) -> &str {
        RULE_NAME
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        lower(plan).data()
    }
}

impl OptimizerRule for LowerCalls {
    fn name(&self) -> &str {
        RULE_NAME
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        lower(plan)
    }
}

fn lower(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if first_call(&plan)?.is_none() {
        return Ok(Transformed::no(plan));
    }
    // The traversal is top-down, so that each clause still finds the nodes that the SQL planner put below it.
    let mut lowering = Lowering::default();
    let lower_node = |node: LogicalPlan| match node {
        // Numbering a subquery's columns afresh keeps its copies equal, so that DataFusion runs it only once.
        LogicalPlan::Subquery(ref subquery) if subquery.outer_ref_columns.is_empty() => {
            node.map_children(lower).map(|lowered| Transformed { tnr: TreeNodeRecursion::Jump, ..lowered })
        }
        _ => lowering.node(node),
    };
    plan.transform_down_with_subqueries(lower_node)?
        .transform_data(|plan| plan.transform_up_with_subqueries(share_passes))
}

#[derive(Default)]
struct Lowering {
    columns_named: usize,
}

impl Lowering {
    fn node(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        refuse_unsupported(&node)?;
        let node = match node {
            LogicalPlan::Window(window) => separate_windows(window)?,
            LogicalPlan::Aggregate(_) => aggregates_as_row_calls(node)?,
            other => Transformed::no(other),
        };
        node.transform_data(|node| self.move_calls_below(node))
    }

    /// Replaces the outermost calls by columns of a new window node. Those nested in their
    /// arguments move again when the traversal reaches that node.
    fn move_calls_below(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let Some(input) = node.inputs().first().map(|input| Arc::clone(input.schema())) else {
            return Ok(Transformed::no(node));
        };
        let (schema, is_window) = (Arc::clone(node.schema()), matches!(node, LogicalPlan::Window(_)));
        let mut calls: Vec<(Call, String)> = Vec::new();
        let mut replace = |expr: Expr| match Call::of_row_expr(&expr)? {
            Some(call) if !(is_window && matches!(expr, Expr::WindowFunction(_))) => {
                let index = index_or_insert(&mut calls, (call, self.unused_name(&input)), |a, b| {
                    a.0 == b.0 && !a.0.is_volatile()
                });
                Ok(Transformed::new(
                    Expr::Column(Column::new_unqualified(&calls[index].1)),
                    true,
                    TreeNodeRecursion::Jump,
                ))
            }
            _ => Ok(Transformed::no(expr)),
        };
        let node = rewrite_keeping_names(node, |expr| expr.transform_down(&mut replace))?.data;
        if calls.is_empty() {
            return Ok(Transformed::no(node));
        }
        let attach = match node {
            LogicalPlan::Sort(_) => attach_for_order_by,
            LogicalPlan::Projection(_) | LogicalPlan::Distinct(_) => attach_for_select,
            LogicalPlan::Window(_) => attach_for_window,
            // A filter on top of another one is a second step, which learns from the rows that the first left.
            LogicalPlan::Filter(ref filter) if matches!(*filter.input, LogicalPlan::Filter(_)) => fit_on,
            _ => attach,
        };
        let node = node.map_children(|input| attach(input, std::mem::take(&mut calls)).map(Transformed::yes))?.data;
        with_columns_of(&schema, node.recompute_schema()?).map(Transformed::yes)
    }

    fn unused_name(&mut self, input: &DFSchemaRef) -> String {
        loop {
            self.columns_named += 1;
            let name = format!("__outliers_{}", self.columns_named);
            if !input.has_column_with_unqualified_name(&name) {
                return name;
            }
        }
    }
}

/// Adds a column for each named call. It is fitted on all rows of `input`, unless those are the outliers that a
/// filter has kept.
fn attach(input: LogicalPlan, mut calls: Vec<(Call, String)>) -> Result<LogicalPlan> {
    let mut below = &input;
    while let LogicalPlan::Window(window) = below {
        below = &window.input;
    }
    let LogicalPlan::Filter(filter) = below else { return fit_on(input, calls) };
    let (outlier_filter, unfiltered) = (OutlierFilter::of(&filter.predicate)?, filter.input.schema());
    let mut before_filter = Vec::new();
    calls.retain(|(call, name)| {
        let has_columns = call.arguments.iter().flat_map(Expr::column_refs).all(|column| unfiltered.has_column(column));
        let moved = outlier_filter.on_same_rows(call).filter(|_| has_columns);
        moved.map(|call| before_filter.push((call, name.clone()))).is_none()
    });
    fit_on(fit_before_filter(input, before_filter)?, calls)
}

/// Fits the calls below the filter in `plan`, which is a filter or window nodes over one.
fn fit_before_filter(plan: LogicalPlan, mut calls: Vec<(Call, String)>) -> Result<LogicalPlan> {
    match plan {
        _ if calls.is_empty() => Ok(plan),
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            let fitted = fit_on(Arc::unwrap_or_clone(input), calls)?;
            Ok(LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(fitted))?))
        }
        _ => {
            let fit = |input| fit_before_filter(input, std::mem::take(&mut calls)).map(Transformed::yes);
            plan.map_children(fit)?.data.recompute_schema()
        }
    }
}

/// Adds a column for each named call, fitted on all rows of `input`.
fn fit_on(input: LogicalPlan, calls: Vec<(Call, String)>) -> Result<LogicalPlan> {
    if calls.is_empty() {
        return Ok(input);
    }
    let calls = calls.into_iter().map(|(call, name)| call.into_window(&name)).collect::<Result<_>>()?;
    Ok(LogicalPlan::Window(Window::try_new(calls, Arc::new(input))?))
}

/// Runs `attach`, and adds a projection on top. DataFusion assumes that adjacent window nodes are independent, and
/// would move their common subexpressions below both.
fn attach_for_window(input: LogicalPlan, calls: Vec<(Call, String)>) -> Result<LogicalPlan> {
    let fitted = attach(input, calls)?;
    project(fitted.schema().columns(), fitted)
}

/// Runs `attach` on the rows before `QUALIFY`.
fn attach_for_select(input: LogicalPlan, calls: Vec<(Call, String)>) -> Result<LogicalPlan> {
    match input {
        LogicalPlan::Filter(filter) if matches!(*filter.input, LogicalPlan::Window(_)) => {
            let fitted = attach(Arc::unwrap_or_clone(filter.input), calls)?;
            Ok(LogicalPlan::Filter(Filter::try_new(filter.predicate, Arc::new(fitted))?))
        }
        _ => attach(input, calls),
    }
}

/// Runs `attach` on the rows before `DISTINCT` and `QUALIFY`, although the calls refer to the output of `SELECT`.
fn attach_for_order_by(input: LogicalPlan, calls: Vec<(Call, String)>) -> Result<LogicalPlan> {
    match input {
        // A call's result follows from the selected columns, so it makes no more rows distinct.
        LogicalPlan::Distinct(Distinct::All(select)) if matches!(*select, LogicalPlan::Projection(_)) => Ok(
            LogicalPlan::Distinct(Distinct::All(Arc::new(attach_for_order_by(Arc::unwrap_or_clone(select), calls)?))),
        ),
        LogicalPlan::Projection(select) => {
            let selected = |node: Expr| match &node {
                Expr::Column(column) => {
                    Ok(Transformed::yes(select.expr[select.schema.index_of_column(column)?].clone().unalias()))
                }
                _ => Ok(Transformed::no(node)),
            };
            let inlined = calls
                .iter()
                .map(|(call, name)| Ok(call.clone().into_scalar().transform_up(selected)?.data.alias(name)));
            let inlined: Vec<Expr> = inlined.collect::<Result<_>>()?;
            // A second copy of `random()` would give other values than the selected ones.
            if inlined.iter().any(Expr::is_volatile) {
                return attach(LogicalPlan::Projection(select), calls);
            }
            Ok(LogicalPlan::Projection(Projection::try_new([select.expr, inlined].concat(), select.input)?))
        }
        _ => attach(input, calls),
    }
}

/// Projects away what lowering added, and restores the order of the columns.
fn with_columns_of(schema: &DFSchemaRef, plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = schema.columns();
    if columns == plan.schema().columns() {
        return Ok(plan);
    }
    project(columns, plan)
}

fn project(columns: Vec<Column>, plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(columns.into_iter().map(Expr::Column).collect(), Arc::new(plan))?))
}

fn rewrite_keeping_names(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = matches!(
        node,
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Distinct(_)
    );
    let mut rewrite = |expr: Expr| {
        let name = names.then(|| NamePreserver::new_for_projection().save(&expr));
        let rewritten = rewrite(expr)?;
        Ok(match name.filter(|_| rewritten.transformed) {
            Some(name) => Transformed::yes(name.restore(rewritten.data)),
            None => Transformed::new_transformed(rewritten.data, rewritten.transformed),
        })
    };
    // DataFusion would derive a projection's schema at once, before its input has the columns that it now refers to.
    if let LogicalPlan::Projection(Projection { expr, input, schema, .. }) = node {
        let rewritten = expr.map_elements(rewrite)?;
        return rewritten
            .map_data(|expr| Projection::try_new_with_schema(expr, input, schema).map(LogicalPlan::Projection));
    }
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(GroupingSet::Rollup(_) | GroupingSet::Cube(_) | GroupingSet::GroupingSets(_)) => {
            expr.map_children(&mut rewrite)
        }
        _ => rewrite(expr),
    })
}

/// Turns `mad(x) ... GROUP BY g` into any row's `mad(x, by = g)`, so that aggregates share the row functions' operator
/// and passes. Aggregates that cannot be rewritten use `BufferingAccumulator`.
fn aggregates_as_row_calls(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
    let keys: Vec<Expr> = aggregate.group_expr.iter().map(|key| key.clone().unalias()).collect();
    let stays = keys.iter().any(|key| matches!(key, Expr::GroupingSet(_)) || key.is_volatile()) || is_correlated(&node);
    let lower = |expr: Expr| {
        let Expr::AggregateFunction(mut aggregate) = expr else { return Ok(Transformed::no(expr)) };
        let Some(mut call) = Call::of_aggregate(&aggregate)? else {
            return Ok(Transformed::no(Expr::AggregateFunction(aggregate)));
        };
        let function = call.shape.function;
        if !function.is_aggregate() {
            return function.refuse("gives a value for each row, so it is no aggregate. Use it as a window function");
        }
        // The groups of `by` go into one model, where those of `GROUP BY` each get their own.
        if stays || (function.output == Output::Model && !keys.is_empty()) {
            let was_unread = Aggregate::shape_of(&aggregate.func) != Some(&call.shape);
            (aggregate.func, aggregate.params.args) = (call.udaf(), call.arguments);
            return Ok(Transformed::new_transformed(Expr::AggregateFunction(aggregate), was_unread));
        }
        // An aggregate's argument is not computed for the rows that FILTER stops, where it might fail.
        for (role, argument) in call.shape.roles.iter().zip(&mut call.arguments) {
            if let (Role::Column(_), Some(filter)) = (role, &aggregate.params.filter) {
                *argument = when(filter.as_ref().clone(), std::mem::take(argument)).end()?;
            }
        }

        Ok(Transformed::yes(pick(call.with_clauses(keys.clone(), None).into_scalar())))
    };
    rewrite_keeping_names(node, |expr| expr.transform_up(lower))
}

/// Gives our window functions a node of their own, with `PARTITION BY` and `FILTER` as arguments.
fn separate_windows(window: Window) -> Result<Transformed<LogicalPlan>> {
    if window.window_expr.iter().all(is_lowered) || window.window_expr.iter().all(|expr| window_shape(expr).is_none()) {
        return Ok(Transformed::no(LogicalPlan::Window(window)));
    }
    let (mut ours, mut others) = (Vec::new(), Vec::new());
    for expr in window.window_expr {
        match Call::of_row_expr(&expr.clone().unalias())? {
            Some(call) => ours.push((call, expr.qualified_name().1)),
            None => others.push(expr),
        }
    }
    let mut plan = attach(Arc::unwrap_or_clone(window.input), ours)?;
    if !others.is_empty() {
        plan = LogicalPlan::Window(Window::try_new(others, Arc::new(plan))?);
    }
    with_columns_of(&window.schema, plan).map(Transformed::yes)
}

/// Joins two fits over the same rows, unless the upper one uses the results of the lower.
fn share_passes(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(upper) = &node else { return Ok(Transformed::no(node)) };
    if !is_fit(&node) {
        return Ok(Transformed::no(node));
    }
    refuse_correlated(&node)?;
    match upper.input.as_ref() {
        LogicalPlan::Window(lower)
            if is_fit(&upper.input)
                && upper
                    .window_expr
                    .iter()
                    .flat_map(Expr::column_refs)
                    .all(|column| lower.input.schema().has_column(column)) =>
        {
            let calls = lower.window_expr.iter().chain(&upper.window_expr).cloned().collect();
            Ok(Transformed::yes(LogicalPlan::Window(Window::try_new(calls, Arc::clone(&lower.input))?)))
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// Returns whether this is a window node that lowering made.
pub(crate) fn is_fit(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Window(window) if window.window_expr.iter().all(is_lowered))
}

fn is_lowered(expr: &Expr) -> bool {
    window_shape(expr).is_some_and(|(shape, params)| {
        !shape.column.is_empty()
            && params.partition_by.is_empty()
            && params.order_by.is_empty()
            && params.filter.is_none()
            && is_whole(&params.window_frame)
    })
}

fn window_shape(expr: &Expr) -> Option<(&CallSignature, &WindowFunctionParams)> {
    match expr {
        Expr::Alias(alias) => window_shape(&alias.expr),
        Expr::WindowFunction(window) => match &window.fun {
            WindowFunctionDefinition::AggregateUDF(udaf) => Some((Aggregate::shape_of(udaf)?, &window.params)),
            WindowFunctionDefinition::WindowUDF(_) => None,
        },
        _ => None,
    }
}

fn shape_of(expr: &Expr) -> Option<&CallSignature> {
    match expr {
        Expr::ScalarFunction(scalar) => PlaceholderUdf::shape_of(&scalar.func),
        Expr::AggregateFunction(aggregate) => Aggregate::shape_of(&aggregate.func),
        _ => window_shape(expr).map(|(shape, _)| shape),
    }
}

/// Returns the first call in this node's own expressions.
fn own_call(node: &LogicalPlan) -> Result<Option<CallSignature>> {
    let mut found = None;
    node.apply_expressions(|expr| {
        expr.apply(|expr| {
            found = shape_of(expr).cloned();
            Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })
    })?;
    Ok(found)
}

/// Returns the first call anywhere in the plan.
fn first_call(plan: &LogicalPlan) -> Result<Option<CallSignature>> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        found = own_call(node)?;
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(found)
}

fn refuse_unsupported(node: &LogicalPlan) -> Result<()> {
    let (call, problem) = match node {
        LogicalPlan::Dml(dml) if !matches!(dml.op, WriteOp::Insert(_) | WriteOp::Ctas) => (
            first_call(node)?,
            "is not supported in UPDATE, DELETE or MERGE. Make a new table: CREATE TABLE cleaned AS SELECT ... FROM \
             t WHERE ...",
        ),
        LogicalPlan::Join(_) => (
            own_call(node)?,
            "is not supported in JOIN ... ON. Move it to WHERE, or compute it in a subquery and join on its result",
        ),
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Distinct(_)
        | LogicalPlan::Repartition(_) => return Ok(()),
        _ => {
            (own_call(node)?, "has no rows to learn from here. Call it in SELECT, WHERE, GROUP BY, HAVING or ORDER BY")
        }
    };
    call.map_or(Ok(()), |shape| shape.function.refuse(problem))
}

fn refuse_correlated(fit: &LogicalPlan) -> Result<()> {
    match own_call(fit)? {
        Some(shape) if is_correlated(fit) => shape.function.refuse(
            "is not supported over the rows of a correlated subquery. To fit each group apart, use by = g in the \
             outer query",
        ),
        _ => Ok(()),
    }
}

/// Returns whether the rows of `plan` depend on a row of an enclosing query.
fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}
