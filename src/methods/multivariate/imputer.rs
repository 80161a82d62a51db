//! Completes rows that have missing cells, so that a detector judges them on the cells that they have.
//!
//! A column's median would not do: it lies off the correlations, and between the clusters. A missing cell instead takes
//! the value of the nearest complete row, its donor (hot-deck imputation). Where the other columns predict it well, the
//! value is moved along the regression by as much as the two rows differ, which keeps sums and ratios intact.

use datafusion_outliers_kernels::cancel::{CancellationToken, Cancelled};
use datafusion_outliers_kernels::covariance::regression::Regression;
use datafusion_outliers_kernels::features::{FARTHEST, FeatureMatrix};
use datafusion_outliers_kernels::numeric::scan::any;
use datafusion_outliers_kernels::simd::vectorised;
use datafusion_outliers_kernels::stats::profile::Profile;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::dataset::weight_of;
use crate::format::{stored_as, v2};

/// The number of rows that the donors are chosen from.
pub(crate) const SAMPLE: usize = 1024;
/// Marks a missing cell while rows are sampled, which needs values that can be sorted. No feature is this large.
pub(crate) const MISSING: f64 = f64::MAX;
/// If fewer rows of a large sample are complete, the others are donors too, with medians for their missing cells.
const MIN_COMPLETE: usize = 32;
/// Wide tables keep fewer donors, so that a search reads about this many cells.
const SEARCHED_CELLS: usize = 2048;
const MIN_DONORS: usize = 128;
/// The R squared from which a column follows the regression. Other columns keep to values that occur in the data.
const WELL_PREDICTED: f64 = 0.5;

/// Replaces the missing cells of rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Imputer {
    /// The value for each column's missing cells if there are no donors.
    pub fills: Vec<f64>,
    pub donors: Option<Donors>,
}

/// A sample of complete, ordinary rows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Donors {
    columns: Vec<Vec<f64>>,
    /// The factor that turns each column's differences into robust deviations.
    weights: Vec<f64>,
    regression: Option<Regression>,
}

pub(super) fn is_missing(value: f64) -> bool {
    value.is_nan() || value == MISSING
}

impl Imputer {
    /// Returns an imputer that gives every missing cell of a column the same value.
    pub(crate) fn constant(fills: Vec<f64>) -> Self {
        Self { fills, donors: None }
    }

    /// Chooses donors from `sample`, which has at least one row.
    pub(crate) fn fit(mut sample: FeatureMatrix, cancellation: &CancellationToken) -> Result<Self, Cancelled> {
        let profile = |_, values: &[f64]| {
            let present: Vec<f64> = values.iter().copied().filter(|&value| !is_missing(value)).collect();
            (!present.is_empty()).then(|| Profile::of(&present, cancellation)).transpose()
        };
        let profiles: Vec<Option<Profile>> = sample.each_column(profile).into_iter().collect::<Result<_, _>>()?;
        let weights: Vec<f64> = profiles.iter().map(|own| weight_of(own.map_or(0.0, |own| own.spread))).collect();
        let medians = Self::constant(profiles.iter().map(|own| own.map_or(0.0, |own| own.median)).collect());

        let is_complete = |row: &u32| {
            sample.row(*row as usize).zip(&profiles).all(|(value, profile)| !is_missing(value) || profile.is_none())
        };
        let complete: Vec<u32> = (0..sample.len() as u32).filter(is_complete).collect();
        if complete.len() >= MIN_COMPLETE.min(sample.len().div_ceil(2)) {
            sample = sample.select(&complete);
        }
        medians.fill(&mut sample, cancellation)?;
        let (regression, ordinary) = match Regression::fit(&sample, &weights, cancellation)? {
            Some((regression, kept)) => (Some(regression), kept),
            None => (None, (0..sample.len() as u32).collect()),
        };
        let step = ordinary.len().div_ceil((SEARCHED_CELLS / sample.width()).max(MIN_DONORS));
        let columns = sample.select(&Vec::from_iter(ordinary.into_iter().step_by(step))).columns;
        Ok(Self { donors: Some(Donors { columns, weights, regression }), ..medians })
    }

    pub(crate) fn fill(&self, points: &mut FeatureMatrix, cancellation: &CancellationToken) -> Result<(), Cancelled> {
        /// Rows are completed in blocks of this many, which bounds the memory for their copies.
        const BLOCK: usize = 1 << 14;
        let Some(donors) = &self.donors else {
            for (values, &fill) in points.columns.iter_mut().zip(&self.fills) {
                values.iter_mut().for_each(|value| *value = if is_missing(*value) { fill } else { *value });
            }
            return Ok(());
        };
        let gappy: Vec<usize> =
            (0..points.width()).filter(|&column| any(&points.columns[column], is_missing)).collect();
        for first in (0..points.len()).step_by(BLOCK).take_while(|_| !gappy.is_empty()) {
            let mut rows: Vec<usize> = (first..points.len().min(first + BLOCK)).collect();
            rows.retain(|&row| gappy.iter().any(|&column| is_missing(points.columns[column][row])));
            let complete = |&row: &usize| cancellation.check().map(|()| donors.complete(points.row(row).collect()));
            let completed: Vec<Vec<f64>> = rows.par_iter().with_min_len(64).map(complete).collect::<Result<_, _>>()?;
            for (row, cells) in rows.into_iter().zip(completed) {
                gappy.iter().for_each(|&column| points.columns[column][row] = cells[column]);
            }
        }
        Ok(())
    }

    pub(crate) fn is_valid_for(&self, width: usize) -> bool {
        let are_features = |values: &[f64]| values.iter().all(|value| value.abs() <= FARTHEST);
        let are_valid = |Donors { columns, weights, regression }: &Donors| {
            [columns.len(), weights.len()] == [width; 2]
                && columns.iter().all(|own| !own.is_empty() && own.len() == columns[0].len() && are_features(own))
                && regression.iter().all(|regression| regression.is_valid_for(width))
        };
        self.fills.len() == width && are_features(&self.fills) && self.donors.iter().all(are_valid)
    }
}

impl Donors {
    fn complete(&self, mut row: Vec<f64>) -> Vec<f64> {
        let missing: Vec<usize> = (0..row.len()).filter(|&column| is_missing(row[column])).collect();
        let nearest = self.nearest(&row);
        let donor: Vec<f64> = self.columns.iter().map(|values| values[nearest]).collect();
        missing.iter().for_each(|&column| row[column] = donor[column]);
        if let Some(regression) = &self.regression {
            let moves = regression.given(&regression.offsets(&row, &donor), &missing).offsets;
            for &column in missing.iter().filter(|&&column| regression.explained(column) >= WELL_PREDICTED) {
                let moved = donor[column] + moves[column] / self.weights[column];
                row[column] = if moved.abs() <= FARTHEST { moved + 0.0 } else { donor[column] };
            }
        }
        row
    }

    /// Returns the first of the donors that are nearest in the cells that `row` has.
    fn nearest(&self, row: &[f64]) -> usize {
        let mut squares = vec![0.0; self.columns[0].len()];
        vectorised(
            #[inline(always)]
            || {
                for ((values, weight), &own) in self.columns.iter().zip(&self.weights).zip(row) {
                    if !is_missing(own) {
                        squares
                            .iter_mut()
                            .zip(values)
                            .for_each(|(sum, value)| *sum += ((value - own) * weight).powi(2));
                    }
                }
                // The bits of doubles that are not negative sort as they do, and integers are quicker to compare.
                let least = squares.iter().map(|square| square.to_bits()).min();
                squares.iter().position(|square| Some(square.to_bits()) == least).unwrap_or(0)
            },
        )
    }
}

stored_as!(Donors => v2::Donors { columns => columns, weights => weights, regression => regression });
stored_as!(Regression => v2::Regression { center => center, weights => weights, variances => variances, precision => precision });
