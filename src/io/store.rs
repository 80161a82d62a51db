//! The local file system, with column chunks read by the thread that decodes them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::path::Path;
use datafusion::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use futures::stream::BoxStream;

use crate::common::helpers::locked;
use crate::exec::checked_scan::OWN_STORE;

/// A local object store that reads on the calling thread. The default store zeroes each buffer, and fills it on another
/// thread that competes for the same cores, although a scan has nothing else to do while it waits.
#[derive(Debug, Default)]
pub(crate) struct DirectFiles {
    files: LocalFileSystem,
    /// The chunks that are in use, so that the threads that share a row group read and hold it only once.
    chunks: Mutex<HashMap<Place, Weak<Chunk>>>,
    limit: RowGroupLimit,
}

/// The memory limit, if the user gave one. A scan holds the columns that it reads of a row group, as they are stored.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowGroupLimit(pub Option<usize>);

impl RowGroupLimit {
    /// Fails if a scan must not hold this many bytes.
    pub(crate) fn check(self, bytes: u64) -> io::Result<()> {
        const MAX_BYTES_BEYOND_LIMIT: u64 = 192 << 20;
        if self.0.is_some_and(|limit| bytes.saturating_sub(MAX_BYTES_BEYOND_LIMIT) > limit as u64) {
            return Err(io::Error::other(format!(
                "one row group has {} of these columns, which is more than the memory limit. Raise the limit, or write \
                 the file with smaller row groups",
                datafusion::common::human_readable_size(bytes as usize)
            )));
        }
        Ok(())
    }
}

/// A byte range of a file, with the modification time and size that identify the file's version.
type Place = (Path, SystemTime, u64, Range<u64>);

/// The bytes of a column chunk, or `None` until a thread has read them.
type Chunk = Mutex<Option<Bytes>>;

struct InMemory {
    bytes: Bytes,
    _chunk: Arc<Chunk>,
}

impl AsRef<[u8]> for InMemory {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl DirectFiles {
    pub(crate) fn new(memory_limit: Option<usize>) -> Self {
        Self { limit: RowGroupLimit(memory_limit), ..Self::default() }
    }

    fn read_ranges(&self, mut file: &File, location: &Path, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
        let about = file.metadata()?;
        let bytes: u64 = ranges.iter().map(|range| range.end.min(about.len()).saturating_sub(range.start)).sum();
        self.limit.check(bytes)?;
        let mut chunks = Vec::new();
        {
            let mut known = locked(&self.chunks);
            known.retain(|_, chunk| chunk.strong_count() > 0);
            for range in ranges {
                let known = known.entry((location.clone(), about.modified()?, about.len(), range.clone())).or_default();
                let chunk = known.upgrade().unwrap_or_default();
                *known = Arc::downgrade(&chunk);
                chunks.push((chunk, range));
            }
        }
        let mut fill = |chunk: &mut Option<Bytes>, range: &Range<u64>| {
            if chunk.is_none() {
                let length = range.end.min(about.len()).saturating_sub(range.start);
                let mut bytes = Vec::with_capacity(length as usize);
                file.seek(SeekFrom::Start(range.start))?;
                file.take(length).read_to_end(&mut bytes)?;
                *chunk = Some(bytes.into());
            }
            io::Result::Ok(chunk.clone().unwrap_or_default())
        };
        // Read the chunks that no other thread has locked first.
        for (chunk, range) in &chunks {
            chunk.try_lock().ok().map(|mut chunk| fill(&mut chunk, range)).transpose()?;
        }
        let held = |(chunk, range): (Arc<Chunk>, _)| {
            let bytes = fill(&mut locked(&chunk), range)?;
            Ok(Bytes::from_owner(InMemory { bytes, _chunk: chunk }))
        };
        chunks.into_iter().map(held).collect()
    }
}

impl fmt::Display for DirectFiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.files.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for DirectFiles {
    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let path = self.files.path_to_filesystem(location)?;
        File::open(&path)
            .and_then(|file| self.read_ranges(&file, location, ranges))
            .map_err(|error| Error::Generic { store: OWN_STORE, source: error.into() })
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.files.get_opts(location, options).await
    }

    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.files.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(location, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, options).await
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(locations)
    }
}
