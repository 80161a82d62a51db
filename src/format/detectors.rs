//! What each detector stores, in versions 1 and 2. These structs are released, so they must not change.
//!
//! `knn`, `lof`, `dbscan` and `mahalanobis` store the struct of their name. `iforest`, `ecod` and `hbos` store
//! theirs inside [`KnnConfirmed`], as `ensemble` does in version 1.

use serde::{Deserialize, Serialize};

/// Distinct points, from which a neighbour index is built again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Points {
    /// What each column's differences are multiplied by.
    pub weights: Vec<f64>,
    /// Point after point.
    pub coordinates: Vec<f64>,
    /// How many rows lie at each point.
    pub counts: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Knn {
    pub points: Points,
    pub neighbors: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Lof {
    pub points: Points,
    pub neighbors: u32,
    pub k_distances: Vec<f64>,
    /// For each point, the inverse of its local reachability density.
    pub mean_reach_distances: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Dbscan {
    pub points: Points,
    pub eps: f64,
    pub is_core: Vec<bool>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Mahalanobis {
    pub scaler: Scaler,
    pub covariance: Covariance,
}

/// A standardised value is its distance from the origin, times the weight.
#[derive(Serialize, Deserialize)]
pub(crate) struct Scaler {
    pub origins: Vec<f64>,
    pub weights: Vec<f64>,
}

/// A mean, and a covariance matrix that is factored as `L D L'`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Covariance {
    pub center: Vec<f64>,
    /// The rows of `L` below its diagonal, end to end.
    pub lower: Vec<f64>,
    pub diagonal: Vec<f64>,
    pub rank: u32,
}

/// A scorer, with a sample of rows that confirms whether a high score is an outlier.
#[derive(Serialize, Deserialize)]
pub(crate) struct KnnConfirmed<S> {
    pub scorer: S,
    pub sample: Knn,
    pub far_distance: f64,
    pub high_score: f64,
    pub certain_score: f64,
    /// For each column, the minimum and the maximum of the sample.
    pub ranges: Vec<[f64; 2]>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Forest {
    pub trees: Vec<Tree>,
    pub sample_size: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tree {
    /// In pre-order.
    pub splits: Vec<Split>,
    /// For each leaf from left to right, its depth plus the expected rest of the path.
    pub path_lengths: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Split {
    pub column: u32,
    pub threshold: f64,
    pub first_right_leaf: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ecod {
    pub columns: Vec<EcodColumn>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct EcodColumn {
    pub sorted: Vec<f64>,
    pub is_symmetric: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hbos {
    pub histograms: Vec<Histogram>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Histogram {
    pub min: f64,
    pub max: f64,
    /// The score of each bin, and last that of a value outside all bins.
    pub scores: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ensemble {
    pub members: EnsembleMembers,
    /// For each member, the distance that scores 0 and the standard deviation of its distances.
    pub score_scales: Vec<(f64, f64)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct EnsembleMembers {
    pub core: Knn,
    pub mahalanobis: Mahalanobis,
    pub whitened: Option<Knn>,
}
