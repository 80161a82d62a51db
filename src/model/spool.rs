//! Columns kept in temporary files. The files have no name, so nobody else can open them, and none can be left behind.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::execution::runtime_env::RuntimeEnv;

use crate::helpers::locked;

pub struct Spool {
    /// `None` where the session allows no temporary files.
    folder: Option<PathBuf>,
    /// Those that no thread is writing to.
    idle: Mutex<Vec<Arc<Mutex<File>>>>,
}

/// One column of some rows.
#[derive(Clone, Debug)]
pub enum Kept {
    Repeated(ScalarValue),
    Memory(ArrayRef),
    Disk { file: Arc<Mutex<File>>, start: u64, length: usize },
}

impl Spool {
    pub fn new(runtime: &RuntimeEnv) -> Self {
        let folder = || runtime.disk_manager.temp_dir_paths().pop().unwrap_or_else(std::env::temp_dir);
        Self { folder: runtime.disk_manager.tmp_files_enabled().then(folder), idle: Mutex::default() }
    }

    /// In the same folder, with files that go as soon as its own columns do.
    pub fn another(&self) -> Self {
        Self { folder: self.folder.clone(), idle: Mutex::default() }
    }

    pub fn write(&self, array: &ArrayRef) -> Result<Kept> {
        let Some(folder) = &self.folder else {
            return exec_err!("the rows do not fit in memory, and the session allows no temporary files");
        };
        if array.data_type().is_null() {
            return Ok(Kept::NULLS);
        }
        self.append(folder, &to_bytes(std::slice::from_ref(array))?).map_err(|error| {
            exec_datafusion_err!(
                "rows cannot be spilled to {}: {error}. Make room there, or set TMPDIR to another folder",
                folder.display()
            )
        })
    }

    fn append(&self, folder: &std::path::Path, bytes: &[u8]) -> io::Result<Kept> {
        let idle = locked(&self.idle).pop();
        let file = idle.map_or_else(|| tempfile::tempfile_in(folder).map(|file| Arc::new(Mutex::new(file))), Ok)?;
        let start = {
            let mut file = locked(&file);
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(bytes)?;
            start
        };
        locked(&self.idle).push(Arc::clone(&file));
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
                Ok(from_bytes(bytes)?.swap_remove(0))
            }
        }
    }
}

/// Arrays of one length, in Arrow's stream format.
pub fn to_bytes(arrays: &[ArrayRef]) -> Result<Vec<u8>> {
    // A slice of views would take all its batch's text along.
    let own = |array: &ArrayRef| match (array.as_string_view_opt(), array.as_binary_view_opt()) {
        (Some(texts), _) => Arc::new(texts.gc()) as ArrayRef,
        (_, Some(bytes)) => Arc::new(bytes.gc()),
        _ => Arc::clone(array),
    };
    let schema =
        Schema::new(arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect::<Vec<_>>());
    let rows = RecordBatchOptions::new().with_row_count(Some(arrays.first().map_or(0, |array| array.len())));
    let batch = RecordBatch::try_new_with_options(Arc::new(schema), arrays.iter().map(own).collect(), &rows)?;
    let mut writer = StreamWriter::try_new(Vec::with_capacity(size_of_arrays(arrays)? + 4096), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

pub fn from_bytes(bytes: Vec<u8>) -> Result<Vec<ArrayRef>> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
    batch.map(|batch| batch.into_parts().1).ok_or_else(|| exec_datafusion_err!("spilled rows were cut short"))
}

/// Without what they only share with larger ones.
pub fn size_of_arrays(arrays: &[ArrayRef]) -> Result<usize> {
    Ok(arrays.iter().map(|array| array.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?)
}
