//! The default method for several columns. It standardises three distances and takes the largest as the score.
//!
//! Each distance covers a kind of outlier that the others miss. A row can be far from the dense core of the data, even
//! as one of a cluster of outliers. It can be in an empty region once the columns are decorrelated. Or a single one of
//! its many values can be extreme.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::covariance::ldl::Covariance;
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::index::NeighborIndex;
use datafusion_outliers_kernels::numeric::moments::Moments;
use datafusion_outliers_kernels::stats::profile::{Profile, ask};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::auto_threshold;
use super::auto_threshold::RowScorer;
use super::dataset::{Dataset, RowFunction, decode};
use super::detector::{
    CONTAMINATION, DefaultThreshold, InMemoryDataset, THRESHOLD, Train, Trained, one_threshold_at_most,
};
use super::knn::GAP;
use super::mahalanobis::{Mahalanobis, StandardScaler};
use crate::format::{Storable, detectors, stored_as};
use crate::methods::method::{Method, MethodKind};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "ensemble",
    outlier_is: "far from the core of the data, off its correlations, or extreme in one column",
    options: &[&THRESHOLD, &CONTAMINATION],
    check: one_threshold_at_most,
    kind: MethodKind::Detector {
        score_is: "The largest of three distances, each in deviations above what is usual for it.",
        takes_categories: true,
        train: Train::InPasses(train, &[decode::<Ensemble>]),
        load: auto_threshold::load::<Ensemble>,
    },
};

/// Rows are compared with a sample of this size, which keeps the time linear.
const SAMPLE: usize = 2048;
/// The scales and the covariance come from a sample of this size, which keeps the memory fixed. It leaves 50 values
/// beyond each clipped end.
const SHAPE_SAMPLE: usize = 25_000;
/// The fraction at each end of a column that is clipped before its scale is estimated.
const CLIPPED: f64 = 0.002;
/// The fraction of the sample that forms the core: the rows with the least mean distance to their nearest fifth of it.
const CORE: f64 = 0.6;
/// The number of standard deviations subtracted from the single-column score. That score is meant for gross errors
/// only, and would otherwise dominate the others in every long tail.
const UNIVARIATE_PENALTY: f64 = 3.0;
/// A cell is a gross error from this many robust deviations. Under 0.1% of lognormal (0, 1) values lie so far out.
const GROSS: f64 = 30.0;
/// A cluster of a fifth of the rows scores about this much, however far away it lies. One so large is no set of errors.
const MIN_GROSS_SCORE: f64 = 2.0;

struct Ensemble {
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
    neighbor_index: NeighborIndex,
    neighbours: u32,
}

impl SampleKnn {
    fn new(sample: &FeatureMatrix, weights: Vec<f64>, share: f64) -> Self {
        let neighbours = ((share * sample.len() as f64).ceil() as usize).max(3).min(sample.len() - 1);
        Self { neighbor_index: NeighborIndex::of(sample, weights).0, neighbours: neighbours as u32 }
    }

    /// Returns each row's mean neighbour distance. The nearest neighbour is skipped, so that a row gains nothing from
    /// being in the sample.
    fn distances(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        let (neighbor_index, neighbours) = (&self.neighbor_index, self.neighbours as usize);
        neighbor_index.for_rows(rows, |queries| {
            neighbor_index.nearest(queries, neighbours + 1, cancellation, |_, nearest| {
                let copies = |index: u32| neighbor_index.locations.counts[index as usize] as usize;
                let each_row = nearest
                    .iter()
                    .flat_map(|near| std::iter::repeat_n(neighbor_index.distance(near.squared), copies(near.place)));
                each_row.skip(neighbours.min(1)).take(neighbours.max(1)).sum::<f64>() / neighbours.max(1) as f64
            })
        })
    }
}

fn train(_: &OptionValues, training: &dyn Dataset) -> Result<Trained, Cancelled> {
    let (width, cancellation) = (training.profiles().len(), training.cancellation());
    let points = training.sample(SHAPE_SAMPLE.max(10 * width))?;
    let clipped = FeatureMatrix {
        columns: points.each_column(|_, values| clip(values, cancellation)).into_iter().collect::<Result<_, _>>()?,
    };
    let inner = InMemoryDataset::new(&clipped, cancellation)?;
    let unit = |profile: &Profile, spread: f64| if spread > 0.0 { spread } else { profile.median.abs() };
    let sample = training.sample(SAMPLE)?;

    let by_range = inner.as_dataset().weights(|profile| unit(profile, profile.max - profile.min));
    let knn_distance = SampleKnn::new(&sample, by_range.clone(), 0.2).distances(&sample, cancellation)?;
    // The limit has some slack, so that rounding cannot separate rows that are equally central.
    let limit = ascending(&knn_distance)[(CORE * sample.len() as f64).ceil() as usize - 1] * (1.0 + 1e-6) + 1e-6;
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
    let mut usual: Vec<(f64, f64)> =
        members.distances(&sample, cancellation)?.iter().map(|distances| usual(distances)).collect();
    usual[0].0 += UNIVARIATE_PENALTY * usual[0].1;
    let ensemble = Ensemble { members, usual };
    let scores = training.score(&ensemble)?;
    let threshold = default_threshold(&ensemble, &sample, training)?;
    // An ensemble is stored with a confirming sample, by which the models of format version 1 still flag their rows.
    let trained = auto_threshold::trained(ensemble, scores, threshold, training)?;
    Ok(Trained { default_threshold: DefaultThreshold::Above(threshold), ..trained })
}

fn default_threshold(ensemble: &Ensemble, sample: &FeatureMatrix, training: &dyn Dataset) -> Result<f64, Cancelled> {
    // The scores of normal data have longer tails with few columns, and are noisier with few rows.
    let threshold = 6.0 + 14.0 / sample.width() as f64 + 1000.0 / (training.count() as f64).powf(1.5);
    // Rows on a lattice all have the same distances, so even a small gap would get a high score.
    let threshold = threshold.max(ensemble.usual.get(2).map_or(0.0, |(_, deviation)| GAP / deviation));
    // Many gross errors inflate the scales, which lowers their own scores. So the threshold goes below those in the
    // sample, with a tenth to spare for those outside it.
    let is_gross = |(value, profile): (f64, &Profile)| (value - profile.median).abs() > GROSS * profile.spread;
    let has_gross_cell = |row: &u32| sample.row(*row as usize).zip(training.profiles()).any(is_gross);
    let gross = sample.select(&Vec::from_iter((0..sample.len() as u32).filter(has_gross_cell)));
    let scores = ensemble.score(&gross, training.cancellation())?;
    Ok(scores
        .into_iter()
        .filter(|&score| score > MIN_GROSS_SCORE)
        .fold(threshold, |least, score| least.min(0.9 * score)))
}

/// Winsorizes the most extreme values at each end, unless that would make all values equal.
fn clip(values: &[f64], cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
    let cut = if values.len() < 5 { 0 } else { (CLIPPED * values.len() as f64).ceil() as u64 };
    let ends = ask(values, cancellation, |stats| stats.ranked(&[cut, stats.count() - 1 - cut]))?;
    let (low, high) = (ends[0].float(), ends[1].float());
    Ok(if low < high { values.iter().map(|value| value.clamp(low, high)).collect() } else { values.to_vec() })
}

fn ascending(values: &[f64]) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.iter().map(|value| value.min(f64::MAX)).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// Returns the mean and standard deviation of the distances, after capping the top 1% of them.
fn usual(distances: &[f64]) -> (f64, f64) {
    let mut sorted = ascending(distances);
    let last_kept = (0.99 * (sorted.len() - 1) as f64) as usize;
    let cap = sorted[last_kept];
    sorted[last_kept..].fill(cap);
    let moments = Moments::of(&sorted);
    (moments.mean().float(), moments.deviation(0).unwrap_or(0.0).max(0.01))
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

impl RowScorer for Ensemble {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        let mut scores = vec![f64::MIN; rows.len()];
        for (distances, (mean, deviation)) in self.members.distances(rows, cancellation)?.iter().zip(&self.usual) {
            scores
                .iter_mut()
                .zip(distances)
                .for_each(|(score, distance)| *score = score.max((distance - mean) / deviation));
        }
        Ok(scores)
    }

    fn is_valid_for(&self, width: usize) -> bool {
        let Members { core, shape, local } = &self.members;
        shape.is_valid_for(width) && local.iter().chain([core]).all(|company| company.neighbor_index.width() == width)
    }
}

impl RowFunction for Ensemble {
    fn scores(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.score(rows, cancellation)
    }
}

/// An ensemble travels to the workers in its stored form, from which they build its neighbour indexes again.
impl Serialize for Ensemble {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_stored().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Ensemble {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_stored(Deserialize::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("no valid ensemble"))
    }
}

stored_as!(Ensemble => detectors::Ensemble { members => members, usual => score_scales });
stored_as!(Members => detectors::EnsembleMembers { core => core, shape => mahalanobis, local => whitened });
stored_as!(SampleKnn => detectors::Knn { neighbor_index => points, neighbours => neighbors });
