//! One Parquet file, with the corrections that the `parquet` crate needs to read all of its rows and values.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, IntervalMonthDayNanoArray, RecordBatch, RecordBatchIterator, RecordBatchOptions,
    RecordBatchReader,
};
use arrow::datatypes::{
    DataType, FieldRef, Fields, IntervalMonthDayNano, IntervalUnit, Schema, SchemaRef, TimeUnit,
    TimestampMicrosecondType,
};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::file_format::parquet::Int96Coercer;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::dremio;
use super::file_bytes::FileBytes;
use super::listing::FileEntry;
use super::split_scan::{RowGroup, RowGroups};
use crate::io::metadata::{Annotation, ColumnMetadata};
use crate::io::nested::{ParquetLeaf, convert_leaves, leaf_arrays, map_leaf_types, map_parquet_leaves};

/// The limit on a row group's rows, and on one column's bytes. It is far above any real value, and low enough for their
/// sums not to overflow.
const MAX_PER_ROW_GROUP: usize = 1 << 40;
const BATCH_SIZE: usize = 8192;

/// An opened Parquet file with its footer.
pub(crate) struct ParquetFile {
    file: FileEntry,
    footer: ArrowReaderMetadata,
    /// The footer's schema, but with interval types for the columns that are read as raw interval bytes.
    schema: SchemaRef,
    pub row_groups: RowGroups,
    /// Whether the footer differs from the file's, so that DataFusion's own scan would misread the file.
    pub is_corrected: bool,
}

impl ParquetFile {
    pub(crate) fn open(file: &FileEntry) -> Result<Self> {
        let (stated, is_from_dremio) =
            match ArrowReaderMetadata::load(&FileBytes::open(file)?, ArrowReaderOptions::new()) {
                Ok(footer) => (footer, false),
                Err(error) => {
                    let footer = dremio::read_footer(&FileBytes::open(file)?).ok_or(error)?;
                    (ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())?, true)
                }
            };
        let group = |group: &RowGroupMetaData| {
            let size = |size: i64| usize::try_from(size).ok().filter(|&size| size < MAX_PER_ROW_GROUP);
            let bytes = group.columns().iter().map(|chunk| size(chunk.compressed_size())).sum::<Option<_>>()?;
            Some(RowGroup { rows: size(group.num_rows())?, bytes })
        };
        let Some(row_groups) = stated.metadata().row_groups().iter().map(group).collect::<Option<_>>().map(RowGroups)
        else {
            return exec_err!("it is damaged: its footer gives an impossible size");
        };
        let with_months = |leaf: &DataType| match leaf {
            DataType::Interval(_) => DataType::Interval(IntervalUnit::MonthDayNano),
            other => other.clone(),
        };
        let fields: Fields =
            stated.schema().fields().iter().map(|own| map_leaf_types(own, &mut { with_months })).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, stated.schema().metadata().clone()));
        let corrected = corrected(stated.metadata(), row_groups.rows() as i64)?;
        let is_corrected = is_from_dremio || corrected.is_some();
        let footer = match corrected {
            Some(footer) => ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())?,
            None => stated,
        };
        Ok(Self { file: file.clone(), footer, schema, row_groups, is_corrected })
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Estimates the bytes of a decoded row, in the row group where that is most.
    pub(crate) fn row_bytes(&self) -> usize {
        let of_chunk = |chunk: &ColumnChunkMetaData| {
            let of_text = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
            chunk.uncompressed_size().max(of_text).max(chunk.num_values().saturating_mul(8)).max(0)
        };
        let of_group = |group: &RowGroupMetaData| {
            group.columns().iter().map(of_chunk).fold(0, i64::saturating_add) / group.num_rows().max(1)
        };
        // In a row group of a few rows, the headers of pages would outweigh them.
        let groups = self.footer.metadata().row_groups().iter();
        groups
            .filter(|group| group.total_byte_size() > 1 << 20 || group.num_rows() > 100)
            .map(of_group)
            .max()
            .unwrap_or(0) as usize
    }

    /// Reads all columns, or just those in `only`.
    pub(crate) fn batches(&self, only: Option<&[usize]>) -> Result<Box<dyn RecordBatchReader>> {
        let all: Vec<usize> = (0..self.schema.fields().len()).collect();
        let columns = only.unwrap_or(&all);
        let schema = Arc::new(self.schema.project(columns)?);
        // A batch that spans row groups would get a dictionary of its own, in another order than the file's.
        let first_rows = self.row_groups.0.iter().map(|group| group.rows).find(|&rows| rows > 0);
        let batch_size = first_rows.filter(|_| only.is_some()).map_or(BATCH_SIZE, |rows| rows.min(BATCH_SIZE));
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(FileBytes::open(&self.file)?, self.footer.clone())
                .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), columns.iter().copied()))
                .with_batch_size(batch_size)
                .build()?;
        let wanted = Arc::clone(&schema);
        let convert = move |batch: RecordBatch| {
            let arrays = batch.columns().iter().zip(wanted.fields());
            let arrays =
                arrays.map(|(array, field)| convert_leaves(array, field.data_type(), &|leaf, _| intervals(leaf)));
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(Arc::clone(&wanted), arrays.collect::<Result<_>>()?, &options)
        };
        Ok(Box::new(RecordBatchIterator::new(reader.map(move |batch| convert(batch?)), schema)))
    }

    /// Returns the same file with its 96-bit timestamps read as microseconds, or `None` if it has none.
    pub(crate) fn in_microseconds(&self) -> Result<Option<Self>> {
        let coerced = |schema| {
            Int96Coercer::new(self.footer.parquet_schema(), schema, &TimeUnit::Microsecond).coerce().map(Arc::new)
        };
        let (Some(stored), Some(schema)) = (coerced(self.footer.schema()), coerced(&self.schema)) else {
            return Ok(None);
        };
        let options = ArrowReaderOptions::new().with_schema(stored);
        let footer = ArrowReaderMetadata::try_new(Arc::clone(self.footer.metadata()), options)?;
        Ok(Some(Self { file: self.file.clone(), footer, schema, row_groups: self.row_groups.clone(), ..*self }))
    }

    /// Returns whether a 96-bit timestamp, as Spark writes them, lies outside the years 1677 to 2262. They are read as
    /// nanoseconds, which would wrap around silently.
    pub(crate) fn has_far_times(&self) -> Result<bool> {
        let Some(Self { footer, .. }) = self.in_microseconds()? else { return Ok(false) };
        let leaves = footer.parquet_schema().columns().iter().enumerate();
        let wide = leaves.filter(|(_, leaf)| leaf.physical_type() == PhysicalType::INT96).map(|(index, _)| index);
        // A map can only be read with both its keys and its values.
        let roots = wide.map(|leaf| footer.parquet_schema().get_column_root_idx(leaf));
        let columns = ProjectionMask::roots(footer.parquet_schema(), roots);
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(FileBytes::open(&self.file)?, footer);
        for batch in reader.with_projection(columns).with_batch_size(BATCH_SIZE).build()? {
            let leaves: Vec<ArrayRef> = batch?.columns().iter().flat_map(leaf_arrays).collect();
            let times = leaves.iter().filter_map(|leaf| leaf.as_primitive_opt::<TimestampMicrosecondType>());
            if times.flatten().flatten().any(|time| time.checked_mul(1000).is_none()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds the Parquet types of a column that its Arrow type does not show.
    pub(crate) fn annotate(&self, column: usize, field: &FieldRef, metadata: &mut ColumnMetadata) -> Result<()> {
        let stored = &self.footer.parquet_schema().root_schema().get_fields()[column];
        let mut annotations = Vec::new();
        map_parquet_leaves(stored, &mut |leaf| {
            annotations.push(Annotation::of(leaf));
            None
        })?;
        // Timestamps outside the nanosecond range are written as microseconds, since most readers would wrap them
        // around as 96 bits.
        let mut leaves = annotations.iter_mut();
        map_leaf_types(field, &mut |leaf| {
            let is_fine = matches!(leaf, DataType::Timestamp(TimeUnit::Nanosecond, _));
            leaves.next().and_then(|own| own.take_if(|own| *own == Annotation::Int96 && !is_fine));
            leaf.clone()
        });
        if annotations.iter().any(Option::is_some) {
            metadata.annotations = annotations;
        }
        metadata.is_variant = matches!(stored.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)));
        Ok(())
    }
}

/// Returns a footer that the `parquet` crate reads correctly, or `None` if this one needs no correction.
///
/// Some writers leave the file's number of rows at 0, or give 0 as the offset of a dictionary that is absent or comes
/// first. And the library drops either the months or the days of an interval, so those are read as their bytes.
fn corrected(footer: &ParquetMetaData, rows: i64) -> Result<Option<ParquetMetaData>> {
    let is_interval = |leaf: &Type| leaf.get_basic_info().converted_type() == ConvertedType::INTERVAL;
    let (about, mut chunks) = (footer.file_metadata(), footer.row_groups().iter().flat_map(RowGroupMetaData::columns));
    if about.num_rows() == rows
        && chunks.all(|chunk| chunk.dictionary_page_offset() != Some(0))
        && !about.schema_descr().columns().iter().any(|leaf| is_interval(leaf.self_type()))
    {
        return Ok(None);
    }
    let as_bytes = &mut |leaf: &Type| is_interval(leaf).then_some(ParquetLeaf::TWELVE_BYTES);
    let schema =
        Arc::new(SchemaDescriptor::new(map_parquet_leaves(&about.schema_descr().root_schema_ptr(), as_bytes)?));
    let mut groups = footer.row_groups().to_vec();
    for chunk in groups.iter_mut().flat_map(RowGroupMetaData::columns_mut) {
        let offset = chunk.dictionary_page_offset().filter(|&offset| offset != 0);
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(offset).build()?;
    }
    let about = FileMetaData::new(about.version(), rows, None, about.key_value_metadata().cloned(), schema, None);
    Ok(Some(ParquetMetaData::new(about, groups)))
}

/// Parquet stores an interval as three numbers of 32 bits: months, days and milliseconds.
fn intervals(bytes: &ArrayRef) -> Result<ArrayRef> {
    let Some(bytes) = bytes.as_fixed_size_binary_opt().filter(|bytes| bytes.value_length() == 12) else {
        return exec_err!("it is damaged: an interval does not have 12 bytes");
    };
    let interval = |bytes: &[u8]| {
        let [months, days, milliseconds] = [0, 1, 2].map(|part| u32::from_le_bytes(bytes.as_chunks().0[part]));
        IntervalMonthDayNano::new(months as i32, days as i32, i64::from(milliseconds) * 1_000_000)
    };
    Ok(Arc::new(bytes.iter().map(|bytes| bytes.map(interval)).collect::<IntervalMonthDayNanoArray>()))
}
