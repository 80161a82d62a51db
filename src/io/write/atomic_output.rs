//! A temporary file or folder beside its target. One rename publishes it, and otherwise it is removed.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::replace::Contents;
use crate::io::private::private_folder_in;

const PREFIX: &str = ".outliers-draft-";
/// A write holds its lock only while it links and renames files.
const MAX_WAIT_FOR_LOCK: Duration = Duration::from_secs(60);

/// Each sync of a file waits for the disk, so for more than this, one sync of the whole file system is quicker.
const MAX_FILES_SYNCED_SINGLY: usize = 1000;

/// A temporary file or folder that replaces its target atomically when it is published.
pub(crate) struct AtomicOutput {
    pub path: PathBuf,
    pub target: PathBuf,
    /// The lock that marks the output as in use. It is released when the process ends, however it ends.
    lock: File,
    _folder: TempDir,
}

impl AtomicOutput {
    pub(crate) fn beside(target: &Path, is_folder: bool) -> io::Result<Self> {
        // Through a link, the file that it points to is replaced.
        let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
        let existing =
            target.ancestors().skip(1).find(|folder| folder.exists()).ok_or(io::ErrorKind::InvalidFilename)?;
        if let Ok(old) = target.metadata() {
            let problem = match (is_folder, old.is_dir()) {
                (true, true) if std::env::current_dir().is_ok_and(|here| here.starts_with(&target)) => {
                    "it holds the current folder"
                }
                (true, true) => Contents::of(&target).map(|_| "")?,
                (true, false) => "it is a file, not a folder",
                (false, true) => "it is a folder. End the name with / to write into it",
                _ if !old.is_file() => "it is not a regular file",
                _ if old.permissions().readonly() => "it is read-only",
                _ => "",
            };
            if !problem.is_empty() {
                return Err(io::Error::other(problem));
            }
        }
        remove_abandoned(existing);
        // Until it has the permissions of the old output, nobody else may read the new.
        let folder = private_folder_in(existing, PREFIX)?;
        let mut lock = File::create(folder.path().join("lock"))?;
        if lock.try_lock().is_ok() {
            lock.write_all(b"locked")?;
        }
        let path = folder.path().join("output");
        if is_folder {
            fs::create_dir(&path)?;
        }
        Ok(Self { path, target, lock, _folder: folder })
    }

    /// Flushes all files to disk, and gives them the permissions of those that they replace.
    pub(crate) fn sync(&self) -> io::Result<()> {
        let entries = WalkDir::new(&self.path).into_iter().collect::<Result<Vec<_>, _>>()?;
        let is_synced = entries.len() > MAX_FILES_SYNCED_SINGLY && sync_file_system(&self.lock)?;
        for entry in entries {
            if entry.file_type().is_file() && !is_synced {
                File::options().write(true).open(entry.path())?.sync_all()?;
            }
            let old = self.target.join(entry.path().strip_prefix(&self.path).map_err(io::Error::other)?);
            if let Ok(old) = if entry.depth() == 0 { self.target.metadata() } else { old.metadata() } {
                fs::set_permissions(entry.path(), old.permissions())?;
            }
        }
        Ok(())
    }

    /// Keeps other writes from changing the target while the result is held. Two appends at once would each keep only
    /// what the folder had before both. The lock is on the parent, since the target itself is exchanged.
    pub(crate) async fn lock_target(&self) -> io::Result<Option<File>> {
        let parent = self.target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
        fs::create_dir_all(parent)?;
        // Some systems can neither open nor lock a folder.
        let (Ok(parent), start) = (File::open(parent), Instant::now()) else { return Ok(None) };
        while let Err(fs::TryLockError::WouldBlock) = parent.try_lock() {
            if start.elapsed() > MAX_WAIT_FOR_LOCK {
                return Err(io::Error::other("another program keeps the folder around it locked"));
            }
            tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(10))).await?;
        }
        Ok(Some(parent))
    }

    /// Replaces the target atomically. Call `sync` first.
    pub(crate) fn publish(self) -> io::Result<()> {
        if self.path.is_dir() && self.target.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return exchange(&self.path, &self.target);
        }
        self.target.parent().map(fs::create_dir_all).transpose()?;
        fs::rename(&self.path, &self.target)
    }
}

/// Flushes the file system that holds `file`. Returns `false` where the system cannot do that.
fn sync_file_system(file: &File) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::syncfs(file).map(|()| true)?);
    #[cfg(not(target_os = "linux"))]
    return file.metadata().map(|_| false);
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE).map_err(|error| {
        io::Error::other(format!("the folder cannot be replaced in one step ({error}). Remove it, or name another"))
    })
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::Error::other("this system cannot replace a folder in one step. Remove it, or name another"))
}

/// Removes the temporary outputs of killed processes. One that cannot be removed does no harm.
fn remove_abandoned(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && let Ok(lock) = File::open(entry.path().join("lock"))
            && lock.metadata().is_ok_and(|about| about.len() > 0)
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
