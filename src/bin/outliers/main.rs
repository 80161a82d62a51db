//! The `outliers` command: SQL with outlier functions, over files.

#![forbid(unsafe_code)]

mod arguments;
mod demo;
mod print;
mod script;
mod spelling;
mod store;
mod tables;
mod write;

use std::process::ExitCode;

use std::sync::Arc;

use clap::Parser;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::prelude::{SessionConfig, SessionContext};

use arguments::{Arguments, tell};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Deeply nested SQL recurses on the threads that plan and run it.
const STACK_SIZE: usize = 16 << 20;

/// Scans are a tenth faster than with DataFusion's 8,192. Just under a power of two, since the
/// allocator rounds a column of exactly 256 KiB up by a quarter.
const BATCH_SIZE: usize = 32_704;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match run(&arguments) {
        Ok(()) => ExitCode::SUCCESS,

        Err(error) => {
            tell(format_args!("error: {}", message(&error)));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let sql = arguments.sql()?;
    let threads = arguments.threads();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let ctx = session(threads)?;
        if !arguments.quiet {
            datafusion_outliers::on_columns_chosen(&ctx, |columns| match columns {
                [] => {
                    tell("No column that the query reads looks like a measurement. To use some, add columns = [a, b].")
                }
                _ => tell(format_args!("Columns used: {}.", print::visible(&columns.join(", ")))),
            });
        }
        if arguments.demo {
            ctx.register_table(demo::NAME, demo::table(threads)?)?;
            arguments.tell(format_args!("{} is a synthetic table of {} rides.", demo::NAME, demo::RIDES));
        }
        for table in &arguments.tables {
            tables::register(&ctx, table).await?;
        }
        script::run(&ctx, &sql, arguments).await
    });
    runtime.shutdown_background();
    outcome
}

fn session(threads: usize) -> Result<SessionContext> {
    let mut config =
        SessionConfig::new().with_information_schema(true).with_target_partitions(threads).with_batch_size(BATCH_SIZE);
    let options = config.options_mut();
    // Both would deal rows out to partitions in an order that cannot be restored.
    options.execution.enable_file_stream_work_stealing = false;
    options.optimizer.enable_round_robin_repartition = false;
    let ctx = SessionContext::new_with_config(config);
    ctx.register_object_store(ObjectStoreUrl::local_filesystem().as_ref(), Arc::new(store::DirectFiles::default()));
    datafusion_outliers::register_all(&ctx)?;
    Ok(ctx)
}

/// The cause, without the names of the planner's rules and stages that passed it on.
fn message(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
        DataFusionError::SQL(cause, _) => cause.to_string(),
        other => other.strip_backtrace(),
    }
}
