//! One version of an object, for readers that block.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::common::Result;
use datafusion_outliers_kernels::cancel::CancellationToken;
use futures::TryStreamExt;
use object_store::ObjectMeta;

use super::bucket::{Bucket, with_version};
use super::network::wait;
use crate::common::message::message;

/// A reader fetches up to the next multiple of this, so that a column's pages do not take a request each.
const READ_AHEAD: u64 = 1 << 20;

/// An object as it was when it was listed.
#[derive(Clone, Debug)]
pub(crate) struct RemoteFile {
    pub bucket: Arc<Bucket>,
    /// The description for a scan, whose location includes the version.
    pub meta: ObjectMeta,
}

impl PartialEq for RemoteFile {
    fn eq(&self, other: &Self) -> bool {
        self.meta.location == other.meta.location
    }
}

impl RemoteFile {
    pub(crate) fn new(bucket: &Arc<Bucket>, listed: &ObjectMeta) -> Result<Self> {
        Ok(Self { bucket: Arc::clone(bucket), meta: with_version(listed)? })
    }

    pub(crate) fn range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let bytes =
            async { self.bucket.range(&self.meta.location, range).await.map_err(|error| self.bucket.failure(&error)) };
        wait(bytes).map_err(|error| io::Error::other(message(&error)))
    }

    pub(crate) fn reader_at(&self, start: u64) -> impl Read + use<> {
        Reader { file: self.clone(), next: start, buffer: Bytes::new() }
    }

    pub(crate) async fn download(&self, out: &mut (impl Write + Send), cancellation: &CancellationToken) -> Result<()> {
        let mut chunks = self.bucket.stream(&self.meta.location).await?;
        while let Some(chunk) = chunks.try_next().await? {
            cancellation.check()?;
            out.write_all(&chunk)?;
        }
        Ok(())
    }
}

struct Reader {
    file: RemoteFile,
    /// The position of the first byte after the buffer.
    next: u64,
    buffer: Bytes,
}

impl Read for Reader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() && self.next < self.file.meta.size {
            let end = (self.next + 1).next_multiple_of(READ_AHEAD).min(self.file.meta.size);
            (self.buffer, self.next) = (self.file.range(self.next..end)?, end);
        }
        (&mut self.buffer).reader().read(out)
    }
}
