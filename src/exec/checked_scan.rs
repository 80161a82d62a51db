//! File scans that fail with the file's name if it changes or is damaged.
//!
//! DataFusion opens a file by its path for each range that it reads, and a fit may scan it several times. If another
//! program replaces the file meanwhile, one version would be judged by the fences of the other. So after every batch,
//! a local file is compared with what the plan was made for. The store of remote files checks each read by itself.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_datasource::morsel::{Morsel, MorselPlan, MorselPlanner, Morselizer};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};

use super::outlier_exec::OutlierExec;
use super::physical::Plan;

pub(crate) const CHECK_SCANS: &str = "check_scanned_files";
/// The end of the URL scheme of a store whose locations name a version of an object, as in `s3+versioned`.
pub(crate) const VERSIONED: &str = "+versioned";
/// The character before the version in such a location.
pub(crate) const VERSION_MARK: char = '@';
/// The name that this crate's stores have in their errors.
pub(crate) const OWN_STORE: &str = "file store";

/// Makes every scan of local or versioned files a checked one. No later rule may need to know the scans' formats.
pub(crate) fn check_all_scans(plan: Plan) -> Result<Plan> {
    let check = |node: Plan| {
        let Some(scan) = checkable_scan(&node).filter(|scan| !scan.file_source().is::<CheckedSource>()) else {
            return Ok(Transformed::no(node));
        };
        let mut scan = scan.clone();
        scan.file_source = Arc::new(CheckedSource(scan.file_source));
        Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as _))
    };
    plan.transform_up(check).data()
}

/// Checks only the scans below an `OutlierExec`, which leaves an application's other plans as they are.
pub(crate) fn check_scans_of_fits(plan: Plan) -> Result<Plan> {
    let check = |node: Plan| match node.is::<OutlierExec>() {
        true => Ok(Transformed::new(check_all_scans(node)?, true, TreeNodeRecursion::Jump)),
        false => Ok(Transformed::no(node)),
    };
    plan.transform_down(check).data()
}

/// Returns the scan if a change of its files can be noticed.
pub(crate) fn checkable_scan(node: &Plan) -> Option<&FileScanConfig> {
    let scan: &FileScanConfig = node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()?;
    (is_local(&scan.object_store_url) || scan.object_store_url.as_str().contains(VERSIONED)).then_some(scan)
}

pub(crate) fn local_scan(node: &Plan) -> Option<&FileScanConfig> {
    checkable_scan(node).filter(|scan| is_local(&scan.object_store_url))
}

fn is_local(store: &ObjectStoreUrl) -> bool {
    *store == ObjectStoreUrl::local_filesystem()
}

/// Returns the source that a checked one reads through, or else `source` itself.
pub(crate) fn unchecked(source: &Arc<dyn FileSource>) -> &Arc<dyn FileSource> {
    source.downcast_ref::<CheckedSource>().map_or(source, |checked| &checked.0)
}

/// A file as it was when the plan was made.
#[derive(Debug)]
pub(crate) struct FileVersion {
    pub path: PathBuf,
    /// The description of a local file, or `None` for a remote one, whose store checks its version.
    planned: Option<ObjectMeta>,
}

impl FileVersion {
    pub(crate) fn of(planned: &ObjectMeta) -> Result<Self> {
        Ok(Self { path: LocalFileSystem::new().path_to_filesystem(&planned.location)?, planned: Some(planned.clone()) })
    }

    fn in_store(store: &ObjectStoreUrl, planned: &ObjectMeta) -> Result<Self> {
        if is_local(store) {
            return Self::of(planned);
        }
        let key = planned.location.as_ref().rsplit_once(VERSION_MARK).map_or("", |(key, _)| key);
        Ok(Self { path: format!("{}{key}", store.as_str().replacen(VERSIONED, "", 1)).into(), planned: None })
    }

    /// Fails if the file is gone, or is not the one that the plan was made for.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(planned) = &self.planned else { return Ok(()) };
        let is_unchanged = self.path.metadata().is_ok_and(|now| {
            // The local store's tag starts with the inode, which tells a replacement that has the same size and time.
            let inode = planned.e_tag.as_deref().and_then(|tag| tag.trim_matches('"').split('-').next());
            now.len() == planned.size
                && now.modified().is_ok_and(|time| time == SystemTime::from(planned.last_modified))
                && inode.is_none_or(|inode| u64::from_str_radix(inode, 16).is_ok_and(|inode| inode == inode_of(&now)))
        });
        if is_unchanged { Ok(()) } else { changed(&self.path) }
    }

    /// Returns what was read, unless the file has changed. A reader's error or panic is reported with the file's name.
    fn checked<T>(&self, outcome: std::thread::Result<Result<T>>) -> Result<T> {
        self.check()?;
        outcome.unwrap_or_else(|panic| Err(damaged(&*panic))).map_err(|error| match error.find_root() {
            DataFusionError::ParquetError(cause) => self.cannot_read(cause),
            DataFusionError::ObjectStore(cause) => self.cannot_read(cause),
            DataFusionError::External(cause) => self.cannot_read(cause),
            DataFusionError::ArrowError(cause, _) if is_of_file(cause) => self.cannot_read(cause),
            _ => error,
        })
    }

    fn cannot_read(&self, cause: impl fmt::Display) -> DataFusionError {
        // The Parquet reader keeps only the text of a store's error, after several prefixes.
        let cause = cause.to_string();
        let cause = cause.split_once(&format!("{OWN_STORE} error: ")).map_or(cause.as_str(), |(_, cause)| cause);
        exec_datafusion_err!("cannot read {}: {cause}", self.path.display())
    }
}

/// Returns whether the file is to blame. A scan also evaluates the query's expressions, which can fail too.
fn is_of_file(error: &arrow::error::ArrowError) -> bool {
    use arrow::error::ArrowError::*;
    matches!(
        error,
        ParquetError(_) | IpcError(_) | IoError(..) | ExternalError(_) | InvalidArgumentError(_) | ParseError(_)
    )
}

pub(crate) fn changed<T>(path: &Path) -> Result<T> {
    exec_err!("{} changed while it was read. Run the query again", path.display())
}

/// The decoders of other libraries can panic on a damaged file. This is the error in place of such a panic.
pub(crate) fn damaged(panic: &(dyn Any + Send)) -> DataFusionError {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    DataFusionError::External(format!("it is damaged ({})", cause.unwrap_or("its decoder gave up")).into())
}

pub(crate) fn inode_of(metadata: &std::fs::Metadata) -> u64 {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    return 0;
}

struct CheckedSource(Arc<dyn FileSource>);

impl FileSource for CheckedSource {
    fn create_morselizer(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Box<dyn Morselizer>> {
        Ok(Box::new(CheckedMorselizer(
            self.0.create_morselizer(store, scan, partition)?,
            scan.object_store_url.clone(),
        )))
    }

    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        self.0.create_file_opener(store, scan, partition)
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self(self.0.with_batch_size(batch_size)))
    }

    fn table_schema(&self) -> &TableSchema {
        self.0.table_schema()
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.0.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.0.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.0.metrics()
    }

    fn file_type(&self) -> &str {
        self.0.file_type()
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_extra(format, f)
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.0.reorder_files(files)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }
}

#[derive(Debug)]
struct CheckedMorselizer(Box<dyn Morselizer>, ObjectStoreUrl);

impl Morselizer for CheckedMorselizer {
    fn plan_file(&self, file: PartitionedFile) -> Result<Box<dyn MorselPlanner>> {
        let version = Arc::new(FileVersion::in_store(&self.1, &file.object_meta)?);
        Ok(Box::new(Checked { inner: self.0.plan_file(file)?, version }))
    }
}

/// One step of reading a file: a planner that reads metadata, or a morsel that reads rows.
#[derive(Debug)]
struct Checked<T> {
    inner: T,
    version: Arc<FileVersion>,
}

impl MorselPlanner for Checked<Box<dyn MorselPlanner>> {
    fn plan(self: Box<Self>) -> Result<Option<MorselPlan>> {
        let Self { inner, version } = *self;
        let Some(mut plan) = version.checked(catch_unwind(AssertUnwindSafe(|| inner.plan())))? else { return Ok(None) };
        let morsels = plan.take_morsels().into_iter().map(|inner| Box::new(version.of_step(inner)) as _).collect();
        let planners = plan.take_ready_planners().into_iter().map(|inner| Box::new(version.of_step(inner)) as _);
        let checked = MorselPlan::new().with_morsels(morsels).with_planners(planners.collect());
        let Some(pending) = plan.take_pending_planner() else { return Ok(Some(checked)) };
        Ok(Some(checked.with_pending_planner(async move {
            let inner = version.checked(AssertUnwindSafe(pending).catch_unwind().await)?;
            Ok(Box::new(version.of_step(inner)) as _)
        })))
    }
}

impl Morsel for Checked<Box<dyn Morsel>> {
    fn into_stream(self: Box<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        // The end is checked too, since a file that was cut short can just seem to have fewer rows.
        let next = |(mut batches, version): (BoxStream<'static, Result<RecordBatch>>, Arc<FileVersion>)| async move {
            let batch =
                version.checked(AssertUnwindSafe(batches.next()).catch_unwind().await.map(Option::transpose))?;
            Ok(batch.map(|batch| (batch, (batches, version))))
        };
        stream::try_unfold((self.inner.into_stream(), self.version), next).boxed()
    }
}

impl FileVersion {
    fn of_step<T>(self: &Arc<Self>, inner: T) -> Checked<T> {
        Checked { inner, version: Arc::clone(self) }
    }
}
