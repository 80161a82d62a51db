//! The default threshold for detectors whose scores only rank rows.
//!
//! An isolation forest, ECOD and HBOS rank rows, but the top scores of clean data look like those of dirty data. So
//! each is paired with a k-nearest-neighbours model of a small sample, which confirms that a candidate also lies far
//! from the other rows. Candidates are the rows with high scores, and those outside the sample's range, where a forest
//! or a rank cannot tell near from far.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;

use super::dataset::Dataset;
use super::detector::{DefaultThreshold, Detector, Trained, load_if};
use super::knn::Knn;
use crate::format::EncodeError;
use crate::format::{Storable, detectors};

const SAMPLE: usize = 512;
/// A row counts as far from the rest unless this many rows of the sample are near it.
const MIN_NEIGHBORS: usize = 10;
/// Rows that score at or above this quantile are candidates.
const HIGH: DecimalLiteral = DecimalLiteral::constant(9, 1);

/// A fitted model that scores rows but has no default threshold of its own.
pub(crate) trait RowScorer: Storable + Send + Sync + 'static {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled>;

    fn is_valid_for(&self, width: usize) -> bool;
}

struct KnnConfirmed<R> {
    row_scorer: R,
    sample: Knn,
    far_distance: f64,
    high_score: f64,
    /// A candidate that scores above this is flagged whatever its distance. Only ensembles of format version 1 have one.
    certain_score: f64,
    /// The minimum and maximum of each column, over the rows of the sample that are not far from the rest.
    ranges: Vec<[f64; 2]>,
}

/// Pairs a scorer with the nearest-neighbour check.
pub(crate) fn trained<R: RowScorer>(
    row_scorer: R,
    scores: Vec<f64>,
    training: &dyn Dataset,
) -> Result<Trained, Cancelled> {
    let rows = training.sample(SAMPLE)?;
    let weights = training.weights(|profile| profile.spread);
    // A small table uses fewer neighbours, but three if possible, so that two outliers cannot mask each other.
    let neighbours = (rows.len() / 10).min(MIN_NEIGHBORS).max((rows.len() / 3).clamp(1, 3));
    let (sample, distances) = Knn::fit(&rows, weights, neighbours as u32, training.cancellation())?;
    let far_distance = sample.far_distance(&distances, training)?;
    let high_score = training.quantile(&scores, HIGH)?;
    // An outlier that happens to be in the sample must not widen the ranges, or it would lie within them.
    let near: Vec<u32> = (0..rows.len() as u32).filter(|&row| distances[row as usize] <= far_distance).collect();
    let ranges = rows.select(&near).each_column(|_, values| {
        values.iter().fold([f64::MAX, f64::MIN], |[min, max], &value| [min.min(value), max.max(value)])
    });
    let certain_score = f64::INFINITY;
    let detector = Box::new(KnnConfirmed { row_scorer, sample, far_distance, high_score, certain_score, ranges });
    Ok(Trained { detector, scores, default_threshold: DefaultThreshold::ByDetector })
}

pub(crate) fn load<R: RowScorer>(bytes: &[u8], width: usize) -> Option<Box<dyn Detector>> {
    load_if(bytes, |stored: &KnnConfirmed<R>| {
        stored.row_scorer.is_valid_for(width) && stored.sample.is_valid_for(width)
    })
}

impl<R: RowScorer> Detector for KnnConfirmed<R> {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.row_scorer.score(rows, cancellation)
    }

    fn judge(
        &self,
        rows: &FeatureMatrix,
        scores: &[f64],
        cancellation: &CancellationToken,
    ) -> Result<Vec<bool>, Cancelled> {
        let mut flags: Vec<bool> = scores.iter().map(|&score| score >= self.high_score).collect();
        for (values, &[min, max]) in rows.columns.iter().zip(&self.ranges) {
            flags.iter_mut().zip(values).for_each(|(is_suspect, &value)| *is_suspect |= (value < min) | (value > max));
        }
        let suspects: Vec<u32> = (0..rows.len() as u32).filter(|&row| flags[row as usize]).collect();
        for (&row, distance) in suspects.iter().zip(self.sample.score(&rows.select(&suspects), cancellation)?) {
            flags[row as usize] = distance > self.far_distance || scores[row as usize] > self.certain_score;
        }
        Ok(flags)
    }

    fn save(&self) -> Result<Vec<u8>, EncodeError> {
        self.to_stored_bytes()
    }
}

impl<R: RowScorer> Storable for KnnConfirmed<R> {
    type Stored = detectors::KnnConfirmed<R::Stored>;

    fn to_stored(&self) -> Self::Stored {
        let Self { far_distance, high_score, certain_score, .. } = *self;
        let (scorer, sample, ranges) = (self.row_scorer.to_stored(), self.sample.to_stored(), self.ranges.clone());
        detectors::KnnConfirmed { scorer, sample, far_distance, high_score, certain_score, ranges }
    }

    fn from_stored(stored: Self::Stored) -> Option<Self> {
        let detectors::KnnConfirmed { scorer, sample, far_distance, high_score, certain_score, ranges } = stored;
        let (row_scorer, sample) = (R::from_stored(scorer)?, Knn::from_stored(sample)?);
        Some(Self { row_scorer, sample, far_distance, high_score, certain_score, ranges })
    }
}
