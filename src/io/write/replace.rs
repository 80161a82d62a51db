//! What a write does with the files that are already in its folder.
//!
//! A new local folder is completed in a temporary location before it replaces the old one. Files that stay are hard-linked
//! into it, so every mode is all or nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use crate::io::file_format::FileKind;
use crate::io::read::listing::is_hidden;

/// The only files that are ever replaced have this name, then the number of keys, and if appended `_2`, `_3` and so on.
pub(crate) const PART_NAME: &str = "outliers-part-";
const MAX_PARTITIONS_NAMED: usize = 5;

/// The `mode` option of `COPY`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    /// Replaces the folder, but fails if that would remove a partition.
    #[default]
    Overwrite,
    ReplaceAll,
    /// Replaces the partitions that get new rows, and keeps the others.
    ReplacePartitions,
    Append,
}

impl Mode {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "replace_all" => Self::ReplaceAll,
            "replace_partitions" => Self::ReplacePartitions,
            "append" => Self::Append,
            _ => return None,
        })
    }
}

/// A folder's files, by their paths within it.
#[derive(Default)]
pub(crate) struct Contents {
    parts: Vec<PathBuf>,
    /// The file that a write of no rows leaves, so that the folder still has columns.
    placeholder: Option<PathBuf>,
    /// Files that are not data, and empty folders. They always stay.
    others: Vec<PathBuf>,
}

impl Contents {
    /// Lists the folder. Fails if it holds data from another writer, which would be read along with the new rows.
    pub(crate) fn of(folder: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        for entry in WalkDir::new(folder).min_depth(1).into_iter().filter(|_| folder.exists()) {
            let entry = entry?;
            let path = entry.path().strip_prefix(folder).map_err(io::Error::other)?.to_path_buf();
            if entry.file_type().is_dir() {
                contents.others.extend(entry.path().read_dir()?.next().is_none().then_some(path));
            } else {
                contents.add(folder, path, entry.file_type().is_file())?;
            }
        }
        Ok(contents)
    }

    /// Does the same for files that are already listed, by their paths within the folder.
    pub(crate) fn of_files(folder: &Path, mut files: impl Iterator<Item = PathBuf>) -> io::Result<Self> {
        let mut contents = Self::default();
        files.try_for_each(|path| contents.add(folder, path, true)).map(|()| contents)
    }

    fn add(&mut self, folder: &Path, path: PathBuf, is_regular: bool) -> io::Result<()> {
        let is_partition = folder.file_name().is_some_and(|name| name.to_string_lossy().contains('='));
        let depth = path.iter().count();
        match numbers_of(&path).filter(|_| is_regular) {
            _ if FileKind::of(&path).is_none() || path.ancestors().any(is_hidden) => self.others.push(path),
            Some((1.., _) | (_, 0)) if depth == 1 && !is_partition => self.placeholder = Some(path),
            // A part that lies deeper than its keys would put it is from a COPY to a folder within this one.
            Some((keys, _)) if keys + 1 >= depth => self.parts.push(path),
            _ => {
                return Err(io::Error::other(format!(
                    "it holds {}, which is not from an earlier COPY to it and would be read with the new rows. Name \
                     another folder",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn data_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.parts.iter().chain(&self.placeholder)
    }

    fn partitions(&self) -> BTreeSet<&Path> {
        self.parts.iter().map(|part| partition_of(part)).collect()
    }
}

/// Parses the number of keys and the sequence number from a part's name.
fn numbers_of(part: &Path) -> Option<(usize, u64)> {
    let numbers = part.file_prefix()?.to_str()?.strip_prefix(PART_NAME)?;
    let (keys, sequence) = numbers.split_once('_').unwrap_or((numbers, "1"));
    Some((keys.parse().ok()?, sequence.parse().ok()?))
}

/// Gives a part a sequence number, which is 0 if it has no rows.
pub(crate) fn renumber(part: &Path, sequence: u64) -> io::Result<()> {
    let name = part.file_name().unwrap_or_default().to_string_lossy().replacen('.', &format!("_{sequence}."), 1);
    fs::rename(part, part.with_file_name(name))
}

fn partition_of(part: &Path) -> &Path {
    part.parent().unwrap_or(Path::new(""))
}

/// The result of merging a new folder with the existing one.
pub(crate) struct Merged {
    /// The old parts that stay.
    pub kept: Vec<PathBuf>,
    /// A summary for the user, unless the folder had no data before.
    pub summary: Option<String>,
}

/// Decides which of the `old` parts stay, and gives the new ones at `staged` names that differ from theirs.
pub(crate) fn merge(staged: &Path, old: &Contents, mode: Mode) -> io::Result<Merged> {
    let new = Contents::of(staged)?;
    let (written, existing) = (new.partitions(), old.partitions());
    let untouched: Vec<&Path> = existing.difference(&written).copied().collect();
    let kept: Vec<&PathBuf> = match mode {
        Mode::Overwrite if !untouched.is_empty() => {
            return Err(io::Error::other(format!(
                "that would remove {}, which the new rows do not replace. Say what you want with OPTIONS (mode \
                 'replace_partitions'), 'append' or 'replace_all'",
                named(&untouched)
            )));
        }
        Mode::Overwrite | Mode::ReplaceAll => Vec::new(),
        Mode::ReplacePartitions => old.parts.iter().filter(|part| !written.contains(partition_of(part))).collect(),
        Mode::Append => old.parts.iter().collect(),
    };
    if let Some(old_part) = kept.first() {
        new.parts.first().map(|new_part| check_same_layout(old_part, new_part)).transpose()?;
        let spelled = |partition: &Path| {
            partition.iter().map(|key| key.to_string_lossy().trim_end_matches(".0").to_owned()).collect::<Vec<_>>()
        };
        let staying: BTreeMap<_, _> = untouched.iter().map(|&partition| (spelled(partition), partition)).collect();
        if let Some((new, old)) = written.iter().find_map(|&new| Some((new, staying.get(&spelled(new))?))) {
            let (new, old) = (new.display(), old.display());
            return Err(io::Error::other(format!(
                "it holds {old}, and the new rows have {new}. Cast the key to its old type"
            )));
        }
        new.placeholder.iter().try_for_each(|placeholder| fs::remove_file(staged.join(placeholder)))?;
    }
    // A number above all others makes the appended rows the last of their partition.
    let sequence = kept.iter().filter_map(|part| Some(numbers_of(part)?.1)).max().unwrap_or(0).saturating_add(1);
    for part in new.parts.iter().filter(|part| mode == Mode::Append && existing.contains(partition_of(part))) {
        renumber(&staged.join(part), sequence)?;
    }
    let changes = [
        (
            if mode == Mode::Append { "appended to" } else { "replaced" },
            written.intersection(&existing).copied().collect(),
        ),
        ("added", written.difference(&existing).copied().collect()),
        (if mode == Mode::ReplaceAll { "removed" } else { "kept" }, untouched),
    ];
    let changes = changes.iter().filter(|(_, partitions)| !partitions.is_empty());
    let summary: Vec<String> = changes.map(|(verb, partitions)| format!("{verb} {}", named(partitions))).collect();
    Ok(Merged {
        kept: kept.into_iter().cloned().collect(),
        summary: (!existing.is_empty()).then(|| summary.join("; ")),
    })
}

/// Links everything that stays of the local `folder` into the new one at `staged`.
pub(crate) fn link_what_stays(staged: &Path, folder: &Path, old: &Contents, merged: &Merged) -> io::Result<()> {
    for path in merged.kept.iter().chain(&old.others) {
        let (from, to) = (folder.join(path), staged.join(path));
        to.parent().map(fs::create_dir_all).transpose()?;
        if from.symlink_metadata()?.is_dir() { fs::create_dir_all(to)? } else { fs::hard_link(from, to)? }
    }
    Ok(())
}

/// Old and new parts can be read as one table only if they have the same keys and the same format.
fn check_same_layout(old: &Path, new: &Path) -> io::Result<()> {
    let layout = |part: &Path| {
        let folders = partition_of(part).iter().map(|folder| folder.to_string_lossy());
        let keys: Vec<String> = folders.map(|folder| folder.split('=').next().unwrap_or_default().into()).collect();
        let format = FileKind::of(part).map_or("", FileKind::extension);
        if keys.is_empty() {
            format!("{format} without partitions")
        } else {
            format!("{format} by {}", keys.join(", "))
        }
    };
    if layout(old) == layout(new) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "it holds {}, and the new rows are {}. Write them in the same way, or use mode 'replace_all'",
        layout(old),
        layout(new)
    )))
}

fn named(partitions: &[&Path]) -> String {
    let name = |path: &&Path| {
        if path.as_os_str().is_empty() { "the unpartitioned rows".into() } else { path.display().to_string() }
    };
    let names: Vec<String> = partitions.iter().take(MAX_PARTITIONS_NAMED).map(name).collect();
    match partitions.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more partitions", names.join(", ")),
    }
}
