//! The writer of one Parquet file, which encodes the columns of a row group in parallel.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::writer::SerializedFileWriter;

use super::column::Column;
use super::encodings;
use super::properties::{leaves_pages_open, writer_properties};
use super::schema::{StoredColumn, StoredSchema};
use crate::common::spill::size_of_arrays;
use crate::common::threads::finished;
use crate::io::write::reopening_file::ReopeningFile;

/// The limit on a row group's encoded pages, which are held in memory until it is complete.
pub(crate) const MAX_BYTES_PER_GROUP: usize = 128 << 20;
pub(crate) const ROWS_PER_PAGE: Range<usize> = 4096..1 << 15;
pub(crate) const MIN_CELLS_PER_TASK: usize = 1 << 14;
/// An encoder can take a megabyte whatever it holds. A row group with more columns than this is therefore kept as it
/// came, and then encoded this many columns at a time.
pub(crate) const MAX_OPEN_COLUMNS: usize = 128;
const MIN_BYTES_PER_GROUP: usize = 16 << 20;
/// Batches are joined into a page only up to this size.
const MAX_BYTES_PER_PAGE: usize = 2 << 20;

/// The writer of one Parquet file.
pub(crate) struct ParquetWriter {
    pub file: SerializedFileWriter<ReopeningFile>,
    /// Whether each row group chooses its encodings, since the user has named none.
    chooses_encodings: bool,
    stored: Vec<StoredColumn>,
    /// The indices of the columns that batches supply, which are all of them unless the file is spliced.
    pub encoded: Vec<usize>,
    /// The column encoders of the open row group.
    pub columns: Vec<Column>,
    /// Which columns have outgrown a dictionary.
    has_many_values: Vec<bool>,
    /// Buffered batches that are too few for a page so far, or for a row group if that is wide.
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    /// The size at which a row group ends if the user gave none.
    usual_bytes: usize,
    rows: usize,
    most_rows: usize,
    /// The maximum size of a row group in bytes, if the user gave one.
    max_bytes: Option<usize>,
    threads: usize,
}

impl ParquetWriter {
    pub(crate) fn new(
        out: ReopeningFile,
        schema: &Schema,
        options: &TableParquetOptions,
        threads: usize,
        memory_limit: usize,
    ) -> Result<Self> {
        let stored = StoredSchema::new(schema)?;
        let mut properties = writer_properties(options, &stored)?;
        let most_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
        let max_bytes = properties.max_row_group_bytes();
        if !options.global.skip_arrow_metadata {
            add_encoded_arrow_schema_to_metadata(&stored.arrow, &mut properties);
        }
        let file = SerializedFileWriter::new(out, stored.parquet.root_schema_ptr(), Arc::new(properties))?;
        let chooses_encodings = leaves_pages_open(options);
        let (columns, waiting, has_many_values) = (Vec::new(), Vec::new(), vec![false; schema.fields().len()]);
        let encoded = (0..schema.fields().len()).collect();
        Ok(Self {
            file,
            chooses_encodings,
            encoded,
            stored: stored.columns,
            columns,
            has_many_values,
            waiting,
            waiting_bytes: 0,
            // Each thread may be writing a file.
            usual_bytes: (memory_limit / 4 / threads).clamp(MIN_BYTES_PER_GROUP, MAX_BYTES_PER_GROUP),
            rows: 0,
            most_rows,
            max_bytes,
            threads,
        })
    }

    pub(crate) async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.waiting_bytes += size_of_arrays(batch.columns())?;
        self.waiting.push(batch);
        let rows = self.waiting.iter().map(RecordBatch::num_rows).sum::<usize>();
        let is_enough = match self.is_wide() {
            true => self.waiting_bytes >= self.max_bytes.unwrap_or(self.usual_bytes) || self.waiting.len() > 4096,
            false => {
                rows >= ROWS_PER_PAGE.start || self.waiting_bytes >= MAX_BYTES_PER_PAGE || self.waiting.len() > 256
            }
        };
        if is_enough {
            self.write_waiting().await?;
        }
        Ok(())
    }

    fn is_wide(&self) -> bool {
        self.encoded.len() > MAX_OPEN_COLUMNS
    }

    /// Writes the batches as a whole row group, with few encoders open at a time.
    async fn write_wide(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let mut chunks = Vec::new();
        for indices in self.encoded.clone().chunks(MAX_OPEN_COLUMNS) {
            let own = batches.iter().map(|batch| batch.project(indices)).collect::<Result<Vec<_>, _>>()?;
            let own = concat_batches(own[0].schema_ref(), &own)?;
            for start in (0..own.num_rows()).step_by(ROWS_PER_PAGE.end) {
                self.encode_columns(indices, &own.slice(start, ROWS_PER_PAGE.end.min(own.num_rows() - start))).await?;
            }
            chunks.extend(self.columns.drain(..).map(Column::close).collect::<Result<Vec<_>>>()?);
        }
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to(&mut group, true))?;
        Ok(group.close().map(drop)?)
    }

    async fn write_waiting(&mut self) -> Result<()> {
        let bytes = std::mem::take(&mut self.waiting_bytes);
        if self.is_wide() {
            let mut batches = VecDeque::from(std::mem::take(&mut self.waiting));
            let rows = batches.iter().map(RecordBatch::num_rows).sum::<usize>();
            let groups = self.max_bytes.map_or(1, |max_bytes| bytes.div_ceil(max_bytes).max(1));
            let step = rows.div_ceil(groups).clamp(1, self.most_rows);
            for _ in 0..rows.div_ceil(step) {
                self.write_wide(&take_rows(&mut batches, step)).await?;
            }
            return Ok(());
        }
        let mut batch = match &std::mem::take(&mut self.waiting)[..] {
            [] => return Ok(()),
            [one] => one.clone(),
            several => concat_batches(several[0].schema_ref(), several)?,
        };
        while batch.num_rows() > 0 {
            let rows = batch.num_rows().min(self.most_rows - self.rows).min(ROWS_PER_PAGE.end);
            let Some(rows) = self.rows_within_max_bytes(&batch.slice(0, rows))? else {
                self.end_row_group()?;
                continue;
            };
            self.encode(&batch.slice(0, rows)).await?;
            batch = batch.slice(rows, batch.num_rows() - rows);
            self.rows += rows;
            let is_large = self.rows == self.most_rows || self.bytes() > self.max_bytes.unwrap_or(self.usual_bytes);
            if is_large || self.columns.iter().any(Column::has_full_dictionary) {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.columns.iter().map(Column::bytes).sum()
    }

    /// Returns how many rows of `batch` are sure to fit in the open row group, going by their size before encoding, or
    /// `None` if it is nearly full.
    fn rows_within_max_bytes(&self, batch: &RecordBatch) -> Result<Option<usize>> {
        let Some(max_bytes) = self.max_bytes else { return Ok(Some(batch.num_rows())) };
        let room = max_bytes.saturating_sub(self.bytes());
        let rows = room / size_of_arrays(batch.columns())?.div_ceil(batch.num_rows()).max(1);
        let is_full = self.rows > 0 && (rows == 0 || room < max_bytes / 8);
        Ok((!is_full).then(|| rows.clamp(1, batch.num_rows())))
    }

    pub(crate) async fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        self.encode_columns(&self.encoded.clone(), batch).await
    }

    async fn encode_columns(&mut self, indices: &[usize], batch: &RecordBatch) -> Result<()> {
        for (&index, first) in indices.iter().zip(batch.columns()).skip(self.columns.len()) {
            let has_dictionary = self
                .chooses_encodings
                .then(|| Ok::<_, DataFusionError>(!self.has_many_values[index] && encodings::suits_dictionary(first)?));
            self.columns.push(Column::new(&self.stored[index], self.file.properties(), has_dictionary.transpose()?)?);
        }
        let count = (batch.num_rows() * batch.num_columns() / MIN_CELLS_PER_TASK).clamp(1, self.threads);
        let mut work: Vec<_> = self.columns.drain(..).zip(batch.columns().iter().cloned()).collect();
        let encoded = |share: Vec<(Column, ArrayRef)>| {
            share
                .into_iter()
                .map(|(mut column, array)| column.write(&array).map(|()| column))
                .collect::<Result<Vec<_>>>()
        };
        let spawn = |task: usize| {
            let share = work.split_off(batch.num_columns() * task / count);
            SpawnedTask::spawn(async move { encoded(share) })
        };
        let others: Vec<_> = (1..count).rev().map(spawn).collect();
        self.columns = encoded(work)?;
        for task in others.into_iter().rev() {
            self.columns.extend(finished(task).await?);
        }
        Ok(())
    }

    fn end_row_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            let mut group = self.file.next_row_group()?;
            for (column, has_many_values) in self.columns.drain(..).zip(&mut self.has_many_values) {
                *has_many_values |= column.has_full_dictionary();
                column.close()?.append_to(&mut group, true)?;
            }
            group.close()?;
        }
        Ok(self.file.flush()?)
    }

    /// Writes all buffered rows and ends the row group. Call it before `append` or `finish`.
    pub(crate) async fn pause(&mut self) -> Result<()> {
        self.write_waiting().await?;
        self.end_row_group()
    }

    /// Copies the row groups of a finished file with the same columns, without decoding them.
    pub(crate) fn append(&mut self, path: &Path, footer: &ParquetMetaData) -> Result<()> {
        let source = File::open(path)?;
        for (number, old) in footer.row_groups().iter().enumerate() {
            let mut group = self.file.next_row_group()?;
            for (index, chunk) in old.columns().iter().enumerate() {
                let column_index = footer.page_index().and_then(|all| all.column_index(number, index)).cloned();
                let closed = ColumnCloseResult {
                    column_index: column_index.filter(|_| chunk.column_index_offset().is_some()),
                    offset_index: footer.page_index().and_then(|all| all.offset_index(number, index)).cloned(),
                    ..copy_of(old, index, &source)?
                };
                group.append_column(&source, closed)?;
            }
            group.close()?;
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self) -> Result<ParquetMetaData> {
        Ok(self.file.finish()?)
    }
}

/// Returns the footer metadata for a copied column chunk, without its page indexes.
pub(crate) fn copy_of(group: &RowGroupMetaData, leaf: usize, source: &File) -> Result<ColumnCloseResult> {
    let chunk = group.column(leaf);
    Ok(ColumnCloseResult {
        bytes_written: chunk.compressed_size() as u64,
        rows_written: group.num_rows() as u64,
        metadata: chunk.clone(),
        bloom_filter: Sbbf::read_from_column_chunk(chunk, source)?,
        column_index: None,
        offset_index: None,
    })
}

/// Removes the first `rows` rows of the batches, or all if there are fewer, and returns them.
fn take_rows(batches: &mut VecDeque<RecordBatch>, mut rows: usize) -> Vec<RecordBatch> {
    let mut taken = Vec::new();
    while rows > 0
        && let Some(batch) = batches.pop_front()
    {
        let own = rows.min(batch.num_rows());
        if own < batch.num_rows() {
            batches.push_front(batch.slice(own, batch.num_rows() - own));
        }
        taken.push(batch.slice(0, own));
        rows -= own;
    }
    taken
}
