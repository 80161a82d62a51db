//! The way to a scheduler, for clients and executors.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::GetJobStatusParams;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::prelude::SessionConfig;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request};

use super::key::ClusterKey;

pub(super) const MAX_MESSAGE_BYTES: u32 = 1 << 29;
/// The header of a request that the scheduler refuses while it has no executor. Ballista has no call that tells this.
pub(super) const NEEDS_EXECUTOR: &str = "outliers-needs-executor";
const MAX_WAIT_FOR_ANSWER: Duration = Duration::from_secs(10);

/// A scheduler's address as `HOST:PORT`, and the key of its cluster if it uses TLS.
#[derive(Clone, Debug)]
pub(crate) struct SchedulerLink {
    pub address: String,
    key: Option<ClusterKey>,
}

pub(super) fn host_and_port(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':').filter(|(host, _)| !host.contains('/'))?;
    Some((host, port.parse().ok()?))
}

impl SchedulerLink {
    pub(super) fn new(address: &str, key: Option<ClusterKey>) -> Result<Self> {
        if host_and_port(address).is_none() {
            return plan_err!("give the scheduler as HOST:PORT, not as {address}");
        }
        Ok(Self { address: address.into(), key })
    }

    fn url(&self) -> String {
        format!("{}://{}", if self.key.is_some() { "https" } else { "http" }, self.address)
    }

    /// Makes Ballista's client use the key, for the scheduler and for the executors that it fetches results from.
    pub(super) fn configured(&self, config: SessionConfig) -> SessionConfig {
        let Some(tls) = self.key.as_ref().map(ClusterKey::for_client) else { return config };
        let with_key = move |endpoint: Endpoint| Ok(endpoint.tls_config(tls.clone())?);
        config.with_ballista_use_tls(true).with_ballista_override_create_grpc_client_endpoint(Arc::new(with_key))
    }

    pub(super) async fn connect(&self) -> Result<SchedulerGrpcClient<Channel>> {
        let connect = async {
            // These endpoints send pings, which notice a machine that is gone.
            let mut endpoint = create_grpc_client_endpoint(self.url(), Some(&GrpcClientConfig::default()))?;
            endpoint = endpoint.connect_timeout(MAX_WAIT_FOR_ANSWER);
            if let Some(key) = &self.key {
                endpoint = endpoint.tls_config(key.for_client())?;
            }
            endpoint.connect().await
        };
        let channel = connect.await.map_err(|error| {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source()).last();
            match cause.map(ToString::to_string).unwrap_or_default() {
                cause if cause.contains("certificate") => exec_datafusion_err!(
                    "the scheduler at {} has another key. Copy its key file to this machine",
                    self.address
                ),
                cause => exec_datafusion_err!("the scheduler at {} cannot be reached: {cause}", self.address),
            }
        })?;
        let most = MAX_MESSAGE_BYTES as usize;
        Ok(SchedulerGrpcClient::new(channel).max_decoding_message_size(most).max_encoding_message_size(most))
    }

    /// Returns whether the scheduler has an executor. Fails if it does not answer.
    pub(super) async fn has_executor(&self) -> Result<bool> {
        let mut request = Request::new(GetJobStatusParams::default());
        request.metadata_mut().insert(NEEDS_EXECUTOR, 1.into());
        let answer = tokio::time::timeout(MAX_WAIT_FOR_ANSWER, self.connect().await?.get_job_status(request)).await;
        match answer.map(|answer| answer.err().map(|status| status.code())) {
            Ok(Some(Code::FailedPrecondition)) => Ok(false),
            Ok(None | Some(Code::NotFound)) => Ok(true),
            _ => exec_err!("the scheduler at {} does not answer, or does not let this client in", self.address),
        }
    }
}
