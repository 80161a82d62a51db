//! A file that is open only while it is written to.

use std::fs::File;
use std::io;
use std::io::Write;
use std::path::PathBuf;

/// The disk is asked to start on each run of this many bytes, so that the final sync finds little left to do.
const WRITEBACK_BYTES: u64 = 2 << 20;

/// A file that is closed at each flush, since a folder can have more parts than a process may hold open.
pub(crate) struct ReopeningFile {
    path: PathBuf,
    file: Option<io::BufWriter<File>>,
    written: u64,
    /// How many of the written bytes the disk has been asked to start on.
    started: u64,
}

impl ReopeningFile {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, file: None, written: 0, started: 0 }
    }
}

impl Write for ReopeningFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                closed.insert(io::BufWriter::with_capacity(1 << 18, File::options().append(true).open(&self.path)?))
            }
        };
        let count = file.write(bytes)?;
        self.written += count as u64;
        // A page that is written again while the disk works on it would have to wait, so only whole runs are started.
        let end = (self.written - file.buffer().len() as u64) / WRITEBACK_BYTES * WRITEBACK_BYTES;
        if end > self.started {
            start_writeback(file.get_ref(), self.started..end);
            self.started = end;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.take().map_or(Ok(()), |mut file| file.flush())
    }
}

/// Linux starts to write dirty pages when it is told that they are not needed, and does not wait for that. This is only
/// advice, and the sync before the file is published reports any error.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, bytes: std::ops::Range<u64>) {
    let _ =
        rustix::fs::fadvise(file, bytes.start, (bytes.end - bytes.start).try_into().ok(), rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File, _: std::ops::Range<u64>) {}
