//! The SQL functions and planners, and their registration in a session.

mod episode;
mod log1p;
#[cfg(test)]
mod reference;
mod sample;
mod sql_planner;
mod table_planner;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::RelationPlanner;
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionContext;

use crate::catalog::functions::FUNCTIONS;
use crate::catalog::tables::TABLE_FUNCTIONS;
use crate::exec::budget::limit_of;
use crate::exec::checked_scan::{CHECK_SCANS, check_scans_of_fits};
use crate::exec::config::{ColumnListener, OutlierOptions};
use crate::exec::physical::physical_rule;
use crate::planner::filter_barrier::FilterBarrier;
use crate::planner::lower::{LowerCalls, RULE_NAME};
use crate::planner::named_windows::SubqueryWindowPlanner;
use crate::planner::physical_rule::SubstituteFits;
use crate::planner::udf::Aggregate;
use crate::planner::validate::Validate;
pub(crate) use episode::Episode;
pub(crate) use log1p::Log1p;
#[cfg(feature = "files")]
pub(crate) use table_planner::option;

/// Adds every outlier function to a session, with the planner rules that they need.
///
/// The session keeps its id, tables, functions, rules and query planner, but DataFusion cannot
/// carry prepared statements over, so call this before `PREPARE`. A second call does nothing.
///
/// ```
/// # use datafusion::prelude::SessionContext;
/// # #[tokio::main]
/// # async fn main() -> datafusion::error::Result<()> {
/// let ctx = SessionContext::new();
/// datafusion_outliers::register_all(&ctx)?;
///
/// let sql = "SELECT x FROM (VALUES (1), (2), (3), (4), (100)) AS t(x) WHERE is_outlier_iqr(x)";
/// assert_eq!(ctx.sql(sql).await?.count().await?, 1);
/// # Ok(())
/// # }
/// ```
pub fn register_all(ctx: &SessionContext) -> Result<()> {
    let state = ctx.state_ref();
    let mut state = state.write();
    if !is_extended(&state) {
        *state = extend(&state)?;
    }
    Ok(())
}

/// Adds the outlier functions while a session is built, as [`register_all`] does afterwards.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionContext;
/// use datafusion_outliers::SessionStateBuilderExt;
///
/// # #[tokio::main]
/// # async fn main() -> datafusion::error::Result<()> {
/// let state = SessionStateBuilder::new().with_default_features().with_outlier_functions()?.build();
/// let sql = "SELECT x FROM (VALUES (1), (2), (3), (4), (100)) AS t(x) WHERE is_outlier_iqr(x)";
/// assert_eq!(SessionContext::new_with_state(state).sql(sql).await?.count().await?, 1);
/// # Ok(())
/// # }
/// ```
pub trait SessionStateBuilderExt: Sized {
    /// Adds the functions and the planner rules that they need. Call it after the methods that set the configuration,
    /// the runtime and the default features, since it builds on those.
    fn with_outlier_functions(self) -> Result<Self>;
}

impl SessionStateBuilderExt for SessionStateBuilder {
    fn with_outlier_functions(self) -> Result<Self> {
        let state = self.build();
        let id = state.session_id().to_string();
        Ok(Self::new_from_existing(if is_extended(&state) { state } else { extend(&state)? }).with_session_id(id))
    }
}

fn is_extended(state: &SessionState) -> bool {
    state.optimizers().iter().any(|rule| rule.name() == RULE_NAME)
}

fn extend(state: &SessionState) -> Result<SessionState> {
    let fenced = |rule: &Arc<dyn OptimizerRule + Send + Sync>| -> Arc<dyn OptimizerRule + Send + Sync> {
        if rule.name() == PushDownFilter::new().name() {
            Arc::new(FilterBarrier(Arc::clone(rule)))
        } else {
            Arc::clone(rule)
        }
    };
    let logical = [Arc::new(LowerCalls) as _].into_iter().chain(state.optimizers().iter().map(fenced)).collect();
    let analyzers = [&[Arc::new(Validate) as _], &state.analyzer().rules[..], &[Arc::new(LowerCalls) as _]].concat();
    let substitutes: [Arc<dyn PhysicalOptimizerRule + Send + Sync>; 3] = [
        Arc::new(SubstituteFits),
        Arc::new(episode::SubstituteEpisodes),
        physical_rule("substitute_samples", |plan, _| sample::substitute_samples(plan)),
    ];
    let checks = [physical_rule(CHECK_SCANS, |plan, _| check_scans_of_fits(plan))];
    let physical = [&substitutes[..], state.physical_optimizers(), &checks].concat();
    // An application's own planner for `TABLESAMPLE` comes before this crate's.
    let ours: [Arc<dyn RelationPlanner>; 2] = [Arc::new(SubqueryWindowPlanner), Arc::new(table_planner::TablePlanner)];
    let relation_planners = [&ours[..], state.relation_planners(), &[Arc::new(sample::SamplePlanner) as _]].concat();
    let mut extended = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_string())
        .with_relation_planners(relation_planners)
        .with_analyzer_rules(analyzers)
        .with_optimizer_rules(logical)
        .with_physical_optimizer_rules(physical)
        .build();
    let memory_limit = limit_of(extended.runtime_env().memory_pool.as_ref());
    let options = OutlierOptions { memory_limit, ..OutlierOptions::default() };
    extended.config_mut().options_mut().extensions.insert(options);
    extended.register_expr_planner(Arc::new(sql_planner::SqlPlanner))?;
    extended.register_udf(Arc::new(Log1p::default().into()))?;
    extended.register_udwf(Arc::new(Episode::default().into()))?;
    for function in FUNCTIONS.iter() {
        extended.register_udaf(Arc::new(Aggregate::registered(function).into()))?;
    }
    for function in TABLE_FUNCTIONS {
        extended.register_udtf(function.name, Arc::new(table_planner::TableFinder));
    }
    Ok(extended)
}

/// Calls `listener` with the names of the columns that `detect_outliers` or `clean_outliers` selected as measurements,
/// each time that a later query of this session selects them.
pub fn on_columns_chosen(ctx: &SessionContext, listener: impl Fn(&[String]) + Send + Sync + 'static) {
    ctx.state_ref().write().config_mut().set_extension(Arc::new(ColumnListener(Box::new(listener))));
}
