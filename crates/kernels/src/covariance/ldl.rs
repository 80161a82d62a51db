//! A mean and a covariance, factored so as to give Mahalanobis distances.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::sums::{BLOCK, dot, moments, row_start, sum_in_stretches, sums};
use crate::cancel::{CancellationToken, Cancelled};
use crate::features::{FeatureMatrix, PARALLEL_VALUES};
use crate::simd::vectorised;

/// A column counts as linearly dependent on the earlier ones if they leave less than this fraction of its variance.
const DEPENDENT: f64 = 1e-10;

/// A center and a covariance, factored as `L D L'`: each column is regressed on the residuals of those before it.
/// Coordinates should be standardised.
#[derive(Clone, Serialize, Deserialize)]
pub struct Covariance {
    pub center: Vec<f64>,
    /// The entries of `L` below its diagonal, row by row.
    pub lower_factor: Vec<f64>,
    /// The diagonal of `D`, which holds the variance of each residual.
    pub variances: Vec<f64>,
    /// The number of independent directions in which the rows vary.
    pub rank: u32,
}

impl Covariance {
    /// Returns the identity covariance, centred on the origin.
    pub fn sphere(width: usize) -> Self {
        Self {
            center: vec![0.0; width],
            lower_factor: vec![0.0; row_start(width)],
            variances: vec![1.0; width],
            rank: width as u32,
        }
    }

    /// Fits the rows `members` of `points`, of which there must be at least one. The covariance is divided by their
    /// number, and `shrinkage` is added to each variance.
    ///
    /// In a direction in which the members do not vary, as when most taxi rides have one passenger, the variance is
    /// that of all points around them. A row that deviates in that direction is therefore far only if few rows do.
    pub fn fit(
        points: &FeatureMatrix,
        members: &[u32],
        shrinkage: f64,
        cancellation: &CancellationToken,
    ) -> Result<Self, Cancelled> {
        // Values are measured from a member, so a column that is constant among the members has a variance of exactly
        // 0.
        let origin: Vec<f64> = points.row(members[0] as usize).collect();
        Self::of_sums(sums(points, members, &origin, cancellation)?, &origin, points, shrinkage, cancellation)
    }

    /// Does the same as `fit`, given the members' `sums` measured from `origin`.
    pub fn of_sums(
        sums: Vec<f64>,
        origin: &[f64],
        points: &FeatureMatrix,
        shrinkage: f64,
        cancellation: &CancellationToken,
    ) -> Result<Self, Cancelled> {
        let (width, (center, covariance)) = (points.width(), moments(sums, origin));
        let mut fitted = Self { center, ..Self::sphere(width) };
        let (mut flat, mut inverses, mut scaled) = (Vec::new(), vec![0.0; width], vec![0.0; width]);
        for column in 0..width {
            cancellation.check()?;
            let products = &covariance[row_start(column + 1)..][..=column];
            let (earlier, lower_factor) = fitted.lower_factor.split_at_mut(row_start(column));
            for other in 0..column {
                scaled[other] = products[other] - dot(&scaled[..other], &earlier[row_start(other)..][..other]);
                lower_factor[other] = scaled[other] * inverses[other];
            }
            let left = products[column] + shrinkage - dot(&scaled[..column], &lower_factor[..column]);
            let least = if products[column] > 0.0 { DEPENDENT * products[column] } else { DEPENDENT };
            fitted.variances[column] = left.max(least);
            if left > least { inverses[column] = 1.0 / left } else { flat.push(column) }
        }
        if !flat.is_empty() {
            let squares = fitted.residual_squares(points, cancellation)?;
            for column in flat {
                let variance = squares[column] / points.len() as f64;
                if variance > fitted.variances[column] { fitted.variances[column] = variance } else { fitted.rank -= 1 }
            }
        }
        Ok(fitted)
    }

    pub fn is_valid_for(&self, width: usize) -> bool {
        (self.center.len(), self.variances.len(), self.lower_factor.len()) == (width, width, row_start(width))
    }

    pub fn ln_determinant(&self) -> f64 {
        self.variances.iter().map(|variance| variance.ln()).sum()
    }

    pub fn scale_by(&mut self, factor: f64) {
        self.variances.iter_mut().for_each(|variance| *variance *= factor);
    }

    pub fn squared_distances(
        &self,
        points: &FeatureMatrix,
        cancellation: &CancellationToken,
    ) -> Result<Vec<f64>, Cancelled> {
        let mut squares = vec![0.0; points.len()];
        let blocks = squares.par_chunks_mut(BLOCK).with_min_len(self.blocks_a_task()).enumerate();
        blocks.try_for_each_init(Vec::new, |residuals, (block, squares)| {
            cancellation.check()?;
            vectorised(
                #[inline(always)]
                || {
                    self.residuals(points, block * BLOCK, residuals);
                    let mut sums = [0.0; BLOCK];
                    for (residuals, variance) in residuals.iter().zip(&self.variances) {
                        let inverse = 1.0 / variance;
                        sums.iter_mut()
                            .zip(residuals)
                            .for_each(|(sum, residual)| *sum += residual * residual * inverse);
                    }
                    // Overflow can leave NaN.
                    squares.iter_mut().zip(sums).for_each(|(square, sum)| *square = sum.min(f64::MAX));
                },
            );
            Ok(())
        })?;
        Ok(squares)
    }

    /// Transforms the points to coordinates in which the center is the origin and the covariance is the identity.
    pub fn whiten(&self, points: &FeatureMatrix, cancellation: &CancellationToken) -> Result<FeatureMatrix, Cancelled> {
        let mut columns: Vec<Vec<f64>> = points.columns.iter().map(|_| Vec::with_capacity(points.len())).collect();
        let mut residuals = Vec::new();
        for first in (0..points.len()).step_by(BLOCK) {
            cancellation.check()?;
            vectorised(
                #[inline(always)]
                || self.residuals(points, first, &mut residuals),
            );
            for ((column, residuals), variance) in columns.iter_mut().zip(&residuals).zip(&self.variances) {
                let weight = 1.0 / variance.sqrt();
                // Overflow can leave NaN, which `min` replaces.
                column.extend(
                    residuals
                        .iter()
                        .take(points.len() - first)
                        .map(|residual| f64::max((residual * weight).min(1e150), -1e150) + 0.0),
                );
            }
        }
        Ok(FeatureMatrix { columns })
    }

    /// Returns the rows of the inverse of the covariance.
    pub fn precision(&self) -> Vec<Vec<f64>> {
        let width = self.center.len();
        let unit = |column: usize| (0..width).map(|other| f64::from(other == column)).collect();
        (0..width).map(|column| self.times_precision(unit(column))).collect()
    }

    /// Multiplies `vector` by the inverse of the covariance.
    fn times_precision(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let lower_factor = |column: usize| &self.lower_factor[row_start(column)..][..column];
        for column in 0..vector.len() {
            vector[column] -= dot(lower_factor(column), &vector[..column]);
        }
        vector.iter_mut().zip(&self.variances).for_each(|(residual, variance)| *residual /= variance);
        for column in (0..vector.len()).rev() {
            let pull = vector[column];
            vector.iter_mut().zip(lower_factor(column)).for_each(|(earlier, slope)| *earlier -= slope * pull);
        }
        vector
    }

    fn blocks_a_task(&self) -> usize {
        (4 * PARALLEL_VALUES / (BLOCK * self.center.len().pow(2))).max(1)
    }

    fn residual_squares(
        &self,
        points: &FeatureMatrix,
        cancellation: &CancellationToken,
    ) -> Result<Vec<f64>, Cancelled> {
        sum_in_stretches(
            points.len(),
            points.width(),
            cancellation,
            #[inline(always)]
            |first, end, residuals, sums| {
                self.residuals(points, first, residuals);
                sums.iter_mut()
                    .zip(&*residuals)
                    .for_each(|(sum, residuals)| *sum += dot(&residuals[..end - first], &residuals[..end - first]));
            },
        )
    }

    /// Computes each column's residuals for the block of rows that starts at `first`.
    #[inline(always)]
    fn residuals(&self, points: &FeatureMatrix, first: usize, residuals: &mut Vec<[f64; BLOCK]>) {
        residuals.clear();
        for (column, (values, center)) in points.columns.iter().zip(&self.center).enumerate() {
            let mut own = values[first..].first_chunk::<BLOCK>().copied().unwrap_or_else(|| padded(&values[first..]));
            own.iter_mut().for_each(|value| *value -= center);
            for (earlier, &slope) in residuals.iter().zip(&self.lower_factor[row_start(column)..]) {
                own.iter_mut().zip(earlier).for_each(|(own, earlier)| *own -= slope * earlier);
            }
            residuals.push(own);
        }
    }
}

fn padded(values: &[f64]) -> [f64; BLOCK] {
    std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(0.0))
}
