//! One column of some Parquet files, as pieces: decoded values, counts of dictionary entries, and counts of NULLs.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion_outliers_kernels::hybrid::{append_numbers, count_numbers};
use parquet::basic::{Compression, Encoding, Type as PhysicalType};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::decode::Decoder;
use super::file::PageFile;
use crate::common::types::plain_type;
use crate::engine::pages::source::{ColumnPages, Piece, Visit};

/// So many doubles stay in the cache between their decoding and their use.
const VALUES_PER_BATCH: usize = 8192;
/// The indices of a larger row group would take more memory than is saved by counting them.
const MAX_ROWS_AS_INDICES: usize = 1 << 22;

pub(super) struct Footer {
    pub path: PathBuf,
    pub metadata: ParquetMetaData,
}

/// The column in one row group.
struct Chunk {
    footer: Arc<Footer>,
    row_group: usize,
    leaf: usize,
    decoder: Arc<Decoder>,
    /// Its rows among those of all the files.
    rows: Range<u64>,
}

/// The parts of a data page, still encoded. A NULL has only a definition level, and no value.
struct DataPage {
    levels: Bytes,
    values: Bytes,
    /// The number of values.
    count: u32,
}

pub(crate) struct ParquetColumn {
    chunks: Vec<Chunk>,
    /// Into how many parts each chunk is split, so that a few large ones keep all threads busy.
    parts_per_chunk: usize,
}

/// The scan will report the damage, with the file's name.
fn unreadable() -> DataFusionError {
    exec_datafusion_err!("a page is damaged, or has a layout that only a scan reads")
}

fn is_dictionary(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

impl ParquetColumn {
    pub(super) fn new(footers: &[Arc<Footer>], field: &Field) -> Option<Self> {
        let (mut chunks, mut last, mut total) = (Vec::new(), None::<(ColumnDescPtr, Arc<Decoder>)>, 0u64);
        for footer in footers {
            let leaves = footer.metadata.file_metadata().schema_descr().columns();
            let leaf = leaves.iter().position(|leaf| matches!(leaf.path().parts(), [name] if name == field.name()))?;
            let stored: &ColumnDescriptor = &leaves[leaf];
            (stored.max_rep_level() == 0 && stored.physical_type() != PhysicalType::INT96).then_some(())?;
            let decoder = match last.filter(|(known, _)| **known == *stored) {
                Some((_, decoder)) => decoder,
                None => Arc::new(Decoder::new(stored, plain_type(field.data_type()))?),
            };
            for (row_group, about) in
                footer.metadata.row_groups().iter().enumerate().filter(|(_, about)| about.num_rows() != 0)
            {
                // The counts of a dictionary's entries have 32 bits.
                let rows = total..total + u64::from(u32::try_from(about.num_rows()).ok()?);
                total = rows.end;
                chunks.push(Chunk { footer: Arc::clone(footer), row_group, leaf, decoder: Arc::clone(&decoder), rows });
            }
            last = Some((Arc::clone(&leaves[leaf]), decoder));
        }
        let threads = rayon::current_num_threads();
        let parts_per_chunk = if chunks.len() < 4 * threads { threads } else { 1 };
        Some(Self { chunks, parts_per_chunk })
    }

    /// Returns whether little has to be decompressed, so that reading the column again costs less than keeping it.
    pub(crate) fn is_quick_to_read(&self) -> bool {
        let is_quick = |about: &ColumnChunkMetaData| {
            about.compression() == Compression::UNCOMPRESSED
                || about.compressed_size() > about.uncompressed_size() / 10 * 9
        };
        self.may_be_counted() || self.chunks.iter().map(Chunk::about).all(is_quick)
    }
}

impl ColumnPages for ParquetColumn {
    fn rows(&self) -> u64 {
        self.chunks.last().map_or(0, |chunk| chunk.rows.end)
    }

    fn may_be_counted(&self) -> bool {
        self.chunks.iter().map(Chunk::about).all(|about| match about.page_encoding_stats_mask() {
            Some(of_data_pages) => of_data_pages.encodings().all(is_dictionary),
            None => about.encodings().any(is_dictionary),
        })
    }

    fn parts(&self) -> usize {
        self.chunks.len() * self.parts_per_chunk
    }

    fn read(&self, part: usize, visit: Visit) -> Result<bool> {
        let (chunk, parts) = (&self.chunks[part / self.parts_per_chunk], self.parts_per_chunk as u64);
        let start = |part: u64| (chunk.rows.end - chunk.rows.start) * part / parts;
        let own = start(part as u64 % parts)..start(part as u64 % parts + 1);
        chunk.read(|page| own.contains(&page.start), u64::MAX, visit)
    }

    fn row_groups(&self) -> usize {
        self.chunks.len()
    }

    fn indices(&self, row_group: usize, indices: &mut Vec<u32>) -> Result<Option<ArrayRef>> {
        self.chunks[row_group].indices(indices)
    }

    fn read_around(&self, first: u64, rows: u64, visit: Visit) -> Result<bool> {
        let Some(chunk) = self.chunks.iter().find(|chunk| chunk.rows.contains(&first)) else { return Ok(true) };
        let first = (first - chunk.rows.start).min((chunk.rows.end - chunk.rows.start).saturating_sub(rows));
        chunk.read(|page| page.end > first, first + rows, visit)
    }
}

impl Chunk {
    fn about(&self) -> &ColumnChunkMetaData {
        self.footer.metadata.row_group(self.row_group).column(self.leaf)
    }

    /// Reads the data pages for whose rows `is_wanted` holds, up to the one that has the row `end`.
    fn read(&self, is_wanted: impl Fn(&Range<u64>) -> bool, end: u64, visit: Visit) -> Result<bool> {
        let (rows, file) = (self.rows.end - self.rows.start, PageFile::open(&self.footer.path)?);
        let open = || SerializedPageReader::new(Arc::clone(&file), self.about(), rows as usize, None);
        let (mut pages, mut position, mut counts, mut nulls) = (open()?, 0, Vec::new(), 0);
        while let Some(next) = pages.peek_next_page()?.filter(|_| position < end) {
            let own =
                position..position + if next.is_dict { 0 } else { next.num_levels.ok_or_else(unreadable)? as u64 };
            position = own.end;
            if position > rows {
                return Err(unreadable());
            }
            if own.is_empty() || !is_wanted(&own) {
                pages.skip_next_page()?;
                continue;
            }
            let page = pages.get_next_page()?.ok_or_else(unreadable)?;
            let DataPage { values, count, .. } = self.split(&page).ok_or_else(unreadable)?;
            nulls += u64::from(page.num_values() - count);
            if count > 0 && is_dictionary(page.encoding()) {
                let (&width, indices) = values.split_first().ok_or_else(unreadable)?;
                count_numbers(indices, width, count as usize, &mut counts).ok_or_else(unreadable)?;
            } else if count > 0 && !self.visit_values(values, page.encoding(), count, visit)? {
                return Ok(false);
            }
        }
        if position < end.min(rows) {
            return Err(unreadable());
        }
        if !counts.is_empty() && !visit(self.counted(open()?.get_next_page()?, counts)?)? {
            return Ok(false);
        }
        visit(Piece::Nulls(nulls))
    }

    fn visit_values(&self, values: Bytes, encoding: Encoding, count: u32, visit: Visit) -> Result<bool> {
        let mut decoded = 0;
        for array in self.decoder.decode(values, encoding, count, VALUES_PER_BATCH)? {
            let array = array?;
            decoded += array.len();
            if !visit(Piece::Values(array))? {
                return Ok(false);
            }
        }
        (decoded == count as usize).then_some(true).ok_or_else(unreadable)
    }

    fn indices(&self, indices: &mut Vec<u32>) -> Result<Option<ArrayRef>> {
        let rows = (self.rows.end - self.rows.start) as usize;
        if rows > MAX_ROWS_AS_INDICES {
            return Ok(None);
        }
        let mut pages = SerializedPageReader::new(PageFile::open(&self.footer.path)?, self.about(), rows, None)?;
        let (entries, mut levels) = (self.dictionary(pages.get_next_page()?)?, Vec::new());
        indices.clear();
        while let Some(page) = pages.get_next_page()? {
            let (start, length) = (indices.len(), page.num_values() as usize);
            let data = self.split(&page).filter(|_| start + length <= rows).ok_or_else(unreadable)?;
            match data.values.split_first() {
                _ if data.count == 0 => {}
                Some((&width, numbers)) if is_dictionary(page.encoding()) => {
                    append_numbers(numbers, width, data.count as usize, indices).ok_or_else(unreadable)?
                }
                _ => return Ok(None),
            }
            if indices[start..].iter().max().is_some_and(|&index| index as usize >= entries.len()) {
                return Err(unreadable());
            }
            if (data.count as usize) < length {
                levels.clear();
                append_numbers(&data.levels, 1, length, &mut levels).ok_or_else(unreadable)?;
                let mut present = indices.split_off(start).into_iter();
                let index =
                    |&level: &u32| (level == 1).then(|| present.next()).flatten().unwrap_or(entries.len() as u32);
                indices.extend(levels.iter().map(index));
            }
        }
        (indices.len() == rows).then_some(Some(entries)).ok_or_else(unreadable)
    }

    /// Pairs the entries of the dictionary with their counts.
    fn counted(&self, first_page: Option<Page>, mut counts: Vec<u32>) -> Result<Piece> {
        let entries = self.dictionary(first_page)?;
        if counts.iter().skip(entries.len()).any(|&count| count > 0) {
            return Err(unreadable());
        }
        counts.resize(entries.len(), 0);
        Ok(Piece::Counted(entries, counts))
    }

    fn dictionary(&self, first_page: Option<Page>) -> Result<ArrayRef> {
        let Some(Page::DictionaryPage { buf, num_values, .. }) = first_page else { return Err(unreadable()) };
        let length = num_values as usize;
        (length <= buf.len()).then_some(()).ok_or_else(unreadable)?;
        let entries =
            self.decoder.decode(buf, Encoding::PLAIN, num_values, length)?.next().ok_or_else(unreadable)??;
        (entries.len() == length).then_some(entries).ok_or_else(unreadable)
    }

    fn split(&self, page: &Page) -> Option<DataPage> {
        let (buf, length) = (page.buffer(), page.num_values());
        let levels = match *page {
            Page::DataPageV2 { rep_levels_byte_len: start, def_levels_byte_len: bytes, .. } => {
                start as usize..start as usize + bytes as usize
            }
            _ if self.about().column_descr().max_def_level() == 0 => 0..0,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                4..4 + u32::from_le_bytes(*buf.first_chunk()?) as usize
            }
            _ => return None,
        };
        let (encoded, mut counts) = (buf.get(levels.clone())?, vec![0, 0]);
        match self.about().column_descr().max_def_level() {
            0 => counts[1] = length,
            _ => count_numbers(encoded, 1, length as usize, &mut counts)?,
        }
        Some(DataPage { values: buf.slice(levels.end..), levels: buf.slice(levels), count: counts[1] })
    }
}
