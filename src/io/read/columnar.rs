//! Parquet and Arrow files, which are scanned in place.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::parquet_config::DFTimeUnit;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, ScalarValue, Statistics};
use datafusion::datasource::TableType;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::arrow::ArrowFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;

use super::arrow_file;
use super::cached_table::CachedTable;
use super::columns::{file_columns, merged};
use super::listing::FileEntry;
use super::parquet_file::ParquetFile;
use super::reader::{Opened, Reader};
use super::split_scan::RowGroups;
use crate::common::types::cast;
use crate::io::file_format::FileKind;
use crate::io::metadata::FileMetadata;

/// The limit on unordered categories. They are stored in a field's metadata, which planning copies often.
const MAX_UNORDERED_CATEGORIES: usize = 10_000;

#[derive(Debug)]
struct Columnar {
    kind: FileKind,
    schema: TableSchema,
    files: Vec<(FileEntry, Vec<ScalarValue>)>,
    /// The row groups of each file, if the files are Parquet.
    row_groups: Option<Vec<RowGroups>>,
    has_far_times: bool,
}

/// One file of either format.
enum Source<'a> {
    Parquet(Box<ParquetFile>),
    Arrow(&'a FileEntry),
}

impl Source<'_> {
    fn parquet(&self) -> Option<&ParquetFile> {
        match self {
            Self::Parquet(file) => Some(file),
            Self::Arrow(_) => None,
        }
    }

    /// Reads all columns, or just the column `only`.
    fn batches(&self, only: Option<usize>) -> Result<Box<dyn RecordBatchReader>> {
        match self {
            Self::Parquet(file) => file.batches(only.as_ref().map(std::slice::from_ref)),
            Self::Arrow(file) => arrow_file::batches(file, only.map(|column| vec![column])),
        }
    }

    /// Returns the schema, with the file's metadata about each column attached to its field.
    fn schema(&self) -> Result<SchemaRef> {
        let schema =
            self.parquet().map_or_else(|| self.batches(None).map(|all| all.schema()), |file| Ok(file.schema()))?;
        let metadata = FileMetadata::new(schema.metadata().into());
        let fields = schema.fields().iter().enumerate().map(|(index, field)| {
            let categories = if metadata.has_categories(field) { self.categories(index, field)? } else { None };
            let mut column = metadata.of_column(field, categories);
            self.parquet().map(|file| file.annotate(index, field, &mut column)).transpose()?;
            // DataFusion sometimes loses the ordered flag and then finds that its schemas differ, so only the metadata
            // records it.
            Ok(column.attached_to(&Arc::new(field.as_ref().clone().with_dict_is_ordered(false))))
        });
        let fields = fields.collect::<Result<Fields>>()?;
        Ok(Arc::new(Schema::new_with_metadata(fields, metadata.rest)))
    }

    /// The entries of a column's first dictionary.
    fn categories(&self, column: usize, field: &Field) -> Result<Option<Vec<String>>> {
        for batch in self.batches(Some(column))? {
            let values = cast(batch?.column(0).as_any_dictionary().values(), &DataType::Utf8)?;
            if !values.is_empty() {
                let is_worth_keeping =
                    values.len() <= MAX_UNORDERED_CATEGORIES || field.dict_is_ordered() == Some(true);
                return Ok(
                    is_worth_keeping.then(|| values.as_string::<i32>().iter().flatten().map(String::from).collect())
                );
            }
        }
        Ok(None)
    }
}

pub(crate) fn open(reader: &Reader, kind: FileKind) -> Result<Opened> {
    let mut sources = reader.each_file(|_, file| match kind {
        FileKind::Parquet => ParquetFile::open(file).map(Box::new).map(Source::Parquet),
        _ => Ok(Source::Arrow(file)),
    })?;
    let has_far_times = |index: usize, _| sources[index].parquet().map_or(Ok(false), ParquetFile::has_far_times);
    let has_far_times = reader.each_file(has_far_times)?.contains(&true);
    for source in sources.iter_mut().filter(|_| has_far_times) {
        if let Some(coarse) = source.parquet().map_or(Ok(None), ParquetFile::in_microseconds)? {
            *source = Source::Parquet(Box::new(coarse));
        }
    }
    let schemas = reader.each_file(|index, _| sources[index].schema())?;
    let mut file_metadata = HashMap::from(schemas[0].metadata());
    file_metadata.retain(|key, value| schemas.iter().all(|schema| schema.metadata().get(key) == Some(value)));
    let row_bytes = sources.iter().filter_map(Source::parquet).map(ParquetFile::row_bytes).max().unwrap_or(0);
    let opened =
        |table: Arc<dyn TableProvider>| Ok(Opened { table, text_columns: Vec::new(), file_metadata, row_bytes });
    let read = |index: usize, column: usize| {
        Ok(sources[index].batches(Some(column))?.map(|batch| Ok(Arc::clone(batch?.column(0)))))
    };
    let (schema, places) = merged(reader, &schemas, read)?;
    let is_renamed = |(own, places): (&SchemaRef, &Vec<usize>)| {
        own.fields().iter().zip(places).any(|(field, &index)| field.name() != schema.field(index).name())
    };
    // DataFusion finds a Parquet file's columns by name, and an Arrow file's by position.
    let differ = || schemas.iter().any(|own| own.fields() != schemas[0].fields());
    let is_corrected = sources.iter().filter_map(Source::parquet).any(|file| file.is_corrected);
    let is_downloaded = reader.files.iter().any(|file| file.remote.is_some());
    let is_arrow_to_copy = kind == FileKind::Arrow && (is_downloaded || differ());
    if is_corrected || is_arrow_to_copy || schemas.iter().zip(&places).any(is_renamed) {
        let read = |index: usize, _: &FileEntry| {
            Ok((Arc::clone(&schemas[index]), sources[index].batches(None)?.map(|batch| Ok(batch?))))
        };
        return opened(Arc::new(CachedTable::of_batches(reader, read)?));
    }
    let (keys, values) = file_columns(reader, &schema)?;
    opened(Arc::new(Columnar {
        kind,
        schema: TableSchema::builder(Arc::new(schema)).with_table_partition_cols(keys).build(),
        files: reader.files.iter().cloned().zip(values).collect(),
        row_groups: sources.iter().map(|source| Some(source.parquet()?.row_groups.clone())).collect(),
        has_far_times,
    }))
}

#[async_trait]
impl TableProvider for Columnar {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut files = Vec::new();
        for (index, (file, keys)) in self.files.iter().enumerate() {
            let file = PartitionedFile::new_from_meta(file.object_meta()?).with_partition_values(keys.clone());
            files.push(match &self.row_groups {
                Some(all) => file.with_extension(all[index].clone()),
                None => file,
            });
        }
        let remote = self.files.first().and_then(|(file, _)| file.remote.as_ref());
        let store = remote.map_or_else(ObjectStoreUrl::local_filesystem, |remote| remote.bucket.url.clone());
        let format: Box<dyn FileFormat> = if self.kind == FileKind::Parquet {
            let mut options = state.default_table_options().parquet;
            options.global.coerce_int96 = self.has_far_times.then_some(DFTimeUnit::Microsecond);
            // A remote footer is cached by now, and a guess at its size would download other columns with it.
            options.global.metadata_size_hint.take_if(|_| remote.is_some());
            Box::new(ParquetFormat::default().with_options(options))
        } else {
            Box::new(ArrowFormat::default())
        };
        let groups = files.chunks(files.len().div_ceil(state.config().target_partitions()));
        // Minima and maxima are left out: those in a footer ignore NaN, and would answer `max(x)` differently.
        let rows = self.row_groups.as_ref().map(|all| all.iter().map(RowGroups::rows).sum());
        let rows = rows.map_or(Precision::Absent, Precision::Exact);
        let scan = FileScanConfigBuilder::new(store, format.file_source(self.schema.clone()))
            .with_file_groups(groups.map(|files| FileGroup::new(files.to_vec())).collect())
            .with_statistics(Statistics::new_unknown(self.schema.table_schema()).with_num_rows(rows))
            .with_projection_indices(projection.map(<[_]>::to_vec))?
            .with_limit(limit);
        format.create_physical_plan(state, scan.build()).await
    }
}
