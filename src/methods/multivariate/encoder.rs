//! Turns each column of categories into one column of numbers, by how often its values occur (frequency encoding).
//!
//! A category's feature is the negative logarithm of its share. On labelled tables, a forest does better with that than with
//! a column for each category, and an unseen category is simply the rarest.

use datafusion_outliers_kernels::features::FeatureMatrix;
use serde::{Deserialize, Serialize};

use super::imputer::is_missing;
use crate::format::{stored_as, v2};

/// The number of rows that are counted. A category of 0.1% of the rows is then seen about 25 times.
pub(crate) const SAMPLE: usize = 25_000;

/// The features of one column's categories. A category is known by its code, which is a hash of its text.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Encoder {
    pub column: u32,
    /// The codes in ascending order, each with its feature.
    features: Vec<(f64, f64)>,
    /// The feature of every other category.
    pub rarest: f64,
}

impl Encoder {
    /// Counts the codes of a column of `sample`.
    pub(crate) fn fit(sample: &FeatureMatrix, column: usize) -> Self {
        let mut codes: Vec<f64> = sample.columns[column].iter().copied().filter(|&code| !is_missing(code)).collect();
        codes.sort_unstable_by(f64::total_cmp);
        let feature = |count: usize| (codes.len().max(1) as f64 / count as f64).ln();
        // A category that was seen once counts as unseen. Otherwise a column of unique names would tell the sampled
        // rows from all others.
        let repeated = codes.chunk_by(f64::eq).filter(|equal| equal.len() > 1);
        let features = repeated.map(|equal| (equal[0], feature(equal.len()))).collect();
        Self { column: column as u32, features, rarest: feature(1) }
    }

    /// Replaces the codes by their features. Missing cells stay missing.
    pub(crate) fn encode(&self, points: &mut FeatureMatrix) {
        for cell in points.columns[self.column as usize].iter_mut().filter(|cell| !is_missing(**cell)) {
            let found = self.features.binary_search_by(|(code, _)| code.total_cmp(cell));
            *cell = found.map_or(self.rarest, |index| self.features[index].1);
        }
    }

    pub(crate) fn is_valid_for(&self, width: usize) -> bool {
        let mut features = self.features.iter().map(|(_, feature)| feature).chain([&self.rarest]);
        (self.column as usize) < width && features.all(|feature| feature.abs() <= f64::from(u32::MAX))
    }
}

stored_as!(Encoder => v2::Encoder { column => column, features => features, rarest => rarest });
