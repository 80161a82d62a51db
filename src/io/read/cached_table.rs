//! A table of rows that were parsed when its files were opened.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::nested_struct::cast_column;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::TableType;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};

use super::columns::{file_columns, merged};
use super::listing::FileEntry;
use super::reader::Reader;
use crate::common::spill::SpillableArray;
use crate::exec::rescan::ScanAgain;

/// Consecutive rows of one file.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub rows: usize,
    pub columns: Vec<SpillableArray>,
}

/// A file's chunks, and the index in the table of each of its columns.
pub(crate) type Placed = (Vec<Chunk>, Vec<usize>);

/// A table whose parsed columns are cached in memory or in spill files.
#[derive(Clone, Debug)]
pub(crate) struct CachedTable {
    schema: SchemaRef,
    chunks: Arc<[Chunk]>,
    /// The indices of the chunks' columns that `schema` describes.
    columns: Vec<usize>,
    partitions: usize,
    metrics: ExecutionPlanMetricsSet,
    _reservation: Arc<MemoryReservation>,
}

impl CachedTable {
    pub(crate) fn new(reader: &Reader, schema: Schema, files: impl IntoIterator<Item = Placed>) -> Result<Self> {
        let (keys, values) = file_columns(reader, &schema)?;
        let mut all = Vec::new();
        for ((chunks, places), values) in files.into_iter().zip(values) {
            for Chunk { rows, columns: own } in chunks.into_iter().filter(|chunk| chunk.rows > 0) {
                let mut columns = vec![SpillableArray::NULLS; schema.fields().len()];
                places.iter().zip(own).for_each(|(&index, kept)| columns[index] = kept);
                columns.extend(values.iter().cloned().map(SpillableArray::Repeated));
                all.push(Chunk { rows, columns });
            }
        }
        let schema = Arc::new(Schema::new(schema.fields().iter().chain(&keys).cloned().collect::<Fields>()));
        let columns = (0..schema.fields().len()).collect();
        let _reservation = Arc::clone(&reader.cache.reservation);
        Ok(Self {
            schema,
            _reservation,
            chunks: all.into(),
            columns,
            partitions: 1,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// Builds the table from files that a library reads as record batches.
    pub(crate) fn of_batches<B: Iterator<Item = Result<RecordBatch>>>(
        reader: &Reader,
        open: impl Fn(usize, &FileEntry) -> Result<(SchemaRef, B)> + Sync,
    ) -> Result<Self> {
        let keep = |batch: Result<RecordBatch>| {
            reader.cancellation.check()?;
            let (_, arrays, rows) = batch?.into_parts();
            Ok(Chunk {
                rows,
                columns: arrays.into_iter().map(|array| reader.cache.keep(array)).collect::<Result<_>>()?,
            })
        };
        let read = |number: usize, file: &FileEntry| {
            let (schema, batches) = open(number, file)?;
            Ok((schema, batches.map(keep).collect::<Result<Vec<_>>>()?))
        };
        let (schemas, chunks): (Vec<SchemaRef>, Vec<Vec<Chunk>>) = reader.each_file(read)?.into_iter().unzip();
        let load = |file: usize, column: usize| {
            Ok(chunks[file].iter().map(move |chunk| chunk.columns[column].load(chunk.rows)))
        };
        let (schema, places) = merged(reader, &schemas, load)?;
        Self::new(reader, schema, chunks.into_iter().zip(places))
    }

    fn with_columns(&self, places: impl Iterator<Item = usize>, schema: Schema) -> Self {
        let columns = places.map(|index| self.columns[index]).collect();
        Self { schema: Arc::new(schema), columns, metrics: ExecutionPlanMetricsSet::new(), ..self.clone() }
    }

    fn share(&self, partition: usize) -> std::ops::Range<usize> {
        let start = |partition| self.chunks.len() * partition / self.partitions;
        start(partition)..start(partition + 1)
    }

    fn batch(&self, chunk: &Chunk) -> Result<RecordBatch> {
        let columns = self.columns.iter().zip(self.schema.fields());
        let arrays = columns.map(|(&index, field)| match chunk.columns[index].load(chunk.rows)? {
            same if same.data_type() == field.data_type() => Ok(same),
            other => cast_column(&other, field.data_type(), &DEFAULT_CAST_OPTIONS),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(chunk.rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays.collect::<Result<_>>()?, &options)?)
    }
}

#[async_trait]
impl TableProvider for CachedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let places = projection.map_or_else(|| (0..self.columns.len()).collect(), <[_]>::to_vec);
        let partitions = state.config().target_partitions().min(self.chunks.len()).max(1);
        let scan = self.with_columns(places.iter().copied(), self.schema.project(&places)?);
        Ok(DataSourceExec::from_data_source(Self { partitions, ..scan }))
    }
}

impl DataSource for CachedTable {
    fn open(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (scan, metrics) = (self.clone(), BaselineMetrics::new(&self.metrics, partition));
        let batches = self.share(partition).map(move |chunk| scan.batch(&scan.chunks[chunk]).record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), futures::stream::iter(batches))))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<&str> = self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "parsed rows, projection=[{}]", names.join(", "))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let chunks = partition.map_or(&self.chunks[..], |partition| &self.chunks[self.share(partition)]);
        let rows = Precision::Exact(chunks.iter().map(|chunk| chunk.rows).sum());
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(rows)))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        let places: Option<Vec<usize>> =
            projection.iter().map(|item| Some(item.expr.downcast_ref::<Column>()?.index())).collect();
        let Some(places) = places else { return Ok(None) };
        Ok(Some(Arc::new(self.with_columns(places.into_iter(), projection.project_schema(&self.schema)?))))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Arc<dyn DataSource>> {
        state.is::<ScanAgain>().then(|| Arc::new(self.clone()) as _)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
