//! Gives each partition of a Parquet scan an equal number of rows.
//!
//! DataFusion deals out whole row groups, so a file with one is decoded by one thread, and one with three keeps two
//! threads busy for the time of four.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetRowSelection;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_outliers_kernels::numeric::sum::running_totals;
use parquet::arrow::arrow_reader::RowSelection;

use crate::exec::config::OutlierOptions;

pub(crate) const SHARE_ROWS: &str = "share_rows_evenly";

/// The row groups of a file. A scan can be split only if its files carry them as an extension.
#[derive(Clone, Debug)]
pub(crate) struct RowGroups(pub Arc<[RowGroup]>);

/// The size of one Parquet row group.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowGroup {
    pub rows: usize,
    pub bytes: usize,
}

impl RowGroups {
    pub(crate) fn rows(&self) -> usize {
        self.0.iter().map(|group| group.rows).sum()
    }
}

/// The physical optimizer rule that splits the rows of a Parquet scan evenly between its partitions.
#[derive(Debug)]
pub(crate) struct ShareRows;

impl PhysicalOptimizerRule for ShareRows {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let most_bytes = OutlierOptions::of(config).memory_limit / 4;
        let share = |node: Arc<dyn ExecutionPlan>| {
            let scan = node.downcast_ref::<DataSourceExec>().and_then(|scan| scan.data_source().downcast_ref());
            Ok(match scan.and_then(|scan| shared(scan, most_bytes)) {
                Some(scan) => Transformed::yes(DataSourceExec::from_data_source(scan) as _),
                None => Transformed::no(node),
            })
        };
        plan.transform_up(share).data()
    }

    fn name(&self) -> &str {
        SHARE_ROWS
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Returns each of the scan's files once, in order.
pub(crate) fn files_of(scan: &FileScanConfig) -> impl Iterator<Item = &PartitionedFile> {
    let starts_file = |part: &&PartitionedFile| part.range.as_ref().is_none_or(|range| range.start == 0);
    scan.file_groups.iter().flat_map(FileGroup::iter).filter(starts_file)
}

/// Splits the scan evenly. Each partition that reads part of a row group needs all its bytes, so row groups are split
/// only if a copy for each partition would fit in `most_bytes`.
fn shared(scan: &FileScanConfig, most_bytes: usize) -> Option<FileScanConfig> {
    let partitions = scan.file_groups.len();
    (partitions > 1 && scan.limit.is_none() && scan.output_ordering.is_empty()).then_some(())?;
    let files: Vec<(&PartitionedFile, &RowGroups)> =
        files_of(scan).map(|file| Some((file, file.extension()?))).collect::<Option<_>>()?;
    let groups: Vec<RowGroup> = files.iter().flat_map(|(_, groups)| groups.0.iter().copied()).collect();
    let borders = borders(&groups, partitions, most_bytes / partitions)?;
    let share = |share: &[usize]| {
        let ends = running_totals(files.iter().map(|(_, groups)| groups.rows()));
        let parts = files.iter().zip(ends).filter_map(|((file, groups), end)| {
            let (rows, start) = (groups.rows(), end - groups.rows());
            part(file, share[0].saturating_sub(start)..share[1].saturating_sub(start).min(rows), rows)
        });
        FileGroup::new(parts.collect())
    };
    let mut scan = scan.clone();
    scan.file_groups = borders.windows(2).map(share).collect();
    Some(scan)
}

/// Returns the first row of each partition, followed by the end of the last. Returns `None` if there are no rows.
fn borders(groups: &[RowGroup], shares: usize, most_bytes: usize) -> Option<Vec<usize>> {
    let ends: Vec<usize> = running_totals(groups.iter().map(|group| group.rows)).collect();
    let rows = *ends.last().filter(|&&rows| rows > 0)?;
    let border = |share: usize| {
        let even = (rows as u128 * share as u128 / shares as u128) as usize;
        let index = ends.partition_point(|&end| end < even);
        let (start, end) = (ends[index] - groups[index].rows, ends[index]);
        let nearest = if even - start < end - even { start } else { end };
        let is_worth_it = nearest.abs_diff(even) > rows / shares / 10 && groups[index].bytes <= most_bytes;
        if is_worth_it { even } else { nearest }
    };
    Some((0..=shares).map(border).collect())
}

fn part(file: &PartitionedFile, wanted: Range<usize>, rows: usize) -> Option<PartitionedFile> {
    let mut part = (!wanted.is_empty()).then(|| file.clone())?;
    part.range = None;
    if wanted.len() == rows {
        return Some(part);
    }
    // No row group begins in the first byte, so this leaves out none, and tells `files_of` that it is a later part.
    let part = part.with_range(i64::from(wanted.start > 0), file.object_meta.size as i64);
    Some(
        part.with_extension(ParquetRowSelection::new(RowSelection::from_consecutive_ranges(
            [wanted].into_iter(),
            rows,
        ))),
    )
}
