//! The files that a path, a folder or a pattern stands for.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use object_store::ObjectMeta;
use object_store::path::Path as Key;
use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use crate::exec::checked_scan::inode_of;
use crate::io::file_format::{EXTENSIONS, FileKind, NULL_KEY, is_pattern};
use crate::io::remote::bucket::Bucket;
use crate::io::remote::file::RemoteFile;
use crate::io::remote::url::ObjectUrl;

/// One file of a table, as it was when it was listed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FileEntry {
    /// The path from which the bytes are read.
    pub path: PathBuf,
    /// The name that messages use.
    pub name: PathBuf,
    pub size: u64,
    pub modified: SystemTime,
    pub inode: u64,
    /// The partition keys and values from folders such as `year=2024`.
    pub keys: Vec<(String, Option<String>)>,
    /// The object, if the file is not local. `path` then holds its bytes only once they are downloaded.
    pub remote: Option<RemoteFile>,
}

/// The options of patterns, in which `*` matches neither a `/` nor a leading dot.
pub(super) const GLOB_OPTIONS: glob::MatchOptions =
    glob::MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };
/// The folders in which Delta, Hudi and Iceberg keep their logs.
pub(super) const TABLE_FORMAT_FOLDERS: [&str; 3] = ["_delta_log", ".hoodie", "metadata"];

impl FileEntry {
    pub(crate) fn new(path: &Path, root: &Path) -> Result<Self> {
        let about = path.metadata()?;
        Ok(Self {
            path: path.canonicalize()?,
            name: path.into(),
            size: about.len(),
            modified: about.modified()?,
            inode: inode_of(&about),
            keys: keys_of(path, root),
            remote: None,
        })
    }

    pub(crate) fn of_object(url: &ObjectUrl, bucket: &Arc<Bucket>, object: &ObjectMeta, root: &Key) -> Result<Self> {
        let name = url.name_of(&object.location);
        Ok(Self {
            path: name.clone(),
            name,
            size: object.size,
            modified: object.last_modified.into(),
            inode: 0,
            keys: keys_of(object.location.as_ref().as_ref(), root.as_ref().as_ref()),
            remote: Some(RemoteFile::new(bucket, object)?),
        })
    }

    /// Describes the file for a scan. Its ETag starts with the inode, as those of the local object store do.
    pub(crate) fn object_meta(&self) -> Result<ObjectMeta> {
        if let Some(remote) = &self.remote {
            return Ok(remote.meta.clone());
        }
        Ok(ObjectMeta {
            location: Key::from_absolute_path(&self.path).map_err(object_store::Error::from)?,
            last_modified: self.modified.into(),
            size: self.size,
            e_tag: Some(format!("{:x}", self.inode)),
            version: None,
        })
    }

    /// Every read of a remote file checks its version, so only a local one can fail this.
    pub(crate) fn is_unchanged(&self) -> bool {
        let version = |now: std::fs::Metadata| Some((now.len(), now.modified().ok()?, inode_of(&now)));
        self.remote.is_some()
            || self.path.metadata().ok().and_then(version) == Some((self.size, self.modified, self.inode))
    }
}

fn keys_of(path: &Path, root: &Path) -> Vec<(String, Option<String>)> {
    let folders = path.strip_prefix(root).ok().and_then(Path::parent).into_iter().flatten();
    let decoded = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    pairs.map(|(key, value)| (decoded(key), (value != NULL_KEY).then(|| decoded(value)))).collect()
}

/// Returns the files in the order of their names, and their format.
pub(crate) fn list(path: &Path, wanted: Option<FileKind>) -> Result<(Vec<FileEntry>, FileKind)> {
    // A name with brackets is a pattern only if nothing has that very name.
    let root = path.ancestors().find(|path| path.exists() || !is_pattern(path)).unwrap_or(path);
    if root == path && !path.metadata()?.is_dir() {
        return Ok((vec![FileEntry::new(path, path)?], kind_of_one(path, wanted)?));
    }
    let mut found = Vec::new();
    if root == path {
        found = data_files(path, wanted)?;
    } else {
        let pattern =
            Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(path.strip_prefix(root).unwrap_or(path));
        for matched in glob::glob_with(&pattern.to_string_lossy(), GLOB_OPTIONS)
            .map_err(|error| exec_datafusion_err!("{error}"))?
        {
            let matched = matched.map_err(|error| exec_datafusion_err!("{error}"))?;
            // What the pattern spells out is wanted, even if it is hidden.
            let is_spelled_out = |name: &std::ffi::OsStr| path.iter().any(|part| part == name);
            let mut folders = matched.ancestors().take_while(|&own| own != root).filter(|own| own.is_dir());
            if folders.any(|folder| is_hidden(folder) && !folder.file_name().is_some_and(is_spelled_out)) {
                continue;
            }
            if matched.is_dir() {
                found.extend(data_files(&matched, wanted)?);
            } else if is_wanted_match(&matched, wanted) {
                found.push(matched);
            }
        }
    }
    sort_by_name(&mut found);
    refuse_table_formats(&found)?;
    let kind = kind_of_all(found.iter().map(PathBuf::as_path), root, wanted)?;
    Ok((found.iter().map(|file| FileEntry::new(file, root)).collect::<Result<_>>()?, kind))
}

pub(super) fn sort_by_name(files: &mut Vec<PathBuf>) {
    files.sort_by_cached_key(|path| (with_numbers(&path.to_string_lossy()), path.clone()));
    files.dedup();
}

/// Returns the format of a file that was named by itself.
pub(super) fn kind_of_one(path: &Path, wanted: Option<FileKind>) -> Result<FileKind> {
    let is_text =
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("txt") || end.eq_ignore_ascii_case("dat"));
    let kind = wanted.or(FileKind::of(path)).or(is_text.then_some(FileKind::Csv));
    kind.ok_or_else(|| exec_datafusion_err!("its name ends in none of {EXTENSIONS}. Use read_csv or read_parquet"))
}

/// Returns the one format of the files that were found under `root`.
pub(super) fn kind_of_all<'a>(
    mut files: impl Iterator<Item = &'a Path>,
    root: &Path,
    wanted: Option<FileKind>,
) -> Result<FileKind> {
    let Some(first) = files.next() else {
        return exec_err!("no file is there whose name ends in {EXTENSIONS}");
    };
    let kind = kind_of_one(first, wanted)?;
    match files.find(|path| wanted.is_none() && FileKind::of(path).map(FileKind::family) != Some(kind.family())) {
        Some(other) => exec_err!(
            "{} and {} differ in format. Choose one, as in '{}'",
            first.display(),
            other.display(),
            root.join(format!("**/*.{}", kind.extension())).display()
        ),
        None => Ok(kind),
    }
}

fn refuse_table_formats(files: &[PathBuf]) -> Result<()> {
    let parents: HashSet<&Path> = files.iter().filter_map(|file| file.parent()).collect();
    let parents = parents.into_iter().map(|parent| Path::new(".").join(parent).canonicalize());
    let parents = parents.collect::<Result<Vec<_>, _>>()?;
    for folder in parents.iter().flat_map(|parent| parent.ancestors()).collect::<BTreeSet<_>>() {
        for log in TABLE_FORMAT_FOLDERS.map(Path::new).into_iter().filter(|log| folder.join(log).is_dir()) {
            refuse_table_format(folder, log)?;
            let mut entries = folder.join(log).read_dir().into_iter().flatten().flatten();
            entries.try_for_each(|entry| refuse_table_format(folder, &log.join(entry.file_name())))?;
        }
    }
    Ok(())
}

/// Refuses `folder` if the path `inner` within it shows a table format such as Iceberg. The older versions of such a
/// table lie beside the current one, so reading every file would repeat rows.
pub(super) fn refuse_table_format(folder: &Path, inner: &Path) -> Result<()> {
    let name = inner.file_name().unwrap_or_default().to_string_lossy();
    let is_iceberg_file =
        name == "version-hint.text" || name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
    let format = match TABLE_FORMAT_FOLDERS.map(|log| inner.starts_with(log)) {
        [true, _, _] => "a Delta",
        [_, true, _] => "a Hudi",
        [_, _, true] if is_iceberg_file => "an Iceberg",
        _ => return Ok(()),
    };
    exec_err!("{} is {format} table, whose files hold rows that were deleted. Export it to Parquet", folder.display())
}

fn data_files(folder: &Path, wanted: Option<FileKind>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()))
    {
        let entry = entry.map_err(std::io::Error::from)?;
        if is_data_file(entry.path(), wanted)? && entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// Returns whether a file in a folder is one of the table's. Fails for one whose rows would be left out unnoticed.
pub(super) fn is_data_file(path: &Path, wanted: Option<FileKind>) -> Result<bool> {
    if path.file_stem().is_some_and(|stem| FileKind::of(stem.as_ref()).is_some())
        && path.extension().is_some_and(|end| ["bz2", "xz", "zip", "lz4", "snappy"].iter().any(|packed| end == *packed))
    {
        return exec_err!("{} is compressed, and with neither gzip nor zstd. Unpack it", path.display());
    }
    Ok(FileKind::of(path).is_some_and(|kind| wanted.is_none_or(|wanted| wanted.family() == kind.family())))
}

/// Returns whether a file that a pattern matches is one of the table's.
pub(super) fn is_wanted_match(path: &Path, wanted: Option<FileKind>) -> bool {
    FileKind::of(path).is_some() || (wanted.is_some() && !is_hidden(path))
}

/// Returns whether a file is hidden, as `.DS_Store`, `_SUCCESS` and Excel's lock file `~$book.xlsx` are.
pub(crate) fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || name.starts_with("~$") || (name.starts_with('_') && !name.contains('='))
}

/// Returns a sort key that puts `part-2` before `part-10`.
fn with_numbers(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied())).collect()
}
