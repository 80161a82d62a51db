//! Preparing a detector's columns for its fit, whether they are in memory or read in passes.

use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use datafusion_outliers_kernels::stats::profile::Profile;

use super::features::MAX_EXACT_F64;
use crate::engine::spec::Column;

/// The properties of a column that decide which steps of the preparation it needs.
pub(crate) struct ColumnExtent {
    pub has_missing: bool,
    /// Whether some value is so large that `f64` cannot represent every integer around it.
    pub has_huge_values: bool,
}

impl ColumnExtent {
    pub(crate) fn is_huge(value: f64) -> bool {
        value.abs() >= MAX_EXACT_F64
    }
}

/// The usable rows of one group, while they are being prepared for a detector. There is at least one row.
pub(crate) trait RawColumns {
    type Error;

    /// Computes `statistic` on the non-missing values of each `wanted` column. The other columns get `None`.
    fn compute<R: Send>(
        &mut self,
        wanted: &[bool],
        statistic: impl Fn(&mut dyn ColumnStats) -> StatResult<R> + Sync,
    ) -> Result<Vec<Option<R>>, Self::Error>;

    /// Turns all values into offsets from these origins, divided by their columns' scale factors.
    fn set_origins(&mut self, origins: &[f64]);

    /// Replaces each column's missing values with its entry in `fills`.
    fn set_fills(&mut self, fills: &[f64]);
}

/// The origin and the profile of each prepared column.
pub(crate) struct Prepared {
    pub origins: Vec<f64>,
    pub profiles: Vec<Profile>,
}

/// Prepares the columns in three steps:
///
/// 1. A column of exact numbers too large for `f64` is measured from its median, which preserves its differences.
/// 2. Missing values are filled with their column's median.
/// 3. Each column is profiled.
pub(crate) fn prepare<R: RawColumns>(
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
