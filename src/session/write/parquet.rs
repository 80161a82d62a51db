//! A Parquet file whose columns are encoded in parallel, and which can take over the row groups of another.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use datafusion::common::config::TableParquetOptions;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_err};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::bloom_filter::Sbbf;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedFileWriter;

use super::encodings;
use super::output::Appended;
use crate::model::column::cast;
use crate::plan::threads::finished;

/// Of encoded pages, which are held until their row group is complete.
const MOST_BYTES_A_GROUP: usize = 128 << 20;
const FEWEST_CELLS_A_TASK: usize = 1 << 14;

pub struct ParquetWriter {
    file: SerializedFileWriter<Appended>,
    /// Whether each row group chooses its encodings, since the user has named none.
    chooses_encodings: bool,
    schema: SchemaRef,
    /// Those of the open row group.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
    most_rows: usize,
    threads: usize,
}

impl ParquetWriter {
    pub fn new(out: Appended, schema: &Schema, options: &TableParquetOptions, threads: usize) -> Result<Self> {
        // Parquet has no unit of seconds and no 64-bit dates, and other tools would see plain integers.
        let storable = |field: &Field| match field.data_type() {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                field.clone().with_data_type(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
            }
            DataType::Date64 => field.clone().with_data_type(DataType::Date32),
            DataType::Time32(TimeUnit::Second) => field.clone().with_data_type(DataType::Time32(TimeUnit::Millisecond)),
            _ => field.clone(),
        };
        let schema = Arc::new(Schema::new(schema.fields().iter().map(|field| storable(field)).collect::<Fields>()));
        let mut options = options.clone();
        // The writer adds the schema itself.
        options.global.skip_arrow_metadata = true;
        let properties = WriterPropertiesBuilder::try_from(&options)?.build();
        let most_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
        let (file, _) = ArrowWriter::try_new(out, Arc::clone(&schema), Some(properties))?.into_serialized_writer()?;
        let chooses_encodings = options.global.encoding.is_none() && options.column_specific_options.is_empty();
        Ok(Self { file, chooses_encodings, schema, columns: Vec::new(), rows: 0, most_rows, threads })
    }

    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let rows = batch.num_rows().min(self.most_rows - self.rows);
            self.encode(&batch.slice(0, rows)).await?;
            batch = batch.slice(rows, batch.num_rows() - rows);
            self.rows += rows;
            if self.rows == self.most_rows
                || self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum::<usize>()
                    > MOST_BYTES_A_GROUP
            {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    fn new_columns(&self, first: &RecordBatch) -> Result<Vec<ArrowColumnWriter>> {
        let given = self.file.properties().as_ref().clone().into_builder();
        let properties = if self.chooses_encodings { encodings::chosen(given, first)? } else { given };
        // Only a file can hand properties to its columns, and ours cannot change them.
        let blank = SerializedFileWriter::new(
            io::sink(),
            self.file.schema_descr().root_schema_ptr(),
            Arc::new(properties.build()),
        )?;
        Ok(ArrowRowGroupWriterFactory::new(&blank, Arc::clone(&self.schema)).create_column_writers(0)?)
    }

    async fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.rows == 0 {
            self.columns = self.new_columns(batch)?;
        }
        let mut leaves = Vec::new();
        for (field, array) in self.schema.fields().iter().zip(batch.columns()) {
            let stored = cast(array, field.data_type())?;
            if *array.data_type() == DataType::Date64 && *cast(&stored, &DataType::Date64)? != **array {
                return exec_err!("a date in {} has a time of day. Cast the column to TIMESTAMP", field.name());
            }
            leaves.extend(compute_leaves(field, &stored)?);
        }
        let count = (batch.num_rows() * leaves.len() / FEWEST_CELLS_A_TASK).clamp(1, self.threads);
        let (a_task, mut work) = (leaves.len().div_ceil(count), self.columns.drain(..).zip(leaves).peekable());
        let mut tasks = Vec::new();
        while work.peek().is_some() {
            let share: Vec<_> = work.by_ref().take(a_task).collect();
            tasks.push(async move {
                share
                    .into_iter()
                    .map(|(mut column, leaf)| Ok(column.write(&leaf).map(|()| column)?))
                    .collect::<Result<Vec<_>>>()
            });
        }
        drop(work);
        let own = tasks.pop();
        let others: Vec<_> = tasks.into_iter().map(SpawnedTask::spawn).collect();
        let last = futures::future::OptionFuture::from(own).await.transpose()?;
        for task in others {
            self.columns.extend(finished(task).await?);
        }
        self.columns.extend(last.into_iter().flatten());
        Ok(())
    }

    pub fn end_row_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            let mut group = self.file.next_row_group()?;
            for column in self.columns.drain(..) {
                column.close()?.append_to_row_group(&mut group)?;
            }
            group.close()?;
        }
        Ok(self.file.flush()?)
    }

    /// Copies the row groups of a finished file with the same columns, without decoding them.
    pub fn append(&mut self, path: &Path, footer: &ParquetMetaData) -> Result<()> {
        self.end_row_group()?;
        let source = File::open(path)?;
        for (number, old) in footer.row_groups().iter().enumerate() {
            let mut group = self.file.next_row_group()?;
            for (place, chunk) in old.columns().iter().enumerate() {
                let column_index = footer.column_index().map(|all| all[number][place].clone());
                let closed = ColumnCloseResult {
                    bytes_written: chunk.compressed_size() as u64,
                    rows_written: old.num_rows() as u64,
                    metadata: chunk.clone(),
                    bloom_filter: Sbbf::read_from_column_chunk(chunk, &source)?,
                    column_index: column_index.filter(|_| chunk.column_index_offset().is_some()),
                    offset_index: footer.offset_index().map(|all| all[number][place].clone()),
                };
                group.append_column(&source, closed)?;
            }
            group.close()?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<ParquetMetaData> {
        self.end_row_group()?;
        Ok(self.file.finish()?)
    }
}
