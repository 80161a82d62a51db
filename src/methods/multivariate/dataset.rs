//! The interface through which a detector reads training rows that need not be in memory.

use std::any::type_name;

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;
use datafusion_outliers_kernels::numeric::scalar::Bounds;
use datafusion_outliers_kernels::numeric::sum::CompensatedSum;
use datafusion_outliers_kernels::sampling::hash_order::spread;
use datafusion_outliers_kernels::stats::column_stats::{ColumnStats, QUARTILES, StatResult};
use datafusion_outliers_kernels::stats::profile::Profile;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoder::Encoder;
use crate::format::EncodeError;

/// A function that computes a pair of statistics, such as two quantiles, from the training scores.
pub(crate) type ScoreStatistic<'a> = &'a dyn Fn(&mut dyn ColumnStats) -> StatResult<Bounds>;

/// The training rows of one group. There is at least one.
pub(crate) trait Dataset {
    fn count(&self) -> usize;

    fn profiles(&self) -> &[Profile];

    /// Returns the encoder of each column of categories.
    fn encoders(&self) -> &[Encoder];

    fn cancellation(&self) -> &CancellationToken;

    /// Returns the rows at the given positions in hash order, which is the only order that a method may sample in.
    fn at(&self, neighbor_index: &[usize]) -> Result<FeatureMatrix, Cancelled>;

    /// Returns the totals that `summand` computes over all rows.
    fn sums(&self, summand: &dyn Portable) -> Result<Vec<f64>, Cancelled>;

    /// Scores every row with `probe`. The result is empty if the scores cannot be held in memory.
    fn score(&self, probe: &dyn Portable) -> Result<Vec<f64>, Cancelled>;

    /// Computes statistics of the scores. `scores` must be the latest result of `score`. Infinity counts as the largest
    /// double.
    fn about_scores(&self, scores: &[f64], stat_request: ScoreStatistic) -> Result<Bounds, Cancelled>;
}

impl dyn Dataset + '_ {
    /// Samples at most `most` rows, evenly spaced in hash order.
    pub(crate) fn sample(&self, most: usize) -> Result<FeatureMatrix, Cancelled> {
        self.at(&spread(most, self.count()))
    }

    pub(crate) fn quantile(&self, scores: &[f64], probability: DecimalLiteral) -> Result<f64, Cancelled> {
        Ok(self.about_scores(scores, &|stats| stats.quantiles([probability; 2]))?.lower.float())
    }

    pub(crate) fn far_fence(&self, scores: &[f64]) -> Result<f64, Cancelled> {
        self.about_scores(scores, &|stats| stats.quantiles(QUARTILES))
            .map(datafusion_outliers_kernels::stats::profile::far_fence_of)
    }

    /// Returns the factor for each column that scales its `unit` to 1.
    pub(crate) fn weights(&self, unit: impl Fn(&Profile) -> f64) -> Vec<f64> {
        self.profiles().iter().map(unit).map(weight_of).collect()
    }
}

/// Returns the factor that scales `unit` to 1. It is 1 if the unit is not positive.
pub(crate) fn weight_of(unit: f64) -> f64 {
    if unit > 0.0 { (1.0 / unit).min(f64::MAX) } else { 1.0 }
}

/// A function that a fit computes from the rows. It may be sent to the workers that hold them, and run on each batch.
pub(crate) trait RowFunction: Sync {
    /// Returns a score for each row, for [`Dataset::score`].
    fn scores(&self, _rows: &FeatureMatrix, _: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        Ok(Vec::new())
    }

    /// Returns totals over the rows, for [`Dataset::sums`].
    fn sums(&self, _rows: &FeatureMatrix, _: &CancellationToken) -> Result<Vec<CompensatedSum>, Cancelled> {
        Ok(Vec::new())
    }
}

/// A [`RowFunction`] that can be turned into bytes, which is any that serde can serialise.
pub(crate) trait Portable: RowFunction {
    fn to_bytes(&self) -> Result<Vec<u8>, EncodeError>;
}

impl<F: RowFunction + Serialize> Portable for F {
    fn to_bytes(&self) -> Result<Vec<u8>, EncodeError> {
        // The bytes travel only between processes of one build, which agree on the names of types.
        postcard::to_vec(&(type_name::<F>(), self))
    }
}

/// A function that deserialises a [`Portable`], or returns `None` if the bytes are of another type.
pub(crate) type Decoder = fn(&[u8]) -> Option<Box<dyn RowFunction>>;

/// Deserialises an `F`. This is the [`Decoder`] for that type.
pub(crate) fn decode<F: RowFunction + DeserializeOwned + 'static>(bytes: &[u8]) -> Option<Box<dyn RowFunction>> {
    let (_, rest) = postcard::take_from_bytes::<&str>(bytes).ok().filter(|(name, _)| *name == type_name::<F>())?;
    Some(Box::new(postcard::from_bytes::<F>(rest).ok()?))
}
