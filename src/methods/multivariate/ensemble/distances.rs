//! The ensemble's score of the numeric columns: the largest of three standardised distances.
//!
//! Each distance covers a kind of outlier that the others miss. A row can be far from the dense core of the data, even
//! as one of a cluster of outliers. It can be in an empty region once the columns are decorrelated. Or a single one of
//! its many values can be extreme.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::covariance::ldl::Covariance;
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::brute::mean_distances;
use datafusion_outliers_kernels::neighbors::index::{NeighborIndex, UniquePoints};
use datafusion_outliers_kernels::stats::profile::{Profile, ask};
use datafusion_outliers_kernels::stats::select::high_median;
use rayon::prelude::*;

use super::{USUAL_SAMPLE, ascending, usual};
use crate::format::{detectors, stored_as};
use crate::methods::multivariate::auto_threshold::RowScorer;
use crate::methods::multivariate::detector::InMemoryDataset;
use crate::methods::multivariate::knn::GAP;
use crate::methods::multivariate::mahalanobis::{Mahalanobis, StandardScaler};

/// Rows are compared with a sample of this size. Eight times as many are no more accurate on labelled tables.
const REFERENCES: usize = 256;
/// The fraction at each end of a column that is clipped before its scale is estimated. It is 50 values of a full sample.
const CLIPPED: f64 = 0.002;
/// The fraction of the references that forms the core: those with the least mean distance to their nearest fifth. With it,
/// up to two fifths of the rows can be clusters of outliers.
const CORE: f64 = 0.6;
/// The number of standard deviations subtracted from the single-column score. That score is meant for gross errors
/// only, and would otherwise dominate the others in every long tail.
const UNIVARIATE_PENALTY: f64 = 3.0;
/// A column's reach is this quantile of its distances from the median. Over a fifth of the rows is no set of errors.
const BULK: f64 = 0.8;
/// A cell is a gross error from this many reaches. Half as many would cut off the real tails of labelled tables.
const GROSS: f64 = 30.0;
/// Among fewer rows, one often lies far from the others by chance, so none is clipped or left out.
const MIN_ROWS: usize = 5;
/// A member's distances vary by at least this much, or rounding errors on a lattice would be magnified.
const MIN_DEVIATION: f64 = 0.01;

pub(super) struct Distances {
    members: Members,
    /// The distance that scores 0 and the standard deviation of the sample's distances, for each member.
    usual: Vec<(f64, f64)>,
}

struct Members {
    /// The distance to the core rows, in units of each column's range.
    core: SampleKnn,
    /// The scaler for the single-column distance, and the covariance that whitens the rows for `local`.
    shape: Mahalanobis,
    /// The distance to the sample after whitening. It is `None` unless there are three rows per non-constant column.
    local: Option<SampleKnn>,
}

/// The mean distance to the nearest rows of a sample.
struct SampleKnn {
    points: UniquePoints,
    neighbours: u32,
}

impl SampleKnn {
    fn new(sample: &FeatureMatrix, weights: Vec<f64>, share: f64) -> Self {
        let neighbours = ((share * sample.len() as f64).ceil() as usize).max(3).min(sample.len() - 1);
        Self { points: NeighborIndex::of(sample, weights).0.locations, neighbours: neighbours as u32 }
    }

    fn distances(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        mean_distances(&self.points, self.neighbours as usize, rows, cancellation)
    }

    fn is_valid_for(&self, width: usize) -> bool {
        self.points.is_valid() && self.points.weights.len() == width && self.neighbours as usize <= USUAL_SAMPLE
    }
}

impl Distances {
    pub(super) fn fit(sample: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Self, Cancelled> {
        let (points, width) = (without_gross_errors(sample), sample.width());
        let clipped = FeatureMatrix {
            columns: points
                .each_column(|_, values| clip(values, cancellation))
                .into_iter()
                .collect::<Result<_, _>>()?,
        };
        let inner = InMemoryDataset::new(&clipped, cancellation)?;
        let unit = |profile: &Profile, spread: f64| if spread > 0.0 { spread } else { profile.median.abs() };
        let sample = points.thinned(REFERENCES);

        let by_range = inner.as_dataset().weights(|profile| unit(profile, profile.max - profile.min));
        let knn_distance = SampleKnn::new(&sample, by_range.clone(), 0.2).distances(&sample, cancellation)?;
        // The limit has some slack, so that rounding cannot separate rows that are equally central.
        let limit = ascending(knn_distance.iter().copied())[(CORE * sample.len() as f64).ceil() as usize - 1]
            * (1.0 + 1e-6)
            + 1e-6;
        let central: Vec<u32> = (0..sample.len() as u32).filter(|&row| knn_distance[row as usize] <= limit).collect();
        let core = SampleKnn::new(&sample.select(&central), by_range, 0.02);

        let origins = inner.profiles.iter().map(|profile| profile.median).collect();
        let frame =
            StandardScaler { origins, weights: inner.as_dataset().weights(|profile| unit(profile, profile.deviation)) };
        let varying = inner.profiles.iter().filter(|profile| profile.deviation > 0.0).count();
        let (covariance, local) = if varying > 0 && points.len() >= 3 * varying {
            let covariance = Covariance::fit(
                &frame.standardise(&clipped),
                &(0..points.len() as u32).collect::<Vec<_>>(),
                1e-6,
                cancellation,
            )?;
            let whitened = covariance.whiten(&frame.standardise(&sample), cancellation)?;
            (covariance, Some(SampleKnn::new(&whitened, vec![1.0; width], 0.01)))
        } else {
            (Covariance::sphere(width), None)
        };

        let members = Members { core, shape: Mahalanobis { frame, covariance }, local };
        let distances = members.distances(&points.thinned(USUAL_SAMPLE), cancellation)?;
        let mut usual: Vec<(f64, f64)> = distances.iter().map(|distances| usual(distances, MIN_DEVIATION)).collect();
        usual[0].0 += UNIVARIATE_PENALTY * usual[0].1;
        Ok(Self { members, usual })
    }

    /// Returns the score of a clear gap. Rows on a lattice all have the same distances, so that even a small gap would
    /// otherwise pass the threshold.
    pub(super) fn least_threshold(&self) -> f64 {
        self.usual.get(2).map_or(0.0, |(mean, deviation)| (GAP - mean) / deviation)
    }
}

/// Leaves out the rows with a gross error, which would inflate the scales and mask each other. If those are most of the
/// rows, or there are few, it keeps all.
fn without_gross_errors(sample: &FeatureMatrix) -> FeatureMatrix {
    let limits = sample.each_column(|_, values| {
        let median = high_median(&mut values.to_vec());
        // Cells at the median do not count, so that a column of mostly zeros has a reach too.
        let distances = ascending(values.iter().map(|value| (value - median).abs()).filter(|&distance| distance > 0.0));
        (
            median,
            distances
                .get((BULK * distances.len().saturating_sub(1) as f64) as usize)
                .map_or(0.0, |reach| GROSS * reach),
        )
    });
    let is_clean = |row: &u32| {
        sample.row(*row as usize).zip(&limits).all(|(value, (median, limit))| (value - median).abs() <= *limit)
    };
    let clean: Vec<u32> = (0..sample.len() as u32).filter(is_clean).collect();
    if 2 * clean.len() >= sample.len() && sample.len() >= MIN_ROWS { sample.select(&clean) } else { sample.clone() }
}

/// Winsorizes the most extreme values at each end, unless that would make all values equal.
fn clip(values: &[f64], cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
    let cut = if values.len() < MIN_ROWS { 0 } else { (CLIPPED * values.len() as f64).ceil() as u64 };
    let ends = ask(values, cancellation, |stats| stats.ranked(&[cut, stats.count() - 1 - cut]))?;
    let (low, high) = (ends[0].float(), ends[1].float());
    Ok(if low < high { values.iter().map(|value| value.clamp(low, high)).collect() } else { values.to_vec() })
}

impl Members {
    /// Returns each member's distances for the rows: the single-column distance first, then `core`, then `local`.
    fn distances(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<Vec<f64>>, Cancelled> {
        let standard = self.shape.frame.standardise(rows);
        let mut cells = vec![0.0; rows.len()];
        for column in &standard.columns {
            cells.iter_mut().zip(column).for_each(|(farthest, value)| *farthest = value.abs().max(*farthest));
        }
        let mut distances = vec![cells, self.core.distances(rows, cancellation)?];
        if let Some(local) = &self.local {
            distances.push(local.distances(&self.shape.covariance.whiten(&standard, cancellation)?, cancellation)?);
        }
        Ok(distances)
    }
}

impl RowScorer for Distances {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        /// The members' copies of this many rows stay in the processor's cache.
        const BLOCK: usize = 4096;
        let mut scores = vec![f64::MIN; rows.len()];
        scores.par_chunks_mut(BLOCK).enumerate().try_for_each(|(block, scores)| {
            let columns = rows.columns.iter().map(|values| values[block * BLOCK..][..scores.len()].to_vec()).collect();
            let distances = self.members.distances(&FeatureMatrix { columns }, cancellation)?;
            for (distances, (mean, deviation)) in distances.iter().zip(&self.usual) {
                scores.iter_mut().zip(distances).for_each(|(score, own)| *score = score.max((own - mean) / deviation));
            }
            Ok(())
        })?;
        Ok(scores)
    }

    fn is_valid_for(&self, width: usize) -> bool {
        let Members { core, shape, local } = &self.members;
        shape.is_valid_for(width) && local.iter().chain([core]).all(|knn| knn.is_valid_for(width))
    }
}

stored_as!(Distances => detectors::Ensemble { members => members, usual => score_scales });
stored_as!(Members => detectors::EnsembleMembers { core => core, shape => mahalanobis, local => whitened });
stored_as!(SampleKnn => detectors::Knn { points => points, neighbours => neighbors });
