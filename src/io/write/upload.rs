//! Uploads a file in such a way that nobody sees it until it is committed.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::Result;
use futures::stream::FuturesUnordered;
use futures::{TryFutureExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{MultipartUpload, ObjectStoreExt};

use crate::io::remote::bucket::Bucket;
use crate::io::remote::network;

/// S3 takes up to 10,000 parts, each but the last of at least 5 MiB.
const MAX_PARTS: u64 = 10_000;
const MIN_PART_BYTES: u64 = 8 << 20;
/// This many parts are in memory and on their way at once.
pub(super) const PARTS_AT_ONCE: usize = 8;
/// An upload is mostly aborted because the server is gone, so this must not wait for all retries.
const MAX_WAIT_FOR_ABORT: Duration = Duration::from_secs(2);

/// A multipart upload, which is aborted if it is dropped before it is committed.
pub(super) struct Upload {
    bucket: Arc<Bucket>,
    pending: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    /// Sends all bytes of a file, with at most `at_once` parts on their way.
    pub(super) async fn send(bucket: &Arc<Bucket>, key: &Key, path: &Path, at_once: usize) -> Result<Self> {
        let (file, failure) = (File::open(path)?, |error| bucket.failure(&error));
        let size = file.metadata()?.len();
        let part_bytes = size.div_ceil(MAX_PARTS).max(MIN_PART_BYTES);
        let mut upload = Self { bucket: Arc::clone(bucket), pending: None };
        let pending = upload.pending.insert(bucket.client.put_multipart(key).await.map_err(failure)?);
        let mut parts = FuturesUnordered::new();
        for _ in 0..size.div_ceil(part_bytes).max(1) {
            if parts.len() >= at_once {
                parts.try_next().await?;
            }
            let mut bytes = Vec::with_capacity(part_bytes.min(size) as usize);
            (&file).take(part_bytes).read_to_end(&mut bytes)?;
            parts.push(pending.put_part(bytes.into()).map_err(failure));
        }
        parts.try_collect::<()>().await?;
        Ok(upload)
    }

    /// Makes the object appear, whole and in one step.
    pub(super) async fn commit(&mut self) -> Result<()> {
        if let Some(pending) = &mut self.pending {
            pending.complete().await.map_err(|error| self.bucket.failure(&error))?;
        }
        self.pending = None;
        Ok(())
    }

    /// Aborts many uploads together. Dropping them would wait for each in turn.
    pub(super) fn abort_all<'a>(uploads: impl Iterator<Item = &'a mut Self>) {
        let pending: Vec<_> = uploads.filter_map(|upload| upload.pending.take()).collect();
        if pending.is_empty() {
            return;
        }
        let abort = async {
            // The first failure is taken to mean that the server is gone. Its lifecycle rules must then remove the parts.
            let all = futures::stream::iter(pending.into_iter().map(Ok));
            let one = |mut upload: Box<dyn MultipartUpload>| async move {
                tokio::time::timeout(MAX_WAIT_FOR_ABORT, upload.abort()).await.map(drop)
            };
            drop(all.try_for_each_concurrent(PARTS_AT_ONCE, one).await);
            Ok(())
        };
        drop(network::wait(abort));
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        Self::abort_all([self].into_iter());
    }
}
