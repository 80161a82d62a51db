//! Parquet and Arrow files, which are scanned where they lie.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatchReader};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, ScalarValue, Statistics, exec_err};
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
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;
use rayon::prelude::*;

use super::columns::{folder_keys, merged};
use super::listing::Listed;
use super::parsed::Parsed;
use super::shares::{RowGroup, RowGroups};
use super::{Reader, arrow_file, unless_damaged};
use crate::session::kind::Kind;

/// Of rows, or of one column's bytes. Far above any real one, and low enough for their sums not to overflow.
const MOST_IN_A_ROW_GROUP: usize = 1 << 40;

#[derive(Debug)]
struct Columnar {
    kind: Kind,
    schema: TableSchema,
    files: Vec<(Listed, Vec<ScalarValue>)>,
    /// For each file, if they are Parquet.
    row_groups: Option<Vec<RowGroups>>,
    has_far_times: bool,
}

struct Footer {
    fields: Fields,
    row_groups: Option<RowGroups>,
    has_far_times: bool,
}

pub fn open(reader: &Reader, kind: Kind) -> Result<Arc<dyn TableProvider>> {
    let footer = |file: &Listed| match kind {
        Kind::Parquet => parquet_footer(file),
        _ => Ok(Footer {
            fields: batches(file, kind, None)?.schema().fields().clone(),
            row_groups: None,
            has_far_times: false,
        }),
    };
    let footers: Vec<Footer> = reader
        .files
        .par_iter()
        .map(|file| reader.blame(file, unless_damaged(|| footer(file))))
        .collect::<Result<_>>()?;
    let schemas: Vec<Fields> = footers.iter().map(|footer| footer.fields.clone()).collect();
    let read = |place: usize, column: usize| {
        let batches = batches(&reader.files[place], kind, Some(column))?;
        Ok(batches.map(|batch| Ok(Arc::clone(batch?.column(0)))))
    };
    let (mut schema, places) = merged(reader, &schemas, read)?;
    let is_renamed = |(fields, places): (&Fields, &Vec<usize>)| {
        fields.iter().zip(places).any(|(field, &place)| field.name() != schema.field(place).name())
    };
    // DataFusion finds a Parquet file's columns by name, and an Arrow file's by position.
    let differ = || schemas.iter().any(|fields| fields != &schemas[0]);
    if schemas.iter().zip(&places).any(is_renamed) || (kind == Kind::Arrow && differ()) {
        let read = |file: &Listed| {
            batches(file, kind, None).map(|batches| (batches.schema(), batches.map(|batch| Ok(batch?))))
        };
        return Ok(Arc::new(Parsed::of_batches(reader, read)?));
    }
    let has_far_times = footers.iter().any(|footer| footer.has_far_times);
    if has_far_times {
        schema = in_microseconds(&schema);
    }
    let (keys, values) = folder_keys(&reader.files, &schema)?;
    Ok(Arc::new(Columnar {
        kind,
        schema: TableSchema::builder(Arc::new(schema)).with_table_partition_cols(keys).build(),
        files: reader.files.iter().cloned().zip(values).collect(),
        row_groups: footers.into_iter().map(|footer| footer.row_groups).collect(),
        has_far_times,
    }))
}

/// Of all columns, or of `only` one.
fn batches(file: &Listed, kind: Kind, only: Option<usize>) -> Result<Box<dyn RecordBatchReader>> {
    if kind != Kind::Parquet {
        return arrow_file::batches(file, only.map(|column| vec![column]));
    }
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(&file.path)?)?.with_batch_size(8192);
    let columns =
        only.map_or(ProjectionMask::all(), |column| ProjectionMask::roots(builder.parquet_schema(), [column]));
    Ok(Box::new(builder.with_projection(columns).build()?))
}

fn parquet_footer(file: &Listed) -> Result<Footer> {
    let footer = ArrowReaderMetadata::load(&File::open(&file.path)?, ArrowReaderOptions::new())?;
    let group = |group: &RowGroupMetaData| {
        let size = |size: i64| usize::try_from(size).ok().filter(|&size| size < MOST_IN_A_ROW_GROUP);
        let bytes = group.columns().iter().map(|chunk| size(chunk.compressed_size())).sum::<Option<_>>()?;
        Some(RowGroup { rows: size(group.num_rows())?, bytes })
    };
    let groups = footer.metadata().row_groups().iter().map(group).collect::<Option<_>>();
    let Some(groups) = groups else { return exec_err!("it is damaged: its footer gives an impossible size") };
    let row_groups = Some(RowGroups(groups));
    Ok(Footer { fields: footer.schema().fields().clone(), row_groups, has_far_times: has_far_times(file, &footer)? })
}

/// Spark's 96-bit timestamps are read as nanoseconds, which wrap around silently outside the years 1677 to 2262.
fn has_far_times(file: &Listed, footer: &ArrowReaderMetadata) -> Result<bool> {
    let columns = footer.parquet_schema().root_schema().get_fields().iter().enumerate();
    let is_wide = |column: &parquet::schema::types::Type| {
        column.is_primitive() && column.get_physical_type() == parquet::basic::Type::INT96
    };
    let wide: Vec<usize> = columns.filter(|(_, column)| is_wide(column)).map(|(place, _)| place).collect();
    if wide.is_empty() {
        return Ok(false);
    }
    let mut fields = footer.schema().fields().to_vec();
    let coarse = in_microseconds(footer.schema());
    wide.iter().for_each(|&place| fields[place] = Arc::clone(&coarse.fields()[place]));
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    let times = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(&file.path)?, options)?;
    for batch in times.with_projection(ProjectionMask::roots(footer.parquet_schema(), wide)).build()? {
        let batch = batch?;
        let mut times = batch
            .columns()
            .iter()
            .filter_map(|times| times.as_primitive_opt::<TimestampMicrosecondType>())
            .flatten()
            .flatten();
        if times.any(|time| time.checked_mul(1000).is_none()) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn in_microseconds(schema: &Schema) -> Schema {
    let coarse = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            Arc::new(field.as_ref().clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())))
        }
        _ => Arc::clone(field),
    });
    Schema::new(coarse.collect::<Fields>())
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
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut files = Vec::new();
        for (place, (file, keys)) in self.files.iter().enumerate() {
            if !file.is_unchanged() {
                return exec_err!(
                    "{} has changed since the view or statement that reads it was made. Make that again",
                    file.name.display()
                );
            }
            let file = PartitionedFile::new_from_meta(file.object_meta()?).with_partition_values(keys.clone());
            files.push(match &self.row_groups {
                Some(all) => file.with_extension(all[place].clone()),
                None => file,
            });
        }
        let format: Box<dyn FileFormat> = if self.kind == Kind::Parquet {
            let mut options = state.default_table_options().parquet;
            options.global.coerce_int96 = self.has_far_times.then(|| "us".into());
            Box::new(ParquetFormat::default().with_options(options))
        } else {
            Box::new(ArrowFormat)
        };
        let groups = files.chunks(files.len().div_ceil(state.config().target_partitions()));
        // Minima and maxima are left out: those in a footer ignore NaN, and would answer `max(x)` differently.
        let rows = self.row_groups.as_ref().map(|all| all.iter().map(RowGroups::rows).sum());
        let rows = rows.map_or(Precision::Absent, Precision::Exact);
        let scan =
            FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), format.file_source(self.schema.clone()))
                .with_file_groups(groups.map(|files| FileGroup::new(files.to_vec())).collect())
                .with_statistics(Statistics::new_unknown(self.schema.table_schema()).with_num_rows(rows))
                .with_projection_indices(projection.cloned())?
                .with_limit(limit);
        format.create_physical_plan(state, scan.build()).await
    }
}
