//! Replaces the objects of a folder in S3, which has no way to do that in one step.
//!
//! All new objects are uploaded first, but not committed, so a failure until then changes nothing. While they are then
//! committed and the old ones deleted, a marker keeps this program's readers and other writers out.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Key;
use object_store::{Error, ObjectMeta, ObjectStoreExt, PutMode, PutPayload};

use super::compatible::check_compatible;
use super::replace::{Contents, Mode, merge};
use super::target::Target;
use super::upload::{PARTS_AT_ONCE, Upload};
use crate::common::message::message;
use crate::io::read::listing::FileEntry;
use crate::io::read::object_listing::{INCOMPLETE, objects_under};
use crate::io::remote::bucket::Bucket;
use crate::io::remote::url::ObjectUrl;

/// A folder in a bucket, and its objects by their paths within it.
pub(super) struct RemoteFolder {
    url: ObjectUrl,
    bucket: Arc<Bucket>,
    objects: HashMap<PathBuf, ObjectMeta>,
}

/// Uploads that are aborted together unless they are committed.
struct Uploads(Vec<Upload>);

impl Drop for Uploads {
    fn drop(&mut self) {
        Upload::abort_all(self.0.iter_mut());
    }
}

impl RemoteFolder {
    /// Lists the folder. Fails if a write in this mode may not change it.
    pub(super) async fn open(url: &ObjectUrl, bucket: &Arc<Bucket>, mode: Mode) -> Result<Self> {
        let folder = Self { url: url.clone(), bucket: Arc::clone(bucket), objects: list(url, bucket).await? };
        // A reader would take such an object for the table.
        if !url.key.is_root() && bucket.client.head(&url.key).await.is_ok() {
            return exec_err!("it is a file, not a folder");
        }
        if folder.markers().next().is_some() && mode != Mode::ReplaceAll {
            return exec_err!("another write to it is under way or was interrupted. Wait, or use mode 'replace_all'");
        }
        folder.contents()?;
        Ok(folder)
    }

    /// Returns the markers of unfinished writes to this folder, or to one within it.
    fn markers(&self) -> impl Iterator<Item = &PathBuf> {
        self.objects.keys().filter(|path| path.ends_with(INCOMPLETE))
    }

    fn is_incomplete(&self) -> bool {
        self.objects.contains_key(Path::new(INCOMPLETE))
    }

    fn contents(&self) -> Result<Contents> {
        Ok(Contents::of_files(self.url.key.as_ref().as_ref(), self.objects.keys().cloned())?)
    }

    fn key_of(&self, path: &Path) -> Result<Key> {
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        Ok(Key::parse(format!("{}/{}", self.url.key, parts.join("/"))).map_err(Error::from)?)
    }

    /// Puts the files of the local folder `staged` in place. Returns a summary, unless the folder had no data before.
    pub(super) async fn publish(self, staged: &Path, target: &Target, context: &TaskContext) -> Result<Option<String>> {
        let old = self.contents()?;
        let merged = merge(staged, &old, target.mode)?;
        let entry = |path: &PathBuf| FileEntry::of_object(&self.url, &self.bucket, &self.objects[path], &self.url.key);
        check_compatible(merged.kept.iter().map(entry).collect::<Result<_>>()?, staged, target, context).await?;

        let new: Vec<PathBuf> = Contents::of(staged)?.data_files().cloned().collect();
        let (folder, at_once) = (&self, PARTS_AT_ONCE.div_ceil(new.len().max(1)));
        let send = |path: PathBuf| async move {
            Upload::send(&folder.bucket, &folder.key_of(&path)?, &staged.join(path), at_once).await
        };
        let (mut uploads, mut sent) =
            (Uploads(Vec::new()), stream::iter(new.clone()).map(send).buffer_unordered(PARTS_AT_ONCE));
        while let Some(upload) = sent.try_next().await? {
            uploads.0.push(upload);
        }
        let staying: HashSet<&PathBuf> = new.iter().chain(&merged.kept).collect();
        let outdated = old.data_files().filter(|path| !staying.contains(path));
        let outdated = Vec::from_iter(outdated.chain(self.markers().filter(|path| *path != INCOMPLETE)));
        let outdated = outdated.into_iter().map(|path| self.key_of(path)).collect::<Result<_>>()?;

        self.mark_incomplete().await?;
        self.commit(&mut uploads, outdated).await.map_err(|error| {
            exec_datafusion_err!(
                "{}. The folder may be partly replaced, and is marked by {INCOMPLETE} until it is written again with \
                 mode 'replace_all'",
                message(&error)
            )
        })?;
        Ok(merged.summary)
    }

    /// Puts the marker, and fails if another write has done so or has changed the folder since it was listed.
    async fn mark_incomplete(&self) -> Result<()> {
        let (marker, client) = (self.key_of(INCOMPLETE.as_ref())?, &self.bucket.client);
        let overtaken =
            || exec_err!("another write changed it meanwhile, so nothing was written. Run the statement again");
        let mode = if self.is_incomplete() { PutMode::Overwrite } else { PutMode::Create };
        match client.put_opts(&marker, PutPayload::new(), mode.into()).await {
            Err(Error::AlreadyExists { .. }) => return overtaken(),
            put => put.map_err(|error| self.bucket.failure(&error))?,
        };
        let is_same = list(&self.url, &self.bucket).await.map(|now| {
            let is_known = |(path, object): (&PathBuf, _)| path == INCOMPLETE || self.objects.get(path) == Some(object);
            now.iter().all(is_known) && self.objects.keys().all(|path| now.contains_key(path))
        });
        if !matches!(is_same, Ok(true)) && !self.is_incomplete() {
            client.delete(&marker).await.map_err(|error| self.bucket.failure(&error))?;
        }
        if is_same? { Ok(()) } else { overtaken() }
    }

    async fn commit(&self, uploads: &mut Uploads, outdated: Vec<Key>) -> Result<()> {
        let (client, failure) = (&self.bucket.client, |error| self.bucket.failure(&error));
        let commits: Vec<_> = uploads.0.iter_mut().map(Upload::commit).collect();
        stream::iter(commits).buffer_unordered(4 * PARTS_AT_ONCE).try_collect::<()>().await?;
        client.delete_stream(stream::iter(outdated).map(Ok).boxed()).try_collect::<Vec<_>>().await.map_err(failure)?;
        client.delete(&self.key_of(INCOMPLETE.as_ref())?).await.map_err(failure)
    }
}

async fn list(url: &ObjectUrl, bucket: &Bucket) -> Result<HashMap<PathBuf, ObjectMeta>> {
    let within = |object: ObjectMeta| {
        Some((Path::new(object.location.as_ref()).strip_prefix(url.key.as_ref()).ok()?.to_path_buf(), object))
    };
    Ok(objects_under(bucket, &url.key).await?.into_iter().filter_map(within).collect())
}
