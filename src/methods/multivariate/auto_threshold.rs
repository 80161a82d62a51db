//! A measure of distance for methods that have none.
//!
//! A forest, ECOD and HBOS rank rows, but the top scores of clean data look like those of dirty
//! data. So each is paired with a small sample of the rows, which says whether a suspect
//! also lies far from the rest. Suspects are the rows with high scores, and
//! those beyond the sample's range, where a forest or a rank cannot tell near from far.

use datafusion_outliers_kernels::cancel::{Stop, Stopped};
use datafusion_outliers_kernels::features::Points;
use datafusion_outliers_kernels::numeric::decimal::Number;

use super::dataset::Population;
use super::detector::{DefaultCut, Detector, Expectation, Trained, load_if};
use super::knn::Knn;
use crate::format::{Storable, detectors};

const SAMPLE: usize = 512;
/// A row is remote unless this many of the sample are near it.
const COMPANY: usize = 10;
/// Scores from this quantile up are high.
const HIGH: Number = Number::constant(9, 1);

pub trait Ranker: Storable + Send + Sync + 'static {
    fn score(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped>;

    fn is_sound(&self, width: usize) -> bool;

    /// As `Detector::expect`.
    fn expect(&self, _: &Points, _: &Stop) -> Result<Option<Vec<Vec<Expectation>>>, Stopped> {
        Ok(None)
    }
}

struct WithSample<R> {
    ranker: R,
    sample: Knn,
    far_distance: f64,
    high_score: f64,
    certain_score: f64,
    /// For each column, the least and the greatest value of the sample.
    ranges: Vec<[f64; 2]>,
}

/// A row that scores above `certain_score` needs no second opinion.
pub fn trained<R: Ranker>(
    ranker: R,
    scores: Vec<f64>,
    certain_score: f64,
    training: &dyn Population,
) -> Result<Trained, Stopped> {
    let rows = training.sample(SAMPLE)?;
    let weights = training.weights(|profile| profile.spread);
    // Fewer in a small table, but three if possible, so that a pair of outliers does not hide itself.
    let neighbours = (rows.len() / 10).min(COMPANY).max((rows.len() / 3).clamp(1, 3));
    let (sample, distances) = Knn::fit(&rows, weights, neighbours as u32, training.stop())?;
    let far_distance = sample.far_distance(&distances, training)?;
    let high_score = training.quantile(&scores, HIGH)?;
    let ranges = rows.each_column(|_, values| {
        values.iter().fold([f64::MAX, f64::MIN], |[min, max], &value| [min.min(value), max.max(value)])
    });
    let detector = Box::new(WithSample { ranker, sample, far_distance, high_score, certain_score, ranges });
    Ok(Trained { detector, scores, default_cut: DefaultCut::Judged })
}

pub fn load<R: Ranker>(bytes: &[u8], width: usize) -> Option<Box<dyn Detector>> {
    load_if(bytes, |stored: &WithSample<R>| stored.ranker.is_sound(width) && stored.sample.is_sound(width))
}

impl<R: Ranker> Detector for WithSample<R> {
    fn score(&self, rows: &Points, stop: &Stop) -> Result<Vec<f64>, Stopped> {
        self.ranker.score(rows, stop)
    }

    fn expect(&self, rows: &Points, stop: &Stop) -> Result<Option<Vec<Vec<Expectation>>>, Stopped> {
        self.ranker.expect(rows, stop)
    }

    fn judge(&self, rows: &Points, scores: &[f64], stop: &Stop) -> Result<Vec<bool>, Stopped> {
        let mut flags: Vec<bool> = scores.iter().map(|&score| score >= self.high_score).collect();
        for (values, &[min, max]) in rows.columns.iter().zip(&self.ranges) {
            flags.iter_mut().zip(values).for_each(|(is_suspect, &value)| *is_suspect |= (value < min) | (value > max));
        }
        let suspects: Vec<u32> = (0..rows.len() as u32).filter(|&row| flags[row as usize]).collect();
        for (&row, distance) in suspects.iter().zip(self.sample.score(&rows.select(&suspects), stop)?) {
            flags[row as usize] = distance > self.far_distance || scores[row as usize] > self.certain_score;
        }
        Ok(flags)
    }

    fn save(&self) -> postcard::Result<Vec<u8>> {
        self.to_stored_bytes()
    }
}

impl<R: Ranker> Storable for WithSample<R> {
    type Stored = detectors::KnnConfirmed<R::Stored>;

    fn to_stored(&self) -> Self::Stored {
        let Self { far_distance, high_score, certain_score, .. } = *self;
        let (scorer, sample, ranges) = (self.ranker.to_stored(), self.sample.to_stored(), self.ranges.clone());
        detectors::KnnConfirmed { scorer, sample, far_distance, high_score, certain_score, ranges }
    }

    fn from_stored(stored: Self::Stored) -> Option<Self> {
        let detectors::KnnConfirmed { scorer, sample, far_distance, high_score, certain_score, ranges } = stored;
        let (ranker, sample) = (R::from_stored(scorer)?, Knn::from_stored(sample)?);
        Some(Self { ranker, sample, far_distance, high_score, certain_score, ranges })
    }
}
