//! Spills columns to temporary files.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{DiskManager, SpillFile};
use datafusion::physical_plan::metrics::Count;

use super::helpers::locked;
use super::message::message;

/// Writes arrays to the disk manager's files, so that they count against its quota.
pub(crate) struct SpillWriter {
    disk_manager: Arc<DiskManager>,
    spilled_bytes: Count,
    /// The files that no thread is writing to.
    idle: Mutex<Vec<Arc<OpenSpillFile>>>,
}

/// A spill file, which gives its space back to the quota when the last array in it is dropped.
pub(crate) struct OpenSpillFile {
    handles: Mutex<(Box<dyn Write + Send>, File)>,
    _counted: Option<Arc<dyn SpillFile>>,
}

impl fmt::Debug for OpenSpillFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("OpenSpillFile").finish_non_exhaustive()
    }
}

/// One column of a batch: a repeated constant, an array in memory, or a byte range of a spill file.
#[derive(Clone, Debug)]
pub(crate) enum SpillableArray {
    Repeated(ScalarValue),
    Memory(ArrayRef),
    Disk { file: Arc<OpenSpillFile>, start: u64, length: usize },
}

impl SpillWriter {
    pub(crate) fn new(runtime: &RuntimeEnv, spilled_bytes: Count) -> Self {
        Self { disk_manager: Arc::clone(&runtime.disk_manager), spilled_bytes, idle: Mutex::default() }
    }

    /// Returns a writer with separate files, which are deleted as soon as that writer and its arrays are dropped.
    pub(crate) fn another(&self) -> Self {
        Self {
            disk_manager: Arc::clone(&self.disk_manager),
            spilled_bytes: self.spilled_bytes.clone(),
            idle: Mutex::default(),
        }
    }

    pub(crate) fn write(&self, array: &ArrayRef) -> Result<SpillableArray> {
        if !self.disk_manager.tmp_files_enabled() {
            return exec_err!("the rows do not fit in memory, and the session allows no temporary files");
        }
        if array.data_type().is_null() {
            return Ok(SpillableArray::NULLS);
        }
        self.append(&to_bytes(std::slice::from_ref(array))?).map_err(|error| {
            exec_datafusion_err!(
                "rows cannot be spilled to {}: {}. Make room there, or set TMPDIR to another folder",
                self.folder().display(),
                message(&error)
            )
        })
    }

    fn folder(&self) -> std::path::PathBuf {
        self.disk_manager.temp_dir_paths().pop().unwrap_or_else(std::env::temp_dir)
    }

    fn append(&self, bytes: &[u8]) -> Result<SpillableArray> {
        let idle = locked(&self.idle).pop();
        let file = idle.map_or_else(|| self.create_file(), Ok)?;
        let start = {
            let (writer, reader) = &mut *locked(&file.handles);
            let start = reader.seek(SeekFrom::End(0))?;
            writer.write_all(bytes).and_then(|()| writer.flush())?;
            start
        };
        self.spilled_bytes.add(bytes.len());
        locked(&self.idle).push(Arc::clone(&file));
        Ok(SpillableArray::Disk { file, start, length: bytes.len() })
    }

    fn create_file(&self) -> Result<Arc<OpenSpillFile>> {
        // Without a quota there is nothing to count, and the disk manager's own folder would outlive a killed process.
        if self.disk_manager.max_temp_directory_size() == u64::MAX {
            let file = tempfile::tempfile_in(self.folder())?;
            return Ok(Arc::new(OpenSpillFile {
                handles: Mutex::new((Box::new(file.try_clone()?), file)),
                _counted: None,
            }));
        }
        let counted = self.disk_manager.create_tmp_file("spilling the rows of a fit")?;
        let Some(path) = counted.path() else { return exec_err!("the session's temporary files are not local") };
        let handles = Mutex::new((counted.open_writer()? as _, File::open(path)?));
        // Once the file is unlinked, nobody else can open it, and it cannot be left behind.
        if cfg!(unix) {
            std::fs::remove_file(path)?;
        }
        Ok(Arc::new(OpenSpillFile { handles, _counted: Some(counted) }))
    }
}

impl SpillableArray {
    pub(crate) const NULLS: Self = Self::Repeated(ScalarValue::Null);

    pub(crate) fn load(&self, rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Repeated(value) => value.to_array_of_size(rows),
            Self::Memory(array) => Ok(Arc::clone(array)),
            Self::Disk { file, start, length } => {
                let mut bytes = Vec::with_capacity(*length);
                {
                    let (_, file) = &mut *locked(&file.handles);
                    file.seek(SeekFrom::Start(*start))?;
                    (&*file).take(*length as u64).read_to_end(&mut bytes)?;
                }
                Ok(from_bytes(bytes)?.swap_remove(0))
            }
        }
    }
}

/// Serialises arrays of equal length in Arrow's IPC stream format.
pub(crate) fn to_bytes(arrays: &[ArrayRef]) -> Result<Vec<u8>> {
    // View arrays are compacted, because a slice would otherwise carry the data buffers of its whole batch.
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

pub(crate) fn from_bytes(bytes: Vec<u8>) -> Result<Vec<ArrayRef>> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
    batch.map(|batch| batch.into_parts().1).ok_or_else(|| exec_datafusion_err!("spilled rows were cut short"))
}

/// Returns the bytes of the arrays, counting only the sliced part of a buffer that they share with larger arrays.
pub(crate) fn size_of_arrays(arrays: &[ArrayRef]) -> Result<usize> {
    Ok(arrays.iter().map(|array| array.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?)
}
