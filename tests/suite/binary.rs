//! Running the built binary on files.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output};

use arrow::array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

pub(crate) fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_outliers"));
    command.current_dir(folder).args(arguments).env_remove("RUST_BACKTRACE");
    // No test may use the developer's credentials, or ask a cloud's metadata address for some.
    std::env::vars().filter(|(name, _)| name.starts_with("AWS_")).for_each(|(name, _)| {
        command.env_remove(name);
    });
    command.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1").env("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1");
    command.env("XDG_CONFIG_HOME", folder.join(".config"));
    command
}

/// A process that is killed when the test ends.
#[cfg(unix)]
pub(crate) struct Server(pub std::process::Child);

#[cfg(unix)]
impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[cfg(unix)]
pub(crate) fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !is_so() {
        assert!(start.elapsed().as_secs() < 120, "{what}");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

pub(crate) fn outliers(folder: &Path, arguments: &[&str]) -> Output {
    command(folder, arguments).output().unwrap()
}

/// What a successful run prints.
pub(crate) fn printed(folder: &Path, arguments: &[&str]) -> String {
    let output = outliers(folder, arguments);
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What a failed run says.
pub(crate) fn complaint(folder: &Path, arguments: &[&str]) -> String {
    let output = outliers(folder, arguments);
    assert_eq!(output.status.code(), Some(1), "{arguments:?}: {}", String::from_utf8_lossy(&output.stdout));
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!has_panicked(&said), "{arguments:?}: {said}");
    said
}

/// A panic that the binary catches ends with status 1, as a refusal does.
pub(crate) fn has_panicked(said: &str) -> bool {
    said.contains("internal error") || said.contains("panicked")
}

pub(crate) fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// In row groups small enough for a scan to have several partitions.
pub(crate) fn write_parquet(path: &Path, rows: &RecordBatch) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(50_000)).build();
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), rows.schema(), Some(properties)).unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}
