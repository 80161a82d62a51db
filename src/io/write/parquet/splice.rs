//! Writes a file with its input's row groups: unchanged columns are copied byte for byte, and only the others encoded.

use std::fs::File;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::object_store::ObjectMeta;
use futures::TryStreamExt;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescriptor;

use super::schema::StoredSchema;
use super::writer::{MAX_BYTES_PER_GROUP, MAX_OPEN_COLUMNS, ParquetWriter, ROWS_PER_PAGE, copy_of};
use crate::exec::checked_scan::FileVersion;
use crate::io::write::lineage::Lineage;

/// Smaller row groups are worth joining, which takes decoding them.
const MIN_ROWS_PER_GROUP: i64 = 50_000;

/// A plan for copying column chunks from the input files and encoding only the computed columns.
pub(crate) struct Splice {
    sources: Vec<Source>,
    /// The indices of the columns that must be computed.
    pub computed: Vec<usize>,
}

struct Source {
    version: FileVersion,
    footer: ArrowReaderMetadata,
    /// The index of the leaf to copy for each output column, if the file stores it just as it would be written.
    leaves: Vec<Option<usize>>,
}

impl Source {
    fn new(
        listed: &ObjectMeta,
        origins: &[Option<String>],
        schema: &Schema,
        stored: &SchemaDescriptor,
    ) -> Option<Self> {
        let version = FileVersion::of(listed).ok()?;
        let file = Arc::new(File::open(&version.path).ok()?);
        let footer = ArrowReaderMetadata::load(&*file, ArrowReaderOptions::new()).ok()?;
        let leaf = |(index, origin): (usize, &Option<String>)| {
            let own = footer.schema().field_with_name(origin.as_ref()?).ok()?;
            let leaf = footer.parquet_schema().columns().iter().position(|leaf| *leaf == stored.column(index))?;
            let chunks = footer.metadata().row_groups().iter().map(|group| group.column(leaf));
            let is_same =
                own.name() == schema.field(index).name() && own.data_type() == schema.field(index).data_type();
            (is_same && chunks.clone().all(is_worth_copying) && !has_misread_pages(&file, own.data_type(), chunks))
                .then_some(leaf)
        };
        let leaves = origins.iter().enumerate().map(leaf).collect();
        Some(Self { version, footer, leaves })
    }

    fn open(&self) -> Result<File> {
        let file = File::open(&self.version.path);
        self.version.check()?;
        Ok(file?)
    }
}

/// Whether the chunk is compressed, and in a way that every reader takes.
fn is_worth_copying(chunk: &ColumnChunkMetaData) -> bool {
    let is_newer = |encoding| {
        use Encoding::{BYTE_STREAM_SPLIT, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY};
        matches!(encoding, BYTE_STREAM_SPLIT | DELTA_BINARY_PACKED | DELTA_BYTE_ARRAY | DELTA_LENGTH_BYTE_ARRAY)
    };
    // fastparquet misreads text that goes on in plain pages after its dictionary is full.
    let has_plain_pages = chunk.page_encoding_stats_mask().is_some_and(|pages| pages.is_set(Encoding::PLAIN));
    let is_mixed_text =
        chunk.column_type() == Type::BYTE_ARRAY && chunk.dictionary_page_offset().is_some() && has_plain_pages;
    matches!(chunk.compression(), Compression::SNAPPY | Compression::GZIP(_) | Compression::ZSTD(_))
        && !chunk.encodings().any(is_newer)
        && !is_mixed_text
}

/// Detects version 2 pages that fastparquet cannot read: it fails on NULLs among integers, and misreads categories. A
/// writer uses one version for all of a column.
fn has_misread_pages<'a>(
    file: &Arc<File>,
    data_type: &DataType,
    mut chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
) -> bool {
    let may_fail = |chunk: &&ColumnChunkMetaData| match chunk.column_type() {
        _ if matches!(data_type, DataType::Dictionary(..)) => true,
        Type::FLOAT | Type::DOUBLE | Type::BYTE_ARRAY => false,
        _ => chunk.statistics().and_then(|statistics| statistics.null_count_opt()) != Some(0),
    };
    chunks.find(may_fail).is_some_and(|chunk| {
        let pages = SerializedPageReader::new(Arc::clone(file), chunk, chunk.num_values() as usize, None);
        let first = pages.ok().and_then(|pages| pages.map_while(Result::ok).find(Page::is_data_page));
        !matches!(first, Some(Page::DataPage { .. }))
    })
}

impl Splice {
    /// Returns `None` if it is better to encode all columns.
    pub(crate) fn new(lineage: &Lineage, schema: &Schema) -> Option<Self> {
        let width = schema.fields().len();
        schema.fields().iter().all(|field| !field.data_type().is_nested()).then_some(())?;
        let stored = StoredSchema::new(schema).ok()?.parquet;
        let mut sources = Vec::new();
        for file in &lineage.files {
            let source = Source::new(file, &lineage.origins, schema, &stored)?;
            let footer = source.footer.metadata();
            (footer.file_metadata().num_rows() >= MIN_ROWS_PER_GROUP * footer.num_row_groups() as i64).then_some(())?;
            sources.push(source);
        }
        let is_computed = |&index: &usize| sources.iter().any(|source| source.leaves[index].is_none());
        let computed: Vec<usize> = (0..width).filter(is_computed).collect();
        // A row group cannot end early here, so its size must be known.
        let bytes = |&index: &usize| match schema.field(index).data_type() {
            DataType::Boolean => Some(1),
            other => other.primitive_width(),
        };
        let bytes_per_row: usize = computed.iter().map(bytes).sum::<Option<_>>()?;
        let mut groups = sources.iter().flat_map(|source| source.footer.metadata().row_groups());
        let fits = groups.all(|group| (group.num_rows() as usize).saturating_mul(bytes_per_row) <= MAX_BYTES_PER_GROUP);
        (fits && (1..=(width / 2).min(MAX_OPEN_COLUMNS)).contains(&computed.len()))
            .then_some(Self { sources, computed })
    }

    /// Writes the file and returns its row count. `batches` must hold the computed columns of all rows, in order.
    pub(crate) async fn write(
        &self,
        writer: &mut ParquetWriter,
        mut batches: SendableRecordBatchStream,
    ) -> Result<u64> {
        let changed = || exec_datafusion_err!("its input changed while it was read");
        let (mut batch, mut rows) = (RecordBatch::new_empty(batches.schema()), 0);
        writer.encoded.clone_from(&self.computed);
        for source in &self.sources {
            let file = source.open()?;
            for old in source.footer.metadata().row_groups().iter().filter(|group| group.num_rows() > 0) {
                let mut missing = old.num_rows() as usize;
                while missing > 0 {
                    while batch.num_rows() == 0 {
                        batch = batches.try_next().await?.ok_or_else(changed)?;
                    }
                    let taken = missing.min(batch.num_rows()).min(ROWS_PER_PAGE.end);
                    writer.encode(&batch.slice(0, taken)).await?;
                    (batch, missing) = (batch.slice(taken, batch.num_rows() - taken), missing - taken);
                }
                let (mut group, mut columns) = (writer.file.next_row_group()?, writer.columns.drain(..));
                for (index, leaf) in source.leaves.iter().enumerate() {
                    match leaf.filter(|_| !self.computed.contains(&index)) {
                        Some(leaf) => group.append_column(&file, copy_of(old, leaf, &file)?)?,
                        None => columns.next().ok_or_else(changed)?.close()?.append_to(&mut group, false)?,
                    }
                }
                group.close()?;
                rows += old.num_rows() as u64;
            }
            source.open()?;
        }
        while batch.num_rows() == 0 {
            let Some(more) = batches.try_next().await? else { return Ok(rows) };
            batch = more;
        }
        Err(changed())
    }
}
