//! Linear predictions of some cells of a row from its other cells.
//!
//! They are the conditional means of a normal distribution, which is fitted to the rows that remain once the far ones
//! are trimmed.

use serde::{Deserialize, Serialize};

use super::ldl::Covariance;
use super::mcd::within;
use super::sums::dot;
use crate::cancel::{CancellationToken, Cancelled};
use crate::features::FeatureMatrix;
use crate::stats::profile::far_fence;
use crate::stats::select::high_median;

/// With fewer rows than this for each column, the slopes would be mostly noise.
const ROWS_PER_COLUMN: usize = 3;
/// The first fit leaves out rows with a cell beyond this many robust deviations. A few percent of equal markers would
/// otherwise stretch the covariance so far that they no longer looked far away.
const GROSS: f64 = 10.0;
/// Each round of trimming can uncover far rows that farther ones had masked.
const ROUNDS: usize = 3;
/// This is added to each variance, so that a column that is a sum of others still has a finite precision.
const SHRINKAGE: f64 = 1e-9;
/// Standardised values are clamped to this size, so that sums of their products do not overflow.
const FARTHEST: f64 = 1e100;

/// The regression of each column on the others.
#[derive(Clone, Serialize, Deserialize)]
pub struct Regression {
    pub center: Vec<f64>,
    /// The factor that turns each column's differences into robust deviations, which are the unit of the fields below.
    pub weights: Vec<f64>,
    pub variances: Vec<f64>,
    /// The rows of the inverse of the covariance matrix.
    pub precision: Vec<Vec<f64>>,
}

/// What the known cells of a row say about each other and about the unknown ones, in robust deviations.
pub struct Conditional {
    /// The row's offsets, with a prediction in place of each unknown one.
    pub offsets: Vec<f64>,
    /// For each known cell, its value minus what the other known cells predict.
    pub residuals: Vec<f64>,
    /// For each known cell, the standard deviation of such residuals.
    pub deviations: Vec<f64>,
}

impl Regression {
    /// Fits `rows`, and also returns those that were not trimmed. The result is `None` if there are too few rows.
    pub fn fit(
        rows: &FeatureMatrix,
        weights: &[f64],
        cancellation: &CancellationToken,
    ) -> Result<Option<(Self, Vec<u32>)>, Cancelled> {
        let (count, width) = (rows.len(), rows.width());
        if count < ROWS_PER_COLUMN * width {
            return Ok(None);
        }
        let medians = rows.each_column(|_, values| high_median(&mut values.to_vec()));
        let standardise = |column: usize, values: &[f64]| {
            values.iter().map(|value| standardised(value - medians[column], weights[column])).collect()
        };
        let points = FeatureMatrix { columns: rows.each_column(standardise) };
        let mut kept: Vec<u32> = (0..count as u32).collect();
        let is_moderate = |row: &u32| points.row(*row as usize).all(|value| value.abs() <= GROSS);
        if 2 * kept.iter().filter(|row| is_moderate(row)).count() > count {
            kept.retain(is_moderate);
        }
        let mut covariance = Covariance::fit(&points, &kept, SHRINKAGE, cancellation)?;
        for _ in 0..ROUNDS {
            let distances =
                Vec::from_iter(covariance.squared_distances(&points, cancellation)?.into_iter().map(f64::sqrt));
            let near = within(&distances, far_fence(&distances, cancellation)?);
            if near == kept || near.is_empty() {
                break;
            }
            kept = near;
            covariance = Covariance::fit(&points, &kept, SHRINKAGE, cancellation)?;
        }
        let variance = |column: usize, values: &[f64]| {
            let squares = kept.iter().map(|&row| (values[row as usize] - covariance.center[column]).powi(2));
            squares.sum::<f64>() / kept.len() as f64 + SHRINKAGE
        };
        let regression = Self {
            center: (0..width).map(|column| medians[column] + covariance.center[column] / weights[column]).collect(),
            weights: weights.to_vec(),
            variances: points.each_column(variance),
            precision: covariance.precision(),
        };
        Ok(regression.is_valid_for(width).then_some((regression, kept)))
    }

    pub fn is_valid_for(&self, width: usize) -> bool {
        let mut vectors = [&self.center, &self.weights, &self.variances].into_iter().chain(&self.precision);
        self.precision.len() == width
            && vectors.all(|values| values.len() == width && values.iter().all(|value| value.is_finite()))
    }

    /// Returns the differences between `row` and `origin`, in robust deviations.
    pub fn offsets(&self, row: &[f64], origin: &[f64]) -> Vec<f64> {
        (0..row.len()).map(|column| standardised(row[column] - origin[column], self.weights[column])).collect()
    }

    /// Returns the share of a column's variance that all other columns explain, which is its R squared.
    pub fn explained(&self, column: usize) -> f64 {
        1.0 - 1.0 / (self.precision[column][column] * self.variances[column])
    }

    /// Conditions on all of `offsets` but the `unknown` ones, whose values are ignored. None may be listed twice.
    pub fn given(&self, offsets: &[f64], unknown: &[usize]) -> Conditional {
        let mut offsets = offsets.to_vec();
        unknown.iter().for_each(|&column| offsets[column] = 0.0);
        let mut pulls: Vec<f64> = self.precision.iter().map(|row| dot(row, &offsets)).collect();
        let mut diagonal: Vec<f64> = self.precision.iter().enumerate().map(|(column, row)| row[column]).collect();

        // Gaussian elimination of the unknown columns leaves the precision of the known ones alone.
        let mut pivots: Vec<(usize, Vec<f64>, f64)> = Vec::with_capacity(unknown.len());
        for &column in unknown {
            let mut row = self.precision[column].clone();
            for (earlier, pivot, _) in &pivots {
                let factor = pivot[column] / pivot[*earlier];
                row.iter_mut().zip(pivot).for_each(|(entry, above)| *entry -= factor * above);
            }
            let pull = pulls[column];
            for (other, entry) in row.iter().enumerate() {
                pulls[other] -= entry / row[column] * pull;
                diagonal[other] -= entry / row[column] * entry;
            }
            pivots.push((column, row, pull));
        }
        for (step, (column, row, pull)) in pivots.iter().enumerate().rev() {
            let later: f64 = unknown[step + 1..].iter().map(|&other| row[other] * offsets[other]).sum();
            offsets[*column] = -(pull + later) / row[*column];
        }
        Conditional {
            offsets,
            residuals: pulls.iter().zip(&diagonal).map(|(pull, precision)| pull / precision).collect(),
            deviations: diagonal.iter().map(|precision| precision.sqrt().recip()).collect(),
        }
    }
}

fn standardised(difference: f64, weight: f64) -> f64 {
    (difference * weight).clamp(-FARTHEST, FARTHEST) + 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The third column is the sum of the first two, and the fourth is twice the first. Every 50th row is a marker.
    #[test]
    fn exact_relations_are_recovered_despite_markers() {
        let row = |index: u32| {
            let (a, b) = (f64::from(index % 17), f64::from(index % 23));
            [a, b, if index.is_multiple_of(50) { 9999.0 } else { a + b }, 2.0 * a]
        };
        let columns = (0..4).map(|column| (0..800).map(|index| row(index)[column]).collect()).collect();
        let fitted = Regression::fit(&FeatureMatrix { columns }, &[0.2; 4], &CancellationToken::default());
        let (regression, kept) = fitted.ok().flatten().unwrap();
        assert_eq!(kept.len(), 784);
        let offsets = regression.offsets(&[f64::NAN, 100.0, f64::NAN, 60.0], &regression.center);
        let predicted = regression.given(&offsets, &[2, 0]).offsets;
        for (column, wanted) in [(0, 30.0), (2, 130.0)] {
            assert!((regression.center[column] + predicted[column] / 0.2 - wanted).abs() < 1e-3);
        }
    }
}
