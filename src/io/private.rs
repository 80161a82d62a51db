//! Temporary folders that only their owner can open.

use tempfile::TempDir;

pub(crate) fn private_folder(prefix: &str) -> std::io::Result<TempDir> {
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    folder.prefix(prefix).tempdir()
}
