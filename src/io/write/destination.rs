//! The place where an output is completed, and the way from there to its target.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use tempfile::TempDir;

use super::atomic_output::AtomicOutput;
use super::compatible::check_compatible;
use super::remote_folder::RemoteFolder;
use super::replace::{self, Contents};
use super::target::Target;
use super::upload::{PARTS_AT_ONCE, Upload};
use crate::io::private::private_folder;
use crate::io::read::listing::FileEntry;
use crate::io::remote::bucket::Bucket;
use crate::io::remote::stores::Stores;
use crate::io::remote::url::{ObjectUrl, Service};

/// An output that is written to a local path first. It is removed if it is dropped before it is published.
pub(super) enum Destination {
    Local(AtomicOutput),
    Remote { url: ObjectUrl, bucket: Arc<Bucket>, folder: TempDir },
}

impl Destination {
    pub(super) fn new(target: &Path, is_folder: bool, stores: &Stores) -> Result<Self> {
        let Some(url) = ObjectUrl::parse(target)? else {
            return Ok(Self::Local(AtomicOutput::beside(target, is_folder)?));
        };
        if url.service != Service::S3 {
            return exec_err!("{}:// can only be read. Write to a path or to s3://", url.scheme);
        }
        let remote = Self::Remote { bucket: stores.bucket_of(&url)?, url, folder: private_folder("outliers-upload-")? };
        if is_folder {
            std::fs::create_dir(remote.path())?;
        }
        Ok(remote)
    }

    /// Returns the file or folder to write.
    pub(super) fn path(&self) -> PathBuf {
        match self {
            Self::Local(staged) => staged.path.clone(),
            Self::Remote { folder, .. } => folder.path().join("output"),
        }
    }

    /// Returns a path for a scratch file that is not published.
    pub(super) fn scratch(&self, number: usize) -> PathBuf {
        self.path().with_file_name(number.to_string())
    }

    /// Fails before any row is computed if a remote folder cannot be written.
    pub(super) async fn check_folder(&self, target: &Target) -> Result<()> {
        match self {
            Self::Local(_) => Ok(()),
            Self::Remote { url, bucket, .. } => RemoteFolder::open(url, bucket, target.mode).await.map(drop),
        }
    }

    pub(super) async fn publish_file(self) -> Result<()> {
        let path = self.path();
        match self {
            Self::Local(staged) => Ok(staged.sync().and_then(|()| staged.publish())?),
            Self::Remote { url, bucket, folder: _kept } => {
                Upload::send(&bucket, &url.key, &path, PARTS_AT_ONCE).await?.commit().await
            }
        }
    }

    /// Returns a summary of the changes, unless the folder had no data before.
    pub(super) async fn publish_folder(self, target: &Target, context: &TaskContext) -> Result<Option<String>> {
        let staged = match self {
            Self::Local(staged) => staged,
            Self::Remote { ref url, ref bucket, .. } => {
                return RemoteFolder::open(url, bucket, target.mode)
                    .await?
                    .publish(&self.path(), target, context)
                    .await;
            }
        };
        staged.sync()?;
        let _lock = staged.lock_target().await?;
        let old = Contents::of(&staged.target)?;
        let merged = replace::merge(&staged.path, &old, target.mode)?;
        let entry = |path: &PathBuf| {
            Ok(FileEntry { name: path.clone(), ..FileEntry::new(&staged.target.join(path), &staged.target)? })
        };
        check_compatible(merged.kept.iter().map(entry).collect::<Result<_>>()?, &staged.path, target, context).await?;
        replace::link_what_stays(&staged.path, &staged.target, &old, &merged)?;
        staged.publish()?;
        Ok(merged.summary)
    }
}
