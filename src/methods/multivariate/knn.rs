//! Scores a row by the distance to its k-th nearest neighbour (Ramaswamy, Rastogi and Shim, 2000).

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::index::{NeighborIndex, Neighbour};
use datafusion_outliers_kernels::stats::profile::far_fence;

use super::dataset::Dataset;
use super::detector::{
    CONTAMINATION, DefaultThreshold, Detector, InMemoryDataset, NEIGHBORS, SCALE, THRESHOLD, Train, Trained, load_if,
    neighbours, one_threshold_at_most,
};
use crate::format::EncodeError;
use crate::format::{Storable, detectors, stored_as};
use crate::methods::method::{Method, MethodKind};
use crate::methods::values::OptionValues;

pub(crate) static METHOD: Method = Method {
    name: "knn",
    outlier_is: "far from its nearest neighbours",
    options: &[&NEIGHBORS, &SCALE, &THRESHOLD, &CONTAMINATION],
    check: one_threshold_at_most,
    kind: MethodKind::Detector {
        score_is: "The distance to the last of the row's nearest neighbours.",
        takes_categories: false,
        train: Train::InMemory(train),
        load: |bytes, width| load_if(bytes, |knn: &Knn| knn.is_valid_for(width)),
    },
};

/// The margin, in robust standard deviations, that an outlier's distance must have beyond the far fence (Q3 + 3 IQR) of
/// the distances. The fence alone would flag the thin tails of normal data in few columns.
pub(crate) const GAP: f64 = 1.25;

/// A fitted k-nearest-neighbours detector.
pub(crate) struct Knn {
    pub neighbor_index: NeighborIndex,
    pub neighbours: u32,
}

fn train(settings: &OptionValues, training: &InMemoryDataset) -> Result<Trained, Cancelled> {
    let weights = training.scaled(settings.choice(&SCALE));
    let (knn, scores) = Knn::fit(training.points, weights, neighbours(settings, training), training.cancellation)?;
    let default_threshold = DefaultThreshold::Above(knn.far_distance(&scores, training)?);
    Ok(Trained { detector: Box::new(knn), scores, default_threshold })
}

impl Knn {
    /// Fits the detector, and also returns the score of each training row.
    pub(crate) fn fit(
        rows: &FeatureMatrix,
        weights: Vec<f64>,
        neighbours: u32,
        cancellation: &CancellationToken,
    ) -> Result<(Self, Vec<f64>), Cancelled> {
        let (neighbor_index, of_row) = NeighborIndex::of(rows, weights);
        let knn = Self { neighbor_index, neighbours };
        let of_place = knn.distances(knn.neighbor_index.all(), cancellation)?;
        Ok((knn, of_row.iter().map(|&index| of_place[index as usize]).collect()))
    }

    pub(crate) fn is_valid_for(&self, width: usize) -> bool {
        self.neighbor_index.width() == width && self.neighbours > 0
    }

    /// Returns the k-th neighbour distance of each query, given in row-major order. A query that equals a training
    /// point is treated as one of the rows at that point.
    fn distances(&self, queries: &[f64], cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.neighbor_index.nearest(queries, self.neighbours as usize + 1, cancellation, |_, nearest| {
            self.others(nearest).last().map_or(0.0, |last| self.neighbor_index.distance(last.squared))
        })
    }

    /// Returns the distinct points that hold a query's k neighbours, not counting the query itself.
    fn others<'a>(&'a self, nearest: &'a [Neighbour]) -> impl Iterator<Item = Neighbour> {
        let mut missing = self.neighbours;
        nearest.iter().enumerate().filter_map(move |(rank, &near)| {
            let there =
                self.neighbor_index.locations.counts[near.place as usize] - u32::from(rank == 0 && near.squared == 0.0);
            let taken = there.min(missing);
            missing -= taken;
            (taken > 0).then_some(near)
        })
    }

    /// Returns the distance beyond which a row is an outlier, given the distances of some training rows.
    pub(crate) fn far_distance(&self, distances: &[f64], training: &dyn Dataset) -> Result<f64, Cancelled> {
        let spreads = training
            .profiles()
            .iter()
            .zip(&self.neighbor_index.locations.weights)
            .map(|(profile, weight)| profile.spread * weight);
        let (norm, varying) = spreads
            .filter(|&spread| spread > 0.0)
            .fold((0.0, 0.0), |(norm, count), spread| (spread.hypot(norm), count + 1.0));
        // The quartiles of a handful of rows can lie close together by chance. The factor is 5 at 5 rows, and 1.06 at 20.
        let gap = GAP * (1.0 + (8.0 / training.count() as f64).powi(3));
        Ok(far_fence(distances, training.cancellation())? + gap * norm / f64::max(varying, 1.0).sqrt())
    }
}

impl Detector for Knn {
    fn score(&self, rows: &FeatureMatrix, cancellation: &CancellationToken) -> Result<Vec<f64>, Cancelled> {
        self.neighbor_index.for_rows(rows, |queries| self.distances(queries, cancellation))
    }

    fn save(&self) -> Result<Vec<u8>, EncodeError> {
        self.to_stored_bytes()
    }
}

stored_as!(Knn => detectors::Knn { neighbor_index => points, neighbours => neighbors });
