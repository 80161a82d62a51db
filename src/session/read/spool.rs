//! Parsed columns, kept so that a text file is parsed once: some in memory, the rest in a file without a name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};

use crate::session::watch::locked;

const MOST_BYTES_IN_MEMORY: usize = 64 << 20;

pub struct Spool {
    bytes_offered: AtomicUsize,
    /// One for each thread, so that none waits for another.
    files: Vec<Mutex<Option<Arc<Mutex<File>>>>>,
}

/// One column of some rows.
#[derive(Clone, Debug)]
pub enum Kept {
    Repeated(ScalarValue),
    Memory(ArrayRef),
    Disk { file: Arc<Mutex<File>>, start: u64, length: usize },
}

impl Spool {
    pub fn new(threads: usize) -> Self {
        Self { bytes_offered: AtomicUsize::new(0), files: (0..threads).map(|_| Mutex::default()).collect() }
    }

    pub fn keep(&self, array: ArrayRef) -> Result<Kept> {
        let size = array.get_array_memory_size();
        if self.bytes_offered.fetch_add(size, Ordering::Relaxed) + size <= MOST_BYTES_IN_MEMORY {
            return Ok(Kept::Memory(array));
        }
        let batch = RecordBatch::try_from_iter([("", array)])?;
        let mut writer = StreamWriter::try_new(Vec::with_capacity(size + 1024), batch.schema_ref())?;
        writer.write(&batch)?;
        self.append(&writer.into_inner()?).map_err(|error| {
            let folder = std::env::temp_dir();
            exec_datafusion_err!(
                "its parsed rows cannot be kept in {}: {error}. Set TMPDIR to another folder",
                folder.display()
            )
        })
    }

    fn append(&self, bytes: &[u8]) -> io::Result<Kept> {
        let mut own = locked(&self.files[rayon::current_thread_index().unwrap_or(0) % self.files.len()]);
        let file = match &*own {
            Some(file) => Arc::clone(file),
            None => Arc::clone(own.insert(Arc::new(Mutex::new(tempfile::tempfile()?)))),
        };
        let start = {
            let mut file = locked(&file);
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(bytes)?;
            start
        };
        Ok(Kept::Disk { file, start, length: bytes.len() })
    }
}

impl Kept {
    pub const NULLS: Self = Self::Repeated(ScalarValue::Null);

    pub fn load(&self, rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Repeated(value) => value.to_array_of_size(rows),
            Self::Memory(array) => Ok(Arc::clone(array)),
            Self::Disk { file, start, length } => {
                let mut bytes = Vec::with_capacity(*length);
                {
                    let mut file = locked(file);
                    file.seek(SeekFrom::Start(*start))?;
                    (&*file).take(*length as u64).read_to_end(&mut bytes)?;
                }
                let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
                batch
                    .map(|batch| Arc::clone(batch.column(0)))
                    .ok_or_else(|| exec_datafusion_err!("a temporary file was cut short"))
            }
        }
    }
}
