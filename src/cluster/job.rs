//! Runs a plan as one Ballista job, and fetches the results of each of its partitions.
//!
//! Ballista's own `execute_physical_plan` gives one stream, which does not say where a partition ends.

use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::client::BallistaClient;
use ballista_core::config::{BALLISTA_EXECUTION_MODE, BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK};
use ballista_core::error::BallistaError;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::get_job_status_result::FlightProxy;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::{ExecuteQueryParams, KeyValuePair, PartitionLocation};
use ballista_core::utils::GrpcClientConfig;
use ballista_core::version::insert_version_header;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::client::Client;
use super::errors::PlainErrors;
use super::scheduler_link::{MAX_MESSAGE_BYTES, host_and_port};
use super::subqueries::encoded_with_values;
use crate::exec::checked_scan::{FileVersion, local_scan};
use crate::exec::physical::{Plan, UnaryExec};

/// A job that has succeeded. Its results wait on the executors.
#[derive(Debug)]
pub(super) struct Job {
    client: Client,
    results: Vec<PartitionLocation>,
    /// The `HOST:PORT` through which results are fetched, if the scheduler names one.
    proxy: Option<String>,
}

impl Job {
    pub(super) async fn run(plan: &Plan, client: &Client) -> Result<Arc<Self>> {
        match Self::submit(plan, client).await {
            Ok(job) => check_files(plan).map(|()| Arc::new(job)),
            Err(error) => Err(client.blamed(error).await),
        }
    }

    async fn submit(plan: &Plan, client: &Client) -> Result<Self> {
        let mut config = client.config();
        // The results of a pipelined job are not kept, and are fetched in another way.
        config.options_mut().set(BALLISTA_EXECUTION_MODE, "staged")?;
        // The partitions of one task would share their counters.
        config.options_mut().set(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, "1")?;
        // The scheduler optimises a stage that ends in a shuffle again, which must leave its partitions as they are.
        let config = config.with_repartition_file_scans(false).with_round_robin_repartition(false);
        let settings = config.options().entries().into_iter();
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(encoded_with_values(&UnaryExec::plan(PlainErrors, Arc::clone(plan)))?)),
            settings: settings.map(|entry| KeyValuePair { key: entry.key, value: entry.value }).collect(),
            session_id: client.context.session_id(),
            ..ExecuteQueryParams::default()
        });
        insert_version_header(request.metadata_mut());
        let lost = |status: tonic::Status| exec_datafusion_err!("{status:?}");
        let scheduler = client.scheduler.connect().await;
        let mut scheduler = scheduler.map_err(|error| lost(tonic::Status::from_error(error.into())))?;
        let mut updates = scheduler.execute_query_push(request).await.map_err(lost)?.into_inner();
        while let Some(update) = updates.message().await.map_err(lost)? {
            let proxy = match update.flight_proxy {
                Some(FlightProxy::External(address)) => Some(address),
                Some(FlightProxy::Local(true)) => Some(client.scheduler.address.clone()),
                Some(FlightProxy::Local(false)) | None => None,
            };
            match update.status.and_then(|job| job.status) {
                Some(Status::Successful(job)) => {
                    return Ok(Self { client: client.clone(), results: job.partition_location, proxy });
                }
                Some(Status::Failed(job)) => return exec_err!("{}", job.error),
                _ => {}
            }
        }
        Err(lost(tonic::Status::unavailable("the job's updates ended before the job")))
    }

    /// Streams the rows of one partition of the job's plan, in their order.
    pub(super) fn partition(self: &Arc<Self>, partition: usize) -> BoxStream<'static, Result<RecordBatch>> {
        // A result without a partition must not go unnoticed, so every partition takes it, and fails.
        let is_own = |result: &&PartitionLocation| {
            result.partition_id.as_ref().is_none_or(|id| id.partition_id as usize == partition)
        };
        let own = Vec::from_iter(self.results.iter().filter(is_own).map(|own| Arc::clone(self).fetch(own.clone())));
        let client = self.client.clone();
        let blamed = move |error| {
            let client = client.clone();
            async move { Err(client.blamed(error).await) }
        };
        stream::iter(own).then(|fetching| fetching).try_flatten().or_else(blamed).boxed()
    }

    async fn fetch(self: Arc<Self>, result: PartitionLocation) -> Result<SendableRecordBatchStream> {
        let layout = result.layout();
        let (Some(executor), Some(id)) = (result.executor_meta, result.partition_id) else {
            return exec_err!("the scheduler did not say where a result is");
        };
        let (host, port) = (executor.host.as_str(), executor.port as u16);
        let proxy = self.proxy.as_deref().and_then(host_and_port).unwrap_or((host, port));
        let config = self.client.config();
        let grpc = GrpcClientConfig::from(&config.ballista_config());
        let connecting = BallistaClient::try_new(
            proxy.0,
            proxy.1,
            MAX_MESSAGE_BYTES as usize,
            grpc.use_tls,
            config.ballista_override_create_grpc_client_endpoint(),
            grpc.io_retries_times,
            grpc.io_retry_wait_time_ms,
            // The default windows of HTTP/2 are small, so a partition that waits for its turn holds little memory.
            0,
            0,
        );
        let mut connection = connecting.await.map_err(|error| exec_datafusion_err!("{error:?}"))?;
        let (executor, id) = (&executor.id, id.into());
        let batches = connection.fetch_partition_proxied(executor, &id, result.file_id, layout, host, port, true).await;
        batches.map_err(BallistaError::into_datafusion)
    }
}

/// Fails if a file that the job has read was changed since the query was planned.
fn check_files(plan: &Plan) -> Result<()> {
    let files = local_scan(plan).into_iter().flat_map(|scan| &scan.file_groups).flat_map(|group| group.files());
    files.map(|file| FileVersion::of(&file.object_meta)).try_for_each(|version| version?.check())?;
    plan.children().into_iter().try_for_each(check_files)
}
