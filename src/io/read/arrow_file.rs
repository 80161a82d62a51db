//! Reads Arrow files and streams. Arrow's reader trusts every length in them, so those are checked first.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use arrow::array::RecordBatchReader;
use arrow::ipc::reader::{FileReader, StreamReader};
use arrow::ipc::{root_as_footer, root_as_message};
use datafusion::common::{Result, exec_datafusion_err};

use super::listing::FileEntry;

const MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xff; 4];
/// An upper bound on the compression ratio of Zstandard.
const MAX_SHRINKING: u64 = 1 << 16;

pub(crate) fn batches(file: &FileEntry, columns: Option<Vec<usize>>) -> Result<Box<dyn RecordBatchReader>> {
    let bytes = Bytes { file: File::open(&file.path)?, size: file.size };
    let is_file = bytes.at(0, 6).is_some_and(|start| start == MAGIC);
    let checked = if is_file { bytes.check_file() } else { bytes.check_stream() };
    checked.ok_or_else(|| exec_datafusion_err!("it is no Arrow file or stream, or it is damaged"))?;
    let file = File::open(&file.path)?;
    Ok(if is_file {
        Box::new(FileReader::try_new_buffered(file, columns)?)
    } else {
        Box::new(StreamReader::try_new_buffered(file, columns)?)
    })
}

struct Bytes {
    file: File,
    size: u64,
}

impl Bytes {
    fn at(&self, start: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (start.checked_add(length)? <= self.size).then_some(length)? as usize];
        (&self.file).seek(SeekFrom::Start(start)).and_then(|_| (&self.file).read_exact(&mut bytes)).ok().map(|()| bytes)
    }

    fn length_at(&self, start: u64) -> Option<u64> {
        Some(u32::from_le_bytes(self.at(start, 4)?.try_into().ok()?).into())
    }

    fn check_file(&self) -> Option<()> {
        let end = self.size.checked_sub(10)?;
        let length = self.length_at(end)?;
        let footer = self.at(end.checked_sub(length)?, length)?;
        let footer = root_as_footer(&footer).ok()?;
        footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten().try_for_each(|block| {
            let stated = block.offset().checked_add(block.metaDataLength().into())?.checked_add(block.bodyLength())?;
            let is_whole = block.metaDataLength() >= 0 && block.bodyLength() >= 0;
            (is_whole && self.message_end(block.offset().try_into().ok()?)? == u64::try_from(stated).ok()?)
                .then_some(())
        })
    }

    fn check_stream(&self) -> Option<()> {
        let mut next = 0;
        while next < self.size && self.at(next, 8)? != [CONTINUATION, [0; 4]].concat() {
            next = self.message_end(next)?;
        }
        Some(())
    }

    fn message_end(&self, start: u64) -> Option<u64> {
        let start = if self.at(start, 4)? == CONTINUATION { start + 4 } else { start };
        let length = self.length_at(start)?;
        let (header, body) = (self.at(start + 4, length)?, start + 4 + length);
        let message = root_as_message(&header).ok()?;
        let end = body.checked_add(message.bodyLength().try_into().ok()?).filter(|&end| end <= self.size)?;
        let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
        for buffer in batch.and_then(|batch| batch.buffers()).into_iter().flatten() {
            let (start, length) =
                (body.checked_add(buffer.offset().try_into().ok()?)?, u64::try_from(buffer.length()).ok()?);
            (start.checked_add(length)? <= end).then_some(())?;
            if length > 0 && batch?.compression().is_some() {
                let unpacked = i64::from_le_bytes(self.at(start, 8)?.try_into().ok()?);
                (unpacked.unsigned_abs() / MAX_SHRINKING <= length).then_some(())?;
            }
        }
        Some(end)
    }
}
