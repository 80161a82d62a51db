//! A file that is open only while it is written to.

use std::fs::File;
use std::io;
use std::io::Write;
use std::path::PathBuf;

/// A file that is closed at each flush, since a folder can have more parts than a process may hold open.
pub(crate) struct ReopeningFile {
    path: PathBuf,
    file: Option<io::BufWriter<File>>,
}

impl ReopeningFile {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }
}

impl Write for ReopeningFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.file {
            Some(file) => file,
            closed => {
                closed.insert(io::BufWriter::with_capacity(1 << 18, File::options().append(true).open(&self.path)?))
            }
        }
        .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.take().map_or(Ok(()), |mut file| file.flush())
    }
}
