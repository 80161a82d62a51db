//! The files that a path, a folder or a pattern stands for.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::object_store;
use datafusion::object_store::ObjectMeta;
use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use crate::exec::checked_scan::inode_of;
use crate::io::file_format::{EXTENSIONS, FileKind, NULL_KEY, is_pattern};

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
}

impl FileEntry {
    pub(crate) fn new(path: &Path, root: &Path) -> Result<Self> {
        let about = path.metadata()?;
        let folders = path.strip_prefix(root).ok().and_then(Path::parent).into_iter().flatten();
        let decoded = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
        let keys = folders
            .filter_map(|folder| folder.to_str()?.split_once('='))
            .map(|(key, value)| (decoded(key), (value != NULL_KEY).then(|| decoded(value))));
        Ok(Self {
            path: path.canonicalize()?,
            name: path.into(),
            size: about.len(),
            modified: about.modified()?,
            inode: inode_of(&about),
            keys: keys.collect(),
        })
    }

    /// Describes the file for a scan. Its ETag starts with the inode, as those of the local object store do.
    pub(crate) fn object_meta(&self) -> Result<ObjectMeta> {
        Ok(ObjectMeta {
            location: object_store::path::Path::from_absolute_path(&self.path).map_err(object_store::Error::from)?,
            last_modified: self.modified.into(),
            size: self.size,
            e_tag: Some(format!("{:x}", self.inode)),
            version: None,
        })
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        let version = |now: std::fs::Metadata| Some((now.len(), now.modified().ok()?, inode_of(&now)));
        self.path.metadata().ok().and_then(version) == Some((self.size, self.modified, self.inode))
    }
}

/// Returns the files in the order of their names, and their format.
pub(crate) fn list(path: &Path, wanted: Option<FileKind>) -> Result<(Vec<FileEntry>, FileKind)> {
    let unknown = || exec_datafusion_err!("its name ends in none of {EXTENSIONS}. Use read_csv or read_parquet");
    // A name with brackets is a pattern only if nothing has that very name.
    let root = path.ancestors().find(|path| path.exists() || !is_pattern(path)).unwrap_or(path);
    if root == path && !path.metadata()?.is_dir() {
        let is_text =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("txt") || end.eq_ignore_ascii_case("dat"));
        let kind = wanted.or(FileKind::of(path)).or(is_text.then_some(FileKind::Csv)).ok_or_else(unknown)?;
        return Ok((vec![FileEntry::new(path, path)?], kind));
    }
    let mut found = Vec::new();
    if root == path {
        found = data_files(path, wanted)?;
    } else {
        let pattern =
            Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(path.strip_prefix(root).unwrap_or(path));
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for matched in
            glob::glob_with(&pattern.to_string_lossy(), options).map_err(|error| exec_datafusion_err!("{error}"))?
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
            } else if FileKind::of(&matched).is_some() || (wanted.is_some() && !is_hidden(&matched)) {
                found.push(matched);
            }
        }
    }
    found.sort_by_cached_key(|path| (with_numbers(&path.to_string_lossy()), path.clone()));
    found.dedup();
    refuse_table_formats(&found)?;
    let Some(first) = found.first() else {
        return exec_err!("no file is there whose name ends in {EXTENSIONS}");
    };
    let kind = wanted.or(FileKind::of(first)).ok_or_else(unknown)?;
    if let Some(other) =
        found.iter().find(|path| wanted.is_none() && FileKind::of(path).map(FileKind::family) != Some(kind.family()))
    {
        return exec_err!(
            "{} and {} differ in format. Choose one, as in '{}'",
            first.display(),
            other.display(),
            root.join(format!("**/*.{}", kind.extension())).display()
        );
    }
    Ok((found.iter().map(|file| FileEntry::new(file, root)).collect::<Result<_>>()?, kind))
}

/// Refuses table formats such as Iceberg. Their older versions lie beside the current one, so reading every file would
/// repeat rows.
fn refuse_table_formats(files: &[PathBuf]) -> Result<()> {
    let is_iceberg_file = |entry: std::fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name == "version-hint.text" || name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
    };
    let parents: HashSet<&Path> = files.iter().filter_map(|file| file.parent()).collect();
    let parents = parents.into_iter().map(|parent| Path::new(".").join(parent).canonicalize());
    let parents = parents.collect::<Result<Vec<_>, _>>()?;
    for folder in parents.iter().flat_map(|parent| parent.ancestors()).collect::<BTreeSet<_>>() {
        let format = if folder.join("_delta_log").is_dir() {
            "a Delta"
        } else if folder.join(".hoodie").is_dir() {
            "a Hudi"
        } else if folder.join("metadata").read_dir().into_iter().flatten().flatten().any(is_iceberg_file) {
            "an Iceberg"
        } else {
            continue;
        };
        return exec_err!(
            "{} is {format} table, whose files hold rows that were deleted. Export it to Parquet",
            folder.display()
        );
    }
    Ok(())
}

fn data_files(folder: &Path, wanted: Option<FileKind>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()))
    {
        let entry = entry.map_err(std::io::Error::from)?;
        let kind =
            FileKind::of(entry.path()).filter(|kind| wanted.is_none_or(|wanted| wanted.family() == kind.family()));
        if entry.path().file_stem().is_some_and(|stem| FileKind::of(stem.as_ref()).is_some())
            && entry
                .path()
                .extension()
                .is_some_and(|end| ["bz2", "xz", "zip", "lz4", "snappy"].iter().any(|packed| end == *packed))
        {
            return exec_err!("{} is compressed, and with neither gzip nor zstd. Unpack it", entry.path().display());
        }
        if kind.is_some() && entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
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
