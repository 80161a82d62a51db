//! One bucket or web server, whose objects are read only in the version that was listed.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use object_store::path::Path as Key;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, coalesce_ranges,
};
use twox_hash::XxHash3_64;

use super::cache::RangeCache;
use super::connect::Connection;
use super::error::{CHANGED, cause_of, store_error};
use crate::exec::checked_scan::VERSION_MARK;
use crate::io::store::RowGroupLimit;

/// Ranges that lie closer than this are one request. The library's megabyte would take in whole other columns.
const MAX_GAP: u64 = 32 << 10;

/// A bucket. As an `ObjectStore` it only reads, from the locations that [`with_version`] gives.
#[derive(Clone)]
pub(crate) struct Bucket {
    /// The URL by which a scan finds this bucket.
    pub url: ObjectStoreUrl,
    /// The library's client, for listing and writing. Pass its errors through [`Bucket::failure`].
    pub client: Arc<dyn ObjectStore>,
    is_anonymous: bool,
    cache: Arc<RangeCache>,
    limit: RowGroupLimit,
}

/// Appends an object's size and a hash of its version to its location.
pub(super) fn with_version(object: &ObjectMeta) -> Result<ObjectMeta> {
    let location = Key::parse(format!("{}{VERSION_MARK}{}", object.location, version_of(object)));
    Ok(ObjectMeta { location: location.map_err(Error::from)?, ..object.clone() })
}

fn version_of(object: &ObjectMeta) -> String {
    // Azure quotes a tag in a response, but not in a listing. A web server may have only a time.
    let time = || object.last_modified.timestamp().to_string();
    let tag = object.e_tag.as_ref().map_or_else(time, |tag| tag.trim_matches('"').into());
    format!("{}-{:x}", object.size, XxHash3_64::oneshot(tag.as_bytes()))
}

/// Splits a location into the object's key, its version and its size.
fn split_version(location: &Key) -> object_store::Result<(Key, String, u64)> {
    let parts = location.as_ref().rsplit_once(VERSION_MARK);
    let parts = parts.and_then(|(key, version)| Some((key, version, version.split_once('-')?.0.parse().ok()?)));
    let (key, version, size) = parts.ok_or_else(|| store_error("the location has no version"))?;
    Ok((Key::parse(key)?, version.into(), size))
}

impl Bucket {
    pub(super) fn new(
        url: ObjectStoreUrl,
        connection: Connection,
        cache: Arc<RangeCache>,
        limit: RowGroupLimit,
    ) -> Self {
        Self { url, client: connection.store, is_anonymous: connection.is_anonymous, cache, limit }
    }

    /// Turns an error of the client into a sentence without credentials.
    pub(crate) fn failure(&self, error: &Error) -> DataFusionError {
        exec_datafusion_err!("{}", cause_of(error, self.is_anonymous))
    }

    fn failed_read(&self, error: &Error) -> Error {
        let is_gone = matches!(error, Error::NotFound { .. });
        store_error(if is_gone { CHANGED.into() } else { cause_of(error, self.is_anonymous) })
    }

    /// Requests an object or a range of it. Fails if the response is of another version.
    async fn request(&self, location: &Key, range: Option<Range<u64>>) -> object_store::Result<GetResult> {
        let (key, version, _) = split_version(location)?;
        let is_current = |response: &GetResult| version_of(&response.meta) == version;
        let is_part = range.is_some();
        match self.client.get_opts(&key, GetOptions::new().with_range(range)).await {
            Ok(GetResult { meta, .. }) if is_part && meta.e_tag.is_none() && meta.last_modified.timestamp() == 0 => {
                Err(store_error("the server sends neither an ETag nor a time, so parts of two versions could be mixed"))
            }
            Ok(response) if is_current(&response) => Ok(response),
            Ok(_) => Err(store_error(CHANGED)),
            // The range lies beyond the end of an object that has become shorter.
            Err(error) if error.to_string().contains("416 Range Not Satisfiable") => Err(store_error(CHANGED)),
            Err(error) => Err(self.failed_read(&error)),
        }
    }

    /// Streams a whole object, without caching it.
    pub(super) async fn stream(&self, location: &Key) -> Result<BoxStream<'_, Result<Bytes>>> {
        let chunks = self.request(location, None).await.map_err(|error| self.failure(&error))?.into_stream();
        Ok(chunks.map(|chunk| chunk.map_err(|error| self.failure(&error))).boxed())
    }

    pub(super) async fn range(&self, location: &Key, range: Range<u64>) -> object_store::Result<Bytes> {
        if range.end > split_version(location)?.2 {
            return Err(store_error("it is damaged: a part of it lies beyond its end"));
        }
        let download = |piece: Range<u64>| {
            let (bucket, location, length) = (self.clone(), location.clone(), piece.end - piece.start);
            async move {
                let bytes = bucket.request(&location, Some(piece)).await?.bytes().await;
                let bytes = bytes.map_err(|error| bucket.failed_read(&error))?;
                if bytes.len() as u64 == length { Ok(bytes) } else { Err(store_error("the server sent too few bytes")) }
            }
            .boxed()
        };
        self.cache.get(&format!("{}{location}", self.url), range, download).await
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(f)
    }
}

fn only_reads<T>() -> object_store::Result<T> {
    Err(store_error("a scan can only read"))
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn get_ranges(&self, location: &Key, ranges: &[Range<u64>]) -> object_store::Result<Vec<Bytes>> {
        let bytes = ranges.iter().map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add);
        self.limit.check(bytes).map_err(|error| store_error(error.to_string()))?;
        coalesce_ranges(ranges, |range| self.range(location, range), MAX_GAP).await
    }

    async fn get_opts(&self, location: &Key, options: GetOptions) -> object_store::Result<GetResult> {
        let Some(range) = options.range else { return self.request(location, None).await };
        let size = split_version(location)?.2;
        let range = range.as_range(size).map_err(|error| store_error(format!("it is damaged: {error}")))?;
        let payload = GetResultPayload::Stream(stream::iter([Ok(self.range(location, range.clone()).await?)]).boxed());
        let meta = ObjectMeta {
            location: location.clone(),
            last_modified: Default::default(),
            size,
            e_tag: None,
            version: None,
        };
        Ok(GetResult { payload, meta, range, attributes: Default::default(), extensions: Default::default() })
    }

    async fn put_opts(&self, _: &Key, _: PutPayload, _: PutOptions) -> object_store::Result<PutResult> {
        only_reads()
    }

    async fn put_multipart_opts(
        &self,
        _: &Key,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        only_reads()
    }

    async fn copy_opts(&self, _: &Key, _: &Key, _: CopyOptions) -> object_store::Result<()> {
        only_reads()
    }

    async fn list_with_delimiter(&self, _: Option<&Key>) -> object_store::Result<ListResult> {
        only_reads()
    }

    fn list(&self, _: Option<&Key>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        stream::iter([only_reads()]).boxed()
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, object_store::Result<Key>>,
    ) -> BoxStream<'static, object_store::Result<Key>> {
        stream::iter([only_reads()]).boxed()
    }
}
