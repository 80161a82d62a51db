//! The objects that a URL stands for, chosen by the same rules as the files of a local path.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use futures::TryStreamExt;
use futures::future::try_join_all;
use object_store::path::Path as Key;
use object_store::{Error, ObjectMeta, ObjectStoreExt};

use super::listing::{
    FileEntry, GLOB_OPTIONS, TABLE_FORMAT_FOLDERS, is_data_file, is_hidden, is_wanted_match, kind_of_all, kind_of_one,
    refuse_table_format, sort_by_name,
};
use crate::io::file_format::{FileKind, is_pattern};
use crate::io::remote::bucket::Bucket;
use crate::io::remote::url::{ObjectUrl, Service};

/// The object that lies in a folder while a write replaces its objects, one after another.
pub(crate) const INCOMPLETE: &str = "_outliers_incomplete";

/// Returns the objects in the order of their names, and their format.
pub(crate) async fn list(
    url: &ObjectUrl,
    bucket: &Arc<Bucket>,
    wanted: Option<FileKind>,
) -> Result<(Vec<FileEntry>, FileKind)> {
    let path = Path::new(url.key.as_ref());
    if let Some(object) = single(url, bucket).await? {
        return Ok((vec![FileEntry::of_object(url, bucket, &object, &object.location)?], kind_of_one(path, wanted)?));
    }
    let root: Key = url.key.parts().take_while(|part| !is_pattern(part.as_ref().as_ref())).collect();
    let objects = objects_under(bucket, &root).await?;
    let by_path: HashMap<&Path, &ObjectMeta> =
        objects.iter().map(|object| (Path::new(object.location.as_ref()), object)).collect();
    let pattern = is_pattern(path).then(|| glob::Pattern::new(url.key.as_ref())).transpose();
    let pattern = pattern.map_err(|error| exec_datafusion_err!("{error}"))?;
    let mut found: Vec<PathBuf> = Vec::new();
    for &object in by_path.keys() {
        if is_chosen(object, path, pattern.as_ref(), wanted)? {
            found.push(object.into());
        }
    }
    sort_by_name(&mut found);
    let folders: HashSet<&Path> = found.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let name_of = |folder: &Path| url.name_of(&Key::ROOT).join(folder);
    for object in objects.iter().chain(&table_logs_above(bucket, &root).await?) {
        let object = Path::new(object.location.as_ref());
        for folder in object.ancestors().filter(|folder| folders.contains(folder)) {
            let inner = object.strip_prefix(folder).unwrap_or(object);
            refuse_table_format(&name_of(folder), inner)?;
            if inner == INCOMPLETE {
                return exec_err!(
                    "a write to {} is under way or was interrupted, so its rows may be partly old and partly new. \
                     Wait, or write it again with mode 'replace_all'",
                    name_of(folder).display()
                );
            }
        }
    }
    let entry = |path: &PathBuf| FileEntry::of_object(url, bucket, by_path[path.as_path()], &root);
    let files: Vec<FileEntry> = found.iter().map(entry).collect::<Result<_>>()?;
    let kind = kind_of_all(files.iter().map(|file| file.name.as_path()), &url.name_of(&root), wanted)?;
    Ok((files, kind))
}

/// Returns the object with exactly this key, if there is one.
async fn single(url: &ObjectUrl, bucket: &Bucket) -> Result<Option<ObjectMeta>> {
    let can_list = url.service != Service::Web;
    if can_list && url.key.is_root() {
        return Ok(None);
    }
    match bucket.client.head(&url.key).await {
        Ok(object) => Ok(Some(object)),
        // A listing may be allowed where this is not, and if it is not, its error says why.
        Err(Error::NotFound { .. } | Error::PermissionDenied { .. }) if can_list => Ok(None),
        Err(error) => Err(bucket.failure(&error)),
    }
}

/// Lists all objects below a prefix, without the empty ones that some programs make to stand for folders.
pub(crate) async fn objects_under(bucket: &Bucket, prefix: &Key) -> Result<Vec<ObjectMeta>> {
    let objects = bucket.client.list(Some(prefix)).try_collect::<Vec<_>>().await;
    let mut objects = objects.map_err(|error| bucket.failure(&error))?;
    let parents = objects.iter().flat_map(|object| std::iter::successors(object.location.parent(), Key::parent));
    let folders: HashSet<Key> = parents.chain([prefix.clone()]).collect();
    objects.retain(|object| object.size > 0 || !folders.contains(&object.location));
    Ok(objects)
}

/// Returns whether the folder or pattern at `path` stands for an object.
fn is_chosen(object: &Path, path: &Path, pattern: Option<&glob::Pattern>, wanted: Option<FileKind>) -> Result<bool> {
    let is_match = |own: &Path| own == path || pattern.is_some_and(|all| all.matches_path_with(own, GLOB_OPTIONS));
    let Some(matched) = object.ancestors().find(|own| is_match(own)) else { return Ok(false) };
    let is_spelled_out = |own: &Path| own.file_name().is_some_and(|name| path.iter().any(|part| part == name));
    if object.ancestors().skip(1).any(|folder| is_hidden(folder) && !is_spelled_out(folder)) {
        return Ok(false);
    }
    if matched == object {
        Ok(is_wanted_match(object, wanted))
    } else {
        Ok(!is_hidden(object) && is_data_file(object, wanted)?)
    }
}

/// Lists the logs of table formats in the folders above `root`, as far as the credentials allow.
async fn table_logs_above(bucket: &Bucket, root: &Key) -> Result<Vec<ObjectMeta>> {
    let folders = std::iter::successors(root.parent(), Key::parent);
    let logs = folders.flat_map(|folder| TABLE_FORMAT_FOLDERS.map(|name| folder.clone().join(name)));
    let list = |log: Key| async move {
        match bucket.client.list_with_delimiter(Some(&log)).await {
            Ok(listed) => Ok(listed.objects),
            Err(error) if error.to_string().contains("403 Forbidden") => Ok(Vec::new()),
            Err(error) => Err(bucket.failure(&error)),
        }
    };
    Ok(try_join_all(logs.map(list)).await?.concat())
}
