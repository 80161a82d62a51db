//! Preparing a detector's columns for its fit, whether they are in memory or read in passes.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, StatResult};
use datafusion_outliers_kernels::stats::profile::Profile;
use serde::{Deserialize, Serialize};

use super::features::MAX_EXACT_F64;
use crate::engine::spec::Column;
use crate::methods::multivariate::encoder::{self, Encoder};
use crate::methods::multivariate::imputer::{self, Imputer, MISSING};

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
    type Error: From<Cancelled>;

    /// Computes `statistic` on the non-missing values of each `wanted` column. The other columns get `None`.
    fn compute<R: Send>(
        &mut self,
        wanted: &[bool],
        statistic: impl Fn(&mut dyn ColumnStats) -> StatResult<R> + Sync,
    ) -> Result<Vec<Option<R>>, Self::Error>;

    /// Turns all values into offsets from these origins, divided by their columns' scale factors.
    fn set_origins(&mut self, origins: &[f64]);

    /// Encodes the categories and replaces the missing values. An earlier call may only have marked those as `MISSING`.
    fn preprocess(&mut self, preprocessor: &Preprocessor) -> Result<(), Self::Error>;

    /// Samples at most `most` rows, evenly spaced in hash order.
    fn sample_rows(&self, most: usize) -> Result<FeatureMatrix, Self::Error>;
}

/// Turns rows with codes of categories and missing cells into the complete rows of numbers that a detector takes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Preprocessor {
    pub encoders: Vec<Encoder>,
    pub imputer: Imputer,
}

impl Preprocessor {
    pub(crate) fn apply(&self, points: &mut FeatureMatrix, cancellation: &CancellationToken) -> Result<(), Cancelled> {
        self.encoders.iter().for_each(|encoder| encoder.encode(points));
        self.imputer.fill(points, cancellation)
    }

    pub(crate) fn is_valid_for(&self, width: usize) -> bool {
        self.imputer.is_valid_for(width) && self.encoders.iter().all(|encoder| encoder.is_valid_for(width))
    }
}

/// The origin and the profile of each prepared column, and the preprocessor for rows that are scored later.
pub(crate) struct Prepared {
    pub origins: Vec<f64>,
    pub profiles: Vec<Profile>,
    pub preprocessor: Preprocessor,
}

/// Prepares the columns in three steps:
///
/// 1. A column of exact numbers too large for `f64` is measured from its median, which preserves its differences.
/// 2. Categories are encoded, and missing values are imputed.
/// 3. Each column is profiled.
///
/// `scores_others` means that the fit will also score rows that it has not seen, which may have missing values.
pub(crate) fn prepare<R: RawColumns>(
    rows: &mut R,
    columns: &[Column],
    extents: &[ColumnExtent],
    scores_others: bool,
    cancellation: &CancellationToken,
) -> Result<Prepared, R::Error> {
    let may_be_far = |(column, extent): (&Column, &ColumnExtent)| !column.kind.is_float() && extent.has_huge_values;
    let may_be_far: Vec<bool> = columns.iter().zip(extents).map(may_be_far).collect();
    let medians = rows.compute(&may_be_far, |stats| Ok(stats.ranked(&[stats.count() / 2])?[0].float()))?;
    let origins: Vec<f64> =
        columns.iter().zip(medians).map(|(column, median)| column.kind.origin(median.unwrap_or(0.0))).collect();
    rows.set_origins(&origins);

    let categorical: Vec<usize> = (0..columns.len()).filter(|&column| columns[column].kind.is_categorical()).collect();
    let imputes = scores_others || extents.iter().any(|extent| extent.has_missing);
    let mut preprocessor =
        Preprocessor { encoders: Vec::new(), imputer: Imputer::constant(vec![MISSING; columns.len()]) };
    if imputes || !categorical.is_empty() {
        rows.preprocess(&preprocessor)?;
        let mut sample = rows.sample_rows(if categorical.is_empty() { imputer::SAMPLE } else { encoder::SAMPLE })?;
        preprocessor.encoders = categorical.into_iter().map(|column| Encoder::fit(&sample, column)).collect();
        if imputes {
            preprocessor.apply(&mut sample, cancellation)?;
            preprocessor.imputer = Imputer::fit(sample.thinned(imputer::SAMPLE), cancellation)?;
        }
        rows.preprocess(&preprocessor)?;
    }
    let profiles: Vec<Profile> =
        rows.compute(&vec![true; columns.len()], Profile::ask)?.into_iter().flatten().collect();
    if !imputes {
        preprocessor.imputer = Imputer::constant(profiles.iter().map(|own| own.median).collect());
    }
    Ok(Prepared { origins, profiles, preprocessor })
}
