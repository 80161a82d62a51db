//! The same queries on an [Apache Ballista](https://datafusion.apache.org/ballista) cluster.
//!
//! The client plans a query and steers its fits. Each pass of a fit is one Ballista job, whose tasks answer with
//! small states. The query itself is then a last job, which carries what was learned to where the rows are.
//!
//! A client calls [`use_cluster`]. A Ballista of your own needs [`codec`] as the `override_physical_codec` of its
//! scheduler and executors.

mod apply;
mod client;
mod codec;
mod exec;
mod pass;
mod recipe;
mod refusals;
mod resolve;
mod rule;
mod servers;
mod subqueries;

use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;

use crate::functions::{SUBSTITUTE_EPISODES, register_all};
use crate::session::{KEEP_ORDER, SHARE_ROWS};
pub use codec::codec;
pub use servers::{ExecutorOptions, run_executor, run_scheduler};

/// A plan holds its fits, and small tables that only the client has.
const MOST_MESSAGE_BYTES: u32 = 1 << 29;

/// Adds the outlier functions to a session, and makes its queries run on the scheduler at `HOST:PORT`.
///
/// Executors must see the tables' files at the same paths. Files that a query writes are written by the client.
pub fn use_cluster(ctx: &SessionContext, scheduler: &str) -> Result<()> {
    register_all(ctx)?;
    let state = ctx.state_ref();
    let mut state = state.write();
    let mut config = (state.config().clone().upgrade_for_ballista())
        .with_ballista_grpc_client_max_message_size(MOST_MESSAGE_BYTES as usize);
    // No task outlives a pass, so none can keep rows.
    config.options_mut().set("outliers.lowering", "rescan")?;
    config.options_mut().execution.enable_file_stream_work_stealing = false;
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = true;
    let mut rules = state.physical_optimizers().to_vec();
    // A plan that is sent loses its selections of rows, and no task could hold all rows of an episode's series.
    rules.retain(|rule| ![rule::NAME, SHARE_ROWS, SUBSTITUTE_EPISODES].contains(&rule.name()));
    let place = rules.iter().position(|rule| rule.name() == KEEP_ORDER).unwrap_or(rules.len());
    rules.insert(place, Arc::new(rule::Distribute { scheduler: scheduler.into() }));
    *state = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_string())
        .with_config(config.with_create_default_catalog_and_schema(false))
        .with_physical_optimizer_rules(rules)
        .build();
    Ok(())
}
