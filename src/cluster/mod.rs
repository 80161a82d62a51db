//! Runs the same queries on an [Apache Ballista](https://datafusion.apache.org/ballista) cluster.
//!
//! The client plans a query and drives its fits. Each pass of a fit is one Ballista job, whose tasks return small
//! partial states. The query itself is then a last job, which carries the fitted parameters to where the rows are.
//! For window frames and time series, that job shuffles the rows by their keys, and back.
//!
//! Only scans of Parquet and Arrow files are sent, with the filters, fits, sorts and partial aggregates above them. The
//! client runs the rest of a query, such as its joins, on the rows that come back.
//!
//! A client calls [`use_cluster`]. A Ballista of your own needs [`codec`] as the `override_physical_codec` of its
//! scheduler and executors.

mod apply;
mod client;
mod codec;
mod counts;
mod depth;
mod dictionaries;
mod errors;
mod exec;
mod job;
mod key;
mod keyed_fit;
mod pass;
mod plans;
mod portable;
mod positions;
mod remote;
mod resolve;
mod scheduler_link;
mod serialized_calls;
mod servers;
mod shuffle;
mod subqueries;
mod task_context;

use ballista_core::extension::SessionConfigExt;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;

use crate::exec::checked_scan::CHECK_SCANS;
use crate::exec::physical::physical_rule;
use crate::functions::register_all;
use crate::session::{KEEP_ORDER, SHARE_ROWS};
pub use codec::codec;
pub use key::ClusterKey;
use scheduler_link::{MAX_MESSAGE_BYTES, SchedulerLink};
pub use servers::{ExecutorOptions, run_executor, run_scheduler};

const DISTRIBUTE: &str = "run_on_cluster";

/// Adds the outlier functions to a session, and makes its queries run on the scheduler at `HOST:PORT`.
///
/// The cluster's key is read from [`ClusterKey::default_path`]. A Ballista of your own without TLS is named as
/// `http://HOST:PORT`, and needs no key.
///
/// Executors must see the tables' files at the same paths or URLs. Files that a query writes are written by the client.
pub fn use_cluster(ctx: &SessionContext, scheduler: &str) -> Result<()> {
    match scheduler.strip_prefix("http://") {
        Some(address) => send_queries(ctx, SchedulerLink::new(address, None)?),
        None => use_cluster_with_key(ctx, scheduler, &ClusterKey::open(ClusterKey::default_path()?)?),
    }
}

/// Does what [`use_cluster`] does, with a key from elsewhere.
pub fn use_cluster_with_key(ctx: &SessionContext, scheduler: &str, key: &ClusterKey) -> Result<()> {
    send_queries(ctx, SchedulerLink::new(scheduler, Some(key.clone()))?)
}

fn send_queries(ctx: &SessionContext, scheduler: SchedulerLink) -> Result<()> {
    register_all(ctx)?;
    let state = ctx.state_ref();
    let mut state = state.write();
    let mut config = state.config().clone().with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize);
    // The adaptive planner would rewrite plans, and cannot make up for an executor that is lost.
    config = config.with_ballista_adaptive_query_planner(false);
    // No task outlives a pass, so none can buffer rows for the next one.
    config.options_mut().set("outliers.lowering", "rescan")?;
    // These filters link operators that would now run on different machines.
    config.options_mut().set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
    // A plan that distributes its batches round-robin cannot be split by partitions.
    config.options_mut().optimizer.enable_round_robin_repartition = false;
    config.options_mut().execution.enable_file_stream_work_stealing = false;
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = true;
    let mut rules = state.physical_optimizers().to_vec();
    // Serialising a plan loses its scans' row selections, so the rule that makes them is removed.
    rules.retain(|rule| ![DISTRIBUTE, SHARE_ROWS].contains(&rule.name()));
    let index = rules.iter().position(|rule| [KEEP_ORDER, CHECK_SCANS].contains(&rule.name())).unwrap_or(rules.len());
    rules.insert(index, physical_rule(DISTRIBUTE, move |plan, _| exec::distribute(plan, &scheduler)));
    *state = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_string())
        .with_config(config.with_create_default_catalog_and_schema(false))
        .with_physical_optimizer_rules(rules)
        .build();
    Ok(())
}
