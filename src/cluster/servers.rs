//! Starts Ballista's scheduler and executor, set up for plans with outlier functions and behind mutual TLS.
//!
//! Ballista's own processes listen without TLS, so their services are assembled here. Executors pull their tasks, since
//! a scheduler that pushes them would connect without it too.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_core::utils::{GrpcServerConfig, create_grpc_server, shutdown_signal, tcp_incoming_from_listener};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::executor_process::{ExecutorProcessConfig, structure_executor_metadata};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Status};

use super::codec;
use super::key::ClusterKey;
use super::scheduler_link::{MAX_MESSAGE_BYTES, NEEDS_EXECUTOR, SchedulerLink};
use super::task_context::ExecutorThreads;
use crate::io::private::private_folder;
use crate::session::memory;

const CHECK_EXECUTORS_SECONDS: u64 = 2;
/// The seconds of silence after which an executor's tasks go to the others. A busy one calls in every 5 seconds.
const SILENT_SECONDS: u64 = 15;
/// An executor that is started together with its scheduler waits this long for it.
const MAX_WAIT_FOR_SCHEDULER: Duration = Duration::from_secs(10);

fn config() -> SessionConfig {
    SessionConfig::new_with_ballista().with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES as usize)
}

/// Returns a server that lets only the key's holders in, its connections, and its address with the port that it got.
async fn listen(address: SocketAddrV4, key: &ClusterKey) -> Result<(Server, TcpIncoming, SocketAddrV4)> {
    let cannot_listen = |error: &dyn std::fmt::Display| exec_datafusion_err!("cannot listen on {address}: {error}");
    let listener = TcpListener::bind(address).await.map_err(|error| cannot_listen(&error))?;
    let (bound, config) =
        (SocketAddrV4::new(*address.ip(), listener.local_addr()?.port()), GrpcServerConfig::default());
    let server = create_grpc_server(&config).tls_config(key.for_server()).map_err(|error| cannot_listen(&error))?;
    Ok((server, tcp_incoming_from_listener(listener, &config), bound))
}

fn stopped(error: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("the server stopped: {error}")
}

/// Runs a scheduler until the future is dropped. `listening` is called with the bound address, in which port 0 has been
/// replaced by a free port.
pub async fn run_scheduler(
    address: SocketAddrV4,
    key: &ClusterKey,
    listening: impl FnOnce(SocketAddrV4),
) -> Result<()> {
    let (mut server, connections, address) = listen(address, key).await?;
    let config = SchedulerConfig {
        bind_host: address.ip().to_string(),
        external_host: address.ip().to_string(),
        bind_port: address.port(),
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: SILENT_SECONDS,
        no_executors_grace_period_seconds: SILENT_SECONDS,
        expire_dead_executor_interval_seconds: CHECK_EXECUTORS_SECONDS,
        grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
        override_config_producer: Some(Arc::new(config)),
        override_physical_codec: Some(codec()),
        override_session_builder: Some(session_builder()?),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(stopped)?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await;
    let (scheduler, most) = (scheduler.map_err(stopped)?, MAX_MESSAGE_BYTES as usize);
    let service =
        SchedulerGrpcServer::new(scheduler.clone()).max_decoding_message_size(most).max_encoding_message_size(most);
    let unless_idle = move |request: Request<()>| match request.metadata().contains_key(NEEDS_EXECUTOR) {
        true if !scheduler.is_ready() => Err(Status::failed_precondition("there is no executor")),
        _ => Ok(request),
    };
    listening(address);
    server
        .add_service(InterceptedService::new(service, unless_idle))
        .serve_with_incoming(connections)
        .await
        .map_err(stopped)
}

/// The scheduler reads no file, but decoding a scan looks up its store.
fn session_builder() -> Result<ballista_scheduler::scheduler_server::SessionBuilder> {
    let (runtime, _) = memory::runtime(None)?;
    Ok(Arc::new(move |config| {
        let state = ballista_core::utils::default_session_builder(config)?;
        let id = state.session_id().to_string();
        let state = datafusion::execution::SessionStateBuilder::new_from_existing(state).with_session_id(id);
        Ok(state.with_runtime_env(Arc::clone(&runtime)).build())
    }))
}

/// The options for starting an executor.
pub struct ExecutorOptions {
    /// The scheduler's address, as `HOST:PORT`.
    pub scheduler: String,
    /// The address from which results are fetched. Port 0 takes a free port.
    pub address: SocketAddrV4,
    /// How many tasks run at once.
    pub threads: usize,
    /// The memory in bytes that the tasks share. The default is a safe fraction of the machine's or container's memory.
    pub memory_limit: Option<usize>,
}

/// Runs an executor until Ctrl-C or a signal to terminate. Results wait in a private temporary folder. `working` is
/// called with the bound address once the scheduler has answered.
pub async fn run_executor(
    options: ExecutorOptions,
    key: &ClusterKey,
    working: impl FnOnce(SocketAddrV4),
) -> Result<()> {
    let ExecutorOptions { scheduler, address, threads, memory_limit } = options;
    let (link, start) = (SchedulerLink::new(&scheduler, Some(key.clone()))?, Instant::now());
    let (mut server, connections, address) = listen(address, key).await?;
    let mut scheduler = loop {
        match link.connect().await {
            Err(_) if start.elapsed() < MAX_WAIT_FOR_SCHEDULER => tokio::time::sleep(Duration::from_millis(200)).await,
            connected => break connected?,
        }
    };
    let (folder, (runtime, _)) = (private_folder("outliers-executor-")?, memory::runtime(memory_limit)?);
    let work_dir = folder.path().display().to_string();
    // There is no port for the scheduler's own calls, so nothing is sent without TLS.
    let about = Arc::new(ExecutorProcessConfig {
        external_host: Some(address.ip().to_string()),
        port: address.port(),
        grpc_port: 0,
        ..ExecutorProcessConfig::default()
    });
    let executor = Arc::new(Executor::with_default_execution_engine(
        structure_executor_metadata(&about, threads as u32),
        &work_dir,
        Arc::new(move |_| Ok(Arc::clone(&runtime))),
        // Executors fetch shuffled rows from each other.
        Arc::new(move || link.configured(config()).with_extension(Arc::new(ExecutorThreads(threads)))),
        Arc::default(),
        Arc::new(LoggingMetricsCollector::default()),
        threads,
    ));
    let results = BallistaFlightService::new(work_dir).with_pipelined_registry(executor.pipelined_registry().clone());
    let most = MAX_MESSAGE_BYTES as usize;
    let results = FlightServiceServer::new(results).max_decoding_message_size(most).max_encoding_message_size(most);
    let codec: BallistaCodec = BallistaCodec::new(Arc::new(BallistaLogicalExtensionCodec::default()), codec());
    working(address);
    tokio::select! {
        ended = server.add_service(results).serve_with_incoming(connections) => ended.map_err(stopped)?,
        ended = poll_loop(scheduler.clone(), executor, codec, None, None, ExecutorHealth::new()) => ended.map_err(stopped)?,
        _ = shutdown_signal() => {}
    }
    // A scheduler that does not hear of this finds out by the silence.
    let farewell = ExecutorStoppedParams { executor_id: about.executor_id.clone(), reason: "it was stopped".into() };
    drop(tokio::time::timeout(Duration::from_secs(1), scheduler.executor_stopped(farewell)).await);
    Ok(())
}
