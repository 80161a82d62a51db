//! The `outliers` command. It is part of the library so that the binary and the Python package can both run it.

mod arguments;
mod completion;
mod demo;
mod help;
mod interrupt;
mod report;
mod runner;
#[cfg(feature = "cluster")]
mod servers;
mod shell;
mod terminal;

use std::ffi::OsString;
use std::time::Duration;

use crate::Session;
#[cfg(feature = "cluster")]
use crate::cluster;
use clap::Parser;
use datafusion::common::Result;

use arguments::{Arguments, Job};
use runner::{Failure, Runner};

/// Deeply nested SQL recurses on the threads that plan and run it.
const STACK_SIZE: usize = 64 << 20;

/// Runs the command, whose name is the first of the `arguments`, and returns its exit status. It takes over the process's
/// signals and panic hook, and may end the process.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| run(&Arguments::parse_from(arguments)));
    let outcome = thread.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    match outcome.unwrap_or_else(|error| Err(error.into())) {
        Ok(()) => 0,
        Err(failure) => {
            terminal::tell(&failure);
            match failure {
                Failure::Interrupted(signal) => interrupt::die_of(signal),
                Failure::Error(_) => 1,
            }
        }
    }
}

fn run(arguments: &Arguments) -> Result<(), Failure> {
    let sql = arguments.sql()?;
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|level| level == "0") {
        // The runner reports a panic as the error of its statement.
        std::panic::set_hook(Box::new(|_| {}));
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(arguments.threads())
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    #[cfg(feature = "cluster")]
    if let Some(Job::Server(server)) = &arguments.job {
        return Ok(runtime.block_on(servers::run(server, arguments))?);
    }
    let runner = Runner::new(session(arguments)?, arguments, sql.is_none() && arguments.job.is_none())?;
    let outcome = runtime.block_on(async move {
        match (&arguments.job, sql) {
            (Some(Job::Report(report)), _) => report::run(&runner, report).await,
            (_, Some(sql)) => runner.script(&sql).await,
            (_, None) => shell::run(runner).await,
        }
    });
    // Tasks that were cut short must get to remove their temporary files.
    runtime.shutdown_timeout(Duration::from_millis(if outcome.is_ok() { 0 } else { 500 }));
    outcome
}

fn session(arguments: &Arguments) -> Result<Session> {
    let session =
        Session::with_config(Session::config().with_target_partitions(arguments.partitions()), arguments.memory_limit)?;
    if let Some(scheduler) = &arguments.cluster {
        #[cfg(feature = "cluster")]
        match &arguments.cluster_key {
            Some(key) => cluster::use_cluster_with_key(session.context(), scheduler, &cluster::ClusterKey::open(key)?)?,
            None => cluster::use_cluster(session.context(), scheduler)?,
        }
        #[cfg(not(feature = "cluster"))]
        arguments::bad_usage(&format!("to use the cluster at {scheduler}, install outliers with --features cluster"));
    }
    if arguments.demo {
        let about = demo::add_tables(&session, arguments.threads())?;
        if !arguments.quiet {
            terminal::tell(about);
        }
    }
    arguments.tables.iter().try_for_each(|table| session.add_table(&table.name, &table.path))?;
    Ok(session)
}
