//! Expands named windows into their definitions. DataFusion does not do so in `WHERE`.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::logical_expr::planner::{RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, Query, Select, TableFactor, VisitMut, VisitorMut, WindowSpec,
    WindowType,
};

use super::filter_windows::mark_windows_in_filters;

/// Normalises an identifier as DataFusion does, by lowercasing it unless it is quoted.
pub(crate) fn normalised(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

/// A planner that expands the named windows of subqueries in `FROM`. In an application's own session, they are the only
/// queries whose syntax an extension gets to see.
#[derive(Debug)]
pub(crate) struct SubqueryWindowPlanner;

impl RelationPlanner for SubqueryWindowPlanner {
    fn plan_relation(&self, mut relation: TableFactor, _: &mut dyn RelationPlannerContext) -> Result<RelationPlanning> {
        match relation.visit(&mut WriteOutWindows::default()) {
            Flow::Break(error) => Err(error),
            Flow::Continue(()) => Ok(RelationPlanning::Original(Box::new(relation))),
        }
    }
}

/// A visitor that expands named windows. It holds the definitions of the queries that enclose the visited node.
#[derive(Default)]
pub(crate) struct WriteOutWindows(Vec<Vec<NamedWindowDefinition>>);

type Flow = ControlFlow<DataFusionError>;

impl VisitorMut for WriteOutWindows {
    type Break = DataFusionError;

    /// `ORDER BY` belongs to the query, and uses the windows of its `SELECT`.
    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.0.push(query.body.as_select().map_or(Vec::new(), |select| select.named_window.clone()));
        Flow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        self.0.push(select.named_window.clone());
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.0.pop();
        Flow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Flow {
        mark_windows_in_filters(select);
        self.0.pop();
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let Expr::Function(function) = expr else { return Flow::Continue(()) };
        let known = self.0.last().map_or(&[][..], Vec::as_slice);
        let window = match &function.over {
            None => return Flow::Continue(()),
            Some(WindowType::NamedWindow(name)) => named(name, known),
            Some(WindowType::WindowSpec(window)) => extended(window, known),
        };
        match window {
            Ok(window) => function.over = Some(WindowType::WindowSpec(window)),
            Err(error) => return Flow::Break(error),
        }
        Flow::Continue(())
    }
}

/// Resolves a window's name. The recursion ends because a window can build only on those defined before it.
fn named(name: &Ident, known: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(index) = known.iter().position(|window| normalised(&window.0) == normalised(name)) else {
        return plan_err!("there is no window {name}. Define it first, as in WINDOW {name} AS (ORDER BY ts)");
    };
    match &known[index].1 {
        NamedWindowExpr::NamedWindow(other) => named(other, &known[..index]),
        NamedWindowExpr::WindowSpec(window) => extended(window, &known[..index]),
    }
}

fn extended(window: &WindowSpec, known: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &window.window_name else { return Ok(window.clone()) };
    let mut base = named(name, known)?;
    let adds_order = !window.order_by.is_empty();
    if !window.partition_by.is_empty()
        || (adds_order && !base.order_by.is_empty())
        || (window.window_frame.is_some() && base.window_frame.is_some())
    {
        return plan_err!("a window that builds on {name} can add only the ORDER BY or the frame that {name} lacks");
    }
    base.order_by.extend(window.order_by.clone());
    Ok(WindowSpec { window_frame: window.window_frame.clone().or(base.window_frame), ..base })
}
