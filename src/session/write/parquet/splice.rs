//! A file that keeps its input's row groups: untouched columns are copied as they lie, and only the others encoded.

use std::fs::File;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::object_store::ObjectMeta;
use futures::TryStreamExt;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Compression;
use parquet::schema::types::SchemaDescriptor;

use super::{MOST_BYTES_A_GROUP, ParquetWriter, ROWS_A_PAGE, copy_of};
use crate::plan::checked_scan::FileVersion;
use crate::session::write::lineage::Lineage;

/// Smaller row groups are worth joining, which takes decoding them.
const FEWEST_ROWS_A_GROUP: i64 = 50_000;

pub struct Splice {
    sources: Vec<Source>,
    /// The places of the columns that must be computed.
    pub computed: Vec<usize>,
}

struct Source {
    version: FileVersion,
    footer: ArrowReaderMetadata,
    /// For each column to be written, the file's leaf that is stored just as it would be.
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
        let footer = ArrowReaderMetadata::load(&File::open(&version.path).ok()?, ArrowReaderOptions::new()).ok()?;
        let leaf = |(place, origin): (usize, &Option<String>)| {
            let own = footer.schema().field_with_name(origin.as_ref()?).ok()?;
            let leaf = footer.parquet_schema().columns().iter().position(|leaf| *leaf == stored.column(place))?;
            let mut chunks = footer.metadata().row_groups().iter().map(|group| group.column(leaf));
            let is_same =
                own.name() == schema.field(place).name() && own.data_type() == schema.field(place).data_type();
            (is_same && chunks.all(|chunk| chunk.compression() != Compression::UNCOMPRESSED)).then_some(leaf)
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

impl Splice {
    /// `None` where it is better to encode all columns.
    pub fn new(lineage: &Lineage, schema: &Schema) -> Option<Self> {
        let width = schema.fields().len();
        schema.fields().iter().all(|field| !field.data_type().is_nested()).then_some(())?;
        let stored = ArrowSchemaConverter::new().convert(schema).ok()?;
        let mut sources = Vec::new();
        for file in &lineage.files {
            let source = Source::new(file, &lineage.origins, schema, &stored)?;
            let footer = source.footer.metadata();
            (footer.file_metadata().num_rows() >= FEWEST_ROWS_A_GROUP * footer.num_row_groups() as i64).then_some(())?;
            sources.push(source);
        }
        let is_computed = |&place: &usize| sources.iter().any(|source| source.leaves[place].is_none());
        let computed: Vec<usize> = (0..width).filter(is_computed).collect();
        // A row group cannot end early here, so its size must be known.
        let bytes = |&place: &usize| match schema.field(place).data_type() {
            DataType::Boolean => Some(1),
            other => other.primitive_width(),
        };
        let bytes_a_row: usize = computed.iter().map(bytes).sum::<Option<_>>()?;
        let mut groups = sources.iter().flat_map(|source| source.footer.metadata().row_groups());
        let fits = groups.all(|group| (group.num_rows() as usize).saturating_mul(bytes_a_row) <= MOST_BYTES_A_GROUP);
        (fits && (1..=width / 2).contains(&computed.len())).then_some(Self { sources, computed })
    }

    /// `batches` have the computed columns of all rows, in order. Returns how many rows there were.
    pub async fn write(&self, writer: &mut ParquetWriter, mut batches: SendableRecordBatchStream) -> Result<u64> {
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
                    let taken = missing.min(batch.num_rows()).min(ROWS_A_PAGE.end);
                    writer.encode(&batch.slice(0, taken)).await?;
                    (batch, missing) = (batch.slice(taken, batch.num_rows() - taken), missing - taken);
                }
                let (mut group, mut columns) = (writer.file.next_row_group()?, writer.columns.drain(..));
                for (place, leaf) in source.leaves.iter().enumerate() {
                    match leaf.filter(|_| !self.computed.contains(&place)) {
                        Some(leaf) => group.append_column(&file, copy_of(old, leaf, &file)?)?,
                        None => columns.next().ok_or_else(changed)?.append_to(&mut group, false)?,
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
