//! Builds the client of a bucket from the usual environment variables.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::SpawnedReqwestConnector;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};

use super::network;
use super::url::Service;

/// A request may take any time, since objects can be of any size, but a server may not be silent for longer than this.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_RETRIES: usize = 8;
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// Without keys, the library asks the cloud's metadata service, which does not answer outside that cloud.
const MAX_WAIT_FOR_CREDENTIALS: Duration = Duration::from_secs(3);

/// A client, and whether it sends no credentials although its service takes some.
pub(super) struct Connection {
    pub store: Arc<dyn ObjectStore>,
    pub is_anonymous: bool,
}

/// Connects to `scheme://host`. If no credentials can be found, requests are unsigned, which public buckets accept.
pub(super) fn connect(scheme: &str, host: &str) -> Result<Connection> {
    let (url, network) = (format!("{scheme}://{host}"), network::handle()?);
    // Plain HTTP is used only where the URL or the user's endpoint asks for it.
    let options =
        ClientOptions::new().with_allow_http(scheme != "https").with_timeout_disabled().with_read_timeout(MAX_SILENCE);
    let backoff = BackoffConfig { max_backoff: MAX_PAUSE, ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: MAX_RETRIES, ..RetryConfig::default() };
    // The four builders have the same methods, but no trait in common.
    macro_rules! configured {
        ($builder:expr) => {
            $builder
                .with_url(&url)
                .with_client_options(options)
                .with_retry(retry)
                .with_http_connector(SpawnedReqwestConnector::new(network.clone()))
        };
    }
    macro_rules! signed_if_possible {
        ($builder:expr, $skips_signature:literal) => {{
            let builder = configured!($builder);
            let signed = builder.clone().build()?;
            let is_asked_for = std::env::var($skips_signature).is_ok_and(|value| value.eq_ignore_ascii_case("true"));
            let is_anonymous = is_asked_for || !succeeds_soon(signed.credentials().get_credential())?;
            let store = if is_anonymous { builder.with_skip_signature(true).build()? } else { signed };
            Connection { store: Arc::new(store), is_anonymous }
        }};
    }
    Ok(match Service::of_scheme(scheme)? {
        Service::S3 => signed_if_possible!(AmazonS3Builder::from_env(), "AWS_SKIP_SIGNATURE"),
        Service::Google => {
            // The library's error repeats a path that it cannot open, and a key is easily given in place of its path.
            let connect = || Ok(signed_if_possible!(GoogleCloudStorageBuilder::from_env(), "GOOGLE_SKIP_SIGNATURE"));
            connect().map_err(|_: DataFusionError| {
                exec_datafusion_err!("the credentials in the GOOGLE_ environment variables cannot be read")
            })?
        }
        Service::Azure => signed_if_possible!(MicrosoftAzureBuilder::from_env(), "AZURE_SKIP_SIGNATURE"),
        Service::Web => Connection { store: Arc::new(configured!(HttpBuilder::new()).build()?), is_anonymous: false },
    })
}

fn succeeds_soon<T>(request: impl Future<Output = object_store::Result<T>> + Send) -> Result<bool> {
    network::wait(async { Ok(matches!(tokio::time::timeout(MAX_WAIT_FOR_CREDENTIALS, request).await, Ok(Ok(_)))) })
}
