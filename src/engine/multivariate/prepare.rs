//! How a detector's columns are prepared for its fit, whether they are in memory or read in passes.

use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use datafusion_outliers_kernels::stats::profile::Profile;

use super::features::MAX_EXACT_F64;
use crate::engine::spec::Column;

/// What must be known of a column to tell which steps of the preparation it needs.
pub struct ColumnExtent {
    pub has_missing: bool,
    /// Whether some value is so large that doubles skip whole numbers around it.
    pub has_huge_values: bool,
}

impl ColumnExtent {
    pub fn is_huge(value: f64) -> bool {
        value.abs() >= MAX_EXACT_F64
    }
}

/// The usable rows of one group, on their way to becoming a detector's input. There is at least one.
pub trait RawColumns {
    type Error;

    /// Computes something from the present values of each `wanted` column. The others get `None`.
    fn compute<R: Send>(
        &mut self,
        wanted: &[bool],
        statistic: impl Fn(&mut dyn ColumnStats) -> StatResult<R> + Sync,
    ) -> Result<Vec<Option<R>>, Self::Error>;

    /// From now on, values are distances from these origins, in their columns' units.
    fn set_origins(&mut self, origins: &[f64]);

    /// From now on, these stand for missing values.
    fn set_fills(&mut self, fills: &[f64]);
}

/// What the preparation has found, for each column.
pub struct Prepared {
    pub origins: Vec<f64>,
    pub profiles: Vec<Profile>,
}

/// Prepares the columns in three steps:
///
/// 1. A column of exact numbers that are too large for doubles is measured from its median, which keeps its differences.
/// 2. Missing values are filled with their column's median.
/// 3. Each column is profiled.
pub fn prepare<R: RawColumns>(
    rows: &mut R,
    columns: &[Column],
    extents: &[ColumnExtent],
) -> Result<Prepared, R::Error> {
    let may_be_far = |(column, extent): (&Column, &ColumnExtent)| !column.kind.is_float() && extent.has_huge_values;
    let may_be_far: Vec<bool> = columns.iter().zip(extents).map(may_be_far).collect();
    let medians = rows.compute(&may_be_far, |stats| Ok(stats.ranked(&[stats.count() / 2])?[0].float()))?;
    let origins: Vec<f64> =
        columns.iter().zip(medians).map(|(column, median)| column.kind.origin(median.unwrap_or(0.0))).collect();
    rows.set_origins(&origins);

    let has_missing: Vec<bool> = extents.iter().map(|extent| extent.has_missing).collect();
    if has_missing.contains(&true) {
        let fills =
            rows.compute(&has_missing, |stats| Ok(if stats.count() > 0 { stats.median()?.float() } else { 0.0 }))?;
        rows.set_fills(&Vec::from_iter(fills.into_iter().map(Option::unwrap_or_default)));
    }
    let profiles = rows.compute(&vec![true; columns.len()], Profile::ask)?.into_iter().flatten().collect();
    Ok(Prepared { origins, profiles })
}
