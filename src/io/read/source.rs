//! A path or URL with the options by which it is read.

use std::path::{Path, PathBuf};

use datafusion::common::Result;
use futures::TryFutureExt;
use object_store::{GetResult, ObjectStoreExt};

use super::listing::{self, FileEntry};
use super::object_listing;
use super::options::ReadOptions;
use super::reader::cannot_read;
use crate::io::file_format::{FileKind, STANDARD_INPUT, in_home};
use crate::io::remote::stores::Stores;
use crate::io::remote::url::ObjectUrl;

/// A path or URL together with its read options.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub path: PathBuf,
    pub options: ReadOptions,
}

impl Source {
    /// Fails for a URL that cannot be read, before any message can repeat a password in it.
    pub(crate) fn at(path: impl AsRef<Path>) -> Result<Self> {
        ObjectUrl::parse(path.as_ref())?;
        Ok(Self { path: in_home(path.as_ref()), options: ReadOptions::default() })
    }

    /// Whether it can be read only once.
    pub(crate) fn is_pipe(&self) -> bool {
        self.path == Path::new(STANDARD_INPUT)
            || self.path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir())
    }

    /// Whether it is a local file, folder or pattern, which can be listed without waiting.
    pub(crate) fn is_on_disk(&self) -> bool {
        !self.is_pipe() && matches!(ObjectUrl::parse(&self.path), Ok(None))
    }

    /// Returns the files in the order of their names, and their format.
    pub(crate) async fn list(&self, stores: &Stores) -> Result<(Vec<FileEntry>, FileKind)> {
        match ObjectUrl::parse(&self.path)? {
            Some(url) => object_listing::list(&url, &stores.bucket_of(&url)?, self.options.kind).await,
            None => listing::list(&self.path, self.options.kind),
        }
    }
}

pub(crate) async fn read_bytes(path: &Path, stores: &Stores) -> Result<Vec<u8>> {
    let url = ObjectUrl::parse(path)?;
    let read = async {
        let Some(url) = url else { return Ok(std::fs::read(in_home(path))?) };
        let bucket = stores.bucket_of(&url)?;
        let bytes = bucket.client.get(&url.key).and_then(GetResult::bytes).await;
        bytes.map(Vec::from).map_err(|error| bucket.failure(&error))
    };
    read.await.map_err(|error| cannot_read(path, &error))
}
