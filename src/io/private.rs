//! Temporary folders that only their owner can open.

use std::path::Path;

use tempfile::TempDir;

pub(crate) fn private_folder(prefix: &str) -> std::io::Result<TempDir> {
    private_folder_in(&tempfile::env::temp_dir(), prefix)
}

pub(crate) fn private_folder_in(parent: &Path, prefix: &str) -> std::io::Result<TempDir> {
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    folder.prefix(prefix).tempdir_in(parent)
}
