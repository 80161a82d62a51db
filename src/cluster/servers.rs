//! Starts Ballista's scheduler and executor, set up for plans with outlier functions.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};

use super::client::MAX_MESSAGE_BYTES;
use super::codec;

const HEARTBEAT_SECONDS: u64 = 2;
/// The seconds without a heartbeat after which an executor's tasks go to the others.
const SILENT_SECONDS: u64 = 15;

fn config() -> SessionConfig {
    SessionConfig::new_with_ballista().with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize)
}

fn listen(address: SocketAddrV4) -> Result<TcpListener> {
    TcpListener::bind(address).map_err(|error| exec_datafusion_err!("cannot listen on {address}: {error}"))
}

/// Runs a scheduler, with no authentication, until the future is dropped. `listening` is called with the bound address,
/// in which port 0 has been replaced by a free port.
pub async fn run_scheduler(address: SocketAddrV4, listening: impl FnOnce(SocketAddrV4)) -> Result<()> {
    let listener = listen(address)?;
    listener.set_nonblocking(true)?;
    let (host, port) = (address.ip().to_string(), listener.local_addr()?.port());
    let config = SchedulerConfig {
        bind_host: host.clone(),
        external_host: host,
        bind_port: port,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: SILENT_SECONDS,
        no_executors_grace_period_seconds: SILENT_SECONDS,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
        grpc_client_max_message_size: MAX_MESSAGE_BYTES,
        override_config_producer: Some(Arc::new(config)),
        override_physical_codec: Some(codec()),
        ..SchedulerConfig::default()
    };
    let stopped = |error| exec_datafusion_err!("the scheduler stopped: {error}");
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(stopped)?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await;
    let (scheduler, listener) = (scheduler.map_err(stopped)?, tokio::net::TcpListener::from_std(listener)?);
    listening(SocketAddrV4::new(*address.ip(), port));
    start_grpc_service_with_listener(listener, scheduler).await.map_err(stopped)
}

/// The options for starting an executor.
pub struct ExecutorOptions {
    /// The scheduler's address, as `HOST:PORT`.
    pub scheduler: String,
    /// The address from which results are fetched. Port 0 takes a free port. The port for tasks is always a free one.
    pub address: SocketAddrV4,
    /// How many tasks run at once.
    pub threads: usize,
    /// The memory in bytes that the tasks share. The default is a safe fraction of the machine's or container's memory.
    pub memory_limit: Option<usize>,
}

/// Runs an executor, with no authentication, until Ctrl-C or a signal to terminate. Results wait in a private temporary
/// folder.
pub async fn run_executor(options: ExecutorOptions) -> Result<()> {
    let ExecutorOptions { scheduler, address, threads, memory_limit } = options;
    let parts = scheduler.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (scheduler_host, scheduler_port) =
        parts.ok_or_else(|| exec_datafusion_err!("give the scheduler as HOST:PORT, not as {scheduler}"))?;
    // Ballista announces its ports before it listens, so it cannot be given port 0.
    let [port, grpc_port] = {
        let listeners = [listen(address)?, listen(SocketAddrV4::new(*address.ip(), 0))?];
        [listeners[0].local_addr()?.port(), listeners[1].local_addr()?.port()]
    };
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let (folder, host): (_, &Ipv4Addr) = (folder.prefix("outliers-executor-").tempdir()?, address.ip());
    let config = ExecutorProcessConfig {
        bind_host: host.to_string(),
        external_host: Some(host.to_string()),
        port,
        grpc_port,
        scheduler_host: scheduler_host.into(),
        scheduler_port,
        vcores: threads,
        memory_pool_size: memory_limit.map(|bytes| bytes as u64),
        work_dir: Some(folder.path().display().to_string()),
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        grpc_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_max_encoding_message_size: MAX_MESSAGE_BYTES,
        override_config_producer: Some(Arc::new(self::config)),
        override_physical_codec: Some(codec()),
        ..ExecutorProcessConfig::default()
    };
    start_executor_process(Arc::new(config))
        .await
        .map_err(|error| DataFusionError::Execution(format!("cannot work for the scheduler at {scheduler}: {error}")))
}
