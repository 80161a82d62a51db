//! Explains an outlier by comparing it with a sample of ordinary rows.
//!
//! A row's own neighbours would not do: those of an outlier are often outliers too.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::features::FeatureMatrix;
use datafusion_outliers_kernels::neighbors::index::{NeighborIndex, Neighbour};
use datafusion_outliers_kernels::numeric::decimal::DecimalLiteral;
use datafusion_outliers_kernels::stats::profile::quantile;
use datafusion_outliers_kernels::stats::select::high_median;

use super::dataset::Dataset;
use super::detector::{Detector, Expectation};

const SAMPLE: usize = 1024;
/// Rows that score up to this quantile are ordinary.
const ORDINARY: DecimalLiteral = DecimalLiteral::constant(8, 1);
const COMPARED: usize = 9;

/// A neighbour index over the sampled rows that have ordinary scores.
pub(crate) struct Explainer(pub NeighborIndex);

impl Explainer {
    pub(crate) fn new(rows: &dyn Dataset, detector: &dyn Detector) -> Result<Self, Cancelled> {
        let sample = rows.sample(SAMPLE)?;
        let scores = detector.score(&sample, rows.cancellation())?;
        let limit = quantile(&scores, ORDINARY, rows.cancellation())?;
        let ordinary: Vec<u32> =
            (0..sample.len() as u32).filter(|&row| scores[row as usize].min(f64::MAX) <= limit).collect();
        Ok(Self(NeighborIndex::of(&sample.select(&ordinary), rows.weights(|profile| profile.spread)).0))
    }

    /// Returns the expected value of each column of each row, which is the median over the nearest ordinary rows.
    pub(crate) fn expect(
        &self,
        rows: &FeatureMatrix,
        cancellation: &CancellationToken,
    ) -> Result<Vec<Vec<Expectation>>, Cancelled> {
        let Self(neighbor_index) = self;
        let expect = |query: &[f64], nearest: &[Neighbour]| {
            let mut values = Vec::with_capacity(nearest.len());
            let of_column = |(column, (own, weight)): (usize, (&f64, &f64))| {
                values.clear();
                values.extend(nearest.iter().map(|near| neighbor_index.at(near.place as usize)[column]));
                let value = high_median(&mut values);
                Expectation { value, contribution: (own - value).abs() * weight }
            };
            query.iter().zip(&neighbor_index.locations.weights).enumerate().map(of_column).collect()
        };
        neighbor_index.for_rows(rows, |queries| neighbor_index.nearest(queries, COMPARED, cancellation, expect))
    }
}
